"""Two-sided tests of a difference between two samples, each with a 95% interval."""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, gammaln, stdtr, stdtrit

_Z = 1.959964
_MOST_FLIPPED = 16  # pairs; each one more doubles the work


class Difference(NamedTuple):
    """The first sample's mean less the second's. What cannot be told is NaN."""

    difference: float
    low: float
    high: float
    p: float
    test: str


def compare(first: np.ndarray, second: np.ndarray, paired: bool) -> Difference:
    """By a t test, or by an exact one where there are only two values, as when animals pass or fail."""
    both = np.concatenate([first, second])
    least, gap = both.min(), np.ptp(both)
    rounding = 1e-9 * np.abs(both).max()
    if gap <= rounding:
        return Difference(0.0, np.nan, np.nan, np.nan, "")
    at_top = both >= least + gap - rounding
    if np.all(at_top | (both <= least + rounding)):
        exact = _mcnemar if paired else _fisher
        difference, low, high, p, test = exact(at_top[: len(first)], at_top[len(first) :])
        return Difference(gap * difference, gap * low, gap * high, p, test)
    if not paired:
        return _welch(first, second)
    differences = first - second
    if np.ptp(differences) > rounding:
        error = differences.std(ddof=1) / np.sqrt(len(differences))
        return _t_test(differences.mean(), error, len(differences) - 1, "paired t")
    if abs(differences[0]) <= rounding:
        return Difference(0.0, np.nan, np.nan, np.nan, "")
    return Difference(differences.mean(), np.nan, np.nan, sign_test(len(differences), 0), "sign")


def sign_test(above: int, below: int) -> float:
    """The p-value of so uneven a split of pairs, if each is as likely to fall either way."""
    return min(1.0, 2 * float(bdtr(min(above, below), above + below, 0.5)))


def sign_flip_test(differences: np.ndarray) -> float:
    """The p-value of so large a sum of the pairs' differences, if each is as likely to have the other sign.

    It is exact for few pairs. For many, the same distribution is close to that of the paired t test.
    """
    rounding = 1e-9
    differences = differences[np.abs(differences) > rounding]
    pairs = len(differences)
    if pairs == 0:
        return np.nan
    if np.ptp(np.abs(differences)) <= rounding:
        return sign_test(int((differences > 0).sum()), int((differences < 0).sum()))
    if pairs > _MOST_FLIPPED:
        error = differences.std(ddof=1) / np.sqrt(pairs)
        return _t_test(differences.mean(), error, pairs - 1, "paired t").p
    sums = np.zeros(1)
    for difference in differences:
        sums = np.concatenate([sums + difference, sums - difference])
    return float(np.mean(np.abs(sums) >= abs(differences.sum()) - rounding))


def _t_test(difference: float, error: float, freedom: float, test: str) -> Difference:
    margin = stdtrit(freedom, 0.975) * error
    p = 2 * stdtr(freedom, -abs(difference) / error)
    return Difference(difference, difference - margin, difference + margin, p, test)


def _welch(first: np.ndarray, second: np.ndarray) -> Difference:
    """Welch's test trusts each group's own spread, and a few animals often show too little of a skewed measure's.

    So a group much smaller than the other must pass Student's test too, which pools the spreads.
    """
    sizes = np.array([len(first), len(second)])
    variances = np.array([first.var(ddof=1), second.var(ddof=1)])
    difference = first.mean() - second.mean()
    squared_errors = variances / sizes
    freedom = squared_errors.sum() ** 2 / (squared_errors**2 / (sizes - 1)).sum()
    welch = _t_test(difference, np.sqrt(squared_errors.sum()), freedom, "Welch")
    if sizes.max() <= 1.5 * sizes.min():
        return welch
    pooled = np.average(variances, weights=sizes - 1)
    student = _t_test(difference, np.sqrt((pooled / sizes).sum()), sizes.sum() - 2, "Student")
    return max(welch, student, key=lambda one: one.p)


def _log_choose(total: int, chosen: np.ndarray) -> np.ndarray:
    return gammaln(total + 1) - gammaln(chosen + 1) - gammaln(total - chosen + 1)


def _fisher(first: np.ndarray, second: np.ndarray) -> Difference:
    """Fisher's exact test of two samples of booleans, with Agresti and Caffo's (2000) interval."""
    sizes = np.array([len(first), len(second)])
    passes = np.array([first.sum(), second.sum()])
    possible = np.arange(max(0, passes.sum() - sizes[1]), min(sizes[0], passes.sum()) + 1)
    log_ways = _log_choose(sizes[0], possible) + _log_choose(sizes[1], passes.sum() - possible)
    ways = np.exp(log_ways - log_ways.max())
    as_rare = ways <= ways[possible == passes[0]] * (1 + 1e-7)

    shares = (passes + 1) / (sizes + 2)
    error = np.sqrt((shares * (1 - shares) / (sizes + 2)).sum())
    p = ways[as_rare].sum() / ways.sum()
    return _of_shares(first.mean() - second.mean(), shares[0] - shares[1], error, p, "Fisher")


def _mcnemar(first: np.ndarray, second: np.ndarray) -> Difference:
    """McNemar's exact test of pairs of booleans, with Bonett and Price's (2012) interval."""
    only_first, only_second = int((first & ~second).sum()), int((second & ~first).sum())
    padded = len(first) + 2
    centre = (only_first - only_second) / padded
    discordant = (only_first + only_second + 2) / padded
    error = np.sqrt((discordant - centre**2) / padded)
    return _of_shares(first.mean() - second.mean(), centre, error, sign_test(only_first, only_second), "McNemar")


def _of_shares(difference: float, centre: float, error: float, p: float, test: str) -> Difference:
    return Difference(difference, max(-1, centre - _Z * error), min(1, centre + _Z * error), p, test)
