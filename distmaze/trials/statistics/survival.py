"""Survival statistics for trials to criterion.

An animal that never met the criterion is censored: we know only that it needs more trials than it had.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, stdtr

from distmaze.trials.statistics.inference import Difference, compare, sign_flip_test


class Times(NamedTuple):
    """With an entry an animal."""

    trials: np.ndarray  # to the criterion, or all that it had
    reached: np.ndarray  # booleans

    def counts(self, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At each moment: how many animals are still trying, and how many of them meet the criterion then."""
        trying = len(self.trials) - np.sort(self.trials).searchsorted(moments)
        successes = np.sort(self.trials[self.reached])
        return trying, successes.searchsorted(moments, "right") - successes.searchsorted(moments)


def kaplan_meier(times: Times) -> tuple[np.ndarray, np.ndarray]:
    """Each trial at which an animal met the criterion or stopped, and the share that has yet to meet it then."""
    moments = np.unique(times.trials)
    trying, meeting = times.counts(moments)
    return moments, np.cumprod(1 - meeting / trying)


def median(times: Times) -> tuple[float, float, float]:
    """The Kaplan-Meier median and its 95% interval. Infinity stands for more trials than the animals had.

    The interval holds the trials at which a binomial interval around the curve includes a half. With no censoring it
    is the exact one from order statistics, which has no ends with under six animals.
    """
    moments, waiting = kaplan_meier(times)
    trying, meeting = times.counts(moments)
    size = np.divide(trying - meeting, waiting, out=np.zeros(len(moments)), where=waiting > 0)  # Peto's effective size
    if waiting[-1] == 0:
        size[-1] = trying[-1] / np.append(1, waiting)[-2]
    left, done = size * waiting, size * (1 - waiting)
    lowest = np.where(left > 0, betaincinv(left, done + 1, 0.025), 0)
    highest = np.where(done > 0, betaincinv(left + 1, done, 0.975), 1)

    def first(holds: np.ndarray) -> float:
        return float(moments[holds][0]) if holds.any() else np.inf

    middle = first(waiting <= 0.5 + 1e-9)
    past_middle = first(waiting < 0.5 - 1e-9)
    if np.isfinite(past_middle):  # a curve that rests at a half gives the midpoint, as a plain median does
        middle = (middle + past_middle) / 2
    too_few = 0.5 ** len(times.trials) > 0.025
    low = 0.0 if too_few else min(first(lowest <= 0.5), moments[-1])
    return middle, float(low), first(highest < 0.5)


def compare_times(first: Times, second: Times, paired: bool) -> Difference:
    """The p-value is a log-rank test's. The difference is in mean trials, counted as far as both were followed."""
    horizon = min(_followed_to(first), _followed_to(second))
    means = compare(_pseudo_values(first, horizon), _pseudo_values(second, horizon), paired)
    if paired:
        return means._replace(p=_paired_log_rank(first, second, horizon), test="paired log-rank")
    return means._replace(p=_log_rank(first, second), test="log-rank")


def _followed_to(times: Times) -> float:
    """The last trial at which the curve is known."""
    last = times.trials.max()
    return np.inf if times.reached[times.trials == last].all() else last


def _pseudo_values(times: Times, horizon: float) -> np.ndarray:
    """A value for each animal, whose mean is the restricted mean and whose spread gives its error.

    They are the infinitesimal jackknife's. With no censoring before the horizon, they are the trials, cut there.
    """
    trials = np.minimum(times.trials, horizon)
    times = Times(trials, times.reached | (trials == horizon))
    if times.reached.all():
        return trials
    moments, waiting = kaplan_meier(times)
    trying, meeting = times.counts(moments)
    areas = waiting * np.diff(moments, append=moments[-1])
    area_after = areas[::-1].cumsum()[::-1]
    weights = area_after / np.maximum(trying - meeting, 1)
    own = moments.searchsorted(trials)
    influence = (weights * meeting / trying).cumsum()[own] - weights[own] * times.reached
    return moments[0] + areas.sum() + len(trials) * influence


def _log_rank(first: Times, second: Times) -> float:
    """Read against a t distribution, as the usual normal one fires too often with few animals.

    The smaller group sets the degrees of freedom, since the statistic is skewed where the groups' sizes differ.
    """
    moments = np.unique(np.concatenate([first.trials, second.trials]))
    first_trying, first_meeting = first.counts(moments)
    second_trying, second_meeting = second.counts(moments)
    trying, meeting = first_trying + second_trying, first_meeting + second_meeting
    share = first_trying / trying
    excess = (first_meeting - meeting * share).sum()
    variance = (meeting * share * (1 - share) * (trying - meeting) / np.maximum(trying - 1, 1)).sum()
    if variance == 0:
        return np.nan
    freedom = 2 * min(len(first.trials), len(second.trials)) - 2
    return 2 * stdtr(freedom, -abs(excess) / np.sqrt(variance))


def _paired_log_rank(first: Times, second: Times, horizon: float) -> float:
    """A paired test of log-rank scores: whether each animal met the criterion, less its expected count of that.

    Trials after the `horizon` have nothing to be compared with.
    """
    trials = np.concatenate([first.trials, second.trials])
    both = Times(np.minimum(trials, horizon), np.concatenate([first.reached, second.reached]) & (trials <= horizon))
    moments = np.unique(both.trials)
    trying, meeting = both.counts(moments)
    scores = both.reached - (meeting / trying).cumsum()[moments.searchsorted(both.trials)]
    first_scores, second_scores = np.split(scores, 2)
    return sign_flip_test(first_scores - second_scores)
