"""Whether the tests and intervals mean what they say."""

from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from example_trials import row
from scipy import stats

import distmaze
from distmaze.studies.measure_wording import differences_in_words, measures_in_words
from distmaze.studies.statistics import interquartile_mean, is_ahead, probability_of_improvement
from distmaze.trials.statistics import survival
from distmaze.trials.statistics.comparisons import seeds_in_names
from distmaze.trials.statistics.inference import compare, sign_flip_test
from distmaze.trials.summary import Measures


def measures_of(samples, measure="x", names="{group}/{number}", **columns):
    """From {group or (group, phase): its animals' values}."""
    rows = []
    for key, sample in samples.items():
        group, phase = key if isinstance(key, tuple) else (key, "all")
        for number, value in enumerate(sample):
            animal = names.format(group=group, number=number)
            rows.append({"group": group, "animal": animal, "phase": phase, "value": float(value)})
    frame = pl.DataFrame(rows).with_columns(measure=pl.lit(measure), level=pl.lit(""), **columns)
    return Measures(frame, seeds_in_names(frame))


def test_animals_that_stop_short_of_the_criterion_do_not_look_quick():
    rows = [("stopped", f"s{n}", 0) for n in range(6) for _ in range(50 + n)]
    rows += [("learned", f"l{n}", int(trial >= 20 + n)) for n in range(6) for trial in range(100)]
    rows += [("brief", f"b{n}", 0) for n in range(6) for _ in range(25)]
    table = pd.DataFrame(rows, columns=["group", "animal", "reward"]).assign(session=1, choice="L")
    measures = distmaze.measure(table)
    means = measures.means.filter(measure="trials to criterion").select("mean", "median", "reached").rows()
    assert means == [(None, np.inf, 0), (38.5, 38.5, 6), (None, np.inf, 0)]
    tests = measures.differences.filter(measure="trials to criterion")
    assert row(tests, other="learned")["p"] < 0.01 and row(tests, other="learned")["difference"] == 55 - 38.5
    assert row(tests, group="learned")["p"] is None  # the brief ones stopped before any animal could learn
    assert measures_in_words(measures) and differences_in_words(measures)


@pytest.mark.parametrize("seed", range(3))
def test_survival_statistics_agree_with_scipy(seed):
    random = np.random.default_rng(seed)
    needed, limits = random.integers(20, 60, (2, 25)) + np.array([[0], [8]]), random.integers(30, 90, (2, 25))
    ours = [survival.Times(np.minimum(*one) * 1.0, one[0] <= one[1]) for one in zip(needed, limits, strict=True)]
    theirs = [stats.CensoredData.right_censored(one.trials, ~one.reached) for one in ours]
    curves = [stats.ecdf(one).sf for one in theirs]
    moments, waiting = survival.kaplan_meier(ours[0])
    np.testing.assert_allclose(waiting, curves[0].evaluate(moments))
    found = survival.compare_times(*ours, paired=False)
    assert found.p == pytest.approx(2 * stats.t.sf(abs(stats.logrank(*theirs).statistic), 48))
    horizon = min([one.trials.max() for one, curve in zip(ours, curves, strict=True) if curve.evaluate(99)] or [99])
    assert found.difference == pytest.approx(np.subtract(*(one.evaluate(np.arange(horizon)).sum() for one in curves)))

    interval = stats.quantile_test(needed[0]).confidence_interval()
    assert survival.median(survival.Times(needed[0], np.ones(25, bool))) == (np.median(needed[0]), *interval)


def test_groups_are_paired_by_seed_and_phases_by_animal():
    first, second = np.random.default_rng(0).normal(size=(2, 8))
    paired, unpaired = stats.ttest_rel(first, second), stats.ttest_ind(first, second, equal_var=False)
    for names, test in (("{group}-{number}", paired), ("{number}", unpaired), ("{group}{number}", unpaired)):
        found = row(measures_of({"a": first, "b": second}, names=names).differences, group="a")
        assert (found["p"], found["low"], found["high"]) == pytest.approx((test.pvalue, *test.confidence_interval()))
    assert (
        row(measures_of({"a": first, "b": second[:7]}, names="{group}-{number}").differences, group="a")["test"]
        == "Welch"
    )

    phases = measures_of({("a", "before"): first, ("a", "after"): second[:6]})
    assert phases.differences.is_empty()
    assert row(phases.phase_differences, other="after")["p"] == pytest.approx(
        stats.ttest_rel(first[:6], second[:6]).pvalue
    )

    table = pd.DataFrame({"group": list("a" * 8 + "b" * 8), "reward": [*first, *second], "seed": [*range(8)] * 2})
    table = table.assign(animal=table.group + "-" + table.seed.astype(str), session=1, choice="L")
    for given, test in ((table.sample(frac=1, random_state=0), paired), (table.drop(columns="seed"), unpaired)):
        assert row(distmaze.measure(given).differences, measure="total reward")["p"] == pytest.approx(test.pvalue)


