"""The order of an animal's sessions, from their names.

Plain counts and dates with a year tell the order, however they are listed. Other names with numbers tell it only if
the listing agrees, or is what sorting as text or putting the newest first would make. Words stay as listed.
Where that leaves two orders, a fit's config must choose.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import groupby, pairwise

from distmaze.errors import DistmazeError, some_of
from distmaze.trials.reading.order.dates import (
    BY_DATE,
    DAY_FIRST,
    MONTH_FIRST,
    YEAR_FIRST,
    calendars,
    dated,
    is_plausible,
)
from distmaze.trials.reading.order.session_names import (
    is_alphabetical,
    letters,
    may_be_out_of_order,
    numbers,
    sorted_by,
)

# The orders that some names could be in, each under the value of `session_order` that asks for it.
# An empty list is an order that the names do not tell.
Orders = dict[str, list[str]]
Calendars = Mapping[str, dict[str, datetime]]  # as `dates.calendars` gives them

AS_LISTED = "as listed"
BY_NUMBER = "by number"
AS_DECIMALS = "as decimals"
_UNKNOWN = "unknown"

_NUMBERED = re.compile(r"(?P<prefix>\D*?)(?P<sign>[-+\u2212]?)(?P<number>\d+)(?P<rest>.*)", re.DOTALL)
_ONE_NUMBER = re.compile(r"(?P<prefix>\D*?)(?P<number>-?\d+(?:[.,]\d+)?)(?P<unit>\D*)")
_PAIR = re.compile(r"\D*[1-9]\d?[-.][1-9]\d?\D*")  # 1.2 may be week 1, day 2, or a date
_HYPHENATED = re.compile(r"[^\d\s](\D*[^\d\s])?-\d")  # day-1
_FOREIGN_DATES = (  # 28. Mai 2024, 28-mai-23
    re.compile(r"\d[\W_]*([^\W\d_]{3,})[\W_]*(?:19|20)\d\d(?!\d)"),
    re.compile(r"(?<![^\W_])\d\d?[\W_]*([^\W\d_]{3,})[\W_]*\d\d(?!\d)"),
)
_COUNTING_WORDS = ("", "s", "ses", "sess", "session", "d", "day", "p", "pnd", "w", "week", "run", "block")
_WEEK_WORDS = ("w", "wk", "week")
_WIDEST_GAP = 14  # in a count from which some sessions are left out
_LARGEST_COUNT = 9999  # larger numbers are a spreadsheet's days or a computer's seconds
_YEAR = timedelta(days=366)


def conventions_of(names: Sequence[str]) -> set[str]:
    """The conventions that suit all of a log's dates, since one animal's 13/03 tells how another's 01/03 is meant."""
    return set(calendars([name for name in names if dated(name)]))


def session_order(
    names: list[str], chosen: str | None, conventions: Collection[str], from_files: bool, phases: Sequence[str] = ()
) -> list[str]:
    """One animal's sessions from first to last, or an error that offers the config lines which would settle it.

    Args:
        names: the sessions, as the log lists them.
        chosen: the config's `session_order`.
        conventions: what `conventions_of` gives for the whole log.
        from_files: each session is a file of its own, so that a shell may have listed them alphabetically.
        phases: each session's phase.
    """
    if len(names) == 1 or chosen == AS_LISTED:
        return names
    shown = some_of([f"'{name}'" for name in names], 3)
    if chosen:
        orders = _by_date(names, calendars(names)) | _by_number(names)
        if not orders.get(chosen):
            raise DistmazeError(f'sessions {shown} cannot be ordered "{chosen}"; change session_order, or rename them')
        return orders[chosen]

    orders = possible_orders(names, phases, conventions, from_files)
    if order := sole_order(orders):
        return order
    day_or_month_first = {tuple(orders[key]) for key in (DAY_FIRST, MONTH_FIRST) if key in orders}
    example = ", as with day or month first" if len(day_or_month_first) > 1 else ""
    raise DistmazeError(
        f"sessions {shown} could be in two orders{example}; number them, or write in the config {_config_lines(orders)}"
    )


