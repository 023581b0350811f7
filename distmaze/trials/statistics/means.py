"""Each group's mean of each measure, with a 95% interval that suits the kind of measure."""

import numpy as np
import polars as pl
from polars import col
from scipy.special import betaincinv, stdtrit

from distmaze.trials.measures import names
from distmaze.trials.statistics import survival

WHAT = ("measure", "phase", "level")
_MEASURE = col("measure")
_WHOLE = (  # the most that a share can be; null for a measure that is no share
    pl.when(_MEASURE.str.starts_with("percent ") | _MEASURE.is_in([names.AROUND, names.BY_ZONE, names.BY_CHAMBER]))
    .then(100.0)
    .when(_MEASURE.is_in([names.STAYING, "win-stay", "lose-shift", names.REACHED]))
    .then(1.0)
)
_IS_COUNT = _MEASURE.is_in([names.ERRORS, names.TO_CRITERION])
_NEVER_NEGATIVE = _MEASURE.is_in(["latency", "latency" + names.BY_SESSION, "total steps", "total updates"])
_MEDIANS = ("median", "median_low", "median_high")


def with_interval(frame: pl.DataFrame, mean: str, error: np.ndarray, freedom: np.ndarray) -> pl.DataFrame:
    """Add `low` and `high`, the 95% t interval around the column `mean`."""
    margin = pl.Series(np.where(error == 0, 0, stdtrit(freedom, 0.975) * error), nan_to_null=True)
    return frame.with_columns(low=col(mean) - margin, high=col(mean) + margin)


def with_reached(each: pl.DataFrame) -> pl.DataFrame:
    """Add `reached`, which is false where a value of trials to criterion is censored."""
    flags = each.filter(_MEASURE == names.REACHED).select(
        *names.KEYS, measure=pl.lit(names.TO_CRITERION), reached=col("value") == 1
    )
    each = each.join(flags, [*names.KEYS, "measure"], "left", maintain_order="left")
    return each.with_columns(col("reached").fill_null(True))


def times_of(rows: pl.DataFrame) -> survival.Times:
    """From rows of trials to criterion that have `reached`."""
    return survival.Times(rows["value"].to_numpy(), rows["reached"].to_numpy())


def group_means(each: pl.DataFrame) -> pl.DataFrame:
    """A row for each measure, phase, level and group."""
    trials = col("trials").fill_null(1) if "trials" in each.columns else pl.lit(1)
    each = each.with_columns(trials=pl.when(_MEASURE == names.REACHED).then(1).otherwise(trials), whole=_WHOLE)
    frame = each.group_by(*WHAT, "group", maintain_order=True).agg(
        animals=pl.len(),
        mean=col("value").mean(),
        sem=col("value").std() / pl.len().sqrt(),
        whole=col("whole").first(),
        trials=col("trials").sum(),
        passes=(col("value") == col("whole")).sum(),
        fails=(col("value") == 0).sum(),
    )
    frame = with_interval(frame, "mean", frame["sem"].to_numpy(), frame["animals"].to_numpy() - 1.0)
    frame = _for_counts(_for_shares(frame))
    frame = frame.with_columns(low=pl.when(_NEVER_NEGATIVE).then(col("low").clip(0)).otherwise("low"))
    return _with_medians(frame.drop("whole", "trials", "passes", "fails"), each)


def _for_shares(frame: pl.DataFrame) -> pl.DataFrame:
    """Where each animal has all or nothing, a t interval is far too narrow, so Clopper and Pearson's stands in.

    It is over trials where the animals all agree, as when none ever errs. It is over animals where they do not, and
    for every group of a test that splits some group's animals into those that always pass and those that never do.
    """
    all_or_nothing = col("passes") + col("fails") == col("animals")
    split = (col("passes") > 0) & (col("fails") > 0)
    pass_or_fail = all_or_nothing.all().over(WHAT) & split.any().over(WHAT)
    size = pl.when(split | pass_or_fail).then("animals").otherwise("trials")
    frame = frame.with_columns(binomial=all_or_nothing & col("whole").is_not_null())

    counts = frame.select(passes=size * col("passes") / col("animals"), fails=size * col("fails") / col("animals"))
    passes, fails = counts.to_numpy().T
    exact = {
        "low": np.where(passes > 0, betaincinv(passes, fails + 1, 0.025), 0),
        "high": np.where(fails > 0, betaincinv(passes + 1, fails, 0.975), 1),
    }
    return frame.with_columns(
        pl.when(col("whole").is_null())
        .then(end)
        .when("binomial")
        .then(col("whole") * pl.Series(bounds))
        .otherwise(col(end).clip(0, "whole"))
        .alias(end)
        for end, bounds in exact.items()
    ).drop("binomial")


def _for_counts(frame: pl.DataFrame) -> pl.DataFrame:
    """Counts are skewed and never negative, so their t interval is made on the scale of the cube root.

    With no error at all, the upper end is Poisson's.
    """
    relative_margin = (col("high") - col("mean")) / (3 * col("mean"))
    low = col("mean") * (1 - relative_margin).clip(0) ** 3
    high = col("mean") * (1 + relative_margin) ** 3
    none_at_all = _IS_COUNT & (col("mean") == 0)
    return frame.with_columns(
        low=pl.when(none_at_all).then(0.0).when(_IS_COUNT).then(low).otherwise("low"),
        high=pl.when(none_at_all).then(-np.log(0.025) / col("animals")).when(_IS_COUNT).then(high).otherwise("high"),
    )


def _with_medians(frame: pl.DataFrame, each: pl.DataFrame) -> pl.DataFrame:
    """Trials to criterion have a Kaplan-Meier median. Their mean is unknown unless every animal met the criterion."""
    keys = [*WHAT, "group"]
    criterion = with_reached(each.filter(_MEASURE.is_in([names.TO_CRITERION, names.REACHED])))
    rows = [
        (*key, own["reached"].sum(), *survival.median(times_of(own)))
        for key, own in criterion.filter(_MEASURE == names.TO_CRITERION).group_by(keys)
    ]
    schema = dict.fromkeys(keys, pl.String) | {"reached": pl.Int64} | dict.fromkeys(_MEDIANS, pl.Float64)
    frame = frame.join(pl.DataFrame(rows, schema, orient="row"), keys, "left", maintain_order="left")
    uncensored = col("reached").is_null() | (col("reached") == col("animals"))
    return frame.with_columns(pl.when(uncensored).then(name) for name in ("mean", "sem", "low", "high"))
