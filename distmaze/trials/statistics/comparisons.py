"""Differences between groups, and between the phases of a group."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from polars import col

from distmaze.trials.measures import names
from distmaze.trials.statistics.inference import Difference, compare
from distmaze.trials.statistics.means import QUANTITY, with_reached
from distmaze.trials.statistics.survival import Times, compare_times

MOST_COMPARED = 12  # groups, or phases
_UNPAIRED = -1


class _Sample(NamedTuple):
    """One side of a comparison, with one entry per animal, sorted by `pair`."""

    pair: np.ndarray  # a number that is shared by the entries that form a pair, or _UNPAIRED
    values: np.ndarray
    reached: np.ndarray

    def at(self, indices: np.ndarray) -> _Sample:
        """Only these entries."""
        return _Sample(self.pair[indices], self.values[indices], self.reached[indices])


def seeds_in_names(each: pl.DataFrame) -> pl.DataFrame:
    """Rows of group, animal and seed. The seed is null unless the animal is named as a study names it: GROUP-SEED."""
    animals = each.select("group", "animal").unique()
    ending = col("animal").str.strip_prefix(col("group") + "-")
    return animals.with_columns(seed=pl.when(ending != col("animal"), ending.str.contains(r"^\d+$")).then(ending))


def between_groups(each: pl.DataFrame, seeds: pl.DataFrame | None) -> pl.DataFrame:
    """A row for each quantity and each two groups that have at least two animals each."""
    each = _tested_rows(each, side="group")
    if seeds is None:
        each = each.with_columns(seed=pl.lit(None, pl.Int64))
    else:
        each = each.join(seeds, ["group", "animal"], "left", maintain_order="left")
    rows = []
    for (measure, phase, level), samples in _samples(each, QUANTITY, side="group", paired_by="seed").items():
        for (group, first), (other, second) in combinations(samples.items(), 2):
            if min(len(first.values), len(second.values)) > 1:
                difference = _compared(measure, first, second, paired=_have_same_seeds(first, second))
                rows.append((measure, phase, level, group, other, *difference))
    return _as_frame(rows, [*QUANTITY, "group", "other"])


def _have_same_seeds(first: _Sample, second: _Sample) -> bool:
    """The very same seeds, each once; so pairing never leaves an animal out."""
    if not np.array_equal(first.pair, second.pair) or _UNPAIRED in first.pair:
        return False
    return bool((np.diff(first.pair) > 0).all())


def between_phases(each: pl.DataFrame) -> pl.DataFrame:
    """A row for each quantity, group and two phases. They are paired, over the animals that have a value in both."""
    keys = ("measure", "group", "level")
    all_samples = _samples(_tested_rows(each, side="phase"), keys, side="phase", paired_by="animal")
    rows = []
    for (measure, group, level), samples in all_samples.items():
        for (phase, first), (other, second) in combinations(samples.items(), 2):
            in_both, in_first, in_second = np.intersect1d(first.pair, second.pair, return_indices=True)
            if len(in_both) > 1:
                difference = _compared(measure, first.at(in_first), second.at(in_second), paired=True)
                rows.append((measure, group, level, phase, other, *difference, len(in_both)))
    return _as_frame(rows, [*keys, "phase", "other"], "animals")


def _tested_rows(each: pl.DataFrame, side: str) -> pl.DataFrame:
    """The rows that are tested. `side` is the column that is compared, and `side_index` numbers its values."""
    if "model" in each.columns:  # a fit's simulations are no sample of animals
        each = each.filter(col("model").fill_null("") == "")
    curves = [measure for measure in each["measure"].unique() if names.is_curve(measure)]
    sides = each.select(col(side).unique(maintain_order=True)).head(MOST_COMPARED).with_row_index("side_index")
    each = each.filter(~col("measure").is_in(curves), col("value").is_not_null())
    return with_reached(each).join(sides, side, maintain_order="left")


def _samples(
    each: pl.DataFrame, keys: tuple[str, ...], side: str, paired_by: str
) -> dict[tuple[str, ...], dict[str, _Sample]]:
    """For each value of `keys`, the sample of each side."""
    distinct_keys = each.select(keys).unique(maintain_order=True).rows()
    samples: dict[tuple[str, ...], dict[str, _Sample]] = {key: {} for key in distinct_keys}
    each = each.with_columns(pair=col(paired_by).rank("dense").cast(pl.Int64).fill_null(_UNPAIRED))
    by_side = each.sort("side_index", "pair", maintain_order=True).group_by(*keys, side, maintain_order=True)
    for *key, name, pairs, values, reached in by_side.agg("pair", "value", "reached").iter_rows():
        samples[tuple(key)][name] = _Sample(np.array(pairs), np.array(values, float), np.array(reached))
    return samples


def _compared(measure: str, first: _Sample, second: _Sample, paired: bool) -> Difference:
    if measure == names.TO_CRITERION:
        return compare_times(Times(first.values, first.reached), Times(second.values, second.reached), paired)
    return compare(first.values, second.values, paired)


def _as_frame(rows: list[tuple], keys: list[str], *counts: str) -> pl.DataFrame:
    schema: dict[str, Any] = dict.fromkeys(keys, pl.String)
    schema |= dict.fromkeys(("difference", "low", "high", "p"), pl.Float64)
    schema |= {"test": pl.String} | dict.fromkeys(counts, pl.Int64)
    return pl.DataFrame(rows, schema, orient="row").fill_nan(None)
