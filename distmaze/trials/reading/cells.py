"""What a column's cells mean: their codes, their numbers, and which are empty."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import polars as pl
from polars import col

from distmaze.storage.tables import unescaped
from distmaze.trials.reading import words
from distmaze.trials.reading.config import LogFormat, code_key
from distmaze.trials.reading.decimals import any_number, numbers_of
from distmaze.trials.reading.files.nwb import NO_VALUES
from distmaze.trials.reading.order.dates import DAY, HOUR, dated, is_time, times_of
from distmaze.trials.reading.places import refuse
from distmaze.trials.reading.raw_table import NAMES, RawTable
from distmaze.trials.reading.words import plain_number

MISSING = (*words.MISSING, NO_VALUES)
SPREADSHEET_ERROR = re.compile(r"#(n/a|[a-z/0_]+[!?]|#+)|err:\d+")  # and `workbook.UNCALCULATED`
_NO_VALUE = "{title} is {cell}, and so has no value; mend the formula, and save the file from the spreadsheet"


def text_of(column: pl.DataFrame, name: str, codes: Mapping[str, str], known: Sequence[str] = ()) -> pl.Series:
    """The cells of a `RawTable.column`, translated by `codes`, with null for an empty one.

    A cell that is among the task's `known` values is spelt as the task spells it.
    """
    spellings = {code_key(value): value for value in known}
    exact, meanings = set(known), {}
    for cell in column["cell"].drop_nulls().unique(maintain_order=True):
        text = unicodedata.normalize("NFC", unescaped(cell))
        key = code_key(text)
        if key in codes:
            text = codes[key]
        elif fault := _fault(key, name, codes):
            refuse(column.filter(col("cell") == cell), fault)
        meanings[cell] = text if text in exact else _meaning(text, name, spellings)
    return column["cell"].replace_strict(meanings, default=None, return_dtype=pl.String)


def _fault(key: str, name: str, codes: Mapping[str, str]) -> str | None:
    """What is wrong with a cell that has no code."""
    if SPREADSHEET_ERROR.fullmatch(key):
        return _NO_VALUE
    if not codes or key in MISSING:
        return None
    # A cell may be in our words already. With 1 = 0 and 2 = 1, though, a 0 is more likely a code that was left out.
    already_ours = key in map(code_key, codes.values()) and (name == "reward" or not key.isdecimal())
    return None if already_ours else f"{name} '{{cell}}' is not in codes.{name}; add it there"


def _meaning(text: str, name: str, spellings: Mapping[str, str]) -> str | None:
    key = code_key(text)
    if name in NAMES:
        is_count = name != "phase" and not re.fullmatch(r"\d+[.,]000", text)  # a phase is spelt as its study spells it
        return (plain_number(text) if is_count else text) or None
    if spelt := spellings.get(key) or spellings.get(key.replace(",", ".")):
        return spelt
    return None if key in MISSING else plain_number(text)


def verbatim(cells: pl.Series) -> pl.Series:
    """Free text, with null for an empty cell."""
    escaped = cells.filter(cells.str.starts_with("'")).unique()
    cells = cells.replace({cell: unescaped(cell) for cell in escaped}) if len(escaped) else cells
    return cells.to_frame("cell").select(pl.when(~col("cell").str.to_lowercase().is_in(MISSING)).then("cell"))["cell"]


def number_column(table: RawTable, name: str, keys: list[str], file: LogFormat) -> pl.Series:
    """The sum of these columns, in which a blank beside a number is 0."""
    parts = pl.DataFrame({str(place): _numbers(table.column(key), name, file) for place, key in enumerate(keys)})
    filled = pl.any_horizontal(pl.all().is_not_null())
    blank_is_zero = parts.select(filled | pl.lit(name in ("forced", "skip"))).to_series()
    for key in keys:
        refuse(
            table.column(key).filter(blank_is_zero, col("hides_errors"), col("cell") == ""),
            "{title} is blank or an error such as #REF!, which this kind of workbook does not tell apart; "
            "save it as .xlsx",
        )
    return parts.select(pl.when(filled).then(pl.sum_horizontal(pl.all()))).to_series()


def _numbers(column: pl.DataFrame, name: str, file: LogFormat) -> pl.Series:
    codes = file.codes.get(name, {})
    if name == "reward":
        column = column.with_columns(col("cell").replace(NO_VALUES, next((k for k in codes if codes[k] == "0"), "0")))
    column = column.with_columns(cell=text_of(column, name, codes) if codes else verbatim(column["cell"]))
    numbers = numbers_of(column, "." if codes else file.decimal, is_count=name == "trial")
    unread = column.filter(numbers.is_null() & column["cell"].is_not_null())
    refuse(unread.filter(col("cell").str.contains(f"(?i)^({SPREADSHEET_ERROR.pattern})$")), _NO_VALUE)
    remedy = f"write a number, or give it one in codes.{name}"
    if name != "reward":
        remedy += f". If the column means something else, write {name} = [] under [columns]"
    refuse(unread, "{title} is '{cell}'; " + remedy)
    return numbers


def trial_column(table: RawTable, keys: list[str], file: LogFormat, sessions: pl.Series) -> pl.Series:
    """Numbers that put each session's trials in order. Of several columns, such as block and trial, the first leads."""
    parts = [_sequence(table.column(key), file, sessions) for key in keys]
    if len(parts) == 1:
        return parts[0]
    frame = pl.DataFrame({str(place): part for place, part in enumerate(parts)})
    complete = pl.all_horizontal(pl.all().is_not_null())
    return frame.select(pl.when(complete).then(pl.struct(pl.all()).rank("dense"))).to_series().cast(pl.Float64)


