"""Watching an animal's steps for the moment at which it meets a phase's `until`."""

import numpy as np

from distmaze.studies.groups import Phase
from distmaze.world.trials import Log, TrialReader


class Watch:
    """Finds the step at which a phase's criterion is first met."""

    def __init__(self, phase: Phase) -> None:
        assert phase.entry.until
        self._read, self._criterion = TrialReader(phase.task), phase.entry.until.criterion
        self._recent, self._open, self._closed = np.zeros(0), np.zeros((2, 0), int), 0

    def stop(self, outcomes: np.ndarray, clock: np.ndarray) -> int | None:
        """Given the next steps; counted from the phase's first."""
        model, (column, level, over) = self._read.task.model, self._criterion
        outcomes, clock = steps = np.hstack([self._open, [outcomes, clock]]).astype(int)
        whole = np.flatnonzero(model.ends_trial[outcomes] | (clock == model.steps - 1)).max(initial=-1) + 1
        self._open, before = steps[:, whole:], self._closed
        if not whole:
            return None
        trials = self._read(Log.of(outcomes[:whole], clock[:whole] * (np.arange(whole) > 0), model.ends_trial))
        counted, self._closed = ~np.isnan(trials.correct), before + whole
        values = np.concatenate([self._recent, getattr(trials, column)[counted]])
        sums, self._recent = np.append(0, values.cumsum()), values[max(0, len(values) - over + 1) :]
        met = np.flatnonzero(((sums[over:] - sums[:-over]) / over - level) * (-1 if column == "steps" else 1) > -1e-9)
        stops = before + (trials.first + trials.steps)[counted]
        return int(stops[met[0] + over - 1 - (len(values) - len(stops))]) if len(met) else None
