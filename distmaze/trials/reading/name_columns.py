"""A log's columns of names: the animal, session, group and phase. Labs often write these only where they change."""

import polars as pl
from polars import col

from distmaze.trials.reading.cells import text_of
from distmaze.trials.reading.config import LogFormat
from distmaze.trials.reading.raw_table import ColumnKeys, RawTable
from distmaze.trials.spelling import NOT_AVAILABLE
from distmaze.trials.table import NAMES

_DITTO = r"""(?i)^(-? ?(["\u201c\u201d\u201e\u3003]+|''|,,) ?-?|ditto|do\.|idem)$"""


def name_columns(raw: RawTable, columns: ColumnKeys, config: LogFormat) -> pl.DataFrame:
    """Each row's `source` and `line`, and its names as far as columns give them. Several columns are joined."""
    places = raw.places.select("source", "line")
    written: dict[str, list[pl.Series]] = {}
    for name in NAMES:
        for key in columns.get(name, ()):
            cells = text_of(_without_dittos(raw.column(key)), name, config.codes.get(name))
            written.setdefault(name, []).append(cells)

    repeats_row_above = places["source"].eq_missing(places["source"].shift())
    for parts in written.values():
        for part in parts:
            repeats_row_above &= part.eq_missing(part.shift())

    names = {}
    for name, parts in written.items():
        filled = [_filled(part, name, repeats_row_above, places["source"]) for part in parts]
        names[name] = pl.select(pl.concat_str(filled, separator=" ")).to_series()
    return places.with_columns(**names)


def _without_dittos(column: pl.DataFrame) -> pl.DataFrame:
    """A ditto mark stands for the cell above it."""
    is_ditto = col("cell").str.contains(_DITTO)
    above = pl.when(~is_ditto).then("cell").forward_fill().over("source")
    return column.with_columns(cell=pl.when(is_ditto).then(above).otherwise("cell"))


def _filled(cells: pl.Series, name: str, repeats_row_above: pl.Series, sources: pl.Series) -> pl.Series:
    """Where a name is written only when it changes, as merged cells are saved, it holds until the next one.

    `repeats_row_above` marks the rows whose names are all those of the row above. In a file that repeats its names,
    a gap stays empty.
    """
    frame = pl.DataFrame({"text": cells, "repeats": repeats_row_above, "source": sources})
    available = pl.when(~col("text").str.to_lowercase().is_in(NOT_AVAILABLE)).then("text")
    is_ever_repeated = (available.is_not_null() & col("repeats")).any()
    is_written_once = available.first().is_not_null() & ~is_ever_repeated
    as_written = available if name == "session" else col("text")  # NA may be an animal's initials, or a drug
    filled = pl.when(is_written_once).then(available.forward_fill()).otherwise(as_written)
    return frame.select(filled.over("source")).to_series()
