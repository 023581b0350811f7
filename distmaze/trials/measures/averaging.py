"""From values on trials to the rows that every measure gives: unit, measure, level, value and trials."""

import polars as pl
from polars import col


def rows(
    frame: pl.DataFrame, measure: str, value: pl.Expr, trials: pl.Expr, level: pl.Expr | None = None
) -> pl.DataFrame:
    """For a frame that has a row for each unit and level already. `trials` is how many a value rests on."""
    return frame.select(
        "unit",
        measure=pl.lit(measure),
        level=pl.lit("") if level is None else level.cast(pl.String),
        value=value.cast(pl.Float64),
        trials=trials.cast(pl.Int64),
    )


def mean(trials: pl.DataFrame, measure: str, value: pl.Expr, level: pl.Expr | None = None) -> pl.DataFrame:
    """Each unit's mean at each level. A trial whose value or level is empty does not count."""
    keys = [col("unit")] if level is None else [col("unit"), level.alias("level")]
    frame = trials.select(*keys, value=value.cast(pl.Float64)).drop_nulls()
    means = frame.group_by(pl.exclude("value")).agg(col("value").mean(), trials=pl.len())
    return rows(means, measure, col("value"), col("trials"), None if level is None else col("level"))


def shares(frame: pl.DataFrame, measure: str, level: pl.Expr) -> pl.DataFrame:
    """The percent of each unit's rows that have each level."""
    counts = frame.group_by("unit", level.alias("level")).len()
    total = col("len").sum().over("unit")
    return rows(counts, measure, 100.0 * col("len") / total, total, col("level"))
