"""Means over animals with 95% intervals, and differences between groups by Welch's test."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from polars import col
from scipy.special import betaincinv, stdtr, stdtrit

from distmaze.behaviour.measures import AROUND, BY_SESSION, ERRORS, KEYS, OCCUPANCY, SHARES, STAYING, of_each_animal
from distmaze.errors import DistmazeError
from distmaze.storage.tables import Table
from distmaze.world.trials import Criterion

_MOST_COMPARED = 12  # groups
_WHAT = ("measure", "phase", "level")
_WHOLE = (  # the most that a share can be
    pl.when(col("measure").str.contains(f"^(percent|{OCCUPANCY}|{AROUND})"))
    .then(100.0)
    .when(col("measure").is_in([STAYING, "win-stay", "lose-shift", "reached criterion"]))
    .then(1.0)
)


def as_table(frame: pl.DataFrame) -> Table:
    return {column.name: column.to_numpy() for column in frame}


def with_interval(frame: pl.DataFrame, mean: str, error: np.ndarray, freedom: np.ndarray) -> pl.DataFrame:
    margin = pl.Series(np.where(error == 0, 0, stdtrit(freedom, 0.975) * error), nan_to_null=True)
    return frame.with_columns(low=col(mean) - margin, high=col(mean) + margin)


def _within_bounds(frame: pl.DataFrame) -> pl.DataFrame:
    """Where each animal has all or nothing, a t interval is far too narrow, so Clopper and Pearson's stands in."""
    passes, fails = frame.select("passes", "fails").to_numpy().T.astype(float)
    low = pl.Series(np.where(passes, betaincinv(passes, fails + 1, 0.025), 0))
    high = pl.Series(np.where(fails, betaincinv(passes + 1, fails, 0.975), 1))
    unbounded = col("whole").is_null()
    either = (col("passes") + col("fails") == col("animals")).all().over("measure", "phase")
    return frame.with_columns(
        pl.when(unbounded)
        .then(name)
        .when(either)
        .then(col("whole") * exact)
        .otherwise(col(name).clip(0, "whole"))
        .alias(name)
        for name, exact in (("low", low), ("high", high))
    )


@dataclass(frozen=True, repr=False)
class Measures:
    """Each table is a dict of columns, for `pandas.DataFrame`."""

    values: pl.DataFrame

    @cached_property
    def each(self) -> pl.DataFrame:
        """An animal that made no error of a kind, or never entered a chamber, has 0 there."""
        counted = col("measure").is_in([ERRORS, f"{OCCUPANCY} by chamber"]) | col("measure").str.starts_with(SHARES)
        levels = self.values.filter(counted).select(_WHAT).unique(maintain_order=True)
        erring = self.values.select(KEYS).unique(maintain_order=True).with_columns(measure=pl.lit(ERRORS))
        every = pl.concat([erring, self.values.filter(counted).select(*KEYS, "measure")]).unique(maintain_order=True)
        every = every.join(levels, ["phase", "measure"], maintain_order="left_right")
        filled = every.join(self.values, [*KEYS, "measure", "level"], "left", maintain_order="left").fill_null(0)
        return pl.concat([self.values.filter(~counted), filled])

    @cached_property
    def means(self) -> pl.DataFrame:
        groups = self.each.group_by(*_WHAT, "group", maintain_order=True)
        frame = groups.agg(
            animals=pl.len(),
            mean=col("value").mean(),
            sem=col("value").std() / pl.len().sqrt(),
            whole=_WHOLE.first(),
            passes=(col("value") == _WHOLE).sum(),
            fails=(col("value") == 0).sum(),
        )
        frame = with_interval(frame, "mean", frame["sem"].to_numpy(), frame["animals"].to_numpy() - 1.0)
        return _within_bounds(frame).drop("whole", "passes", "fails")

    @cached_property
    def differences(self) -> pl.DataFrame:
        order = self.means["group"].unique(maintain_order=True).head(_MOST_COMPARED).to_frame().with_row_index("place")
        curves = col("measure").str.ends_with(BY_SESSION) | col("measure").is_in([AROUND, f"{OCCUPANCY} by chamber"])
        sides = self.means.filter(~curves, col("animals") > 1).join(order, "group", maintain_order="left")
        pairs = sides.join(sides, _WHAT, maintain_order="left_right").filter(col("place") < col("place_right"))
        variances, sizes = (pairs.select(name, f"{name}_right").to_numpy().astype(float) for name in ("sem", "animals"))
        variances = variances**2
        difference, error = (pairs["mean"] - pairs["mean_right"]).to_numpy(), np.sqrt(variances.sum(axis=1))
        with np.errstate(all="ignore"):
            freedom = error**4 / (variances**2 / (sizes - 1)).sum(axis=1)
            p = pl.Series(2 * stdtr(freedom, -np.abs(difference) / error), nan_to_null=True)
        pairs = pairs.select(*_WHAT, "group", other="group_right", difference=pl.Series(difference))
        return with_interval(pairs, "difference", error, freedom).with_columns(p=p)

    @property
    def animals(self) -> Table:
        """Each animal's value of each measure."""
        return as_table(self.each)

    @property
    def groups(self) -> Table:
        return as_table(self.means)

    @property
    def comparisons(self) -> Table:
        return as_table(self.differences)


