"""Rows that are no trials, and names that are written only once."""

import re
from collections.abc import Sequence

import polars as pl
from polars import col

from distmaze.storage.text_tables import column_key
from distmaze.trials.reading.cells import text_of
from distmaze.trials.reading.config import LogFormat, code_key
from distmaze.trials.reading.places import left_out, refuse
from distmaze.trials.reading.raw_table import NAMES, RawTable, Sources
from distmaze.trials.reading.words import NOT_AVAILABLE

_TOTAL = r"(?i)^(\S+\s+){0,2}(sub)?(totals?|sums?|means?|averages?|avg|median|sd|sem|stdev|count)\b(\W+\S+){0,2}\W*$"
_DITTO = r"""(?i)^(-? ?(["\u201c\u201d\u201e\u3003]+|''|,,) ?-?|ditto|do\.|idem)$"""


def without_other_rows(
    table: RawTable, sources: Sources, file: LogFormat, choices: Sequence[str], remarks: list[str]
) -> RawTable:
    """Without empty rows, repeats of the header, and rows of totals. The last two are added to `remarks`."""
    table = table.keeping(table.cells.select(pl.any_horizontal(pl.all() != "").fill_null(False)).to_series())
    (key,) = sources["choice"]
    cells = table.cells[key]
    known = {*map(code_key, choices), *file.codes.get("choice", {})}
    unknown = [cell for cell in cells.unique() if code_key(cell) not in known]

    is_header = cells.is_in([cell for cell in unknown if column_key(cell) == key])
    if not {"session", "trial"} & sources.keys():
        refuse(
            table.places.filter(is_header),
            "the header comes again, so another session may begin here; add a session column, or delete the line",
        )
    is_total = cells.is_in(unknown) & ~is_header & _has_label_of_totals(table, sources)
    remarks += left_out(table.places.filter(is_header), "repeating the header")
    remarks += left_out(table.places.filter(is_total), "of totals or means")
    has_choice = ~cells.is_in(unknown)
    has_reward = table.cells.select(pl.any_horizontal(col(sources["reward"]) != "")).to_series()
    refuse(
        table.places.filter(_may_have_shifted(table, sources), has_choice, has_reward),
        "has fewer cells than the other rows, so some may stand under the wrong titles; write NA for an empty cell",
    )
    table = table.keeping(~is_header & ~is_total)
    return table if {"animal", "session"} <= sources.keys() else _without_notes(table, sources, remarks)


def _may_have_shifted(table: RawTable, sources: Sources) -> pl.Series:
    """The short rows, except those whose last used cell cannot have come from a column further right.

    That takes a value which its own column has elsewhere, and of a kind that those columns never hold.
    """
    used = {key for keys in sources.values() for key in keys}
    in_doubt = table.places["is_short"]
    for source in table.places.filter("is_short")["source"].unique():
        keys = table.keys[source]
        last = max(place for place, key in enumerate(keys) if key in used)
        in_source = table.places["source"] == source
        whole_rows = table.cells.filter(in_source & ~table.places["is_short"])
        later_kinds = {_kind_of(cell) for key in keys[last + 1 :] for cell in whole_rows[key].unique() if cell}
        own_values = [cell for cell in whole_rows[keys[last]].unique() if cell and _kind_of(cell) not in later_kinds]
        if later_kinds:
            in_doubt &= ~(in_source & table.cells[keys[last]].is_in(own_values))
    return in_doubt


def _kind_of(cell: str) -> str:
    """Such as "whole number"."""
    if re.fullmatch(r"-?\d+", cell):
        return "whole number"
    return "fraction" if re.fullmatch(r"-?\d*[.,]\d+", cell) else "text"