def _config_lines(orders: Orders) -> str:
    same_as_by_date = (DAY_FIRST, MONTH_FIRST, YEAR_FIRST) if BY_DATE in orders else ()
    lines = []
    for label, order in orders.items():
        if order and label not in same_as_by_date:
            lines.append(f'session_order = "{label}" ({some_of(order, 4)})')
    return " or ".join(lines or [f'session_order = "{AS_LISTED}"'])


def possible_orders(names: list[str], phases: Sequence[str], conventions: Collection[str], from_files: bool) -> Orders:
    """Every order that an animal's sessions could reasonably be in. The arguments are those of `session_order`."""
    first = 0 if names[0] == "0" else 1
    is_plain_count = names == [str(number) for number in range(first, first + len(names))]
    if len(names) == 1 or is_plain_count:
        return {BY_NUMBER: names}  # a short cut for a study's sessions, of which there may be millions
    orders = _orders_of_any_names(names, conventions, from_files)
    if phases and BY_NUMBER in orders and _phases_may_count_their_own(names, phases, orders[BY_NUMBER]):
        return orders | {AS_LISTED: names}
    return orders


def sole_order(orders: Orders) -> list[str] | None:
    """The order on which all agree, or None if they differ or one of them cannot be told."""
    distinct = set(map(tuple, orders.values()))
    if len(distinct) != 1:
        return None
    return list(distinct.pop()) or None


def is_written_as_date(name: str) -> bool:
    """Whether a name is plainly a date, as a bare number is not."""
    date = dated(name)
    if not date or date.date.isdecimal():
        return False
    return date.has_year or bool(letters(date.date))


def _phases_may_count_their_own(names: list[str], phases: Sequence[str], by_number: list[str]) -> bool:
    """As when training's days 10, 11 are followed by a test's day 1: the count falls only where the phase changes."""
    if not by_number or min(_first_numbers(names)) > _LARGEST_COUNT:
        return False
    splits_a_phase = len(list(groupby(phases))) > len(set(phases))
    if splits_a_phase and is_alphabetical(names) and names[0] == by_number[0]:  # 1, 10, 2 are one count, sorted as text
        return False
    rank = {name: number for number, name in enumerate(by_number)}
    for (name, phase), (next_name, next_phase) in pairwise(zip(names, phases, strict=True)):
        if phase == next_phase and rank[next_name] < rank[name]:
            return False
    return True


def _first_numbers(names: list[str]) -> list[int]:
    """The first number in each name that has one."""
    return [found[0] for name in names if (found := numbers(name))]


def _orders_of_any_names(names: list[str], conventions: Collection[str], from_files: bool) -> Orders:
    """Tell whether the names are dates, one numbered series, or words."""
    readings = _likely_calendars(names, conventions)
    if readings and all(map(_PAIR.fullmatch, names)):
        orders = _orders_of_numbers(names)
        is_plain_count = orders.get(BY_NUMBER) == names and max(_first_numbers(names)) <= 12
        return orders if is_plain_count else orders | _orders_of_dates(names, readings)
    if readings:
        return _orders_of_dates(names, readings)
    if _are_unreadable_dates(names):
        return {AS_LISTED: names, _UNKNOWN: []}

    series: dict[str, list[str]] = {}
    for name in names:
        series.setdefault(_series_of(name), []).append(name)
    if len(series) == 1 and all(map(_NUMBERED.fullmatch, names)):
        return _orders_of_numbers(names)
    return _orders_of_words(names, list(series.values()), conventions, from_files)


def _likely_calendars(names: list[str], conventions: Collection[str]) -> Calendars:
    """The readings of the names as dates; if possible, only those that suit the log and span a plausible time."""
    readings = calendars(names)
    readings = {key: moments for key, moments in readings.items() if key in conventions} or readings
    plausible = {key: moments for key, moments in readings.items() if is_plausible(moments)}
    are_bare_numbers = all(map(str.isdecimal, names))
    return plausible if plausible or are_bare_numbers else readings