@pytest.mark.parametrize("counts", [[[6, 0], [0, 6]], [[5, 0], [0, 9]], [[7, 2], [1, 4]]])
def test_animals_that_pass_or_fail_get_an_exact_test(counts):
    samples = {name: [100] * passes + [0] * fails for name, (passes, fails) in zip("ab", counts, strict=True)}
    found = row(measures_of(samples).differences, group="a")
    assert found["p"] == pytest.approx(stats.fisher_exact(counts).pvalue)
    assert found["low"] < found["difference"] <= found["high"] <= 100
    paired = compare(np.array([1.0] * 8 + [0, 1]), np.array([0.0] * 8 + [1, 1]), paired=True)
    assert paired.p == pytest.approx(stats.binomtest(8, 9).pvalue)


def test_an_interval_suits_its_measure():
    flawless = measures_of({"a": [100] * 6}, "percent correct", trials=pl.lit(11_500)).means
    assert flawless["low"][0] == pytest.approx(100 * stats.binomtest(69_000, 69_000).proportion_ci().low)
    split = measures_of({"a": [100] * 6, "b": [100] * 3 + [0] * 3}, "percent correct", trials=pl.lit(50)).means
    assert split["low"].to_list() == pytest.approx([100 * stats.binomtest(k, 6).proportion_ci().low for k in (6, 3)])
    for measure in ("errors", "latency"):
        assert measures_of({"a": [1, 1, 1, 90]}, measure).means["low"][0] >= 0


# Each turns a normal deviate, which paired animals partly share, into a measure.
SHAPES = {
    "normal": lambda z: z,
    "skewed": np.exp,
    "count": lambda z: np.floor(np.exp(z)),
    "binary": lambda z: 1.0 * (z > 0),
}

DESIGNS = [(3, 3, None), (3, 12, None), (6, 8, None), (12, 12, None), (3, 3, 0.6), (6, 6, 0), (12, 12, 0.6)]


def null_samples(runs):
    """Two groups with no true difference; and whether they are paired, with some correlation."""
    random = np.random.default_rng(0)
    for size, other_size, correlation in DESIGNS:
        for _ in range(runs):
            first, second = random.normal(size=size), random.normal(size=other_size)
            if correlation:
                second = correlation * first + np.sqrt(1 - correlation**2) * second
            yield first, second, correlation is not None


def assert_about_five_percent(fired, least, designs=None):
    """No design is more than three standard errors over 5%, nor are all together; and the test is not mute."""
    fired = np.reshape(fired, (designs or len(DESIGNS), -1))
    assert fired.mean(axis=1).max() < 0.05 + 3 * np.sqrt(0.05 * 0.95 / fired.shape[1])
    assert least < fired.mean() < 0.05 + 3 * np.sqrt(0.05 * 0.95 / fired.size)


@pytest.mark.parametrize(("shape", "least"), [("normal", 0.03), ("skewed", 0.01), ("count", 0.01), ("binary", 0.003)])
def test_under_a_null_a_comparison_fires_at_its_rate(shape, least):
    found = [compare(SHAPES[shape](one), SHAPES[shape](other), paired) for one, other, paired in null_samples(400)]
    assert_about_five_percent([one.p < 0.05 for one in found], least)
    assert_about_five_percent([one.low > 0 or one.high < 0 for one in found], least)


@pytest.mark.parametrize("limits", [(np.inf, np.inf), (50, 50), (45, 150), "each its own"])
def test_under_a_null_survival_statistics_fire_at_their_rate(limits):
    random, found, medians = np.random.default_rng(1), [], []
    for *deviates, paired in null_samples(200):
        groups = []
        for number, z in enumerate(deviates):
            needed = np.ceil(20 + 25 * np.exp(z))
            limit = random.integers(25, 120, len(z)) if isinstance(limits, str) else limits[number]
            groups.append(survival.Times(np.minimum(needed, limit), needed <= limit))
        found.append(survival.compare_times(*groups, paired))
        medians.append(survival.median(groups[0]))
    fired = np.reshape([one.p < 0.05 for one in found], (len(DESIGNS), -1))
    can_fire = np.array([other_size > 3 for _, other_size, _ in DESIGNS])  # no order of 3 and 3 animals is rare enough
    assert not fired[~can_fire].any()
    assert_about_five_percent(fired[can_fire], 0.015, designs=can_fire.sum())
    assert_about_five_percent([one.low > 0 or one.high < 0 for one in found], 0.015)
    assert_about_five_percent([not low <= 45 <= high for _, low, high in medians], 0)


def test_the_sign_flip_test_agrees_with_scipy():
    differences = np.random.default_rng(0).integers(-3, 6, 10) / 10
    exact = stats.permutation_test([differences], np.sum, permutation_type="samples", n_resamples=np.inf)
    assert sign_flip_test(differences) == pytest.approx(exact.pvalue)


