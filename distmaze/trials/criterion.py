"""A learning criterion. It ends a phase that has an `until`, and it defines trials to criterion."""

from typing import NamedTuple

import numpy as np

from distmaze.trials.correct import are_named_as_choices, correctness, success
from distmaze.world.trials import NOT_NOTED, TrialReader, Trials

_ROUNDING = 1e-9  # so that 16 correct of 20 meets a level of 0.8


class Criterion(NamedTuple):
    """The mean of a column over the last `over` trials is at least `level`; for `steps`, it is at most `level`."""

    column: str = "correct"
    level: float = 0.8
    over: int = 20

    def values_of(self, trials: Trials, reader: TrialReader) -> np.ndarray:
        """Each trial's value of `column`, or NaN if the trial does not count. `reader` is what gave the `trials`.

        Trials that are forced, marked to skip or unfinished do not count.
        """
        values = _successes(trials, reader) if self.column == "correct" else getattr(trials, self.column)
        is_unfinished = np.isnan(trials.correct)
        return np.where(trials.forced | trials.skipped | is_unfinished, np.nan, values)

    def values_as_noted(self, trials: Trials) -> np.ndarray:
        """`values_of` under `legacy.until_as_noted`: a `target` is ignored, and forced and skipped trials count."""
        values = trials.as_noted if self.column == "correct" else getattr(trials, self.column)
        is_unfinished = np.isnan(trials.as_noted)
        return np.where(is_unfinished, np.nan, values)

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


def _successes(trials: Trials, reader: TrialReader) -> np.ndarray:
    """`success` for a model animal's trials, as the measures will find it in their table."""
    unknown = np.full(len(trials.first), np.nan)
    failed = trials.notes["choice"] == NOT_NOTED
    marked = trials.correct if reader.knows_correct else unknown
    on_target = unknown
    has_targets = are_named_as_choices(set(reader.targets), set(reader.options))
    if has_targets and not reader.knows_correct:
        targets = reader.values(trials, "target")
        on_target = np.where(failed | (targets == ""), np.nan, reader.values(trials, "choice") == targets)

    has_answers = np.full(len(trials.first), reader.knows_correct or has_targets)
    correct = correctness(marked, on_target, failed, has_answers)
    return success(correct, paid=trials.correct, has_answers=has_answers)
