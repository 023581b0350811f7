"""Survival statistics for trials to criterion.

An animal that never met the criterion is censored: we know only that it needs more trials than it had. In the
terms of survival analysis, meeting the criterion is the *event*, and an animal is *at risk* until then.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from distmaze.trials.statistics.inference import Difference, clopper_pearson, compare, sign_flip_test


class Times(NamedTuple):
    """Survival times, with one entry per animal."""

    trials: np.ndarray  # to the criterion, or all that it had
    reached: np.ndarray  # booleans

    def counts(self, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At each moment: how many animals are still at risk, and how many of them meet the criterion then."""
        at_risk = len(self.trials) - np.sort(self.trials).searchsorted(moments)
        successes = np.sort(self.trials[self.reached])
        return at_risk, successes.searchsorted(moments, "right") - successes.searchsorted(moments)


def kaplan_meier(times: Times) -> tuple[np.ndarray, np.ndarray]:
    """Each trial at which an animal met the criterion or stopped, and the share that has yet to meet it then."""
    moments = np.unique(times.trials)
    at_risk, events = times.counts(moments)
    return moments, np.cumprod(1 - events / at_risk)


def median(times: Times) -> tuple[float, float, float]:
    """The Kaplan-Meier median and its 95% interval. Infinity stands for more trials than the animals had.

    The interval holds the trials at which a binomial interval around the curve includes a half. With no censoring it
    is the exact one from order statistics, which has no ends with under six animals.
    """
    moments, surviving = kaplan_meier(times)
    size = _effective_sizes(times, moments, surviving)
    lower_curve, upper_curve = clopper_pearson(size * surviving, size * (1 - surviving))

    def first_moment(holds: np.ndarray) -> float:
        return float(moments[holds][0]) if holds.any() else np.inf

    middle = first_moment(surviving <= 0.5 + 1e-9)
    past_middle = first_moment(surviving < 0.5 - 1e-9)
    if np.isfinite(past_middle):  # a curve that rests at a half gives the midpoint, as a plain median does
        middle = (middle + past_middle) / 2
    has_too_few_animals = 0.5 ** len(times.trials) > 0.025
    low = 0.0 if has_too_few_animals else min(first_moment(lower_curve <= 0.5), moments[-1])
    return middle, float(low), first_moment(upper_curve < 0.5)


def _effective_sizes(times: Times, moments: np.ndarray, surviving: np.ndarray) -> np.ndarray:
    """Peto's effective sample size at each moment: the animals still at risk after it, over the curve's height."""
    at_risk, events = times.counts(moments)
    size = np.divide(at_risk - events, surviving, out=np.zeros(len(moments)), where=surviving > 0)
    if surviving[-1] == 0:  # then take the size just before
        surviving_before = surviving[-2] if len(surviving) > 1 else 1
        size[-1] = at_risk[-1] / surviving_before
    return size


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
    moments, surviving = kaplan_meier(times)
    at_risk, events = times.counts(moments)
    areas = surviving * np.diff(moments, append=moments[-1])
    area_after = areas[::-1].cumsum()[::-1]
    weights = area_after / np.maximum(at_risk - events, 1)
    own_moment = moments.searchsorted(trials)
    expected = (weights * events / at_risk).cumsum()[own_moment]
    observed = weights[own_moment] * times.reached
    restricted_mean = moments[0] + areas.sum()
    return restricted_mean + len(trials) * (expected - observed)


def _log_rank(first: Times, second: Times) -> float:
    """Read against a t distribution, as the usual normal one fires too often with few animals.

    The smaller group sets the degrees of freedom, since the statistic is skewed where the groups' sizes differ.
    """
    moments = np.unique(np.concatenate([first.trials, second.trials]))
    first_at_risk, first_events = first.counts(moments)
    second_at_risk, second_events = second.counts(moments)
    at_risk = first_at_risk + second_at_risk
    events = first_events + second_events
    share = first_at_risk / at_risk
    excess = (first_events - events * share).sum()
    variance = (events * share * (1 - share) * (at_risk - events) / np.maximum(at_risk - 1, 1)).sum()
    if variance == 0:
        return np.nan
    degrees_of_freedom = 2 * min(len(first.trials), len(second.trials)) - 2
    return 2 * stdtr(degrees_of_freedom, -abs(excess) / np.sqrt(variance))


def _paired_log_rank(first: Times, second: Times, horizon: float) -> float:
    """A paired test of log-rank scores: whether each animal met the criterion, minus its expected count of that.

    Trials after the `horizon` have nothing to be compared with.
    """
    trials = np.concatenate([first.trials, second.trials])
    reached = np.concatenate([first.reached, second.reached])
    both = Times(np.minimum(trials, horizon), reached & (trials <= horizon))
    moments = np.unique(both.trials)
    at_risk, events = both.counts(moments)
    cumulative_hazard = (events / at_risk).cumsum()
    scores = both.reached - cumulative_hazard[moments.searchsorted(both.trials)]
    first_scores, second_scores = np.split(scores, 2)
    return sign_flip_test(first_scores - second_scores)