@pytest.mark.parametrize("pairs", range(2, 9))
@pytest.mark.parametrize("limit", [np.inf, 100])
def test_the_paired_log_rank_test_keeps_its_rate_over_all_swaps_within_pairs(pairs, limit):
    needed = np.ceil(20 + np.random.default_rng(pairs).exponential(60, (2, pairs)))
    found = []
    for swaps in product([False, True], repeat=pairs):
        sides = np.where(swaps, needed[::-1], needed)
        times = [survival.Times(np.minimum(side, limit), side <= limit) for side in sides]
        found.append(survival.compare_times(*times, paired=True).p)
    for level in (0.01, 0.05, 0.2, 0.5):
        assert np.mean(np.array(found) <= level) <= level
    informative = (needed.min(axis=0) <= limit) & (needed[0] != needed[1])
    assert min(found) == pytest.approx(2 / 2 ** informative.sum())


@pytest.mark.parametrize("size", range(2, 13))
def test_the_exact_tests_keep_their_rate_at_each_size(size):
    def passing(count):
        return 1.0 * (np.arange(size) < count)

    counts = np.arange(size + 1)
    fisher = np.array([[compare(passing(one), passing(other), False).p < 0.05 for other in counts] for one in counts])
    for chance in (0.2, 0.5):
        weights = stats.binom.pmf(counts, size, chance)
        assert weights @ fisher @ weights <= 0.05
    mcnemar = [compare(passing(count), 1 - passing(count), True).p < 0.05 for count in counts]
    assert stats.binom.pmf(counts, size, 0.5) @ mcnemar <= 0.05
    assert (fisher.any(), any(mcnemar)) == (size >= 4, size >= 6)


def p_under_a_null(test, sizes, random):
    if test in ("Welch", "paired t"):
        return compare(*(random.normal(size=size) for size in sizes), paired=test == "paired t").p
    needed = [np.ceil(20 + random.exponential(60, size)) for size in sizes]
    times = [survival.Times(np.minimum(one, 200), one <= 200) for one in needed]
    return survival.compare_times(*times, paired=test == "paired log-rank").p


@pytest.mark.parametrize(
    ("test", "designs"),
    [
        ("Welch", [(size, size) for size in range(2, 9)] + [(2, 12), (4, 6), (4, 20)]),
        ("paired t", [(size, size) for size in range(2, 9)]),
        ("log-rank", [(size, size) for size in range(2, 9)] + [(2, 12), (4, 20)]),
        ("paired log-rank", [(20, 20)]),  # beyond the exact test
    ],
)
def test_under_a_null_each_approximate_test_keeps_its_rate_at_each_size(test, designs):
    random, runs = np.random.default_rng(0), 600
    for sizes in designs:
        rate = np.mean([p_under_a_null(test, sizes, random) < 0.05 for _ in range(runs)])
        assert rate < 0.05 + 3 * np.sqrt(0.05 * 0.95 / runs), sizes


@pytest.mark.parametrize("animals", [3, 6, 12])
@pytest.mark.parametrize(
    ("measure", "distribution", "least"),
    [
        ("reward effect", stats.norm(), 0.93),
        ("percent correct", stats.beta(8, 3, scale=100), 0.93),
        ("reached criterion", stats.bernoulli(0.8), 0.95),
        ("errors", stats.poisson(0.5), 0.93),
        ("errors", stats.nbinom(2, 0.2), 0.91),
        ("latency", stats.gamma(2, scale=20), 0.90),  # a t interval falls short on a skewed measure, as the docs say
    ],
)
def test_the_interval_of_a_mean_covers(measure, distribution, least, animals):
    groups = 2000
    drawn = distribution.rvs(groups * animals, random_state=0).astype(float)
    number = pl.int_range(pl.len())
    frame = pl.DataFrame({"value": drawn}).with_columns(
        group=(number // animals).cast(pl.String),
        animal=number.cast(pl.String),
        phase=pl.lit("all"),
        measure=pl.lit(measure),
        level=pl.lit(""),
    )
    means = Measures(frame).means
    assert ((means["low"] <= distribution.mean()) & (means["high"] >= distribution.mean())).mean() > least


@pytest.mark.parametrize("shared", [0, 0.6])
@pytest.mark.parametrize("candidates", [1, 8])
def test_under_a_null_a_study_seldom_names_a_winner(shared, candidates):
    random, winners, improvements = np.random.default_rng(0), [], []
    for seeds in np.repeat([4, 6, 12], 300):
        z = np.sqrt(shared) * random.normal(size=seeds) + np.sqrt(1 - shared) * random.normal(
            size=(1 + candidates, seeds)
        )
        network, *tables = np.exp(z)
        best = max(tables, key=lambda merit: interquartile_mean(merit).value)
        winners.append(is_ahead(best, network, candidates) or is_ahead(network, best, 1))
        chance = probability_of_improvement(tables[0], network)
        improvements.append(not chance.low <= 0.5 <= chance.high)
    assert 0.005 < np.mean(winners) < 0.072 and np.mean(improvements) < 0.072  # three standard errors over 5%
