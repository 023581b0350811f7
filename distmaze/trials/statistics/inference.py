"""Two-sided tests of a difference between two samples, each with a 95% interval."""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, betaincinv, gammaln, stdtr, stdtrit

_Z = 1.959964  # the normal quantile for a 95% interval
_MOST_FLIPPED = 16  # pairs; each one more doubles the work


class Difference(NamedTuple):
    """The first sample's mean minus the second's, with its 95% interval. What cannot be told is NaN."""

    difference: float
    low: float
    high: float
    p: float
    test: str


_NO_DIFFERENCE = Difference(0.0, np.nan, np.nan, np.nan, "")


def compare(first: np.ndarray, second: np.ndarray, paired: bool) -> Difference:
    """Compare by a t test, or by an exact test where there are only two values, as when animals pass or fail."""
    both = np.concatenate([first, second])
    spread = np.ptp(both)
    rounding = 1e-9 * np.abs(both).max()
    if spread <= rounding:
        return _NO_DIFFERENCE

    is_highest = both >= both.max() - rounding
    is_lowest = both <= both.min() + rounding
    if np.all(is_highest | is_lowest):
        exact_test = _mcnemar if paired else _fisher
        shares = exact_test(is_highest[: len(first)], is_highest[len(first) :])
        return shares._replace(
            difference=spread * shares.difference, low=spread * shares.low, high=spread * shares.high
        )
    if not paired:
        return _welch(first, second)

    differences = first - second
    if np.ptp(differences) > rounding:
        return _paired_t(differences)
    if abs(differences[0]) <= rounding:
        return _NO_DIFFERENCE
    return Difference(differences.mean(), np.nan, np.nan, sign_test(len(differences), 0), "sign")


def clopper_pearson(successes: np.ndarray, failures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The low and the high end of the exact 95% interval of a binomial probability."""
    low = np.where(successes > 0, betaincinv(successes, failures + 1, 0.025), 0)
    high = np.where(failures > 0, betaincinv(successes + 1, failures, 0.975), 1)
    return low, high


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
        return _paired_t(differences).p
    sums = np.zeros(1)  # under every pattern of signs
    for difference in differences:
        sums = np.concatenate([sums + difference, sums - difference])
    return float(np.mean(np.abs(sums) >= abs(differences.sum()) - rounding))


def _t_test(difference: float, error: float, degrees_of_freedom: float, test: str) -> Difference:
    margin = stdtrit(degrees_of_freedom, 0.975) * error
    p = 2 * stdtr(degrees_of_freedom, -abs(difference) / error)
    return Difference(difference, difference - margin, difference + margin, p, test)


def _paired_t(differences: np.ndarray) -> Difference:
    error = differences.std(ddof=1) / np.sqrt(len(differences))
    return _t_test(differences.mean(), error, len(differences) - 1, "paired t")


def _welch(first: np.ndarray, second: np.ndarray) -> Difference:
    """Welch's test trusts each group's own spread, and a few animals often show too little of a skewed measure's.

    So a group much smaller than the other must pass Student's test too, which pools the spreads.
    """
    sizes = np.array([len(first), len(second)])
    variances = np.array([first.var(ddof=1), second.var(ddof=1)])
    difference = first.mean() - second.mean()
    squared_errors = variances / sizes
    degrees_of_freedom = squared_errors.sum() ** 2 / (squared_errors**2 / (sizes - 1)).sum()
    welch = _t_test(difference, np.sqrt(squared_errors.sum()), degrees_of_freedom, "Welch")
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
    fewest = max(0, passes.sum() - sizes[1])  # that the first sample could have, given the total
    most = min(sizes[0], passes.sum())
    possible = np.arange(fewest, most + 1)
    log_ways = _log_choose(sizes[0], possible) + _log_choose(sizes[1], passes.sum() - possible)
    ways = np.exp(log_ways - log_ways.max())
    as_rare = ways <= ways[possible == passes[0]] * (1 + 1e-7)
    p = ways[as_rare].sum() / ways.sum()

    shares = (passes + 1) / (sizes + 2)
    error = np.sqrt((shares * (1 - shares) / (sizes + 2)).sum())
    return _of_shares(first.mean() - second.mean(), shares[0] - shares[1], error, p, "Fisher")


def _mcnemar(first: np.ndarray, second: np.ndarray) -> Difference:
    """McNemar's exact test of pairs of booleans, with Bonett and Price's (2012) interval."""
    only_first = int((first & ~second).sum())
    only_second = int((second & ~first).sum())
    padded = len(first) + 2  # the interval adds one discordant pair of each kind
    centre = (only_first - only_second) / padded
    discordant = (only_first + only_second + 2) / padded
    error = np.sqrt((discordant - centre**2) / padded)
    return _of_shares(first.mean() - second.mean(), centre, error, sign_test(only_first, only_second), "McNemar")


def _of_shares(difference: float, centre: float, error: float, p: float, test: str) -> Difference:
    return Difference(difference, max(-1, centre - _Z * error), min(1, centre + _Z * error), p, test)
