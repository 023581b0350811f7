"""Each group's mean of each measure, with a 95% interval that suits the kind of measure."""

import numpy as np
import polars as pl
from polars import col
from scipy.special import stdtrit

from distmaze.trials.measures import names
from distmaze.trials.statistics import survival
from distmaze.trials.statistics.inference import clopper_pearson

QUANTITY = ("measure", "phase", "level")  # what a group has one mean of
_MEASURE = col("measure")
_IS_PERCENT = _MEASURE.str.starts_with("percent ") | _MEASURE.is_in([names.AROUND, names.BY_ZONE, names.BY_CHAMBER])
_IS_PROBABILITY = _MEASURE.is_in([names.STAYING, names.WIN_STAY, names.LOSE_SHIFT, names.REACHED])
_CEILING = pl.when(_IS_PERCENT).then(100.0).when(_IS_PROBABILITY).then(1.0)  # null for a measure that is no share
_IS_COUNT = _MEASURE.is_in([names.ERRORS, names.TO_CRITERION])
_IS_NEVER_NEGATIVE = _MEASURE.is_in(
    [names.LATENCY, names.LATENCY + names.BY_SESSION, names.TOTAL + "steps", names.TOTAL + "updates"]
)
_MEDIANS = ("median", "median_low", "median_high")


def with_reached(each: pl.DataFrame) -> pl.DataFrame:
    """Add `reached`, which is false where a value of trials to criterion is censored."""
    flags = each.filter(_MEASURE == names.REACHED).select(
        *names.KEYS, measure=pl.lit(names.TO_CRITERION), reached=col("value") == 1
    )
    each = each.join(flags, [*names.KEYS, "measure"], "left", maintain_order="left")
    return each.with_columns(col("reached").fill_null(True))


def times_of(rows: pl.DataFrame) -> survival.Times:
    """The survival times in rows of trials to criterion, to which `with_reached` has been applied."""
    return survival.Times(rows["value"].to_numpy(), rows["reached"].to_numpy())


def group_means(each: pl.DataFrame) -> pl.DataFrame:
    """From each animal's values, a row for each measure, phase, level and group."""
    trials = col("trials").fill_null(1) if "trials" in each.columns else pl.lit(1)
    observations = pl.when(_MEASURE == names.REACHED).then(1).otherwise(trials)  # a criterion is reached once or never
    each = each.with_columns(trials=observations, ceiling=_CEILING)
    means = each.group_by(*QUANTITY, "group", maintain_order=True).agg(
        animals=pl.len(),
        mean=col("value").mean(),
        sem=col("value").std() / pl.len().sqrt(),
        ceiling=col("ceiling").first(),
        trials=col("trials").sum(),
        at_ceiling=(col("value") == col("ceiling")).sum(),
        at_zero=(col("value") == 0).sum(),
    )
    means = _with_t_intervals(means)
    means = _for_shares(means)
    means = _for_counts(means)
    means = means.with_columns(low=pl.when(_IS_NEVER_NEGATIVE).then(col("low").clip(0)).otherwise("low"))
    return _with_medians(means.drop("ceiling", "trials", "at_ceiling", "at_zero"), each)


def _with_t_intervals(means: pl.DataFrame) -> pl.DataFrame:
    """Add `low` and `high`, the 95% t interval around each mean."""
    error = means["sem"].to_numpy()
    degrees_of_freedom = means["animals"].to_numpy() - 1.0
    margin = pl.Series(np.where(error == 0, 0, stdtrit(degrees_of_freedom, 0.975) * error), nan_to_null=True)
    return means.with_columns(low=col("mean") - margin, high=col("mean") + margin)


def _for_shares(means: pl.DataFrame) -> pl.DataFrame:
    """Cut the intervals of shares at their bounds. Where each animal has all or nothing, use Clopper and Pearson's.

    A t interval would be far too narrow there. The binomial one is over trials where the animals all agree, as when
    none ever errs. It is over animals where they do not, and for every group of a test that divides some group's
    animals into those that always pass and those that never do.
    """
    is_all_or_nothing = col("at_ceiling") + col("at_zero") == col("animals")
    animals_differ = (col("at_ceiling") > 0) & (col("at_zero") > 0)
    is_pass_or_fail_test = is_all_or_nothing.all().over(QUANTITY) & animals_differ.any().over(QUANTITY)
    size = pl.when(animals_differ | is_pass_or_fail_test).then("animals").otherwise("trials")
    counts = means.select(
        passes=size * col("at_ceiling") / col("animals"), fails=size * col("at_zero") / col("animals")
    )
    low, high = clopper_pearson(counts["passes"].to_numpy(), counts["fails"].to_numpy())

    def end_of_interval(name: str, binomial: np.ndarray) -> pl.Expr:
        return (
            pl.when(col("ceiling").is_null())
            .then(name)
            .when(is_all_or_nothing)
            .then(col("ceiling") * pl.Series(binomial))
            .otherwise(col(name).clip(0, "ceiling"))
        )

    return means.with_columns(low=end_of_interval("low", low), high=end_of_interval("high", high))


def _for_counts(means: pl.DataFrame) -> pl.DataFrame:
    """Counts are skewed and never negative, so their t interval is made on the scale of the cube root.

    With no error at all, the upper end is Poisson's.
    """
    relative_margin = (col("high") - col("mean")) / (3 * col("mean"))
    low = col("mean") * (1 - relative_margin).clip(0) ** 3
    high = col("mean") * (1 + relative_margin) ** 3
    none_at_all = _IS_COUNT & (col("mean") == 0)
    return means.with_columns(
        low=pl.when(none_at_all).then(0.0).when(_IS_COUNT).then(low).otherwise("low"),
        high=pl.when(none_at_all).then(-np.log(0.025) / col("animals")).when(_IS_COUNT).then(high).otherwise("high"),
    )


def _with_medians(means: pl.DataFrame, each: pl.DataFrame) -> pl.DataFrame:
    """Trials to criterion have a Kaplan-Meier median. Their mean is unknown unless every animal met the criterion."""
    keys = [*QUANTITY, "group"]
    criterion = with_reached(each.filter(_MEASURE.is_in([names.TO_CRITERION, names.REACHED])))
    rows = []
    for key, animals in criterion.filter(_MEASURE == names.TO_CRITERION).group_by(keys):
        median, low, high = survival.median(times_of(animals))
        rows.append((*key, animals["reached"].sum(), median, low, high))
    schema = dict.fromkeys(keys, pl.String) | {"reached": pl.Int64} | dict.fromkeys(_MEDIANS, pl.Float64)
    means = means.join(pl.DataFrame(rows, schema, orient="row"), keys, "left", maintain_order="left")
    uncensored = col("reached").is_null() | (col("reached") == col("animals"))
    return means.with_columns(pl.when(uncensored).then(name) for name in ("mean", "sem", "low", "high"))
