"""Summaries over seeds, after Agarwal et al. 2021 (rliable)."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

FEW_SEEDS = 10  # with fewer, an interval is the range of the seeds themselves
FEWEST_SEEDS_TO_JUDGE = 4  # with three on each side, one side is all ahead by luck one time in ten
_MOST_RESAMPLES = 2000
_FEWEST_RESAMPLES = 200
_MOST_DRAWS = 4_000_000  # so large groups get fewer resamples
_TAIL = 0.025  # on each side of a 95% interval
_Z = 1.96


class Estimate(NamedTuple):
    """A value with its 95% interval. The interval is NaN if there is too little data for one."""

    value: float
    low: float
    high: float


def interquartile_mean(values: np.ndarray) -> Estimate:
    """The mean without the lowest and the highest quarter, with a bootstrap interval. NaN values are ignored."""
    known = np.sort(values[~np.isnan(values)])
    size = len(known)
    if size == 0:
        return Estimate(np.nan, np.nan, np.nan)
    centre = known[size // 2]  # working from it, equal values give exactly that value
    deviations = known - centre
    weights = _middle_half_weights(size)
    mean = float(centre + weights[0] @ deviations)
    if size == 1:
        return Estimate(mean, np.nan, np.nan)
    if size < FEW_SEEDS:
        return Estimate(mean, float(known[0]), float(known[-1]))

    # A plain percentile interval is too narrow, as a z interval is beside a t interval. So its tails are made smaller.
    degrees_of_freedom = size - 2 * (size // 4) - 1
    tail = ndtr(stdtrit(degrees_of_freedom, _TAIL) * np.sqrt(1 + 1 / size))
    resampled_means = centre + weights[1:] @ deviations
    low, high = np.quantile(resampled_means, [tail, 1 - tail])
    return Estimate(mean, float(low), float(high))


@lru_cache(maxsize=4)
def _middle_half_weights(size: int) -> np.ndarray:
    """[1 + resamples, size] an interquartile mean is a weighted sum of the sorted values. Row 0 is the sample's own."""
    resamples = int(np.clip(_MOST_DRAWS // size, _FEWEST_RESAMPLES, _MOST_RESAMPLES))
    times_drawn = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), resamples)
    counts = np.vstack([np.ones(size), times_drawn])
    quarter = size // 4
    ranks_in_middle_half = np.clip(counts.cumsum(axis=1), quarter, size - quarter)
    counts_in_middle_half = np.diff(ranks_in_middle_half, prepend=quarter, axis=1)
    return counts_in_middle_half / (size - 2 * quarter)


def probability_of_improvement(ours: np.ndarray, theirs: np.ndarray) -> Estimate:
    """The probability that a random value of ours exceeds a random one of theirs. A tie counts half.

    The interval is Newcombe's (2006, method 5), which holds with few seeds, even if one side wins every time.
    """
    ours = _rounded(ours[~np.isnan(ours)])
    theirs = _rounded(theirs[~np.isnan(theirs)])
    pairs = len(ours) * len(theirs)
    if pairs == 0:
        return Estimate(np.nan, np.nan, np.nan)
    probability = _ranks_among(theirs, ours).sum() / pairs

    # The interval holds each true probability that the observed one would not contradict.
    true = np.append(np.linspace(0, 1, 4001), probability)
    mean_size = (len(ours) + len(theirs)) / 2
    dependence = (mean_size - 1) * ((1 - true) / (2 - true) + true / (1 + true))  # pairs share their members
    variance = true * (1 - true) * (1 + dependence) / pairs
    plausible = true[(true - probability) ** 2 <= _Z**2 * variance]
    return Estimate(float(probability), float(plausible.min()), float(plausible.max()))


def is_ahead(ours: np.ndarray, theirs: np.ndarray, candidates: int) -> bool:
    """Whether ours end higher, seed for seed, by a paired t test on ranks at the two-sided 5% level.

    Ours is the best of so many `candidates`, any of which might have been lucky; Bonferroni's correction allows for it.
    """
    known = ~np.isnan(ours) & ~np.isnan(theirs)
    seeds = known.sum()
    if seeds < FEWEST_SEEDS_TO_JUDGE:
        return False
    ours = _rounded(ours[known])
    theirs = _rounded(theirs[known])
    pooled = np.concatenate([ours, theirs])
    differences = _ranks_among(pooled, ours) - _ranks_among(pooled, theirs)
    mean = (differences.sum() - 1) / seeds  # a continuity correction, as the sum goes in steps of 2
    standard_error = differences.std(ddof=1) / np.sqrt(seeds)
    critical_t = stdtrit(seeds - 1, 1 - _TAIL / candidates)
    return bool(mean > critical_t * standard_error)


def steps_to_reach(steps: np.ndarray, scores: np.ndarray, criterion: float) -> np.ndarray:
    """For curves [members, points]: the steps at the first point that reaches the criterion, or infinity."""
    return np.where(scores >= criterion, steps, np.inf).min(axis=1)


def _rounded(values: np.ndarray) -> np.ndarray:
    """So that rounding error breaks no tie."""
    return values.round(9)


def _ranks_among(others: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How many of `others` each value exceeds, with a tie counting half."""
    others = np.sort(others)
    return (others.searchsorted(values, "left") + others.searchsorted(values, "right")) / 2