def _are_unreadable_dates(names: list[str]) -> bool:
    if all(map(is_written_as_date, names)):
        return True
    foreign_months = {found[1] for name in names for pattern in _FOREIGN_DATES if (found := pattern.search(name))}
    count_from_one = _first_numbers(names) == list(range(1, len(names) + 1))  # 01_hab_01, 02_train_01 are no dates
    return len(foreign_months) > 1 and not count_from_one


def _series_of(name: str) -> str:
    """What a name shares with others in its series: "day" for "Day 7b"."""
    if is_written_as_date(name):
        return "a date"
    numbered = _NUMBERED.fullmatch(name)
    return letters(numbered["prefix"]) if numbered else name.lower()


def _with_listing_unless_sorted(names: list[str], orders: Orders) -> Orders:
    """The listing is one more possible order, unless sorting as text or putting the newest first explains it."""
    is_reversed = len(names) > 2 and names[::-1] in orders.values()
    if is_alphabetical(names) or is_reversed:
        return orders
    return orders | {AS_LISTED: names}


# Dates


def _orders_of_dates(names: list[str], readings: Calendars) -> Orders:
    orders = _by_date(names, readings)
    dates = [date for name in names if (date := dated(name))]
    if not dates[0].has_year:
        year_is_guessed = any(_over_new_year(moments) != moments for moments in readings.values())
        return orders | {AS_LISTED: names} if year_is_guessed else _with_listing_unless_sorted(names, orders)

    # A spreadsheet that converts some of the dates to its own format may swap their day and month.
    has_two_formats = len({BY_DATE in date.moments for date in dates}) > 1
    may_be_swapped = has_two_formats and not any(letters(date.date) for date in dates)
    # In "Mar 1_01, Mar 1_02" the last number is no year.
    has_full_years = all(re.search(r"(19|20)\d\d", date.date) for date in dates)
    may_be_no_year = not has_full_years and all(map(_has_gap_of_a_year, readings.values()))
    return orders | {AS_LISTED: names} if may_be_swapped or may_be_no_year else orders


def _has_gap_of_a_year(moments: dict[str, datetime]) -> bool:
    return any(later - earlier > 0.9 * _YEAR for earlier, later in pairwise(sorted(moments.values())))


def _by_date(names: list[str], readings: Calendars) -> Orders:
    dates = {name: date for name in names if (date := dated(name))}
    rests = {name: date.rest for name, date in dates.items()}
    has_year = all(date.has_year for date in dates.values())
    orders = {}
    for convention, moments in readings.items():
        orders[convention] = sorted_by(names, moments if has_year else _over_new_year(moments), rests)
    return orders


def _over_new_year(moments: dict[str, datetime]) -> dict[str, datetime]:
    """Of dates with no year, those before a gap of over half a year belong to the next year."""
    for earlier, later in pairwise(sorted(moments.values())):
        if later - earlier > _YEAR / 2:
            return {name: moment + _YEAR if moment <= earlier else moment for name, moment in moments.items()}
    return moments


# Numbers


def _orders_of_numbers(names: list[str]) -> Orders:
    """For one series, such as day1, day2, day2b."""
    orders = _by_number(names)
    has_bare_number = any(len(numbers(name)) == 1 for name in names)
    if AS_DECIMALS in orders and (has_bare_number or min(_first_numbers(names)) > _LARGEST_COUNT):
        del orders[BY_NUMBER]  # beside a bare 2, 1.5 is not week 1, day 5
    elif _has_another_count(orders[BY_NUMBER]):
        return orders | {AS_LISTED: names, _UNKNOWN: []}
    if _are_hyphenated(names) and names[::-1] in orders.values():  # D-3, D-2, D-1 may count down to a day 0
        return orders | {AS_LISTED: names}

    parts = [found for name in names if (found := _ONE_NUMBER.fullmatch(name))]
    units = {found["unit"].lower() for found in parts}
    if len(parts) < len(names) or len(units) > 1:
        return _with_listing_unless_sorted(names, orders)
    are_amounts = bool(units.pop().strip(" .)"))  # such as 10mg or 80%, which are given in any order
    if are_amounts:
        return orders | {AS_LISTED: names}
    if letters(parts[0]["prefix"]) in _COUNTING_WORDS and _is_count([_decimal(found["number"]) for found in parts]):
        return orders
    return _with_listing_unless_sorted(names, orders)


