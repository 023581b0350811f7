"""The measures of a table of trials: each animal's values, the groups' means, and the differences."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl
from polars import col

from distmaze.storage.tables import Table, as_table
from distmaze.trials.measures import names
from distmaze.trials.measures.names import KEYS
from distmaze.trials.statistics import comparisons
from distmaze.trials.statistics.means import WHAT, group_means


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
