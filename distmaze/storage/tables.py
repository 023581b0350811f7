"""Tables: the one CSV writer, and the form in which the Python API returns a table.

Inside distmaze a table is a polars data frame. `text_tables.py` reads the files that people save.
"""

import re
from collections.abc import Iterable
from typing import IO, TYPE_CHECKING

import numpy as np

from distmaze.storage.folder import Folder

if TYPE_CHECKING:  # importing polars takes 0.15 s, and Ray's workers never make a frame
    import polars as pl

Table = dict[str, np.ndarray]  # a numpy array for each column, which `pandas.DataFrame` accepts

_STARTS_LIKE_A_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_INTEGER = re.compile(r"-?\d+$")


def as_table(frame: pl.DataFrame) -> Table:
    """A frame as the Python API returns it. A missing number is NaN, and missing text is None."""
    return {column.name: column.to_numpy(writable=True) for column in frame}


def write_table(folder: Folder, name: str, frame: pl.DataFrame) -> None:
    """Write a frame as the CSV file `name`, which is replaced only when the new one is complete."""
    with folder.replacing(name) as file:
        write_frame(file, frame)


def write_frame(
    file: IO[bytes], frame: pl.DataFrame, header: bool = True, own_text: Iterable[str] | None = None
) -> None:
    """Write a frame as CSV to an open file. NaN becomes an empty cell, and text is `escaped`.

    Args:
        header: False to add rows to a table that the file already holds.
        own_text: the columns that can hold a user's free text. By default, every column of text is checked.
    """
    if own_text is None:
        own_text = [name for name, dtype in frame.schema.items() if dtype.to_python() is str]
    for name in own_text:
        column = frame[name]
        replacements = {text: escaped(text) for text in column.unique().drop_nulls() if _is_formula(text)}
        if replacements:
            frame = frame.with_columns(column.replace(replacements))
    for name, dtype in frame.schema.items():
        if dtype.is_object():
            frame = frame.with_columns(_as_text(frame[name]))
    frame.fill_nan(None).rename(escaped).write_csv(file, include_header=header)


def _as_text(mixed: pl.Series) -> pl.Series:
    """A column that mixes kinds of value, with each cell as a column of its own kind would write it."""
    import polars as pl  # not at the top, for the reason given there

    cells: list[str | None] = []
    for value in mixed:
        if value is None:
            cells.append(None)
        elif isinstance(value, str):
            cells.append(escaped(value))
        else:
            cells.append(str(value).lower())
    return pl.Series(mixed.name, cells, pl.String)


def escaped(text: str) -> str:
    """The text, with an apostrophe in front if a spreadsheet would otherwise run it as a formula."""
    return f"'{text}" if _is_formula(text) else text


def unescaped(text: str) -> str:
    """The inverse of `escaped`."""
    if text.startswith("'") and _is_formula(text[1:]):
        return text[1:]
    return text


def _is_formula(text: str) -> bool:
    return _STARTS_LIKE_A_FORMULA.match(text) is not None and _INTEGER.match(text) is None
