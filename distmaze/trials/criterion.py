"""A learning criterion. It ends a phase that has an `until`, and it defines trials to criterion."""

from typing import NamedTuple

import numpy as np

_ROUNDING = 1e-9  # so that 16 correct of 20 meets a level of 0.8


class Criterion(NamedTuple):
    """The mean of a column over the last `over` trials is at least `level`; for `steps`, it is at most `level`."""

    column: str = "correct"
    level: float = 0.8
    over: int = 20

    def is_met(self, values: np.ndarray) -> np.ndarray:
        """For each of consecutive trials, whether the criterion holds once that trial is over.

        `values` are the trials' values of `column`. A window that is not yet full, or has a NaN, does not meet it.
        """
        is_missing = np.isnan(values)
        means = self._window_sums(np.where(is_missing, 0.0, values)) / self.over
        margins = self.level - means if self.column == "steps" else means - self.level
        is_complete = self._window_sums(is_missing) == 0

        met = np.zeros(len(values), bool)
        met[self.over - 1 :] = is_complete & (margins > -_ROUNDING)
        return met

    def _window_sums(self, values: np.ndarray) -> np.ndarray:
        totals = np.append(0, values.cumsum())
        return totals[self.over :] - totals[: -self.over]
