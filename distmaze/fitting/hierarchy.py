"""Hierarchical estimates: each animal's parameters, given that all the animals come from one population.

On the logit of each parameter's range, animals are normal about a mean, with a spread. Both of those are unknown,
and their uncertainty is carried into each animal's interval by sampling. The population is the same for all groups:
one for each would pull a group's animals together, and so make differences between groups out of noise.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from distmaze.fitting.climbing import LogProbabilities, NormalPrior, climb

_LARGEST_LOGIT = 12.0
_MEAN_PRIOR_SD = 2.5  # of the population's mean, in logits
_WARM_UPS = 2
_WARM_UP_SWEEPS = 60
_SWEEPS = 500
_PROPOSALS = 4  # for each animal and sweep
_DEGREES_OF_FREEDOM = 4  # of the t distribution that they are drawn from


class Posterior(NamedTuple):
    """Each is [animals, parameters]: the posterior median, and the ends of the central 95% interval."""

    median: np.ndarray
    low: np.ndarray
    high: np.ndarray


class _Population(NamedTuple):
    """With an entry for each parameter."""

    mean: np.ndarray
    variance: np.ndarray


class _Normals(NamedTuple):
    """A normal approximation to each animal's likelihood."""

    precision: np.ndarray  # [animals, parameters, parameters]
    precision_times_mean: np.ndarray  # [animals, parameters]


def fit_together(
    likelihoods: Sequence[LogProbabilities], low: np.ndarray, high: np.ndarray, estimates: np.ndarray, seed: int
) -> Posterior:
    """Sample the posterior of every animal's parameters.

    Args:
        likelihoods: one for each animal.
        low, high: the parameters' ranges.
        estimates: [animals, parameters] the animals' separate estimates, from which the sampler starts.
        seed: of the sampler.
    """

    def from_logits(logits: np.ndarray) -> np.ndarray:
        return low + (high - low) * expit(logits)

    def at_logits(likelihood: LogProbabilities, logits: np.ndarray) -> np.ndarray:
        return likelihood(from_logits(logits))

    shares = (estimates - low) / (high - low)
    start = logit(shares.clip(0.002, 0.998))
    sampler = _Sampler([partial(at_logits, likelihood) for likelihood in likelihoods], start, seed)
    for _ in range(_WARM_UPS):
        sampler.run(_WARM_UP_SWEEPS)
    quantiles = np.quantile(sampler.run(_SWEEPS), [0.5, 0.025, 0.975], axis=0)
    return Posterior(*from_logits(quantiles))


class _Sampler:
    """Gibbs sampling, in logits. The normals only propose; each proposal is weighed by the animal's true likelihood."""

    def __init__(self, likelihoods: Sequence[LogProbabilities], logits: np.ndarray, seed: int) -> None:
        self._likelihoods = likelihoods
        self._random = np.random.default_rng(seed)
        self._logits = logits  # [animals, parameters]
        self._log_likelihood = self._log_likelihoods(logits[:, None])[:, 0]
        self._population = _Population(np.median(logits, axis=0), logits.var(axis=0) + 0.1)

        # The variance's prior is worth one animal, and is of the size that these data can just resolve.
        parameters = logits.shape[1]
        vague = _Population(np.zeros(parameters), np.full(parameters, _MEAN_PRIOR_SD**2))
        covariance = np.linalg.inv(self._normals(vague).precision + np.diag(1 / vague.variance))
        typical_variance = np.median(covariance.diagonal(axis1=1, axis2=2), axis=0)
        self._prior_variance = np.minimum(typical_variance, 1.0)

    def run(self, sweeps: int) -> np.ndarray:
        """Samples [sweeps, animals, parameters]."""
        normals = self._normals(self._population)
        samples = []
        populations = []
        for _ in range(sweeps):
            self._draw_animals(normals)
            self._draw_population()
            samples.append(self._logits)
            populations.append(self._population)
        self._population = _Population(*np.median(populations, axis=0))  # a typical one, for the next run's normals
        return np.array(samples)

    def _log_likelihoods(self, logits: np.ndarray) -> np.ndarray:
        """[animals, points] for logits [animals, points, parameters]."""
        pairs = zip(self._likelihoods, logits, strict=True)
        return np.array([likelihood(points).sum(axis=1) for likelihood, points in pairs])

    def _normals(self, population: _Population) -> _Normals:
        """Each is taken at the mode of that animal's posterior, given this population."""
        bound = np.full(self._logits.shape[1], _LARGEST_LOGIT)
        prior = NormalPrior(population.mean, 1 / population.variance)
        precisions = []
        products = []
        for likelihood, start in zip(self._likelihoods, self._logits, strict=True):
            peak = climb(likelihood, start, -bound, bound, prior, tolerance=1e-2)
            precisions.append(peak.curvature - np.diag(prior.precision))
            products.append(peak.curvature @ peak.values - prior.precision * prior.mean)
        return _Normals(np.array(precisions), np.array(products))

    def _draw_population(self) -> None:
        """The mean given the variance, and then the variance given the mean. Both priors are conjugate."""
        animals, parameters = self._logits.shape
        variance = self._population.variance
        precision = animals / variance + 1 / _MEAN_PRIOR_SD**2
        centre = self._logits.sum(axis=0) / variance / precision
        mean = self._random.normal(centre, precision**-0.5)
        squares = self._prior_variance + ((self._logits - mean) ** 2).sum(axis=0)
        self._population = _Population(mean, squares / self._random.chisquare(animals + 1, parameters))

    def _draw_animals(self, normals: _Normals) -> None:
        """Each animal moves to one of some proposals, or stays, by their importance weights."""
        animals, parameters = self._logits.shape
        mean, variance = self._population
        precision = normals.precision + np.diag(1 / variance)
        covariance = np.linalg.inv(precision)
        centre = np.einsum("aij,aj->ai", covariance, normals.precision_times_mean + mean / variance)[:, None]

        normal = self._random.normal(size=(animals, _PROPOSALS, parameters))
        chi_squared = self._random.chisquare(_DEGREES_OF_FREEDOM, (animals, _PROPOSALS, 1))
        correlated = np.einsum("aij,apj->api", np.linalg.cholesky(covariance), normal)
        proposals = centre + np.sqrt(_DEGREES_OF_FREEDOM / chi_squared) * correlated
        points = np.concatenate([self._logits[:, None], proposals], axis=1)
        log_likelihood = np.column_stack([self._log_likelihood, self._log_likelihoods(proposals)])

        log_prior = -((points - mean) ** 2 / variance).sum(axis=2) / 2
        squared_distance = np.einsum("api,aij,apj->ap", points - centre, precision, points - centre)
        log_proposal = -(_DEGREES_OF_FREEDOM + parameters) / 2 * np.log1p(squared_distance / _DEGREES_OF_FREEDOM)
        log_weight = log_likelihood + log_prior - log_proposal
        chosen = (log_weight + self._random.gumbel(size=log_weight.shape)).argmax(axis=1)  # a draw by those weights
        self._logits = points[np.arange(animals), chosen]
        self._log_likelihood = log_likelihood[np.arange(animals), chosen]
