"""Watching an animal's steps for the moment at which it meets a phase's `until`."""

import numpy as np

from distmaze.studies.groups import Phase
from distmaze.world.trials import Log, TrialReader


class Watch:
    """Finds the step at which a phase's criterion is first met."""

    def __init__(self, phase: Phase) -> None:
        assert phase.entry.until
        self._read, self._criterion = TrialReader(phase.task), phase.entry.until.criterion
        self._recent = np.zeros(0)  # the measure on the last trials, one fewer than the criterion looks over
        self._unfinished = np.zeros((2, 0), int)  # the outcomes and clocks of the trial that is under way
        self._steps_read = 0

    def stop(self, outcomes: np.ndarray, clock: np.ndarray) -> int | None:
        """Given the next steps, the phase's steps up to the trial that meets the criterion; None if none does."""
        model, over = self._read.task.model, self._criterion.over
        outcomes, clock = steps = np.hstack([self._unfinished, [outcomes, clock]]).astype(int)
        ends_trial = model.ends_trial[outcomes] | (clock == model.steps - 1)
        finished = int(np.flatnonzero(ends_trial).max(initial=-1)) + 1
        self._unfinished = steps[:, finished:]
        if not finished:
            return None

        clock[0] = 0  # a log begins with a session's first step
        trials = self._read(Log.of(outcomes[:finished], clock[:finished], model.ends_trial))
        by_trial = self._criterion.values_of(trials, self._read)
        counted = ~np.isnan(by_trial)
        trial_ends = self._steps_read + (trials.first + trials.steps)[counted]
        self._steps_read += finished

        earlier = len(self._recent)
        values = np.concatenate([self._recent, by_trial[counted]])
        self._recent = values[max(0, len(values) - over + 1) :]
        met = np.flatnonzero(self._criterion.is_met(values))
        if not len(met):
            return None
        return int(trial_ends[met[0] - earlier])