def _sequence(column: pl.DataFrame, file: LogFormat, sessions: pl.Series) -> pl.Series:
    """A column of numbers, of labels such as T12, or of times."""
    cells = verbatim(column["cell"])
    first = cells.drop_nulls().head(1)
    if "trial" in file.codes or any_number(first).null_count() == 0:
        return _numbers(column, "trial", file)
    if (counts := labelled_numbers(cells)) is not None:
        return counts
    if ":" in first[0] and not SPREADSHEET_ERROR.fullmatch(first[0].lower()):
        return _order_in_time(column.with_columns(cell=cells, session=sessions), file.session_order)
    return _numbers(column, "trial", file)


def _order_in_time(column: pl.DataFrame, convention: str | None) -> pl.Series:
    """Each row's place in its `session`, by the time in its `cell`. `convention` is the config's `session_order`."""
    remedy = "write the times as 2024-03-31 23:59:00, or, if the rows are in order, write trial = [] under [columns]"
    timed = column.drop_nulls("cell")
    unread = [cell for cell in timed["cell"].unique() if not is_time(cell)]
    refuse(timed.filter(col("cell").is_in(unread)), "{title} '{cell}' is not a time; " + remedy)
    readings = times_of(column["cell"])
    if convention and convention in readings:
        readings = {convention: readings[convention]}

    # Trials at one time keep the direction of the rows.
    direction = pl.when(col("seconds").diff().sign().sum() < 0).then(-1).otherwise(1)
    rank = pl.struct("seconds", tie=direction * col("line")).rank("ordinal").over("session")
    order = pl.when(col("seconds").is_not_null()).then(rank.cast(pl.Float64))
    orders = [column.with_columns(seconds=seconds).select(order).to_series() for seconds in readings.values()]
    if not orders or not all(one.equals(orders[0]) for one in orders):
        refuse(timed.head(1), "the dates in {title} could be day or month first, or are not written alike; " + remedy)
    refuse(
        _may_go_round(column.with_columns(seconds=next(iter(readings.values()))).drop_nulls("cell")),
        "this session's times may pass midnight, or be on a 12-hour clock with no AM or PM; " + remedy,
    )
    return orders[0]


def _may_go_round(timed: pl.DataFrame) -> pl.DataFrame:
    """The rows of sessions whose times are out of order, and would lie closer together if the clock had gone round."""
    first = dated(timed["cell"][0])
    seconds = col("seconds")
    hour = seconds % DAY // HOUR
    may_be_twelve_hour = hour.is_between(1, 12).all() & ~col("cell").str.contains(r"(?i)[ap]m").any()
    period = pl.when(may_be_twelve_hour).then(DAY / 2).otherwise(None if first and first.date else DAY)
    in_order = (seconds.diff() >= 0).all() | ((seconds.diff() <= 0).all() & (pl.len() > 2))
    in_doubt = ~in_order & (seconds.max() - seconds.min() > period / 2)
    return timed.filter(in_doubt.over("session", seconds // DAY))


def labelled_numbers(cells: pl.Series) -> pl.Series | None:
    """The numbers in cells such as T1, T2, ..., if all that are not null are like that."""
    labels = cells.str.extract(r"^(\D+)\d+$")
    if labels.null_count() > cells.null_count() or labels.drop_nulls().n_unique() != 1:
        return None
    return cells.str.extract(r"(\d+)$").cast(pl.Float64)
