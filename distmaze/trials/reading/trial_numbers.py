"""A log's `trial` column, which may hold numbers, labels such as T12, or times."""

import polars as pl
from polars import col

from distmaze.trials.places import refuse
from distmaze.trials.reading.cells import SPREADSHEET_ERROR, numbers, verbatim
from distmaze.trials.reading.config import LogFormat
from distmaze.trials.reading.decimals import any_number
from distmaze.trials.reading.order.dates import DAY, HOUR, dated, is_time, times_of
from distmaze.trials.reading.raw_table import RawTable

_REMEDY = "write the times as 2024-03-31 23:59:00, or, if the rows are in order, write trial = [] under [columns]"


def trial_column(raw: RawTable, keys: list[str], config: LogFormat, sessions: pl.Series) -> pl.Series:
    """Numbers that put each session's trials in order. Of several columns, such as block and trial, the first leads.

    `sessions` tells the rows of different sessions apart.
    """
    parts = [_as_sequence(raw.column(key), config, sessions) for key in keys]
    if len(parts) == 1:
        return parts[0]
    frame = pl.DataFrame({str(place): part for place, part in enumerate(parts)})
    is_complete = pl.all_horizontal(pl.all().is_not_null())
    rank = pl.struct(pl.all()).rank("dense")
    return frame.select(pl.when(is_complete).then(rank)).to_series().cast(pl.Float64)


def labelled_numbers(cells: pl.Series) -> pl.Series | None:
    """The numbers in cells such as T1, T2, ...; None unless all cells that are not null have one same label."""
    labels = cells.str.extract(r"^(\D+)\d+$")
    if labels.null_count() > cells.null_count() or labels.drop_nulls().n_unique() != 1:
        return None
    return cells.str.extract(r"(\d+)$").cast(pl.Float64)


def _as_sequence(column: pl.DataFrame, config: LogFormat, sessions: pl.Series) -> pl.Series:
    """The first cell tells which kind of column it is."""
    cells = verbatim(column["cell"])
    first = cells.drop_nulls().head(1)
    if "trial" in config.codes or not any_number(first).has_nulls():
        return numbers(column, "trial", config)
    labelled = labelled_numbers(cells)
    if labelled is not None:
        return labelled
    if ":" in first[0] and not SPREADSHEET_ERROR.fullmatch(first[0].lower()):
        return _order_in_time(column.with_columns(cell=cells, session=sessions), config.session_order)
    return numbers(column, "trial", config)  # which refuses it


def _order_in_time(column: pl.DataFrame, convention: str | None) -> pl.Series:
    """Each row's place in its `session`, by the time in its `cell`. `convention` is the config's `session_order`."""
    timed = column.drop_nulls("cell")
    unread = [cell for cell in timed["cell"].unique() if not is_time(cell)]
    refuse(timed.filter(col("cell").is_in(unread)), "{title} '{cell}' is not a time; " + _REMEDY)

    by_convention = times_of(column["cell"])
    if convention and convention in by_convention:
        by_convention = {convention: by_convention[convention]}
    readings = [column.with_columns(seconds=seconds) for seconds in by_convention.values()]
    orders = [_ranks(reading) for reading in readings]
    if not orders or not all(order.equals(orders[0]) for order in orders):
        refuse(timed.head(1), "the dates in {title} could be day or month first, or are not written alike; " + _REMEDY)
    refuse(
        _may_wrap_around(readings[0].drop_nulls("cell")),
        "this session's times may pass midnight, or be on a 12-hour clock with no AM or PM; " + _REMEDY,
    )
    return orders[0]


def _ranks(column: pl.DataFrame) -> pl.Series:
    """Each row's place in its session by `seconds`. Trials at one time keep the direction of the rows."""
    seconds = col("seconds")
    direction = pl.when(seconds.diff().sign().sum() < 0).then(-1).otherwise(1)
    rank = pl.struct(seconds, tie=direction * col("line")).rank("ordinal").over("session")
    return column.select(pl.when(seconds.is_not_null()).then(rank.cast(pl.Float64))).to_series()


def _may_wrap_around(timed: pl.DataFrame) -> pl.DataFrame:
    """The rows of sessions whose times are out of order, and would lie closer together if the clock had wrapped."""
    first = dated(timed["cell"][0])
    has_dates = bool(first and first.date)
    seconds = col("seconds")
    hour = seconds % DAY // HOUR
    says_am_or_pm = col("cell").str.contains(r"(?i)[ap]m").any()
    may_be_twelve_hour = hour.is_between(1, 12).all() & ~says_am_or_pm
    period = pl.when(may_be_twelve_hour).then(DAY / 2).otherwise(None if has_dates else DAY)

    is_oldest_first = (seconds.diff() >= 0).all()
    is_newest_first = (seconds.diff() <= 0).all() & (pl.len() > 2)
    spans_half_the_clock = seconds.max() - seconds.min() > period / 2
    is_unclear = ~(is_oldest_first | is_newest_first) & spans_half_the_clock
    return timed.filter(is_unclear.over("session", seconds // DAY))
