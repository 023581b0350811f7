"""From the logs of model animals' steps to the columns of the table of trials, as `trials.csv` has them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from distmaze.world.task import Task
from distmaze.world.trials import NOT_NOTED, ZONE_PREFIX, Log, TrialReader, Trials


def place_names(task: Task) -> np.ndarray:
    """Each observation as a `path` writes it: the chamber, then whatever else is shown and varies."""
    chambers, *others = task.observation_labels().values()
    varying = [labels for labels in others if len(set(labels)) > 1]
    names = ["/".join(parts) for parts in zip(chambers.astype(str), *varying, strict=True)]
    return np.array(names, object)


def _named(names: Sequence[str] | np.ndarray, indices: np.ndarray) -> pl.Series:
    """The names at these indices. `NOT_NOTED` picks the last entry, which is an empty cell."""
    return pl.Series([*names, None], dtype=pl.String).gather(indices)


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
        self._reader = TrialReader(task)
        self._places = place_names(task)
        self._variables = {name: pl.Series(labels.tolist()) for name, labels in self._reader.variables.items()}

    def __call__(
        self, logs: Sequence[Log], names: Mapping[str, Sequence[Any]], sessions_before: np.ndarray
    ) -> pl.DataFrame:
        """The trials of several logs. Pass them to `table.validated` before measuring them.

        Args:
            logs: one for each animal.
            names: columns that begin the table, such as `animal`, with an entry for each log.
            sessions_before: for each log, how many sessions its animal had had before it.
        """
        log = _joined(logs)
        trials = self._reader(log)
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
        columns["forced"] = trials.forced.astype(np.int8)  # which replaces a note or variable of that name
        columns["correct_known"] = np.full(len(trials.first), self._reader.knows_correct, np.int8)
        columns["stopped_at"] = self._stopping_places(log, last_steps)
        columns["path"] = self._paths(log.outcomes, trials.steps)
        return pl.DataFrame(columns)

    def _results(self, trials: Trials) -> dict[str, Any]:
        """What the animal chose and what came of it, then the task's other notes."""
        notes = {name: _named(self._reader.notes[name].names, indices) for name, indices in trials.notes.items()}
        choice = notes.pop("choice")
        correct = pl.Series(trials.correct, nan_to_null=True).cast(pl.Int8)
        return {"choice": choice, "correct": correct, "reward": trials.reward, "steps": trials.steps, **notes}

    def _state_columns(self, log: Log, trials: Trials) -> dict[str, Any]:
        """Each variable at the trial's start, and the trial's steps in each zone."""
        columns: dict[str, Any] = {name: labels.gather(trials.first_state) for name, labels in self._variables.items()}
        layout = self._reader.task.layout
        if layout and layout.zones:
            chambers = layout.state_parts[self._reader.state[log.outcomes], 0]
            for name, is_inside in layout.zones.items():
                columns[ZONE_PREFIX + name] = np.add.reduceat(is_inside[chambers], trials.first, dtype=int)
        return columns

    def _stopping_places(self, log: Log, last_steps: np.ndarray) -> pl.Series:
        """For each trial, where a session's limit left the animal; empty if the session went on, or truly ended."""
        outcomes = log.outcomes[last_steps]
        ends_session = np.isin(last_steps, log.sessions.cumsum() - 1)
        was_stopped = ends_session & ~self._reader.task.model.ends[outcomes]
        place = self._reader.following[outcomes].astype(int)
        return _named(self._places, np.where(was_stopped, place, NOT_NOTED))

    def _paths(self, outcomes: np.ndarray, steps: np.ndarray) -> pl.Series:
        """Each trial's steps as words. A word is made once for each outcome that occurs."""
        occurs = np.bincount(outcomes) > 0
        words = pl.Series(self._words(np.flatnonzero(occurs)))
        word_of_outcome = occurs.cumsum() - 1
        trial_of_step = pl.Series(np.repeat(np.arange(len(steps), dtype=np.uint32), steps)).set_sorted()
        frame = pl.DataFrame({"trial": trial_of_step, "word": words.gather(word_of_outcome[outcomes])})
        return frame.group_by("trial", maintain_order=True).agg("word")["word"].list.join(" ")

    def _words(self, outcomes: np.ndarray) -> list[str]:
        """Each as place:action, with :reward where it has one."""
        task = self._reader.task
        places = self._places[self._reader.seen[outcomes]]
        words = []
        for place, action, reward in zip(
            places, self._reader.action[outcomes], task.model.reward[outcomes], strict=True
        ):
            word = f"{place}:{task.actions[action]}"
            words.append(f"{word}:{reward:.12g}" if reward else word)
        return words
