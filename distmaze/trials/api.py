"""`distmaze.measure`."""

from collections.abc import Mapping
from typing import Any

import polars as pl
from polars import col

from distmaze.trials.criterion import Criterion
from distmaze.trials.frames import as_frame
from distmaze.trials.measures.per_animal import of_each_animal
from distmaze.trials.reading.frame import read_trials
from distmaze.trials.summary import Measures


def measure(trials: Any, criteria: Mapping[str, Criterion] | None = None) -> Measures:
    """The measures of a table of trials, as docs/measures.md defines them.

    Args:
        trials: a data frame or a dict of columns, with at least animal, session, choice and reward. It is read as a
            fit reads a log. Groups are paired only if it has a `seed` column, as a study's table does.
        criteria: for some phases, a criterion other than 80% correct over 20 trials.
    """
    table = read_trials(as_frame(trials))
    values = of_each_animal(table, criteria or {})
    seeds = table.select(
        group=col("group").cast(pl.String),
        animal=col("animal").cast(pl.String),
        seed=col("seed") if "seed" in table.columns else pl.lit(None, pl.Int64),
    )
    return Measures(values, seeds.unique(["group", "animal"], keep="first"))
