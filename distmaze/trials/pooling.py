"""Fewer levels, for a table or a figure that has no room for all of them."""

import polars as pl
from polars import col

from distmaze.trials.measures import names
from distmaze.trials.summary import Measures

MOST_LEVELS = 12


def with_rare_levels_pooled(measures: Measures) -> Measures:
    """A tally with too many levels keeps the largest, and has the sum of the rest as one level, such as "5 others"."""
    is_drawn_as_bars = (col("measure") == names.ERRORS) | col("measure").str.starts_with(names.SHARES)
    bars = measures.means.filter(is_drawn_as_bars)
    levels = bars.group_by("measure", "level", maintain_order=True).agg(size=col("mean").max())

    kept = MOST_LEVELS - 1
    count = pl.len().over("measure")
    rank = col("size").rank("ordinal", descending=True).over("measure")
    levels = levels.with_columns(pooled=pl.format("{} others", count - kept))
    rare = levels.filter(count > MOST_LEVELS, rank > kept).drop("size")
    if rare.is_empty():
        return measures

    each = measures.each.join(rare, ["measure", "level"], "left", maintain_order="left")
    each = each.with_columns(level=pl.coalesce("pooled", "level")).drop("pooled")
    summed = each.group_by(pl.exclude("value"), maintain_order=True).agg(col("value").sum())
    return Measures(summed, measures.seeds)
