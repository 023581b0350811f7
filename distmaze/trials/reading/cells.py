"""What a column's cells mean: their codes, their numbers, and which are empty.

A `column` here is a frame with a row per cell: `cell`, the column's `title`, and the cell's `source` and `line`.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence, Set

import polars as pl
from polars import col

from distmaze.storage.tables import unescaped
from distmaze.trials.places import how_to_ignore, refuse
from distmaze.trials.reading.config import LogFormat
from distmaze.trials.reading.decimals import numbers_of
from distmaze.trials.reading.raw_table import RawTable
from distmaze.trials.spelling import EMPTY_LIST, MISSING, cell_key, plain_number
from distmaze.trials.table import NAMES

SPREADSHEET_ERROR = re.compile(r"#(n/a|[a-z/0_]+[!?]|#+)|err:\d+")  # it matches `workbook.UNCALCULATED` too
AMBIGUOUS_NUMBERS = ("correct", "learning", "steps")  # labs use these titles for other things too
_MOST_CODES = 4  # in a column of 0 and 1, with codes for an omission and the like
_HAS_NO_VALUE = "{title} is {cell}, and so has no value; fix the formula, and save the file from the spreadsheet"


def text_of(
    column: pl.DataFrame, name: str, codes: Mapping[str, str] | None = None, known: Sequence[str] = ()
) -> pl.Series:
    """A column's cells as text, with null for an empty one.

    Args:
        column: the cells.
        name: which of our columns it is.
        codes: the config's translation of its cells, if it has one.
        known: the values that the column can hold. A cell that is among them is spelt as they are.
    """
    codes = codes or {}
    known_exactly = set(known)
    known_by_key = {cell_key(value): value for value in known}
    meanings: dict[str, str | None] = {}
    for cell in column["cell"].drop_nulls().unique(maintain_order=True):
        text = unicodedata.normalize("NFC", unescaped(cell))
        key = cell_key(text)
        if key in codes:
            text = codes[key]
        elif message := _problem_with(key, name, codes):
            refuse(column.filter(col("cell") == cell), message)

        if text in known_exactly:
            meanings[cell] = text
        elif name in NAMES:
            meanings[cell] = _as_name(text, name)
        else:
            meanings[cell] = _as_value(text, known_by_key)
    return column["cell"].replace_strict(meanings, default=None, return_dtype=pl.String)


def _problem_with(key: str, name: str, codes: Mapping[str, str]) -> str | None:
    """What is wrong with a cell that has no code, if anything."""
    if SPREADSHEET_ERROR.fullmatch(key):
        return _HAS_NO_VALUE
    if not codes or key in MISSING:
        return None
    # A cell may be in our words already. With 1 = 0 and 2 = 1, though, a 0 is more likely a code that was left out.
    is_translated = key in map(cell_key, codes.values())
    if is_translated and (name == "reward" or not key.isdecimal()):
        return None
    return f"{name} '{{cell}}' is not in codes.{name}; add it there"


def _as_name(text: str, name: str) -> str | None:
    """Only a blank is empty here, as a group may well be called "none"."""
    may_be_thousands = re.fullmatch(r"\d+[.,]000", text)
    if name != "phase" and not may_be_thousands:  # a phase is spelt as its study spells it
        text = plain_number(text)
    return text or None


def _as_value(text: str, known_by_key: Mapping[str, str]) -> str | None:
    key = cell_key(text)
    with_decimal_point = key.replace(",", ".")
    if known := known_by_key.get(key) or known_by_key.get(with_decimal_point):
        return known
    return None if key in MISSING else plain_number(text)


def in_first_spelling(texts: pl.Series) -> pl.Series:
    """Cells that differ only in letter case all take the spelling of the first."""
    first_spellings: dict[str, str] = {}
    respelt = {}
    for text in texts.drop_nulls().unique(maintain_order=True):
        first = first_spellings.setdefault(text.lower(), text)
        if first != text:
            respelt[text] = first
    return texts.replace(respelt) if respelt else texts


def verbatim(cells: pl.Series) -> pl.Series:
    """Free text, such as a path, with null for an empty cell."""
    escaped = cells.filter(cells.str.starts_with("'")).unique()
    if len(escaped):
        cells = cells.replace({cell: unescaped(cell) for cell in escaped})
    is_empty = col("cell").str.to_lowercase().is_in(MISSING)
    return cells.to_frame("cell").select(pl.when(~is_empty).then("cell")).to_series()


def may_be_values_of(name: str, numbers: Set[float]) -> bool:
    """Whether a column's distinct numbers suit one of `AMBIGUOUS_NUMBERS`, as percentages do not suit `correct`."""
    if name == "steps":
        return bool(numbers)
    return len(numbers) <= _MOST_CODES and not numbers.isdisjoint({0, 1})


def number_column(raw: RawTable, name: str, keys: list[str], config: LogFormat) -> pl.Series:
    """Our column `name`, as the sum of the lab's columns `keys`. A blank beside a number is 0."""
    parts = pl.DataFrame({str(place): numbers(raw.column(key), name, config) for place, key in enumerate(keys)})
    has_a_number = pl.any_horizontal(pl.all().is_not_null())
    blank_is_zero = parts.select(has_a_number | pl.lit(name in ("forced", "skip"))).to_series()
    for key in keys:
        refuse(
            raw.column(key).filter(blank_is_zero, col("hides_errors"), col("cell") == ""),
            "{title} is blank or an error such as #REF!, which this kind of workbook does not tell apart; "
            "save it as .xlsx",
        )
    return parts.select(pl.when(has_a_number).then(pl.sum_horizontal(pl.all()))).to_series()


def numbers(column: pl.DataFrame, name: str, config: LogFormat) -> pl.Series:
    """A `RawTable.column` as numbers, with null for an empty cell. Any other text is refused."""
    codes = config.codes.get(name, {})
    if name == "reward":  # an empty list of rewards is a reward of 0
        code_for_zero = next((theirs for theirs, ours in codes.items() if ours == "0"), "0")
        column = column.with_columns(col("cell").replace(EMPTY_LIST, code_for_zero))
    if codes:
        column = column.with_columns(cell=text_of(column, name, codes))
        decimal_mark: str | None = "."  # as TOML writes numbers
    else:
        column = column.with_columns(cell=verbatim(column["cell"]))
        decimal_mark = config.decimal
    values = numbers_of(column, decimal_mark, is_count=name == "trial")

    unread = column.filter(values.is_null() & column["cell"].is_not_null())
    refuse(unread.filter(col("cell").str.contains(f"(?i)^({SPREADSHEET_ERROR.pattern})$")), _HAS_NO_VALUE)
    remedy = f"write a number, or give it one in codes.{name}"
    if name != "reward":
        remedy += f". {how_to_ignore(name)}"
    refuse(unread, "{title} is '{cell}'; " + remedy)
    return values
