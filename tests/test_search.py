"""The search for a maximum and for its intervals, against grids, exact values and nested models."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.signal import lfilter
from scipy.special import expit, log_expit

from distmaze.fitting.climbing import climb
from distmaze.fitting.cross_validation import cross_validate
from distmaze.fitting.estimation import estimate, maximum
from distmaze.fitting.inputs import gather_inputs
from distmaze.fitting.likelihood import Likelihood
from distmaze.fitting.plan import make_plan
from distmaze.fitting.profiles import HigherPoint, Profiles
from distmaze.fitting.search import Search
from distmaze.fitting.starts import Ranges

FALL = stats.chi2.ppf(0.95, 1) / 2
WITH_KERNEL = ["step_size", "beta", "perseveration", "kernel_rate"]


def awkward_mouse(seed, trials=400):
    """Choices and rewards of one with a fast and a slow choice kernel, and perhaps a tiny step size."""
    random = np.random.default_rng(seed)
    step_size, rates = 10 ** random.uniform(-2.5, 0), 10 ** random.uniform([-3, -1], [-1.5, 0])
    beta, weights = 2 / step_size**0.5, random.normal(0, [4, 0.7])
    values, kernels, chances = np.zeros(2), np.zeros(2), np.array([0.7, 0.2])
    choices, rewards = np.zeros((2, trials), int)
    for trial in range(trials):
        if random.random() < 0.02:
            chances = chances[::-1]
        choice = int(random.random() < expit(beta * (values[1] - values[0]) + weights @ kernels))
        choices[trial], rewards[trial] = choice, random.random() < chances[choice]
        values[choice] += step_size * (rewards[trial] - values[choice])
        kernels += rates * (2 * choice - 1 - kernels)
    return choices, rewards


def planned(choices, rewards, *free):
    """The models with each list of `free` parameters, the tasks, and the animal."""
    log = {
        "animal": ["a"] * len(choices),
        "session": [1] * len(choices),
        "choice": np.array(["left", "right"])[choices],
        "reward": rewards,
    }
    models = [{"name": f"model{number}", "method": "model_free", "free": names} for number, names in enumerate(free)]
    inputs = gather_inputs([log], {"task": "foraging", "model": models, "folds": 2}, None, {}, None)
    plan = make_plan(inputs.log, inputs.tasks, inputs.file, print)
    return plan.models[: len(free)], list(plan.tasks.values()), plan.animals[0]


def fitted(model, tasks, animal, seed=0):
    """The figures of the fit to all the choices, and those of each of the two folds."""
    result = cross_validate(model, [animal], tasks, [0, 1], True, seed)
    return result["whole"][0], [by_animal[0] for by_animal in result["folds"]]


def best_on_a_grid(choices, rewards):
    """Given the two rates, the model is a logistic regression, which has one peak."""
    rates, signs = np.geomspace(1e-4, 1, 25), 2 * choices - 1
    values, leads = np.zeros((2, len(rates))), []
    for choice, reward in zip(choices, rewards, strict=True):
        leads.append(values[1] - values[0])
        values[choice] += rates * (reward - values[choice])
    kernels = [lfilter([0, rate], [1, rate - 1], signs) for rate in rates]
    inputs = signs * np.array([[lead, kernel] for lead in np.transpose(leads) for kernel in kernels])
    weights = np.zeros((len(inputs), 2))
    for _ in range(12):
        for column, bounds in enumerate([(0, 50), (-10, 10)]):
            missed = expit(-np.einsum("gw,gwt->gt", weights, inputs))
            slope = (missed * inputs[:, column]).sum(axis=1)
            curvature = (missed * (1 - missed) * inputs[:, column] ** 2).sum(axis=1)
            weights[:, column] = (weights[:, column] + slope / curvature).clip(*bounds)
    return log_expit(np.einsum("gw,gwt->gt", weights, inputs)).sum(axis=1).max()


@pytest.mark.parametrize("animal", range(8))
def test_seeds_agree_and_no_grid_beats_them(animal):
    choices, rewards = awkward_mouse(animal)
    (model,), tasks, mouse = planned(choices, rewards, WITH_KERNEL)
    heights = [maximum(Likelihood(model.rule, tasks, mouse.subject), 3, seed).height for seed in range(3)]
    assert np.ptp(heights) < 0.1
    lead = min(heights) - best_on_a_grid(choices, rewards)
    assert -0.01 < lead < 3  # a grid that came nowhere near would test nothing


@pytest.mark.parametrize("animal", range(100, 108))
def test_a_maximum_is_never_below_that_of_a_nested_model_in_any_fold(animal):
    random = np.random.default_rng(animal)
    terms = [["bias"], ["forgetting_unchosen"], ["perseveration", "kernel_rate"]]
    nested = [["step_size", "beta"]]
    for term in random.permutation(len(terms)):
        nested.append(nested[-1] + terms[term])
    models, tasks, mouse = planned(*awkward_mouse(animal, random.choice([100, 400])), *nested)
    fits = [fitted(model, tasks, mouse, animal) for model in models]
    heights = [[whole["log_likelihood"], *(fold["training_log_likelihood"] for fold in folds)] for whole, folds in fits]
    assert np.diff(heights, axis=0).min() > -0.01


def test_a_model_with_nothing_free_is_scored():
    (model,), tasks, mouse = planned(*awkward_mouse(0, 50), [])
    whole, folds = fitted(model, tasks, mouse)
    assert whole["converged"] and whole["folds_converged"] and whole["parameters"] == {}
    assert np.sum([fold["held_out"] for fold in folds]) == pytest.approx(whole["log_likelihood"])


def test_a_fit_is_flagged_where_starts_never_agree(monkeypatch):
    """Each point's height is as good as random, so no two starts meet."""

    def noise(self, values):
        return np.tile(-1e4 * (np.round(values, 4) @ [31415.9265, 27182.8182] % 1)[:, None], self.choices)

    (model,), tasks, mouse = planned(*awkward_mouse(0, 50), ["step_size", "beta"])
    smooth, _ = fitted(model, tasks, mouse)
    assert smooth["converged"] and smooth["folds_converged"]
    monkeypatch.setattr(Likelihood, "__call__", noise)
    rough, _ = fitted(model, tasks, mouse)
    assert not rough["converged"] and not rough["folds_converged"]


