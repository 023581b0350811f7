"""Saying which rows of a log are meant."""

import json
from collections.abc import Sequence
from typing import Any

import polars as pl

from distmaze.errors import DistmazeError

DATA_FRAME = "the table"  # the source of rows that came from no file


def place_of(row: dict[str, Any]) -> str:
    """Where a row of the log came from, such as "rats.csv, line 7"."""
    unit = "row" if row["source"].startswith(DATA_FRAME) else "line"
    return f"{row['source']}, {unit} {row['line']}"


def refuse(rows: pl.DataFrame, fault: str) -> None:
    """Raise an error about the first of `rows`, if there is one. `fault` may name its columns in braces."""
    if rows.is_empty():
        return
    first = rows.row(0, named=True)
    more = f" ({counted(len(rows) - 1, 'more row')} like it)" if len(rows) > 1 else ""
    raise DistmazeError(f"{place_of(first)}: {fault.format_map(first)}{more}")


def literal(text: str) -> str:
    """Users' text, made safe to stand in a `fault`."""
    return text.replace("{", "{{").replace("}", "}}")


def quoted(text: str | Sequence[str]) -> str:
    """A string or a list of them, as a config writes it."""
    return json.dumps(text, ensure_ascii=False)


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def left_out(rows: pl.DataFrame, reason: str) -> list[str]:
    """The remark on rows that are not used, if there are any."""
    if rows.is_empty():
        return []
    return [f"Not used: {counted(len(rows), 'row')} {reason}, starting at {place_of(rows.row(0, named=True))}."]
