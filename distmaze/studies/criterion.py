"""Watching an animal's steps for the end of a phase: its criterion, or its limit of steps or of episodes."""

import numpy as np

from distmaze.agents.task_schedule import UNLIMITED
from distmaze.studies.phases import Phase
from distmaze.trials.criterion import Criterion
from distmaze.world.trials import Log, TrialReader


class PhaseEnd:
    """Is shown a phase's steps, some at a time, and finds the one at which the phase ends."""

    def __init__(self, phase: Phase) -> None:
        self.steps_left = phase.entry.steps or UNLIMITED
        self.episodes_left = phase.entry.episodes or UNLIMITED
        self._model = phase.task.model
        self._watch = _CriterionWatch(phase, phase.entry.until.criterion) if phase.entry.until else None

    def within(self, outcomes: np.ndarray, clock: np.ndarray) -> int | None:
        """How many of these next steps the phase takes to end; None if it goes on after them.

        `clock` has each step's number within its episode.
        """
        ends = [self.steps_left]
        last_steps = np.flatnonzero(self._model.ends[outcomes] | (clock == self._model.steps - 1))
        if len(last_steps) >= self.episodes_left:
            ends.append(int(last_steps[self.episodes_left - 1]) + 1)
        if self._watch and (steps_to_criterion := self._watch.within(outcomes, clock)):
            ends.append(steps_to_criterion)

        self.steps_left -= len(outcomes)
        self.episodes_left -= len(last_steps)
        return min(ends) if min(ends) <= len(outcomes) else None


class _CriterionWatch:
    """Finds the trial at which a criterion is first met."""

    def __init__(self, phase: Phase, criterion: Criterion) -> None:
        self._model = phase.task.model
        self._read_trials = TrialReader(phase.task)
        self._criterion = criterion
        self._takes_trials_as_noted = phase.settings.legacy.until_as_noted
        self._recent = np.zeros(0)  # the measure on the last trials, one fewer than the criterion looks over
        self._unfinished_outcomes = np.zeros(0, int)  # of the trial that is under way
        self._unfinished_clock = np.zeros(0, int)

    def within(self, new_outcomes: np.ndarray, new_clock: np.ndarray) -> int | None:
        """How many of these next steps it takes to finish a trial that meets the criterion; None if none does."""
        carried_over = len(self._unfinished_outcomes)
        outcomes = np.concatenate([self._unfinished_outcomes, new_outcomes])
        clock = np.concatenate([self._unfinished_clock, new_clock])

        ends_trial = self._model.ends_trial[outcomes] | (clock == self._model.steps - 1)
        finished = int(np.flatnonzero(ends_trial).max(initial=-1)) + 1
        self._unfinished_outcomes = outcomes[finished:]
        self._unfinished_clock = clock[finished:]
        if not finished:
            return None

        clock[0] = 0  # a log begins with a session's first step
        trials = self._read_trials(Log.of(outcomes[:finished], clock[:finished], self._model.ends_trial))
        if self._takes_trials_as_noted:
            by_trial = self._criterion.values_as_noted(trials)
        else:
            by_trial = self._criterion.values_of(trials, self._read_trials)
        is_counted = ~np.isnan(by_trial)
        trial_ends = (trials.first + trials.steps)[is_counted]
        first_met = self._first_met(by_trial[is_counted])
        if first_met is None:
            return None
        return int(trial_ends[first_met]) - carried_over

    def _first_met(self, new_values: np.ndarray) -> int | None:
        """The first of these next trials at which the criterion is met, from their values of its measure."""
        earlier = len(self._recent)
        values = np.concatenate([self._recent, new_values])
        kept = min(self._criterion.over - 1, len(values))
        self._recent = values[len(values) - kept :]
        met = np.flatnonzero(self._criterion.is_met(values))
        return int(met[0]) - earlier if len(met) else None