def as_log_probabilities(height):
    """One choice, whose log chance is `height` of the parameters."""
    return lambda values: height(*values.T)[:, None]


@pytest.mark.parametrize("heads", [0, 1, 17, 40])
def test_a_coin_s_interval_is_the_exact_one(heads):
    tosses, low, high = np.arange(40) < heads, np.array([1e-9]), np.array([1 - 1e-9])
    log_probabilities = lambda chance: np.log(np.where(tosses, chance, 1 - chance))  # noqa: E731
    peak = climb(log_probabilities, np.array([0.5]), low, high)
    assert peak.values[0] == pytest.approx(heads / 40, abs=1e-3)
    above = lambda chance: log_probabilities(chance).sum() - peak.height + FALL  # noqa: E731
    exact = [end if above(end) > 0 else optimize.brentq(above, end, peak.values[0]) for end in (low[0], high[0])]
    assert Profiles(log_probabilities, peak, low, high, []).intervals()[0] == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize(
    ("height", "ends"),
    [
        (lambda x: -0.09 * np.log1p(1e6 * np.abs(x)), np.expm1(FALL / 0.09) / 1e6),
        (lambda x: -np.minimum(x**2, 1.9), 1e4),
        (lambda x: -np.minimum(x**2, 1) - 50 * (np.abs(x) > 70), 70),
    ],
    ids=["slow fall", "plateau just above the cutoff", "cliff"],
)
def test_an_interval_s_ends_are_found_however_far_they_are(height, ends):
    log_probabilities, low, high = as_log_probabilities(height), np.array([-1e4]), np.array([1e4])
    peak = climb(log_probabilities, np.zeros(1), low, high)
    assert Profiles(log_probabilities, peak, low, high, []).intervals()[0] == pytest.approx([-ends, ends], rel=0.01)


def test_an_interval_spans_a_second_peak_that_is_nearly_as_high():
    log_probabilities = as_log_probabilities(lambda x: np.maximum(-5000 * (x - 0.6) ** 2, -1 - 5000 * (x - 0.1) ** 2))
    search = Search(log_probabilities, Ranges(np.zeros(1), np.ones(1), np.array([0.5])), 0)
    search.run(3)
    exact = 0.1 - ((FALL - 1) / 5000) ** 0.5, 0.6 + (FALL / 5000) ** 0.5
    assert search.intervals()[0] == pytest.approx(exact, abs=1e-3)


def test_intervals_that_come_upon_a_higher_point_are_of_its_peak():
    log_probabilities = as_log_probabilities(lambda x: np.maximum(-np.minimum(x**2, 0.5), 5 - (x - 9) ** 2))
    low, high = np.array([-10.0]), np.array([10.0])
    lower_peak = climb(log_probabilities, np.zeros(1), low, high)
    assert lower_peak.height == 0
    with pytest.raises(HigherPoint):
        Profiles(log_probabilities, lower_peak, low, high, []).intervals()
    search = Search(log_probabilities, Ranges(low, high, np.zeros(1)), 0)
    search.run(1)
    assert search.intervals()[0] == pytest.approx([9 - FALL**0.5, 10], abs=0.02)


def test_a_likelihood_that_rises_in_small_stairs_is_climbed():
    """As that of an agent that chooses greedily does."""
    centres = np.random.default_rng(0).normal([3, 7], 1, (200, 2))
    log_probabilities = lambda values: -((values[:, None].round(2) - centres) ** 2).sum(axis=2) / 2  # noqa: E731
    peak = climb(log_probabilities, np.array([1.001, 9.001]), np.zeros(2), np.full(2, 10.0))
    assert peak.values == pytest.approx(centres.mean(axis=0), abs=0.02)


@pytest.mark.parametrize("free", [["step_size", "beta", "perseveration"], ["perseveration", "beta", "step_size"]])
def test_an_interval_follows_the_ridge_of_step_size_and_beta(free):
    choices, rewards = (np.array(list(text), int) for text in ("00111000001001110000", "10000011110110000111"))
    (model,), tasks, mouse = planned(choices, rewards, [*free, "bias"])
    likelihood, beta = Likelihood(model.rule, tasks, mouse.subject), free.index("beta")
    found = estimate(likelihood, 3, 0)
    at_bound = np.where(
        np.arange(4) == beta, 50, np.where(np.array([*free, ""]) == "step_size", 0.003, found.peak.values)
    )
    assert likelihood(at_bound[None]).sum() > found.peak.height - FALL
    assert found.intervals[beta, 1] == 50
