"""The measures of a table of trials: each animal's values, the groups' means, and the differences."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl
from polars import col

from distmaze.storage.tables import Table, as_table
from distmaze.trials.measures import names
from distmaze.trials.measures.names import KEYS
from distmaze.trials.statistics import comparisons
from distmaze.trials.statistics.means import QUANTITY, group_means


@dataclass(frozen=True, repr=False)
class Measures:
    """The behavioural measures of a table of trials, as docs/measures.md defines them.

    `animals`, `groups`, `comparisons` and `phase_comparisons` are dicts of columns, which `pandas.DataFrame` accepts.
    `each`, `means`, `differences` and `phase_differences` are the same four tables as polars frames.

    Attributes:
        values: rows of group, animal, phase, measure, level and value. They may also have `trials`, the number that
            a value rests on; and a fit's have `model`, which is empty for a real animal.
        seeds: rows of group, animal and seed, by which groups are paired. Without them, none are.
    """

    values: pl.DataFrame
    seeds: pl.DataFrame | None = None

    @property
    def animals(self) -> Table:
        """Each animal's `value` of each `measure`, by `phase` and `level`."""
        return as_table(self.each)

    @property
    def groups(self) -> Table:
        """Each group's `mean` of each measure, with its 95% interval from `low` to `high`."""
        return as_table(self.means)

    @property
    def comparisons(self) -> Table:
        """The `difference` between each two groups in each phase, with its 95% interval, `p` and `test`."""
        return as_table(self.differences)

    @property
    def phase_comparisons(self) -> Table:
        """The `difference` between each two phases, within the animals of each group."""
        return as_table(self.phase_differences)

    @cached_property
    def each(self) -> pl.DataFrame:
        """`animals` as a polars frame. An animal that made no error of a kind, or never entered a chamber, has 0."""
        is_tally = col("measure").is_in(list(filter(names.is_tally, self.values["measure"].unique())))
        return pl.concat([self.values.filter(~is_tally), _with_zeros(self.values.filter(is_tally))])

    @cached_property
    def means(self) -> pl.DataFrame:
        """`groups` as a polars frame."""
        return group_means(self.each)

    @cached_property
    def differences(self) -> pl.DataFrame:
        """`comparisons` as a polars frame."""
        return comparisons.between_groups(self.each, self.seeds)

    @cached_property
    def phase_differences(self) -> pl.DataFrame:
        """`phase_comparisons` as a polars frame."""
        return comparisons.between_phases(self.each)


def _with_zeros(tallies: pl.DataFrame) -> pl.DataFrame:
    """Give each animal a row for every level that any animal has in that phase."""
    # An animal that made no error has no row of errors, but it has rows of choices.
    choices = tallies.filter(col("measure") == names.SHARES + "choice")
    could_err = choices.with_columns(measure=pl.lit(names.ERRORS))
    tallied = pl.concat([could_err, tallies]).drop("level", "value")
    tallied = tallied.unique([*KEYS, "measure"], keep="first", maintain_order=True)

    levels = tallies.select(QUANTITY).unique(maintain_order=True)
    levels = levels.sort(col("level").cast(pl.Float64, strict=False), "level", nulls_last=True)
    every_level = tallied.join(levels, ["phase", "measure"], maintain_order="left_right")

    keys = [*KEYS, "measure", "level"]
    filled = every_level.join(tallies.select(*keys, "value"), keys, "left", maintain_order="left")
    return filled.with_columns(col("value").fill_null(0)).select(tallies.columns)
