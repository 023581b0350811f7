"""From values on trials to the rows that every measure gives: phase_index, measure, level, value and trials.

A measure's *level* tells its several values apart, such as the session of a learning curve or the kind of an error.
It is "" for a measure with one value.
"""

import polars as pl
from polars import col


def rows(
    frame: pl.DataFrame, measure: str, value: pl.Expr, trials: pl.Expr, level: pl.Expr | None = None
) -> pl.DataFrame:
    """From a frame that already has a row for each phase and level. `trials` is how many a value rests on."""
    return frame.select(
        "phase_index",
        measure=pl.lit(measure),
        level=pl.lit("") if level is None else level.cast(pl.String),
        value=value.cast(pl.Float64),
        trials=trials.cast(pl.Int64),
    )


def mean(trials: pl.DataFrame, measure: str, value: pl.Expr, level: pl.Expr | None = None) -> pl.DataFrame:
    """The mean in each animal's each phase, at each level. A trial whose value or level is null does not count."""
    keys = [col("phase_index")]
    if level is not None:
        keys.append(level.alias("level"))
    values = trials.select(*keys, value=value.cast(pl.Float64)).drop_nulls()
    means = values.group_by(pl.exclude("value")).agg(col("value").mean(), trials=pl.len())
    return rows(means, measure, col("value"), col("trials"), None if level is None else col("level"))


def shares(frame: pl.DataFrame, measure: str, level: pl.Expr) -> pl.DataFrame:
    """The percent of the rows that have each level, in each animal's each phase."""
    counts = frame.group_by("phase_index", level.alias("level")).agg(count=pl.len())
    total = col("count").sum().over("phase_index")
    return rows(counts, measure, 100.0 * col("count") / total, total, col("level"))