def _by_number(names: list[str]) -> Orders:
    """By their numbers from left to right, so 1.2 comes before 1.10; and as decimals, where they can be that."""
    parts = {name: found for name in names if (found := _NUMBERED.fullmatch(name))}
    if len(parts) < len(names):
        return {}
    hyphens_only_join = _are_hyphenated(names)
    first_numbers = {}
    for name, found in parts.items():
        is_negative = found["sign"] not in ("", "+") and not hyphens_only_join
        first_numbers[name] = -int(found["number"]) if is_negative else int(found["number"])
    rests = {name: found["rest"] for name, found in parts.items()}
    orders = {BY_NUMBER: sorted_by(names, first_numbers, rests)}

    decimals = {name: _decimal(found["number"]) for name in names if (found := _ONE_NUMBER.fullmatch(name))}
    are_distinct = len(set(decimals.values())) == len(names)
    if are_distinct and not hyphens_only_join and any(value % 1 for value in decimals.values()):
        orders[AS_DECIMALS] = sorted(names, key=decimals.__getitem__)
    return orders


def _decimal(text: str) -> float:
    return float(text.replace(",", "."))


def _are_hyphenated(names: list[str]) -> bool:
    """In "day-1, day-2" the hyphen may only join; in "day-1, day0" it is a minus."""
    return all(map(_HYPHENATED.match, names))


def _has_another_count(order: list[str]) -> bool:
    """As in box1_day2, box2_day1, where a later number also tells the sessions apart, but in another order."""
    if all(_series_of(name) in _WEEK_WORDS for name in order):  # days are counted within a week
        return False
    counts = list(zip(*map(numbers, order), strict=False))  # all first numbers, all second numbers, ...
    return any(len(set(count)) == len(order) and list(count) != sorted(count) for count in counts[1:])


def _is_count(values: list[float]) -> bool:
    """Whether they count sessions or days, and are not days of the month (29, 30, 1) or days and months (2903, 104)."""
    if min(values) > _LARGEST_COUNT:
        return True
    before_falls = [before for before, after in pairwise(values) if after < before]
    falls_once_from_the_top = before_falls == [max(values)]
    passes_a_month_end = falls_once_from_the_top and 26 <= max(values) <= 31 and values[-1] < values[0]
    widest_gap = max(after - before for before, after in pairwise(sorted(values)))
    return widest_gap <= _WIDEST_GAP and not passes_a_month_end


# Words


def _orders_of_words(
    names: list[str], all_series: list[list[str]], conventions: Collection[str], from_files: bool
) -> Orders:
    """Names such as habituation, train1, train2 stay as listed, unless the list seems to have been sorted."""
    is_suspect = may_be_out_of_order(names, len(all_series), from_files)
    for series in all_series:
        if not is_suspect and 1 < len(series) < len(names):
            own_orders = _orders_of_any_names(series, conventions, from_files)
            is_suspect = sole_order(own_orders | {AS_LISTED: series}) is None

    orders = {AS_LISTED: names}
    first_numbers = _first_numbers(names)
    share_one_count = len(set(first_numbers)) == len(names) and not any(map(dated, names))  # saline1, drug2, saline3
    is_newest_first = first_numbers == sorted(first_numbers, reverse=True)
    if share_one_count and (is_suspect or is_alphabetical(names) or is_newest_first):
        return orders | _by_number(names)
    return orders | {_UNKNOWN: []} if is_suspect else orders
