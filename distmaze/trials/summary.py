"""The measures of a table of trials: each animal's values, the groups' means, and the differences."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from polars import col

from distmaze.errors import DistmazeError
from distmaze.storage.tables import Table
from distmaze.trials import comparisons, names
from distmaze.trials.means import WHAT, group_means, with_interval
from distmaze.trials.measures import of_each_animal
from distmaze.trials.names import KEYS
from distmaze.trials.reading import read_trials
from distmaze.world.trials import Criterion

__all__ = ["Measures", "as_frame", "as_table", "measure", "with_interval"]
_MISSING = ("nan", "None", "<NA>", "NaT")  # as numpy and pandas print a cell that is empty


def as_table(frame: pl.DataFrame) -> Table:
    """A dict of columns, as the Python API gives tables."""
    return {column.name: column.to_numpy() for column in frame}


@dataclass(frozen=True, repr=False)
class Measures:
    """`animals`, `groups`, `comparisons` and `phase_comparisons` are dicts of columns, for `pandas.DataFrame`.

    Attributes:
        values: rows of group, animal, phase, measure, level and value. They may also have `trials`, the number that
            a value rests on; and a fit's have `model`, which is empty for a real animal.
        seeds: rows of group, animal and seed, by which groups are paired. Without them, none are.
    """

    values: pl.DataFrame
    seeds: pl.DataFrame | None = None

    @cached_property
    def each(self) -> pl.DataFrame:
        """An animal that made no error of a kind, or never entered a chamber, has 0 there."""
        is_tally = col("measure").is_in([names.ERRORS, names.BY_CHAMBER]) | col("measure").str.starts_with(names.SHARES)
        tallies = self.values.filter(is_tally)
        choosers = tallies.filter(col("measure") == names.SHARES + "choice").with_columns(measure=pl.lit(names.ERRORS))
        tallied = (
            pl.concat([choosers, tallies])
            .drop("level", "value")
            .unique([*KEYS, "measure"], keep="first", maintain_order=True)
        )
        levels = tallies.select(WHAT).unique(maintain_order=True)
        levels = levels.sort(col("level").cast(pl.Float64, strict=False), "level", nulls_last=True)
        every = tallied.join(levels, ["phase", "measure"], maintain_order="left_right")
        keys = [*KEYS, "measure", "level"]
        filled = every.join(tallies.select(*keys, "value"), keys, "left", maintain_order="left")
        filled = filled.with_columns(col("value").fill_null(0)).select(self.values.columns)
        return pl.concat([self.values.filter(~is_tally), filled])

    @cached_property
    def means(self) -> pl.DataFrame:
        return group_means(self.each)

    @cached_property
    def differences(self) -> pl.DataFrame:
        seeds = self.seeds
        if seeds is None:
            seeds = self.values.select("group", "animal", seed=pl.lit(None, pl.Int64)).unique()
        return comparisons.between_groups(self.each, seeds)

    @cached_property
    def phase_differences(self) -> pl.DataFrame:
        return comparisons.between_phases(self.each)

    @property
    def animals(self) -> Table:
        """Each animal's value of each measure."""
        return as_table(self.each)

    @property
    def groups(self) -> Table:
        """Each group's mean of each measure, with its 95% interval."""
        return as_table(self.means)

    @property
    def comparisons(self) -> Table:
        """The difference between each two groups, in each phase."""
        return as_table(self.differences)

    @property
    def phase_comparisons(self) -> Table:
        """The difference between each two phases, within the animals of each group."""
        return as_table(self.phase_differences)


def as_frame(table: Any) -> pl.DataFrame:
    """A dict of columns or a data frame, with every missing cell as null."""
    if isinstance(table, pl.DataFrame):
        return table.fill_nan(None)
    index_names = getattr(getattr(table, "index", None), "names", ())
    if only_in_index := [name for name in index_names if name and name not in table]:
        table = table.reset_index(only_in_index)
    try:
        return pl.DataFrame({str(key): _as_column(table[key]) for key in table}).fill_nan(None)
    except TypeError, IndexError, KeyError, pl.exceptions.PolarsError:
        raise DistmazeError("a table is a data frame, or a dict of columns of one length") from None


def _as_column(column: Any) -> np.ndarray | pl.Series:
    cells = np.asarray(column)
    if cells.dtype.kind in "biuf":
        return cells
    if cells.dtype.kind == "m":  # such as the days since surgery
        return cells / np.timedelta64(1, "D")
    if cells.dtype.kind == "U":  # numpy makes text of a NaN that stands among text
        cells = np.asarray(column, object)
    return pl.Series([cell if type(cell) is str else _as_text(cell) for cell in cells], dtype=pl.String)


def _as_text(cell: Any) -> str | None:
    text = str(cell)
    return None if text in _MISSING else text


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
