"""A table that a user gives, as a polars frame."""

from typing import Any

import numpy as np
import polars as pl

from distmaze.errors import DistmazeError

_MISSING = ("nan", "None", "<NA>", "NaT")  # as numpy and pandas print a cell that is empty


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
