"""What a fit concludes: leads, verdicts by group, and hierarchical estimates."""

import numpy as np
import polars as pl
import pytest
from polars import col
from scipy import stats
from scipy.special import expit, logit, logsumexp, softmax
from test_likelihood import planned

import distmaze
from distmaze.fitting.choices import FullChoices
from distmaze.fitting.comparison import HeldOut, lead, ranked
from distmaze.fitting.hierarchy import fit_together


@pytest.mark.parametrize("sizes", [[100, 100, 100], [30, 100, 1000], [50, 80, 100, 200, 300, 900], [400], [90, 300]])
@pytest.mark.parametrize("between_animals", [0, 0.3])
def test_a_lead_is_clear_at_most_at_its_stated_rate_when_there_is_none(sizes, between_animals):
    random, choices = np.random.default_rng(0), np.outer(sizes, np.ones(5))
    spread = between_animals if len(sizes) >= 3 else 0  # with fewer, the claim is about these animals alone
    own_leads = random.normal(0, spread, (5000, len(sizes), 1))
    ends = np.array([lead(random.normal(own * choices, np.sqrt(choices)), choices)[1:] for own in own_leads])
    rate = ((ends[:, 0] > 0) | (ends[:, 1] < 0)).mean()
    assert 0.01 <= rate < 0.08


def test_a_lead_s_interval_holds_where_the_large_animals_vary_most():
    random, choices = np.random.default_rng(0), np.c_[[5000] * 2 + [500] * 10]
    own_leads = random.normal(0, np.where(choices > 500, 0.06, 0.025), (3000, 12, 1))
    ends = np.array([lead(own * choices, choices)[1:] for own in own_leads])
    assert 0.03 < ((ends[:, 0] > 0) | (ends[:, 1] < 0)).mean() < 0.1


def test_an_animal_with_few_choices_hardly_moves_a_lead_s_interval():
    leads, choices = np.c_[[0.02, 0.03, 0.01, 0.025, 0.015, 0.3]], np.c_[[1000] * 5 + [5]]
    assert lead(leads * choices, choices) == pytest.approx(lead((leads * choices)[:5], choices[:5]), abs=0.0005)


def test_a_lead_s_interval_is_student_s_for_equal_animals_and_a_large_lead_is_clear_for_unequal_ones():
    leads, equal, unequal = np.array([[0.3], [0.24], [0.11], [0.11]]), np.full((4, 1), 50), np.c_[[120, 90, 20, 5]]
    assert lead(leads * equal, equal)[1:] == pytest.approx(stats.ttest_1samp(leads[:, 0], 0).confidence_interval())
    assert lead(leads * unequal, unequal)[1] > 0


def test_the_winner_s_lead_is_the_difference_in_the_loss_that_ranks_it():
    """The second model is better for two animals of three, but they have few choices."""
    choices = np.array([[1000.0], [10], [10]])
    losses = np.array([[[0.5], [0.7], [0.7]], [[0.6], [0.1], [0.1]]])
    best, second = ranked(
        ["first", "second"], 2, HeldOut(-losses * choices, choices, -choices, 0 * choices, 0 * choices)
    )
    assert best["model"] == "first" and second["animals_won"] == 2
    assert second["behind_best"] == pytest.approx(second["held_out_per_choice"] - best["held_out_per_choice"])
    assert second["behind_low"] < 0 < second["behind_best"]


@pytest.mark.parametrize(("benchmark_loss", "share"), [(0.2, 0.75), (0.5, None)])
def test_a_benchmark_gives_shares_only_if_it_predicts_best(benchmark_loss, share):
    choices = np.full((1, 1), 100.0)
    losses = np.array([0.4, benchmark_loss]).reshape(2, 1, 1)
    rows = ranked(["model", "benchmark"], 1, HeldOut(-losses * choices, choices, -choices, choices, choices))
    assert next(row for row in rows if row["model"] == "model")["share_of_yardstick"] == pytest.approx(share)


def sides_log(lefts, trials, **columns):
    """Animals that choose left so many times, in a random order."""
    random = np.random.default_rng(0)
    choices = [random.permutation(["left"] * count + ["right"] * (trials - count)) for count in lefts]
    log = {"animal": np.repeat(range(len(lefts)), trials), "choice": np.concatenate(choices)}
    return pl.DataFrame(log).with_columns(session=1, reward=0, **columns)


