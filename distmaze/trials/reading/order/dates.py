"""The date and the time of day in a name or a cell. A pattern finds each of them, and dateutil reads it."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

import polars as pl
from dateutil import parser

# The conventions under which a date can be read.
DAY_FIRST = "day first"
MONTH_FIRST = "month first"
YEAR_FIRST = "year first"
BY_DATE = "by date"  # for dates that all the others read alike
CONVENTIONS = (BY_DATE, DAY_FIRST, MONTH_FIRST, YEAR_FIRST)

HOUR = 3600  # seconds
DAY = 24 * HOUR
_PLACES_OF_DAY_AND_MONTH = {DAY_FIRST: (0, 1), MONTH_FIRST: (1, 0), YEAR_FIRST: (2, 1)}
_LONGEST_STUDY = timedelta(days=5 * 365)  # a reading of two-digit years that spans more is no reading
_START = datetime(2000, 1, 1)  # supplies what a date leaves out; a leap year, so that 29 February exists

_MONTH = "|".join(name.lower() for names in parser.parserinfo.MONTHS for name in names)
_NUMBER = r"(?:\d{4}|\d\d?)(?:st|nd|rd|th)?(?!\d)"
_GAP = r"[-/._ ,']*(?:of\ )?"
_DATES = (  # the first that a text holds is its date
    # 31 March 2024, Mar 31, March. A number after the year is no part of the date.
    re.compile(
        rf"(?:(?<![a-z\d]){_NUMBER}{_GAP})?(?<![a-z])(?:{_MONTH})(?![a-z])(?:(?<!\d{{4}}){_GAP}{_NUMBER}){{0,2}}"
    ),
    # 2024-03-31, 31/03/2024, 2024/03-31, 31.03.24. A workbook gives a time of day the date 1899-12-31.
    re.compile(r"(?<!\d)(?:1899|19\d\d|20\d\d)([-/._ ])\d\d?\1\d\d?(?!\d)"),
    re.compile(r"(?<!\d)\d\d?[-/._ ]+\d\d?[-/._ ]+(?:19|20)\d\d(?!\d)"),
    re.compile(r"(?<!\d)(?:19|20)\d\d[-/._ ]\d\d?[-/._ ]\d\d?(?!\d)"),
    re.compile(r"(?<![a-z\d])\d\d?([-/._ ])\d\d?\1\d\d(?!\d)"),
    # 20240331, which a time may follow at once; 31032024 and 310324, whose leading zero a spreadsheet drops
    re.compile(r"(?<!\d)(?:19|20)\d\d[01]\d[0-3]\d(?=(?:\d{4}|\d{6})?(?!\d))"),
    re.compile(r"(?<![\d.])(?:\d{3,4}(?:19|20)\d\d|\d{5,6})(?!\.?\d)"),
    # 31/3, 31.3, 03-31
    re.compile(r"(?<![\d.])\d\d?[-/.]\d\d?(?!\d)"),
)
_AM_OR_PM = re.compile(r"[\s_]*(?<![a-z])([ap])\.? ?m(?![a-z])\.?")
# With no colon, "1 pm" may be the afternoon of day 1. It is a time only when it follows a whole date.
_CLOCK = re.compile(r"(?:(?<=\d)t)?(?<!\d)(\d+:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[ap]m)?(?: ?(?:z|[+-]\d\d:?\d*))?)")
_CLOCK_AFTER_DATE = re.compile(r"[\W_]+(\d\d?(?:[-._]\d\d){0,2})[\W_]?([ap]m)")


class Dated(NamedTuple):
    """A text that holds a date, a time of day, or both."""

    moments: dict[str, datetime]  # under each convention that makes it a real date; in UTC if it has an offset
    date: str  # as it is written, or empty
    has_year: bool
    has_clock: bool
    rest: str  # its other text


@lru_cache(maxsize=100_000)
def dated(text: str) -> Dated | None:
    """The date and time in a text, if it seems to hold either."""
    text = _AM_OR_PM.sub(r" \1m", unicodedata.normalize("NFKC", text).lower())
    clock, text = _split_off_clock(text)
    date, rest = _split_off_date(text)
    fields = _fields(date)
    has_year = len(fields) == 3 or any(re.fullmatch(r"\d{4}", field) for field in fields)
    if has_year and not clock and (found := _CLOCK_AFTER_DATE.search(rest)):
        clock = re.sub(r"\D", ":", found[1]) + found[2]
        rest = rest.replace(found[0], "")
    is_only_a_time = clock and not re.search(r"\d", rest)
    if not date and not is_only_a_time:
        return None

    time = _time_of_day(clock) if clock else timedelta()
    if time is None:
        return None
    days = _days(fields) if date else dict.fromkeys(CONVENTIONS, _START)
    is_meant_as_date = re.search(r"\D.*\d{4}|\d{4}\D|[a-z]", date)  # it has a year or a month's name, as 80-20 has not
    if not days and not is_meant_as_date:
        return None
    if clock and _AM_OR_PM.search(rest):  # it may belong to the time, which is then unread
        days = {}
    moments = {convention: day + time for convention, day in days.items()}
    return Dated(moments, date, has_year, bool(clock), rest)


def _split_off_clock(text: str) -> tuple[str, str]:
    """The time of day, or "", and the rest of the text."""
    found = _CLOCK.search(text)
    return (found[1], _without(found)) if found else ("", text)


def _split_off_date(text: str) -> tuple[str, str]:
    """The date, or "", and the rest of the text."""
    for pattern in _DATES:
        if found := pattern.search(text):
            return found[0], _without(found)
    return "", text


def _without(found: re.Match[str]) -> str:
    return f"{found.string[: found.start()]} {found.string[found.end() :]}"


def _fields(date: str) -> tuple[str, ...]:
    """The day, month and year, in the order written."""
    if not date.isdecimal():
        return tuple(re.findall(rf"\d+|{_MONTH}", date))
    if re.fullmatch(r"(19|20)\d\d[01]\d\d\d", date):
        return date[:4], date[4:6], date[6:]
    digits = date.zfill(6 if len(date) <= 6 else 8)
    return digits[:2], digits[2:4], digits[4:]


@lru_cache(maxsize=100_000)
def _days(fields: tuple[str, ...]) -> dict[str, datetime]:
    """The day that the fields name, under each convention that makes them one."""
    is_iso = len(fields[0]) == 4
    has_month_name = not all(map(str.isdecimal, fields))
    days = {}
    for convention in _PLACES_OF_DAY_AND_MONTH:
        order = YEAR_FIRST if is_iso else convention
        places = _PLACES_OF_DAY_AND_MONTH[order]
        if not has_month_name and max(places) >= len(fields):  # it has no year to put first
            continue
        try:
            day = parser.parse(
                " ".join(fields), default=_START, dayfirst=order == DAY_FIRST, yearfirst=order == YEAR_FIRST
            )
        except ValueError:
            continue
        # dateutil takes another order where the one asked for gives no date.
        is_as_asked = has_month_name or [int(fields[place]) for place in places] == [day.day, day.month]
        if is_as_asked:
            days[convention] = day
    is_unmistakable = is_iso or has_month_name
    if is_unmistakable and len(set(days.values())) == 1:
        days[BY_DATE] = next(iter(days.values()))
    return days


def _time_of_day(clock: str) -> timedelta | None:
    """Since midnight; in UTC if it has an offset."""
    midnight = _START.replace(tzinfo=UTC)
    try:
        return parser.parse(clock.upper(), default=midnight) - midnight
    except ValueError, OverflowError:
        return None


def calendars(texts: Sequence[str]) -> dict[str, dict[str, datetime]]:
    """Each text's moment, under every convention that makes dates of them all."""
    found = {}
    for text in texts:
        if not (date := dated(text)):
            return {}
        found[text] = date
    kinds = {(date.has_year, bool(date.date)) for date in found.values()}  # with a year, without one, or only a time
    if len(kinds) != 1:
        return {}
    readings = {}
    for convention in CONVENTIONS:
        if all(convention in date.moments for date in found.values()):
            readings[convention] = {text: date.moments[convention] for text, date in found.items()}
    return readings


