"""A learning rule's maximum-likelihood estimates, and their intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from distmaze.fitting.climbing import Peak
from distmaze.fitting.likelihood import Likelihood
from distmaze.fitting.search import Search
from distmaze.fitting.starts import Ranges


class Estimate(NamedTuple):
    """The maximum, the 95% intervals [parameters, 2], and whether independent starts agreed."""

    peak: Peak
    intervals: np.ndarray
    agreed: bool


def finished_search(likelihood: Likelihood, starts: int, seed: int, kept: np.ndarray | None = None) -> Search:
    """The search for the peak of all the scored choices, or of those that `kept` marks."""

    def log_probabilities(values: np.ndarray) -> np.ndarray:
        logs = likelihood(values)
        return logs if kept is None else logs.compress(kept, axis=1)

    model = likelihood.model
    while True:
        search = Search(log_probabilities, Ranges(model.low, model.high, model.usual), seed)
        peak = search.run(starts)
        if likelihood.confirm(peak.values):
            return search


def maximum(likelihood: Likelihood, starts: int, seed: int) -> Peak:
    """The highest peak, sought until `starts` independent starts agree on it."""
    return finished_search(likelihood, starts, seed).best


def estimate(
    likelihood: Likelihood, starts: int, seed: int, hints: Sequence[np.ndarray] = (), search: Search | None = None
) -> Estimate:
    """The highest peak with its intervals, which take in any other peak that is nearly as high.

    It also climbs from each of `hints`. `search` is a finished search to go on from, if there is one.
    """
    search = search or finished_search(likelihood, starts, seed)
    for values in hints:
        search.consider(values)
    intervals = search.intervals()
    if not likelihood.confirm(search.best.values):
        return estimate(likelihood, starts, seed, hints)
    return Estimate(search.best, intervals, search.agreed)
