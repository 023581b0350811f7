"""How a task divides steps into trials. A step is logged as the number of its outcome, which tells all about it."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from distmaze.errors import DistmazeError
from distmaze.world.layout import Note
from distmaze.world.task import Task

ZONE_PREFIX = "steps_in_"
NOT_NOTED = -1  # in place of the index of a note's value
_RESERVED_COLUMNS = ("correct_known", "stopped_at")  # of the table of trials, besides those that no task may use at all
_FLAGS = ("correct", "forced", "skip")  # columns that are true or false


class Log(NamedTuple):
    """The compact record of an animal's steps in one task."""

    outcomes: np.ndarray  # [steps]
    sessions: np.ndarray  # [sessions] their lengths
    signals: np.ndarray  # [trials, 3] the first step's value, the last one's prediction error, and the updates

    @classmethod
    def of(
        cls, outcomes: np.ndarray, clock: np.ndarray, ends_trial: np.ndarray, signals: Sequence[np.ndarray] = ()
    ) -> Log:
        """The log of some steps.

        Args:
            outcomes: each step's outcome.
            clock: each step's number within its session, from 0.
            ends_trial: for each of the task's outcomes, whether it ends a trial.
            signals: each step's value, prediction error and updates; zeros if none are given.
        """
        starts_session = clock == 0
        follows_trial_end = np.roll(ends_trial[outcomes], 1)
        first_steps = np.flatnonzero(starts_session | follows_trial_end)
        last_steps = np.append(first_steps[1:], len(clock)) - 1

        value, error, updates = signals or np.zeros((3, len(clock)))
        by_trial = np.column_stack([value[first_steps], error[last_steps], np.add.reduceat(updates, first_steps)])
        session_lengths = np.diff(np.flatnonzero(starts_session), append=len(clock))
        return cls(outcomes, session_lengths, by_trial.astype(np.float32))


class Trials(NamedTuple):
    """The trials of a log. Each array has one entry per trial."""

    first: np.ndarray  # its first step
    first_state: np.ndarray
    steps: np.ndarray
    session: np.ndarray  # from 0
    reward: np.ndarray
    correct: np.ndarray  # as the task notes, or else whether it paid; NaN if cut short, unless it took a whole session
    as_noted: np.ndarray  # like `correct`, but a note of correct stands even if the trial then timed out
    forced: np.ndarray  # whether the task says so, or the animal finished it with no alternative at any step
    skipped: np.ndarray  # whether the task says to ignore it
    notes: dict[str, np.ndarray]  # indices into each note's names, or NOT_NOTED