def hierarchical_biases(plan, alone):
    """[animals, 3] each one's estimate and the ends of its interval, from their separate estimates."""
    choices = FullChoices.of(plan.animals, plan.task_list)
    by_animal = plan.models[0].new(0).fit_population(choices, [{"values": [value]} for value in alone])
    return np.array([estimates["bias_left"] for estimates in by_animal])


def exact_normal_posterior(means, errors):
    """[3, animals] the quantiles of one parameter, where each animal's likelihood is normal.

    Given the population's variance, everything is jointly normal. The variance is then summed over a grid.
    """
    scale = min(np.median(1 / (errors**-2 + 2.5**-2)), 1)
    values = np.linspace(-6, 6, 2401)
    log_weights, below = [], []
    for variance in np.geomspace(1e-4, 1e3, 200):
        prior = 2.5**2 + variance * np.eye(len(means))
        total = prior + np.diag(errors**2)
        log_prior = stats.invgamma.logpdf(variance, 0.5, scale=scale / 2) + np.log(variance)
        log_weights.append(log_prior + stats.multivariate_normal.logpdf(means, cov=total))
        gain = prior @ np.linalg.inv(total)
        below.append(stats.norm.cdf(values[:, None], gain @ means, np.sqrt(np.diag(prior - gain @ prior))))
    mixture = np.tensordot(softmax(log_weights), below, 1)
    return np.transpose([np.interp([0.5, 0.025, 0.975], own, values) for own in mixture.T])


def test_hierarchical_estimates_against_the_conjugate_normal_model():
    """Two parameters, on ranges that differ. In one the animals differ widely, and in the other hardly at all."""
    means = np.c_[[-1.5, -0.4, 0.3, 0.9, 1.6, 2.8], [1.2, 0.6, 1.0, 1.5, 0.8, -0.6]]
    errors = np.c_[[0.3, 0.5, 0.2, 0.4, 0.3, 1.2], [0.3, 0.4, 0.3, 0.5, 0.2, 1.0]]
    low, high = np.array([0.0, -10.0]), np.array([1.0, 30.0])

    def to_logits(values):
        return logit((values - low) / (high - low))

    def normal_likelihood(mean, error):
        """Four observations of each parameter, whose mean has this standard error."""
        observations = mean + 2 * error * np.c_[[-1, 1, -1, 1]]
        return lambda values: log_densities(to_logits(values)[:, None], observations, 2 * error)

    def log_densities(centre, observations, deviation):
        return -(((observations - centre) / deviation) ** 2).reshape(len(centre), -1) / 2

    likelihoods = list(map(normal_likelihood, means, errors, strict=True))
    separate = low + (high - low) * expit(means)
    found = np.mean([to_logits(np.array(fit_together(likelihoods, low, high, separate, seed))) for seed in range(4)], 0)

    exact = np.stack([exact_normal_posterior(means[:, one], errors[:, one]) for one in range(2)], axis=-1)
    deviation = (exact[2] - exact[1]) / 3.92
    missed_by = np.abs(found - exact) / deviation
    assert missed_by[0].max() < 0.12 and missed_by[1:].max() < 0.35  # about 4 errors of 2,000 samples
    assert (np.abs(means - exact[0]) / deviation).max() > 1  # so the separate estimates would not pass


@pytest.mark.slow
def test_hierarchical_estimates_against_a_grid_over_the_population():
    """With one parameter, the posterior can be summed directly."""
    lefts, trials = np.array([12, 22, 30]), 40
    plan = planned(
        sides_log(lefts, trials), {"task": "foraging", "model": {"method": "bias", "ranges": {"bias": [-3, 3]}}}
    )
    alone = logit(lefts / trials)
    found = hierarchical_biases(plan, alone)

    logits = np.linspace(-4, 4, 201)
    bias = -3 + 6 * expit(logits)
    likelihoods = stats.binom.logpmf(lefts[:, None], trials, expit(bias))
    means, variances = np.meshgrid(np.linspace(-8, 8, 81), np.geomspace(0.003, 300, 60))
    resolved = 1 / (trials / 4 * 1.5**2)  # the variance of one animal's logit, near the middle of the range
    hyperprior = stats.norm.logpdf(means, 0, 2.5) + stats.invgamma.logpdf(variances, 0.5, scale=resolved / 2)
    priors = stats.norm.logpdf(logits, means[..., None], np.sqrt(variances)[..., None])
    joint = priors + likelihoods[:, None, None]  # [animals, variances, means, logits]
    evidence = logsumexp(joint, axis=-1)
    weights = hyperprior + np.log(variances) + evidence.sum(axis=0) - evidence
    posteriors = np.exp(logsumexp(joint + weights[..., None], axis=(1, 2)))
    for estimate, posterior in zip(found, posteriors, strict=True):
        below = (posterior.cumsum() - posterior / 2) / posterior.sum()
        assert estimate == pytest.approx(np.interp([0.5, 0.025, 0.975], below, bias), abs=0.13)


