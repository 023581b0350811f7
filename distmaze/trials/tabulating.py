"""The table of trials of model animals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from distmaze.world.task import Task
from distmaze.world.trials import ZONE_PREFIX, Log, TrialReader, Trials


def place_names(task: Task) -> np.ndarray:
    """[observations] as a `path` writes them: the chamber, then whatever else is shown and varies."""
    first, *others = task.observation_labels().values()
    columns = [first.astype(str), *(column for column in others if len(set(column)) > 1)]
    return np.array(list(map("/".join, zip(*columns, strict=True))), object)


def _named(names: Sequence[str] | np.ndarray, places: np.ndarray) -> pl.Series:
    """A place of -1 gives an empty cell."""
    return pl.Series([*names, None], dtype=pl.String).gather(places)


def _word(place: str, action: str, reward: float) -> str:
    return f"{place}:{action}:{reward:.12g}" if reward else f"{place}:{action}"


def _joined(logs: Sequence[Log]) -> Log:
    """Several logs, one after another."""
    return Log(
        outcomes=np.concatenate([log.outcomes for log in logs]).astype(int),
        sessions=np.concatenate([log.sessions for log in logs]).astype(int),
        signals=np.concatenate([log.signals for log in logs]),
    )


def _trial_numbers(sessions: np.ndarray) -> np.ndarray:
    """From each trial's session, its number within that session, from 1."""
    first_trials = np.flatnonzero(np.diff(sessions, prepend=-1))
    return 1 + np.arange(len(sessions)) - first_trials[sessions]


class Tabulator:
    """Makes the table of trials from logs of steps in one task."""

    def __init__(self, task: Task) -> None:
        self._read = TrialReader(task)
        self._places = place_names(task)
        self._variables = {name: pl.Series(labels.tolist()) for name, labels in self._read.variables.items()}

    def __call__(
        self, logs: Sequence[Log], names: Mapping[str, Sequence[Any]], sessions_before: np.ndarray
    ) -> pl.DataFrame:
        """The trials of several logs.

        Args:
            logs: one for each animal.
            names: columns that begin the table, such as `animal`, with an entry for each log.
            sessions_before: for each log, how many sessions its animal had had before it.
        """
        log = _joined(logs)
        trials = self._read(log)
        session_counts = np.array([len(one.sessions) for one in logs])
        first_sessions = session_counts.cumsum() - session_counts
        log_of_session = np.repeat(np.arange(len(logs)), session_counts)
        log_of_trial = log_of_session[trials.session]
        session_in_log = trials.session - first_sessions[log_of_trial]

        columns: dict[str, Any] = {key: pl.Series(values).gather(log_of_trial) for key, values in names.items()}
        columns["session"] = 1 + sessions_before[log_of_trial] + session_in_log
        columns["trial"] = _trial_numbers(trials.session)
        columns.update(self._results(trials))
        columns.update(self._state_columns(log, trials))

        value, td_error, updates = log.signals.T
        columns["value"] = value
        columns["td_error"] = td_error
        columns["updates"] = pl.Series(updates, nan_to_null=True).cast(pl.Int64)

        last_steps = trials.first + trials.steps - 1
        columns["forced"] = trials.forced.astype(np.int8)  # which takes in a note or variable of that name
        columns["correct_known"] = np.full(len(trials.first), self._read.knows_correct, np.int8)
        columns["stopped_at"] = self._stopping_places(log, last_steps)
        columns["path"] = self._paths(log.outcomes, trials.steps)
        return pl.DataFrame(columns)

    def _results(self, trials: Trials) -> dict[str, Any]:
        """What the animal chose and what came of it, then the task's other notes."""
        notes = {name: _named(self._read.notes[name].names, places) for name, places in trials.notes.items()}
        choice = notes.pop("choice")
        correct = pl.Series(trials.correct, nan_to_null=True).cast(pl.Int8)
        return {"choice": choice, "correct": correct, "reward": trials.reward, "steps": trials.steps, **notes}

    def _state_columns(self, log: Log, trials: Trials) -> dict[str, Any]:
        """Each variable at the trial's start, and the trial's steps in each zone."""
        states = self._read.state[log.outcomes]
        first_states = states[trials.first]
        columns: dict[str, Any] = {name: labels.gather(first_states) for name, labels in self._variables.items()}
        layout = self._read.task.layout
        if layout and layout.zones:
            chambers = layout.state_parts[states, 0]
            for name, is_inside in layout.zones.items():
                columns[ZONE_PREFIX + name] = np.add.reduceat(is_inside[chambers], trials.first, dtype=int)
        return columns

    def _stopping_places(self, log: Log, last_steps: np.ndarray) -> pl.Series:
        """For each trial, where a session's limit left the animal; empty if the session went on, or truly ended."""
        model = self._read.task.model
        outcomes = log.outcomes[last_steps]
        closes_session = np.isin(last_steps, log.sessions.cumsum() - 1)
        was_stopped = closes_session & ~model.ends[outcomes]
        place = model.observation[model.state[outcomes]].astype(int)
        return _named(self._places, np.where(was_stopped, place, -1))

    def _paths(self, outcomes: np.ndarray, steps: np.ndarray) -> pl.Series:
        """Each step as place:action, with :reward where it has one."""
        read, model = self._read, self._read.task.model
        met = np.bincount(outcomes) > 0
        used = np.flatnonzero(met)
        parts = zip(
            self._places[model.observation[read.state[used]]], read.action[used], model.reward[used], strict=True
        )
        words = [_word(place, read.task.actions[action], paid) for place, action, paid in parts]
        trial = pl.Series(np.repeat(np.arange(len(steps), dtype=np.uint32), steps)).set_sorted()
        frame = pl.DataFrame({"trial": trial, "path": pl.Series(words).gather((met.cumsum() - 1)[outcomes])})
        return frame.group_by("trial", maintain_order=True).agg("path")["path"].list.join(" ")