class TrialReader:
    """Divides logs of steps in one task into trials.

    Its arrays say what step each of the task's outcomes stands for. Simulated steps and the steps that a fit infers
    from a lab's log are both taken from them.

    Attributes:
        state: the state in which the step was taken.
        seen: what the animal observed there.
        action: its action.
        following: what it observed next.
        is_step: false for the outcomes that draw a session's first state, which are no steps.
    """

    def __init__(self, task: Task) -> None:
        model = task.model
        self.task = task
        state, action = np.divmod(model.rows, model.actions)
        self.is_step = state < task.states
        self.state = state.clip(0, task.states - 1)
        self.seen = model.observation[self.state]
        self.following = model.observation[model.state]

        offered = model.offered[self.seen]
        is_offered = offered[np.arange(len(action)), action]
        self.action = np.where(is_offered, action, offered.argmax(axis=1))
        self._has_alternative = offered.sum(axis=1) > 1

    @property
    def first_observations(self) -> np.ndarray:
        """What the animal can observe at the start of a session."""
        return self.following[~self.is_step]

    @cached_property
    def notes(self) -> dict[str, Note]:
        """The choice, and the task's own notes. A name that cannot be a column of the table of trials is refused."""
        notes = {"choice": self._default_choice()}
        if self.task.layout:
            notes |= self.task.layout.notes
        for name, note in notes.items():
            self._check_column(name, note.names)
        for name, values in self._variable_values.items():
            self._check_column(name, values)
        return notes

    def _default_choice(self) -> Note:
        """In a maze, the chamber in which the trial ends; otherwise its first action that had an alternative."""
        layout = self.task.layout
        if layout and not layout.maze.is_graph and len(layout.maze.chambers) > 1:
            return Note(np.where(self.task.model.ends_trial, layout.into, NOT_NOTED), layout.maze.chambers.names)
        return Note(np.where(self._has_alternative, self.action, NOT_NOTED), self.task.actions)

    def _check_column(self, name: str, values: Sequence[str]) -> None:
        if name in _RESERVED_COLUMNS or name.startswith(ZONE_PREFIX):
            raise DistmazeError(f"{self.task.name}: the table of trials uses the name '{name}' itself; rename it")
        if name in _FLAGS and not set(values) <= {"0", "1"}:
            raise DistmazeError(
                f"{self.task.name}: `{name}` must be true or false; write a condition, or give it 0 and 1"
            )

    @cached_property
    def _variable_values(self) -> dict[str, Sequence[str]]:
        """The values of each variable that has more than one, except the chamber."""
        if not self.task.layout:
            return {}
        _chamber, *others = self.task.layout.variables
        return {variable.name: variable.values.names for variable in others if variable.size > 1}

    @cached_property
    def variables(self) -> dict[str, np.ndarray]:
        """Each state's value of each variable that has more than one, except the chamber."""
        if not self._variable_values:
            return {}
        labels = self.task.state_labels()
        return {name: labels[name] for name in self._variable_values}

    @cached_property
    def knows_correct(self) -> bool:
        """Whether a trial has a right answer: the task notes one, or its reward leaves no doubt.

        A reward leaves no doubt if it has one size, ends the trial, and follows from the animal's actions alone.
        """
        if "correct" in self.notes:
            return True
        model = self.task.model
        pays = model.reward > 0
        has_one_size = len(np.unique(model.reward[pays])) == 1
        return bool(has_one_size and model.ends_trial[pays].all() and not self._involves_luck(pays))

    def _involves_luck(self, pays: np.ndarray) -> bool:
        """Whether some action can either pay or not, or can lead to different chambers."""
        model, layout = self.task.model, self.task.layout
        can_happen = self.is_step & ((model.chance > 0) | model.slope.any(axis=1))
        next_chamber = layout.state_parts[model.state, 0] if layout else model.state
        paid, unpaid = -2, -1  # the numbers of no chamber
        result = np.where(model.ends_trial, np.where(pays, paid, unpaid), next_chamber.astype(int))

        same_action = np.diff(model.rows[can_happen]) == 0
        other_result = np.diff(result[can_happen]) != 0
        return bool((same_action & other_result).any())

    @cached_property
    def options(self) -> list[str]:
        """What a trial's choice can be."""
        return _values_in_use(self.notes["choice"])

    @cached_property
    def targets(self) -> list[str]:
        """What a trial's `target` can be; nothing if the task has no note or variable of that name."""
        if "target" in self._variable_values:
            return list(self._variable_values["target"])
        return _values_in_use(self.notes["target"]) if "target" in self.notes else []

    def values(self, trials: Trials, name: str) -> np.ndarray:
        """Each trial's value of a note, or of a variable at its start, as text. It is "" where there is none."""
        return self._values(name, trials.notes, trials.first_state)

    def _values(self, name: str, notes: dict[str, np.ndarray], first_states: np.ndarray) -> np.ndarray:
        if name in notes:
            names = np.array([*self.notes[name].names, ""])  # NOT_NOTED picks the last
            return names[notes[name]]
        if name in self._variable_values:
            return self.variables[name][first_states]
        return np.full(len(first_states), "")

    def __call__(self, log: Log) -> Trials:
        """The log's trials. A trial ends at an outcome that says so, or with its session."""
        model, outcomes = self.task.model, log.outcomes
        session_stops = log.sessions.cumsum()
        ends_trial = model.ends_trial[outcomes]
        is_last_step = ends_trial.copy()
        is_last_step[session_stops - 1] = True

        stops = np.flatnonzero(is_last_step) + 1
        steps = np.diff(stops, prepend=0)
        first = stops - steps
        first_states = self.state[outcomes[first]]
        is_finished = ends_trial[stops - 1]
        notes = {name: _first_noted(note.value[outcomes], first, stops) for name, note in self.notes.items()}

        rewards = model.reward[outcomes]
        as_noted = np.logical_or.reduceat(rewards > 0, first).astype(float)
        is_noted = np.zeros(len(first), bool)
        if "correct" in notes:
            noted = notes.pop("correct")
            is_noted = noted != NOT_NOTED
            as_noted[is_noted] = np.array(self.notes["correct"].names, float)[noted[is_noted]]
        correct = as_noted.copy()
        if self._trials_can_end:  # a good start does not make a trial correct that the animal never finished
            correct[is_noted & ~is_finished] = 0
        is_cut_short = ~is_finished & (steps < model.steps)
        correct[is_cut_short] = np.nan
        as_noted[is_cut_short] = np.nan

        had_alternative = np.logical_or.reduceat(self._has_alternative[outcomes], first)
        is_marked_forced = self._values("forced", notes, first_states) == "1"
        return Trials(
            first=first,
            first_state=first_states,
            steps=steps,
            session=session_stops.searchsorted(first, "right"),
            reward=np.add.reduceat(rewards, first),
            correct=correct,
            as_noted=as_noted,
            forced=is_marked_forced | (is_finished & ~had_alternative),
            skipped=self._values("skip", notes, first_states) == "1",
            notes=notes,
        )

    @cached_property
    def _trials_can_end(self) -> bool:
        return bool(self.task.model.ends_trial.any())


def _values_in_use(note: Note) -> list[str]:
    return [note.names[index] for index in np.unique(note.value) if index != NOT_NOTED]


def _first_noted(values: np.ndarray, first: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """From a note's value at each step, the first value that each trial is given."""
    past_the_end = len(values)
    noted_steps = np.append(np.flatnonzero(values != NOT_NOTED), past_the_end)
    next_noted_step = noted_steps[noted_steps.searchsorted(first)]
    next_value = np.append(values, NOT_NOTED)[next_noted_step]
    return np.where(next_noted_step < stops, next_value, NOT_NOTED)