def _without_notes(table: RawTable, sources: Sources, remarks: list[str]) -> RawTable:
    """A line of text by itself is a note if it is under the table. Above trials, it may say whose they are."""
    first = table.cells.columns[0]
    if [first] == sources["choice"]:  # it will be refused as a choice
        return table
    holds_names = any(first in sources.get(name, ()) for name in NAMES)
    is_alone = table.cells.select(pl.sum_horizontal(pl.all() != "") == 1).to_series()
    column = table.column(first).with_columns(is_alone=is_alone)
    cell = col("cell")
    is_text = cell.str.contains(r"\p{L}" if holds_names else r"\p{L}{3}")
    is_a_value = (~col("is_alone")).any().over("cell")
    holds_for_rows_below = cell.shift(-1).over("source").eq_missing("") & holds_names
    column = column.with_columns(is_note=(is_text & ~is_a_value & ~holds_for_rows_below).fill_null(False))
    has_trials_below = (~col("is_note")).cum_sum(reverse=True).over("source") > 0
    refuse(
        column.filter(col("is_note") & has_trials_below),
        "'{cell}' stands alone, and may name the animal or the session of the rows below; "
        "put that in a column, or delete the line",
    )
    remarks += left_out(column.filter("is_note"), "of notes under the table")
    return table.keeping(~column["is_note"])


def _has_label_of_totals(table: RawTable, sources: Sources) -> pl.Series:
    """Whether a word such as Total stands in the first column, or in one that places a trial or gives its choice."""
    keys = [key for name in ("animal", "session", "trial", "choice") for key in sources.get(name, ())]
    labelled = pl.repeat(False, len(table.cells), eager=True)
    for key in {table.cells.columns[0], *keys}:
        distinct = table.cells[key].unique()
        labelled |= table.cells[key].is_in(distinct.filter(distinct.str.contains(_TOTAL)).to_list()).fill_null(False)
    for key in sources.get("path", ()):
        labelled &= ~table.cells[key].str.contains(":")  # a row with steps is a trial, whatever its animal is called
    return labelled


def name_columns(table: RawTable, sources: Sources, file: LogFormat) -> pl.DataFrame:
    """The animal, session, group and phase, as far as columns give them. One made of several columns joins them."""
    parts = {
        (name, key): text_of(_without_dittos(table.column(key)), name, file.codes.get(name, {}))
        for name in NAMES
        for key in sources.get(name, ())
    }
    if not parts:
        return table.places.select("source", "line")
    written = pl.DataFrame({str(place): part for place, part in enumerate(parts.values())})
    repeats = written.select(pl.all_horizontal(pl.all().eq_missing(pl.all().shift()))).to_series()
    repeats &= table.places["source"].eq_missing(table.places["source"].shift())

    names = {}
    for name in dict.fromkeys(name for name, _ in parts):
        filled = [_filled(parts[name, key], name, repeats, table.places["source"]) for key in sources[name]]
        names[name] = pl.select(pl.concat_str(filled, separator=" ")).to_series()
    return table.places.select("source", "line").with_columns(**names)


def _without_dittos(column: pl.DataFrame) -> pl.DataFrame:
    """A ditto mark stands for the cell above it."""
    is_ditto = col("cell").str.contains(_DITTO)
    above = pl.when(~is_ditto).then("cell").forward_fill().over("source")
    return column.with_columns(cell=pl.when(is_ditto).then(above).otherwise("cell"))


def _filled(names: pl.Series, name: str, repeats: pl.Series, sources: pl.Series) -> pl.Series:
    """Where a name is written only when it changes, as merged cells are saved, it holds until the next one.

    `repeats` marks the rows whose names are all those of the row above. Where names are repeated, a gap stays one.
    """
    frame = pl.DataFrame({"text": names, "repeats": repeats, "source": sources})
    available = pl.when(~col("text").str.to_lowercase().is_in(NOT_AVAILABLE)).then("text")
    written_once = available.first().is_not_null() & ~(available.is_not_null() & col("repeats")).any()
    as_written = available if name == "session" else col("text")  # NA may be an animal's initials, or a drug
    filled = pl.when(written_once).then(available.forward_fill()).otherwise(as_written)
    return frame.select(filled.over("source")).to_series()
