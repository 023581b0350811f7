"""From an animal's steps to its trials. A step is logged as the number of its outcome, which tells all about it."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from distmaze.errors import DistmazeError
from distmaze.world.layout import Note
from distmaze.world.task import Task

ZONE_PREFIX = "steps_in_"
_OWN_COLUMNS = ("correct_known", "stopped_at")  # of the table of trials, besides those that no task may use at all
_FLAGS = ("correct", "forced", "skip")  # columns that are true or false


class Log(NamedTuple):
    outcomes: np.ndarray  # [steps]
    sessions: np.ndarray  # [sessions] their lengths
    signals: np.ndarray  # [trials, 3] the first step's value, the last one's prediction error, and the updates

    @classmethod
    def of(
        cls, outcomes: np.ndarray, clock: np.ndarray, ends_trial: np.ndarray, signals: Sequence[np.ndarray] = ()
    ) -> Log:
        """From arrays with an entry a step."""
        first = np.flatnonzero((clock == 0) | np.roll(ends_trial[outcomes], 1))
        value, error, updates = signals or np.zeros((3, len(clock)))
        by_trial = np.column_stack([value[first], error[np.roll(first, -1) - 1], np.add.reduceat(updates, first)])
        return cls(outcomes, np.diff(np.flatnonzero(clock == 0), append=len(clock)), by_trial.astype(np.float32))


class Trials(NamedTuple):
    """With an entry a trial."""

    first: np.ndarray  # its first step
    steps: np.ndarray
    session: np.ndarray  # from 0
    reward: np.ndarray
    correct: np.ndarray  # 1 or 0; NaN for one that its session's end cut short, unless it had the whole session
    forced: np.ndarray  # whether the task says so, or the animal finished it with no alternative at any step
    skipped: np.ndarray  # whether the task says to pass it over
    notes: dict[str, np.ndarray]  # places among each note's names, or -1


class TrialReader:
    """Divides a log of steps in one task into trials."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.state, action = np.divmod(task.model.rows, task.model.actions)
        self.state = self.state.clip(0, task.states - 1)
        offered = task.model.offered[task.model.observation[self.state]]
        self.action = np.where(offered[np.arange(len(action)), action], action, offered.argmax(axis=1))
        self._is_choice = offered.sum(axis=1) > 1

    @cached_property
    def notes(self) -> dict[str, Note]:
        """The choice is where a trial ends in a maze, and otherwise its first action that had an alternative."""
        layout, model = self.task.layout, self.task.model
        choice = Note(np.where(self._is_choice, self.action, -1), self.task.actions)
        if layout and not layout.maze.is_graph and len(layout.maze.chambers) > 1:
            choice = Note(np.where(model.ends_trial, layout.into, -1), layout.maze.chambers.names)
        notes = {"choice": choice} | (layout.notes if layout else {})
        self._check_columns({name: note.names for name, note in notes.items()})
        return notes

    @cached_property
    def variables(self) -> dict[str, np.ndarray]:
        """Each state's value of each variable that has more than one, the chamber aside."""
        variables = self.task.layout.variables[1:] if self.task.layout else ()
        labels = self.task.state_labels() if any(one.size > 1 for one in variables) else {}
        return {one.name: labels[one.name] for one in variables if one.size > 1}

    def _check_columns(self, columns: dict[str, Sequence[str]]) -> None:
        """Notes and variables become columns of the table of trials, where some names have a meaning."""
        for variable in self.task.layout.variables[1:] if self.task.layout else ():
            if variable.size > 1:
                columns[variable.name] = variable.values.names
        for name, values in columns.items():
            if name in _OWN_COLUMNS or name.startswith(ZONE_PREFIX):
                raise DistmazeError(f"{self.task.name}: the table of trials uses the name '{name}' itself; rename it")
            if name in _FLAGS and not set(values) <= {"0", "1"}:
                raise DistmazeError(
                    f"{self.task.name}: `{name}` must be true or false; write a condition, or give it 0 and 1"
                )

    @cached_property
    def knows_correct(self) -> bool:
        """Whether a trial has a right answer: the task notes one, or its reward leaves no doubt.

        A reward does so if it has one size, ends the trial, and comes by no luck in the pay or in the way there.
        """
        if "correct" in self.notes:
            return True
        model, layout = self.task.model, self.task.layout
        pays = model.reward > 0
        if len(np.unique(model.reward[pays])) != 1 or not model.ends_trial[pays].all():
            return False
        is_step = model.rows < model.states * model.actions
        possible = is_step & ((model.chance > 0) | model.slope.any(axis=1))
        chamber = layout.state_parts[model.state, 0] if layout else model.state
        result = np.where(model.ends_trial, -1 - pays, chamber)[possible]  # paid, unpaid, or where it leads
        same_action = np.diff(model.rows[possible]) == 0
        return not (same_action & (np.diff(result) != 0)).any()

    @property
    def options(self) -> list[str]:
        """What a trial's choice can be."""
        places, names = self.notes["choice"]
        return [names[place] for place in np.unique(places) if place >= 0]

    def __call__(self, log: Log) -> Trials:
        model, outcomes = self.task.model, log.outcomes
        session_ends = log.sessions.cumsum()
        closes = model.ends_trial[outcomes]
        is_last = closes.copy()
        is_last[session_ends - 1] = True
        stops = np.flatnonzero(is_last) + 1
        steps = np.diff(stops, prepend=0)
        first, finished = stops - steps, closes[stops - 1]
        notes = {name: _first_written(note.value[outcomes], first, stops) for name, note in self.notes.items()}

        reward = np.add.reduceat(model.reward[outcomes], first)
        correct = np.logical_or.reduceat(model.reward[outcomes] > 0, first).astype(float)
        if "correct" in notes:
            noted = notes.pop("correct")
            correct[noted >= 0] = np.array(self.notes["correct"].names, float)[noted[noted >= 0]]
            if self._trials_can_end:  # a good start does not make a trial correct that the animal never finished
                correct[(noted >= 0) & ~finished] = 0
        correct[~finished & (steps < model.steps)] = np.nan

        first_states = self.state[outcomes[first]]
        had_alternative = np.logical_or.reduceat(self._is_choice[outcomes], first)
        forced = self._flag("forced", notes, first_states) | (finished & ~had_alternative)
        skipped = self._flag("skip", notes, first_states)
        session = session_ends.searchsorted(first, "right")
        return Trials(first, steps, session, reward, correct, forced, skipped, notes)

    @cached_property
    def _trials_can_end(self) -> bool:
        return bool(self.task.model.ends_trial.any())

    def _flag(self, name: str, notes: dict[str, np.ndarray], first_states: np.ndarray) -> np.ndarray:
        """For each trial, whether a note of that name is true, or a variable of that name is 1 at its start."""
        if name in notes:
            return np.array([*self.notes[name].names, "0"])[notes[name]] == "1"
        if self.task.layout and any(one.name == name and one.size > 1 for one in self.task.layout.variables):
            return self.variables[name][first_states] == "1"
        return np.zeros(len(first_states), bool)


def _first_written(values: np.ndarray, first: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """For a note's value at each step, or -1: the first that each trial is given."""
    values = np.append(values, -1)
    written = np.append(np.flatnonzero(values >= 0), len(values) - 1)
    earliest = written[written.searchsorted(first)]
    return np.where(earliest < stops, values[earliest], -1)
