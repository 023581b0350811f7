"""Rows of a sheet that are no trials: repeats of the header, totals and notes."""

import re
from collections.abc import Sequence

import polars as pl
from polars import col

from distmaze.storage.text_tables import column_key
from distmaze.trials.places import left_out, refuse
from distmaze.trials.reading.config import LogFormat
from distmaze.trials.reading.raw_table import ColumnKeys, RawTable
from distmaze.trials.spelling import cell_key
from distmaze.trials.table import NAMES

# A label of a few words, such as "Total", "Session mean" or "Count of rewards".
_TOTAL = r"(?i)^(\S+\s+){0,2}(sub)?(totals?|sums?|means?|averages?|avg|median|sd|sem|stdev|count)\b(\W+\S+){0,2}\W*$"


def without_other_rows(
    raw: RawTable, columns: ColumnKeys, config: LogFormat, choices: Sequence[str], remarks: list[str]
) -> RawTable:
    """Drop empty rows, repeats of the header, rows of totals, and notes. All but the first are added to `remarks`.

    `choices` are those of the task.
    """
    has_any_cell = pl.any_horizontal(pl.all() != "").fill_null(False)
    raw = raw.keeping(raw.cells.select(has_any_cell).to_series())

    (choice_key,) = columns["choice"]
    choice_cells = raw.cells[choice_key]
    known = {*map(cell_key, choices), *config.codes.get("choice", {})}
    unknown = [cell for cell in choice_cells.unique() if cell_key(cell) not in known]
    has_choice = ~choice_cells.is_in(unknown)

    is_header = choice_cells.is_in([cell for cell in unknown if column_key(cell) == choice_key])
    if "session" not in columns and "trial" not in columns:
        refuse(
            raw.places.filter(is_header),
            "the header comes again, so another session may begin here; add a session column, or delete the line",
        )
    is_total = ~has_choice & ~is_header & _has_label_of_totals(raw, columns)
    remarks += left_out(raw.places.filter(is_header), "repeating the header")
    remarks += left_out(raw.places.filter(is_total), "of totals or means")

    has_reward = raw.cells.select(pl.any_horizontal(col(columns["reward"]) != "")).to_series()
    refuse(
        raw.places.filter(_may_have_shifted(raw, columns), has_choice, has_reward),
        "has fewer cells than the other rows, so some may stand under the wrong titles; write NA for an empty cell",
    )
    raw = raw.keeping(~is_header & ~is_total)
    if "animal" in columns and "session" in columns:  # then a note has no place, and is left out later
        return raw
    return _without_notes(raw, columns, remarks)


def _has_label_of_totals(raw: RawTable, columns: ColumnKeys) -> pl.Series:
    """Whether a word such as Total stands in the first column, or in one that places a trial or gives its choice."""
    keys = [key for name in ("animal", "session", "trial", "choice") for key in columns.get(name, ())]
    is_labelled = pl.repeat(False, len(raw.cells), eager=True)
    for key in {raw.cells.columns[0], *keys}:
        distinct = raw.cells[key].unique()
        labels = distinct.filter(distinct.str.contains(_TOTAL)).to_list()
        is_labelled |= raw.cells[key].is_in(labels).fill_null(False)
    for key in columns.get("path", ()):
        is_labelled &= ~raw.cells[key].str.contains(":")  # a row with steps is a trial, whatever its animal is called
    return is_labelled


def _may_have_shifted(raw: RawTable, columns: ColumnKeys) -> pl.Series:
    """Marks the short rows, except those whose last used cell cannot have come from a column further right.

    It cannot if its own column has that value elsewhere, and those columns never hold a value of that kind.
    """
    unused = raw.unused_keys(columns)
    is_short = raw.places["is_short"]
    may_have_shifted = is_short
    for source in raw.places.filter(is_short)["source"].unique():
        keys = raw.keys[source]
        last_used = max(place for place, key in enumerate(keys) if key not in unused)
        is_in_source = raw.places["source"] == source
        whole_rows = raw.cells.filter(is_in_source & ~is_short)
        later_kinds = {_kind_of(cell) for key in keys[last_used + 1 :] for cell in whole_rows[key].unique() if cell}
        if later_kinds:
            own_values = whole_rows[keys[last_used]].unique()
            telling_values = [cell for cell in own_values if cell and _kind_of(cell) not in later_kinds]
            is_in_place = is_in_source & raw.cells[keys[last_used]].is_in(telling_values)
            may_have_shifted = may_have_shifted & ~is_in_place
    return may_have_shifted


def _kind_of(cell: str) -> str:
    if re.fullmatch(r"-?\d+", cell):
        return "whole number"
    if re.fullmatch(r"-?\d*[.,]\d+", cell):
        return "fraction"
    return "text"


def _without_notes(raw: RawTable, columns: ColumnKeys, remarks: list[str]) -> RawTable:
    """A line of text by itself is a note if it is under the table. Above trials, it may say whose they are."""
    first_key = raw.cells.columns[0]
    if columns["choice"] == [first_key]:  # it will be refused as a choice
        return raw
    holds_names = any(first_key in columns.get(name, ()) for name in NAMES)
    is_alone = raw.cells.select(pl.sum_horizontal(pl.all() != "") == 1).to_series()
    column = raw.column(first_key).with_columns(is_alone=is_alone)

    cell = col("cell")
    is_text = cell.str.contains(r"\p{L}" if holds_names else r"\p{L}{3}")
    is_value_elsewhere = (~col("is_alone")).any().over("cell")
    names_the_rows_below = cell.shift(-1).over("source").eq_missing("") & holds_names
    column = column.with_columns(is_note=(is_text & ~is_value_elsewhere & ~names_the_rows_below).fill_null(False))

    has_trials_below = (~col("is_note")).cum_sum(reverse=True).over("source") > 0
    refuse(
        column.filter(col("is_note") & has_trials_below),
        "'{cell}' stands alone, and may name the animal or the session of the rows below; "
        "put that in a column, or delete the line",
    )
    remarks += left_out(column.filter("is_note"), "of notes under the table")
    return raw.keeping(~column["is_note"])