def is_plausible(moments: dict[str, datetime]) -> bool:
    """Whether one study could span these moments."""
    return max(moments.values()) - min(moments.values()) < _LONGEST_STUDY


def are_dates(cells: pl.Series) -> bool:
    """Whether the first cells are all dates with a year. A bare number of five digits is more likely something else."""
    dates = [dated(cell) for cell in cells.drop_nulls().unique(maintain_order=True).head(20)]
    return all(date and date.has_year and not re.fullmatch(r"\d{5}", date.date) for date in dates)


def is_time(cell: str) -> bool:
    """Whether a cell is a time of day, with or without a date, and has no other number."""
    date = dated(cell)
    return bool(date and date.has_clock and date.moments and not re.search(r"\d", date.rest))


def times_of(cells: pl.Series) -> dict[str, pl.Series]:
    """The cells in seconds, under every convention that makes times of all that are not null."""
    distinct = cells.drop_nulls().unique(maintain_order=True).to_list()
    if not all(map(is_time, distinct)):
        return {}
    readings = {}
    for convention, moments in calendars(distinct).items():
        seconds = {cell: (moment - _START).total_seconds() for cell, moment in moments.items()}
        readings[convention] = cells.replace_strict(seconds, default=None, return_dtype=pl.Float64)
    return readings
