"""Differences between groups, and between the phases of a group."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from polars import col

from distmaze.trials.measures import names
from distmaze.trials.statistics.inference import Difference, compare
from distmaze.trials.statistics.means import WHAT, with_reached
from distmaze.trials.statistics.survival import Times, compare_times

MOST_COMPARED = 12  # groups, or phases


class _Sample(NamedTuple):
    """One side of a comparison, with an entry an animal."""

    partner: np.ndarray  # a number that is shared by the entries that form a pair; -1 for none
    values: np.ndarray
    reached: np.ndarray

    def at(self, places: np.ndarray) -> _Sample:
        return _Sample(self.partner[places], self.values[places], self.reached[places])


def seeds_in_names(each: pl.DataFrame) -> pl.DataFrame:
    """Each animal's seed, where it is named as a study names it: GROUP-SEED."""
    animals = each.select("group", "animal").unique()
    ending = col("animal").str.strip_prefix(col("group") + "-")
    return animals.with_columns(seed=pl.when(ending != col("animal"), ending.str.contains(r"^\d+$")).then(ending))


def between_groups(each: pl.DataFrame, seeds: pl.DataFrame) -> pl.DataFrame:
    """Two groups are paired if they have the very same seeds, each once; so pairing never leaves an animal out."""
    each = _comparable(each, "group").join(seeds, ["group", "animal"], "left", maintain_order="left")
    rows = []
    for (measure, phase, level), samples in _samples(each, WHAT, "group", "seed").items():
        for (group, first), (other, second) in combinations(samples.items(), 2):
            paired = np.array_equal(first.partner, second.partner) and (np.diff(first.partner, prepend=-1) > 0).all()
            if min(len(first.values), len(second.values)) > 1:
                rows.append((measure, phase, level, group, other, *_compared(measure, first, second, bool(paired))))
    return _as_frame(rows, [*WHAT, "group", "other"])


def between_phases(each: pl.DataFrame) -> pl.DataFrame:
    """Always paired, over the animals that have a value in both phases."""
    keys, rows = ("measure", "group", "level"), []
    for (measure, group, level), samples in _samples(_comparable(each, "phase"), keys, "phase", "animal").items():
        for (phase, first), (other, second) in combinations(samples.items(), 2):
            both, in_first, in_second = np.intersect1d(first.partner, second.partner, return_indices=True)
            if len(both) > 1:
                found = _compared(measure, first.at(in_first), second.at(in_second), paired=True)
                rows.append((measure, group, level, phase, other, *found, len(both)))
    return _as_frame(rows, [*keys, "phase", "other"], "animals")


def _comparable(each: pl.DataFrame, side: str) -> pl.DataFrame:
    """The rows that are tested, with each one's `place` among the sides."""
    if "model" in each.columns:  # a fit's simulations are no sample of animals
        each = each.filter(col("model").fill_null("") == "")
    curves = [measure for measure in each["measure"].unique() if names.is_curve(measure)]
    sides = each.select(col(side).unique(maintain_order=True)).head(MOST_COMPARED).with_row_index("place")
    each = each.filter(~col("measure").is_in(curves), col("value").is_not_null())
    return with_reached(each).join(sides, side, maintain_order="left")


def _samples(
    each: pl.DataFrame, keys: tuple[str, ...], side: str, partner: str
) -> dict[tuple[str, ...], dict[str, _Sample]]:
    """For each value of `keys`, the sample of each side, sorted by partner."""
    found: dict[tuple[str, ...], dict[str, _Sample]] = {
        key: {} for key in each.select(keys).unique(maintain_order=True).rows()
    }
    each = each.with_columns(partner=col(partner).rank("dense").cast(pl.Int64).fill_null(-1))
    parts = each.sort("place", "partner", maintain_order=True).group_by(*keys, side, maintain_order=True)
    for *key, name, partners, values, reached in parts.agg("partner", "value", "reached").iter_rows():
        found[tuple(key)][name] = _Sample(np.array(partners), np.array(values, float), np.array(reached))
    return found


def _compared(measure: str, first: _Sample, second: _Sample, paired: bool) -> Difference:
    if measure == names.TO_CRITERION:
        return compare_times(Times(first.values, first.reached), Times(second.values, second.reached), paired)
    return compare(first.values, second.values, paired)


def _as_frame(rows: list[tuple], keys: list[str], *counts: str) -> pl.DataFrame:
    schema: dict[str, Any] = dict.fromkeys(keys, pl.String)
    schema |= dict.fromkeys(("difference", "low", "high", "p"), pl.Float64)
    schema |= {"test": pl.String} | dict.fromkeys(counts, pl.Int64)
    return pl.DataFrame(rows, schema, orient="row").fill_nan(None)