@pytest.mark.slow
def test_hierarchical_estimates_cover_and_make_no_difference_between_groups():
    random, covered, p_values = np.random.default_rng(0), [], []
    for _ in range(30):
        true = random.normal(0.5, 0.4, 6)
        lefts = random.binomial(30, expit(true)).clip(1, 29)
        plan = planned(sides_log(lefts, 30, group=col("animal") % 2), {"task": "foraging", "model": "bias"})
        estimates, low, high = hierarchical_biases(plan, logit(lefts / 30)).T
        covered += list((low < true) & (true < high))
        p_values.append(stats.ttest_ind(estimates[::2], estimates[1::2]).pvalue)
    assert 0.9 < np.mean(covered) < 0.995
    assert np.sum(np.array(p_values) < 0.05) <= stats.binom.ppf(0.99, 30, 0.05)


@pytest.mark.slow
def test_each_group_and_phase_has_its_own_verdict():
    """One group keeps to a side. The other repeats its last choice, but only in the second phase."""
    random, rows = np.random.default_rng(0), []
    for animal, group in enumerate(["sided"] * 3 + ["sticky"] * 3):
        is_left = True
        for trial in range(300):
            phase = "early" if trial < 100 else "late"
            repeats = 0.95 if is_left else 0.05
            is_left = random.random() < (0.75 if group == "sided" else repeats if phase == "late" else 0.5)
            rows.append((f"{group}-{animal % 3}", group, phase, trial // 20, "left" if is_left else "right", 0))
    log = pl.DataFrame(rows, ["animal", "group", "phase", "session", "choice", "reward"], orient="row")
    models = [
        {"method": "choice_kernel", "free": "perseveration", "set": {"kernel_rate": 1}},
        {"name": "net", "method": "recurrent"},
    ]
    found = distmaze.fit(log, {"task": "foraging", "model": models, "folds": 2}, serial=True)

    rankings = found.frame("rankings").drop_nulls("parameters")
    winners = {(group, phase): model for group, phase, model in rankings.filter(behind_best=0)[:, :3].rows()}
    assert winners["sided", ""] == winners["sticky", "early"] == "bias"
    assert winners["sticky", ""] == winners["sticky", "late"] == "choice_kernel"
    assert found.verdict[0].startswith("Group sided: bias predicts") and "is clear" in found.verdict[0]
    assert any(line.startswith("Group sticky, in late: choice_kernel predicts") for line in found.verdict)
    by_phase = rankings.filter(col("phase") != "", model="bias")["held_out_log_likelihood"].sum()
    assert by_phase == pytest.approx(found.frame("models").filter(model="bias")["held_out_log_likelihood"].item())

    assert "learned nothing" in found.verdict[0] and "%" not in found.verdict[0] and "net" in found.models["model"]
    assert found.frame("fixed").filter(model="choice_kernel", parameter="kernel_rate")["value"].item() == 1
    labels = distmaze.plot(found)["Parameters of bias"].axes[0].get_xticklabels()
    assert [label.get_text() for label in labels] == log["animal"].unique(maintain_order=True).to_list()
    assert not any("paired" in test for test in (*found.differences["test"], *found.measures.comparisons["test"]))


@pytest.mark.slow
@pytest.mark.parametrize("model", ["bias", {"name": "bias", "method": "choice_kernel", "free": []}])
def test_a_lone_bias_model_is_fitted_and_reported(model):
    found = distmaze.fit(sides_log([15], 20), {"task": "foraging", "model": model}, serial=True)
    assert found.verdict[0].startswith("bias has a held-out loss") and "Models compared" in distmaze.plot(found)
    if model == "bias":
        assert found.fits["bias_left"] == pytest.approx([np.log(3)], abs=1e-3)
