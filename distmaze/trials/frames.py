"""Plumbing for polars frames: making one from the table that a user gives, and runs of equal values."""

from typing import Any

import numpy as np
import polars as pl
from polars import col

from distmaze.errors import DistmazeError

_EMPTY_CELLS = ("nan", "None", "<NA>", "NaT")  # as numpy and pandas print them


def as_frame(table: Any) -> pl.DataFrame:
    """A user's data frame or dict of columns, with every missing cell as null and every duration in days."""
    frame = table if isinstance(table, pl.DataFrame) else _from_columns(table)
    in_days = col(pl.Duration).dt.total_days(fractional=True)  # such as the days since surgery
    return frame.with_columns(in_days).fill_nan(None)


def _from_columns(table: Any) -> pl.DataFrame:
    """From a dict or a pandas frame. The named levels of a pandas index are columns too."""
    index_names = getattr(getattr(table, "index", None), "names", ())
    only_in_index = [name for name in index_names if name and name not in table]
    if only_in_index:
        table = table.reset_index(only_in_index)
    try:
        return pl.DataFrame({str(key): _as_column(table[key]) for key in table})
    except TypeError, IndexError, KeyError, pl.exceptions.PolarsError:
        raise DistmazeError("a table must be a data frame, or a dict of columns of equal length") from None


def _as_column(column: Any) -> np.ndarray | pl.Series:
    """Numbers and durations stay as they are, and anything else becomes text."""
    cells = np.asarray(column)
    if cells.dtype.kind in "biuf":
        return cells
    if cells.dtype.kind == "m":
        return cells.astype("timedelta64[us]")  # polars has no coarser unit than milliseconds
    if cells.dtype.kind == "U":  # numpy makes text of a NaN that stands among text
        cells = np.asarray(column, object)
    return pl.Series([_as_text(cell) for cell in cells], dtype=pl.String)


def _as_text(cell: Any) -> str | None:
    if type(cell) is str:
        return cell
    text = str(cell)
    return None if text in _EMPTY_CELLS else text


def starts(column: str) -> pl.Expr:
    """Whether a row is the first of a run of equal values in this column."""
    return col(column).ne_missing(col(column).shift())


def first_of_run(column: str, run: str) -> pl.Expr:
    """The value of `column` at the start of each run of the column `run`; several times faster than a window."""
    return pl.when(starts(run)).then(col(column)).forward_fill()
