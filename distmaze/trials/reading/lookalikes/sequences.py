"""The signs of a column that numbers or times the trials."""

import re

import numpy as np
import polars as pl
from polars import col

from distmaze.trials.reading.decimals import any_number
from distmaze.trials.reading.lookalikes import titles
from distmaze.trials.reading.order.dates import DAY, HOUR, are_dates, is_time, times_of
from distmaze.trials.reading.trial_numbers import labelled_numbers

FEWEST_STEPS = 5  # between rows, to tell an order from chance
LONGEST_BREAK = 6 * HOUR  # within a session
_SESSION = ("animal", "session")
_MOST_TIMES = 2000  # that are read from a column which is not used, as reading them is slow


def is_titled_as_order(title: str) -> bool:
    """Whether the title is that of a trial's number or start time."""
    return bool(titles.TRIAL.fullmatch(title) or titles.TRIAL_START.fullmatch(title))


def always_rises(column: pl.DataFrame) -> bool:
    """Whether the column confirms the order of the rows."""
    steps = with_values(column)["step"].drop_nulls()
    return len(steps) > 0 and (steps > 0).all()


def looks_like_trial(title: str, column: pl.DataFrame) -> bool:
    """Whether the column numbers or times the trials, in another order than that of the rows."""
    if titles.DURATION.search(title):
        return False
    column = with_values(column)
    is_clock = not column.is_empty() and _are_times_of_day(column)
    if is_clock and not are_dates(column["cell"]):
        column = _without_noon_or_midnight(column)
    steps = column["step"].drop_nulls()
    if not (steps < 0).any():
        return False
    if titles.TRIAL.fullmatch(title) or is_clock or is_titled_as_order(title):
        return True

    # With no help from the title, the values must be mostly distinct, and be a count or run one way.
    distinct_share = column.select(*_SESSION, "value").n_unique() / len(column)
    if len(steps) < FEWEST_STEPS or distinct_share < 0.5:
        return False
    counts_down = (steps == -1).sum() > 0.8 * len(steps)
    always_falls = (steps < 0).all() and not titles.DRIFTING_LEVEL.search(title)
    if counts_down or always_falls or _is_a_count(column):
        return True
    return _may_be_a_timer(title, column) and _runs_one_way(column, distinct_share)


def with_values(column: pl.DataFrame) -> pl.DataFrame:
    """Add each cell's `value`, and its `step` from the row above. Empty unless all are numbers, labels or times."""
    column = column.drop_nulls("cell")
    values = any_number(column["cell"])
    if values.has_nulls():
        labelled = labelled_numbers(column["cell"])
        if labelled is not None:
            values = labelled
        elif is_time(column["cell"][0]):
            column = _thinned(column)
            values = _seconds(column["cell"])
    column = column.with_columns(value=values).with_columns(step=col("value").diff().over(_SESSION))
    return column.clear() if values.has_nulls() else column


def _thinned(column: pl.DataFrame) -> pl.DataFrame:
    """About `_MOST_TIMES` rows, evenly spaced, with each session's first and last."""
    spacing = 1 + len(column) // _MOST_TIMES
    place = pl.int_range(pl.len())
    is_kept = (place % spacing == 0) | (place == pl.len() - 1)
    return column.filter(is_kept.over(_SESSION))


def _seconds(cells: pl.Series) -> pl.Series:
    """The cells as times, under the convention that puts them closest together; nulls if they are no times."""
    readings = times_of(cells).values()
    if not readings:
        return pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
    return min(readings, key=lambda seconds: np.ptp(seconds.to_numpy()))


def _are_times_of_day(column: pl.DataFrame) -> bool:
    """As against durations, which have one colon (1:05), or stay within an hour of 00:00:00."""
    first = column["cell"][0]
    if not is_time(first):
        return False
    has_seconds = first.count(":") > 1
    has_am_pm_or_date = bool(re.search(r"(?i)[ap]m|\d[-/.]\d+[-/.]", first))
    return (has_seconds or has_am_pm_or_date) and (column["value"] % DAY >= HOUR).any()


def _without_noon_or_midnight(column: pl.DataFrame) -> pl.DataFrame:
    """Drop a session's one step back of many hours, at which its clock wraps around."""
    wraps = col("step") < -LONGEST_BREAK
    is_only_wrap = wraps & (wraps.sum().over(_SESSION) == 1)
    return column.filter(~is_only_wrap.fill_null(False))


def _is_a_count(column: pl.DataFrame) -> bool:
    """Whether every session has distinct whole numbers, with few gaps."""
    value = col("value")
    has_few_gaps = value.max() - value.min() < 2 * pl.len()
    is_count = has_few_gaps & (value % 1 == 0).all() & value.is_unique().all()
    return column.select(is_count.over(_SESSION).all()).item()


def _may_be_a_timer(title: str, column: pl.DataFrame) -> bool:
    """A timer starts near 0, or in 1900 or 1970. A battery's level or a weight drifts by a small part of itself."""
    values = column["value"].to_numpy()
    starts_near_zero = values.min() <= np.ptp(values)
    return bool(starts_near_zero or values.min() > 9999 or titles.TIME.search(title))


def _runs_one_way(column: pl.DataFrame, distinct_share: float) -> bool:
    """Whether the values never rise, or keep their direction for long stretches, as a latency does not."""
    step = col("step")
    never_rises = (step.filter(step != 0) < 0).all()
    turns = (step * step.shift().over(_SESSION)).drop_nulls() < 0  # two in three steps would, at random
    has_long_stretches = (turns.len() >= 4 * FEWEST_STEPS) & (turns.mean() < 0.35) & (distinct_share > 0.9)
    return column.select(never_rises | has_long_stretches).item()