def as_frame(table: Any) -> pl.DataFrame:
    """A dict of columns or a data frame, with every missing cell as null."""
    if isinstance(table, pl.DataFrame):
        return table.fill_nan(None)
    if named := [name for name in getattr(getattr(table, "index", None), "names", ()) if name and name not in table]:
        table = table.reset_index(named)
    try:
        arrays = {str(key): np.asarray(table[key]) for key in table}
        texts = {key: one for key, one in arrays.items() if one.dtype.kind not in "biuf"}
        lists = {
            key: [None if str(x) in ("nan", "None", "<NA>", "NaT") else str(x) for x in one]
            for key, one in texts.items()
        }
        return pl.DataFrame(arrays | {key: pl.Series(one, dtype=pl.String) for key, one in lists.items()}).fill_nan(
            None
        )
    except (TypeError, IndexError, KeyError, pl.exceptions.PolarsError):
        raise DistmazeError("a table is a data frame, or a dict of columns of one length") from None


def measure(trials: Any, criteria: Mapping[str, Criterion] | None = None) -> Measures:
    """The measures of a table with the columns animal, session, choice and reward, and its trials in order."""
    table = as_frame(trials)
    for name in {"animal", "session", "choice", "reward"} - set(table.columns):
        raise DistmazeError(f"a table of trials needs the column '{name}'; add it")
    for name in {"reward", "correct", "steps", "forced", "learning"} & set(table.columns):
        values = table[name].drop_nulls()
        if values.dtype == pl.String or (name == "correct" and not values.cast(float).is_in([0.0, 1.0]).all()):
            raise DistmazeError(
                f"the column '{name}' must hold {'0 or 1' if name == 'correct' else 'numbers'}; recode it"
            )
    usual = {"group": pl.lit("all"), "phase": pl.lit("all"), "correct": (col("reward") > 0).cast(pl.Int8)}
    table = table.with_columns(**{name: value for name, value in usual.items() if name not in table.columns})
    texts = [name for name in (*KEYS, "choice", "outcome", "target", "error") if name in table.columns]
    table = table.with_columns(col(texts).cast(pl.String), col("correct").cast(pl.Int8))
    table = table.with_columns(col(name).replace("", None) for name in texts if name not in KEYS)
    table = table.with_row_index("_row").sort(col("_row").min().over(KEYS[:2]), "_row")
    table = table.with_columns(_run=pl.struct(KEYS).rle_id())
    visit = col("_run").rank("dense").over(KEYS)  # a phase that comes again is another
    table = table.with_columns(phase=pl.when(visit > 1).then(pl.format("{} ({})", "phase", visit)).otherwise("phase"))
    if "trial" not in table.columns:
        table = table.with_columns(trial=1 + pl.int_range(pl.len()).over(*KEYS, "session"))
    return Measures(of_each_animal(table, criteria or {}, (), table["choice"].drop_nulls().unique().sort().to_list()))
