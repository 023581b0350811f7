"""Messages that point to rows of a table, by their columns `source` (the file) and `line`."""

import json
from collections.abc import Sequence
from typing import Any

import polars as pl

from distmaze.errors import DistmazeError

DATA_FRAME = "the table"  # the source of rows that came from no file


def with_places(frame: pl.DataFrame) -> pl.DataFrame:
    """Add `source` and `line` to rows that came from no file. They are numbered from 1."""
    return frame.with_columns(source=pl.lit(DATA_FRAME), line=1 + pl.int_range(pl.len()))


def place_of(row: dict[str, Any]) -> str:
    """Where a row came from, such as "rats.csv, line 7" or "row 6 of the table"."""
    if row["source"].startswith(DATA_FRAME):
        return f"row {row['line']} of {row['source']}"
    return f"{row['source']}, line {row['line']}"


def refuse(rows: pl.DataFrame, message: str) -> None:
    """Raise an error about the first of `rows`, if there is one. `message` may name that row's columns in braces."""
    if rows.is_empty():
        return
    first = rows.row(0, named=True)
    text = f"{place_of(first)}: {message.format_map(first)}"
    if len(rows) > 1:
        text += f" ({counted(len(rows) - 1, 'more row')} like it)"
    raise DistmazeError(text)


def left_out(rows: pl.DataFrame, reason: str) -> list[str]:
    """The remark on rows that are not used, as a list that is empty if there are none."""
    if rows.is_empty():
        return []
    return [f"Not used: {counted(len(rows), 'row')} {reason}, starting at {place_of(rows.row(0, named=True))}."]


def how_to_ignore(column: str) -> str:
    """The advice that ends a message about a column which may only share its title with one of ours."""
    return f"If the column means something else, write {column} = [] under [columns]"


def literal(text: str) -> str:
    """Users' text with its braces doubled, so that it can stand in a message for `refuse`."""
    return text.replace("{", "{{").replace("}", "}}")


def quoted(text: str | Sequence[str]) -> str:
    """A string or a list of them, as a config writes it."""
    return json.dumps(text, ensure_ascii=False)


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
