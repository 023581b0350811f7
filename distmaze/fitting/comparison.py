"""How models compare on a set of choices: all of them, a group's, or a group's in one phase."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import digamma, expit, gammainc, gammaincinv, gammaln, logsumexp, softmax, stdtrit, xlogy

_FEWEST_ANIMALS = 3  # with fewer, their folds are the units of a test
_CLEAR_GAIN = 2.0  # standard errors, past which the benchmark has learned something
_MOST_ITERATIONS = 1000
_QUANTILES = 2000  # at which an exceedance probability is integrated


class HeldOut(NamedTuple):
    """Sums over held-out choices. The last two axes are [animals, folds]."""

    log_likelihood: np.ndarray  # with a first axis of models
    choices: np.ndarray
    chance: np.ndarray  # the log likelihood of choosing at random
    benchmark_gain: np.ndarray  # over each animal's best other model
    benchmark_gain_squared: np.ndarray

    @property
    def benchmark_has_learned(self) -> bool:
        """Whether the benchmark predicts these choices better than the other models do, by more than luck."""
        standard_error = np.sqrt(self.benchmark_gain_squared.sum())
        return bool(self.benchmark_gain.sum() > _CLEAR_GAIN * standard_error)


class Lead(NamedTuple):
    """A difference in log likelihood per choice, with its 95% interval. One unit gives no interval."""

    per_choice: float
    low: float | None
    high: float | None


def protected_exceedance(evidence: np.ndarray) -> np.ndarray:
    """For log evidence [animals, models], each model's probability of being the commonest (Rigoux et al. 2014).

    It is drawn towards an even share by the probability that all models are equally common.
    """
    models = evidence.shape[1]

    # The variational posterior: a Dirichlet over the models' frequencies, and each animal's membership of each.
    alpha = np.ones(models)
    for _ in range(_MOST_ITERATIONS):
        membership = softmax(evidence + digamma(alpha), axis=1)
        previous = alpha
        alpha = 1 + membership.sum(axis=0)
        if np.abs(alpha - previous).max() < 1e-9:
            break

    evidence_if_varied = (membership * evidence).sum() - xlogy(membership, membership).sum()
    evidence_if_varied += gammaln(models) + gammaln(alpha).sum() - gammaln(alpha.sum())
    evidence_if_equal = (logsumexp(evidence, axis=1) - np.log(models)).sum()
    equally_common = expit(evidence_if_equal - evidence_if_varied)
    return (1 - equally_common) * _exceedance(alpha) + equally_common / models


def _exceedance(alpha: np.ndarray) -> np.ndarray:
    """The probability that each share of a Dirichlet is the largest, which is that its gamma variable is."""
    levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    largest = np.zeros(len(alpha))
    for model, own in enumerate(alpha):
        others_are_below = gammainc(np.delete(alpha, model)[:, None], gammaincinv(own, levels))
        largest[model] = others_are_below.prod(axis=0).mean()
    return largest / largest.sum()


def lead(differences: np.ndarray, choices: np.ndarray) -> Lead:
    """One model's lead over another, from summed differences in log likelihood [animals, folds].

    The lead is over all the choices, as the ranking is, so it is a weighted mean of the units' own leads. Its interval
    is cluster-robust, with Bell and McCaffrey's (2002) residuals and degrees of freedom. For units of one size that is
    Student's.
    """
    has_choices = choices.any(axis=1)
    if has_choices.sum() >= _FEWEST_ANIMALS:
        sums = differences.sum(axis=1)[has_choices]
        sizes = choices.sum(axis=1)[has_choices]
    else:
        sums = differences[choices > 0]
        sizes = choices[choices > 0]
    per_choice = float(sums.sum() / sizes.sum())
    if len(sums) < 2:
        return Lead(per_choice, None, None)

    shares = sizes / sizes.sum()
    weights = shares**2 / (1 - shares)  # a large unit pulls the mean towards itself, so its residual is too small
    standard_error = np.sqrt(weights @ (sums / sizes - per_choice) ** 2)
    degrees_of_freedom = 1 / (shares @ shares + weights.sum() ** 2 - weights @ weights)
    margin = float(stdtrit(degrees_of_freedom, 0.975) * standard_error)
    return Lead(per_choice, per_choice - margin, per_choice + margin)


def ranked(names: Sequence[str], competitors: int, held_out: HeldOut) -> list[dict[str, Any]]:
    """A row for each model, best first. The first `competitors` of them can win; one after those is the benchmark."""
    by_animal = held_out.log_likelihood.sum(axis=2)
    totals = by_animal.sum(axis=1)
    choices = int(held_out.choices.sum())
    chance = float(held_out.chance.sum())
    best = int(totals[:competitors].argmax())
    winners = by_animal[:competitors, held_out.choices.any(axis=1)].argmax(axis=0)

    # A benchmark that has learned nothing beyond the other models is no measure of what they miss.
    benchmark_gain = totals[-1] - chance
    benchmark_leads = len(names) > competitors and totals[-1] > max(totals[best], chance)
    gives_shares = benchmark_leads and held_out.benchmark_has_learned

    rows = []
    for number, name in enumerate(names):
        behind = lead(held_out.log_likelihood[best] - held_out.log_likelihood[number], held_out.choices)
        row = {
            "model": name,
            "choices": choices,
            "held_out_log_likelihood": float(totals[number]),
            "chance": chance,
            "held_out_per_choice": float(-totals[number] / choices),
            "share_of_yardstick": float((totals[number] - chance) / benchmark_gain) if gives_shares else None,
            "animals_won": int((winners == number).sum()) if number < competitors else None,
            "behind_best": behind.per_choice,
            "behind_low": behind.low,
            "behind_high": behind.high,
        }
        rows.append(row)
    return sorted(rows, key=lambda row: row["held_out_per_choice"])
