"""The order of an animal's sessions, from their names.

Plain counts and dates with a year tell the order, however they are listed. Other names with numbers tell it only if
the listing agrees, or is what sorting as text or putting the newest first would make. Words stay as listed.
Where that leaves two orders, a fit's config must choose.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import groupby, pairwise, takewhile
from typing import Any

from distmaze.errors import DistmazeError, some_of
from distmaze.trials.reading.order.dates import (
    BY_DATE,
    CONVENTIONS,
    DAY_FIRST,
    MONTH_FIRST,
    calendars,
    dated,
    is_plausible,
)

AS_LISTED, BY_NUMBER, AS_DECIMALS = "as listed", "by number", "as decimals"
_UNKNOWN = "unknown"  # an order that the names do not tell
_EARLIER_AND_LATER = (("pre", "post"), ("before", "after"), ("train", "test"), ("morning", "(afternoon|evening)"))
_NUMBERED = re.compile(r"(?P<prefix>\D*?)(?P<sign>[-+\u2212]?)(?P<number>\d+)(?P<rest>.*)", re.DOTALL)
_ONE_NUMBER = re.compile(r"(?P<prefix>\D*?)(?P<number>-?\d+(?:[.,]\d+)?)(?P<unit>\D*)")
_PAIR = re.compile(r"\D*[1-9]\d?[-.][1-9]\d?\D*")  # 1.2 may be week 1, day 2, or a date
_COUNTING_WORDS = ("", "s", "ses", "sess", "session", "d", "day", "p", "pnd", "w", "week", "run", "block")
_FOREIGN_DATES = (  # 28. Mai 2024, 28-mai-23
    re.compile(r"\d[\W_]*([^\W\d_]{3,})[\W_]*(?:19|20)\d\d(?!\d)"),
    re.compile(r"(?<![^\W_])\d\d?[\W_]*([^\W\d_]{3,})[\W_]*\d\d(?!\d)"),
)
_WEEK_WORDS = ("w", "wk", "week")
_WIDEST_GAP = 14  # in a count from which some sessions are left out
_LARGEST_COUNT = 9999  # larger numbers are a spreadsheet's days or a computer's seconds
_YEAR = timedelta(days=366)
Orders = dict[str, list[str]]  # by the value of `session_order` that asks for each; empty if it cannot be told


def conventions_of(names: Sequence[str]) -> set[str]:
    """The conventions that suit all of a log's dates, since one animal's 13/03 tells how another's 01/03 is meant."""
    return set(calendars([name for name in names if dated(name)]))


def session_order(
    names: list[str], chosen: str | None, conventions: Collection[str], from_files: bool, phases: Sequence[str] = ()
) -> list[str]:
    """One animal's sessions, from first to last.

    `names` are as the log lists them, and `chosen` is the config's `session_order`. `from_files` says that each is a
    file of its own, so that a shell may have listed them alphabetically. `phases` has each one's phase.
    """
    if len(names) == 1 or chosen == AS_LISTED:
        return names
    shown = some_of([f"'{name}'" for name in names], 3)
    if chosen:
        orders = _by_date(names, calendars(names)) | _by_number(names)
        if not orders.get(chosen):
            raise DistmazeError(f'sessions {shown} cannot be ordered "{chosen}"; change session_order, or mend them')
        return orders[chosen]

    orders = possible_orders(names, phases, conventions, from_files)
    if order := sole_order(orders):
        return order
    needless = CONVENTIONS[1:] if BY_DATE in orders else ()
    options = [
        f'session_order = "{label}" ({some_of(order, 4)})'
        for label, order in orders.items()
        if order and label not in needless
    ]
    day_or_month = {tuple(orders[key]) for key in (DAY_FIRST, MONTH_FIRST) if key in orders}
    example = ", as with day or month first" if len(day_or_month) > 1 else ""
    raise DistmazeError(
        f"sessions {shown} could be in two orders{example}; number them, or write in the config "
        + " or ".join(options or [f'session_order = "{AS_LISTED}"'])
    )


def possible_orders(names: list[str], phases: Sequence[str], conventions: Collection[str], from_files: bool) -> Orders:
    """Every order that an animal's sessions could reasonably be in. The arguments are those of `session_order`."""
    first = 0 if names[0] == "0" else 1
    if len(names) == 1 or names == list(map(str, range(first, first + len(names)))):
        return {BY_NUMBER: names}  # as a study's are, of which there may be millions
    orders = _readings(names, conventions, from_files)
    if phases and BY_NUMBER in orders and _phases_may_count_their_own(names, phases, orders[BY_NUMBER]):
        return orders | {AS_LISTED: names}
    return orders


def _phases_may_count_their_own(names: list[str], phases: Sequence[str], by_number: list[str]) -> bool:
    """As when training's days 10, 11 are followed by a test's day 1: the count falls only where the phase changes."""
    if not by_number or min(map(_numbers, names))[0] > _LARGEST_COUNT:
        return False
    parts_a_phase = len(list(groupby(phases))) > len(set(phases))
    if parts_a_phase and is_alphabetical(names) and names[0] == by_number[0]:  # 1, 10, 2 are one count, sorted as text
        return False
    place = {name: number for number, name in enumerate(by_number)}
    neighbours = pairwise(zip(names, phases, strict=True))
    return all(place[name] < place[later] for (name, phase), (later, later_phase) in neighbours if phase == later_phase)


def sole_order(orders: Orders) -> list[str] | None:
    """The order on which all agree, or None if they differ or one of them cannot be told."""
    distinct = set(map(tuple, orders.values()))
    if len(distinct) != 1:
        return None
    return list(distinct.pop()) or None


def _readings(names: list[str], conventions: Collection[str], from_files: bool) -> Orders:
    """Every order that the names could reasonably mean."""
    readings = calendars(names)
    readings = {key: one for key, one in readings.items() if key in conventions} or readings
    are_numbers = all(map(str.isdecimal, names))
    readings = {key: one for key, one in readings.items() if is_plausible(one)} or ({} if are_numbers else readings)
    if readings and all(map(_PAIR.fullmatch, names)):
        orders = _number_readings(names)
        are_plain_numbers = orders.get(BY_NUMBER) == names and max(map(_numbers, names))[0] <= 12
        return orders if are_plain_numbers else orders | _date_readings(names, readings)
    if readings:
        return _date_readings(names, readings)
    foreign_months = {found[1] for name in names for date in _FOREIGN_DATES if (found := date.search(name))}
    if all(map(is_written_as_date, names)) or (len(foreign_months) > 1 and not _count_from_one(names)):
        return {AS_LISTED: names, _UNKNOWN: []}  # dates that cannot all be read
    series: dict[str, list[str]] = {}
    for name in names:
        series.setdefault(_series_of(name), []).append(name)
    if len(series) == 1 and all(map(_NUMBERED.fullmatch, names)):
        return _number_readings(names)
    return _word_readings(names, list(series.values()), conventions, from_files)


def _count_from_one(names: list[str]) -> bool:
    """As 01_hab_01, 02_train_01 do, which are thus no dates."""
    return all(_numbers(name)[:1] == (count,) for count, name in enumerate(names, 1))


def is_written_as_date(name: str) -> bool:
    """Whether it is plainly a date, as a bare number is not."""
    date = dated(name)
    return bool(date and not date.date.isdecimal() and (date.has_year or _letters(date.date)))


def _series_of(name: str) -> str:
    """What a name shares with others in its series: "day" for "Day 7b"."""
    if is_written_as_date(name):
        return "a date"
    numbered = _NUMBERED.fullmatch(name)
    return _letters(numbered["prefix"]) if numbered else name.lower()


def _unless_rearranged(names: list[str], orders: Orders) -> Orders:
    """The listing is one more reading, unless sorting as text or putting the newest first explains it."""
    is_reversed = len(names) > 2 and names[::-1] in orders.values()
    return orders if is_alphabetical(names) or is_reversed else orders | {AS_LISTED: names}


def _date_readings(names: list[str], readings: Mapping[str, dict[str, datetime]]) -> Orders:
    orders = _by_date(names, readings)
    dates = [date for name in names if (date := dated(name))]
    if not dates[0].has_year:
        year_is_guessed = any(_over_new_year(moments) != moments for moments in readings.values())
        return orders | {AS_LISTED: names} if year_is_guessed else _unless_rearranged(names, orders)
    # A spreadsheet that takes some of the dates for its own may swap their day and month.
    is_mixed = len({BY_DATE in date.moments for date in dates}) > 1 and not any(_letters(date.date) for date in dates)
    # In "Mar 1_01, Mar 1_02" the last number is no year.
    has_full_years = all(re.search(r"(19|20)\d\d", date.date) for date in dates)
    may_be_no_year = not has_full_years and all(map(_has_a_year_s_gap, readings.values()))
    return orders | {AS_LISTED: names} if is_mixed or may_be_no_year else orders


def _has_a_year_s_gap(moments: dict[str, datetime]) -> bool:
    return any(later - earlier > 0.9 * _YEAR for earlier, later in pairwise(sorted(moments.values())))


def _by_date(names: list[str], readings: Mapping[str, dict[str, datetime]]) -> Orders:
    dates = {name: date for name in names if (date := dated(name))}
    rests = {name: date.rest for name, date in dates.items()}
    has_year = all(date.has_year for date in dates.values())
    return {key: _sorted(names, one if has_year else _over_new_year(one), rests) for key, one in readings.items()}


def _over_new_year(moments: dict[str, datetime]) -> dict[str, datetime]:
    """Of dates with no year, those before a gap of over half a year belong to the next."""
    for earlier, later in pairwise(sorted(moments.values())):
        if later - earlier > _YEAR / 2:
            return {name: moment + _YEAR if moment <= earlier else moment for name, moment in moments.items()}
    return moments


def _by_number(names: list[str]) -> Orders:
    """By their numbers from left to right, so 1.2 comes before 1.10; and as decimals, where they can be that."""
    parts = {name: found for name in names if (found := _NUMBERED.fullmatch(name))}
    if len(parts) < len(names):
        return {}
    joined = _are_hyphenated(names)
    firsts = {}
    for name, found in parts.items():
        negative = found["sign"] not in ("", "+") and not joined
        firsts[name] = -int(found["number"]) if negative else int(found["number"])
    orders = {BY_NUMBER: _sorted(names, firsts, {name: found["rest"] for name, found in parts.items()})}

    decimals = {name: _decimal(found["number"]) for name in names if (found := _ONE_NUMBER.fullmatch(name))}
    if len(set(decimals.values())) == len(names) and not joined and any(value % 1 for value in decimals.values()):
        orders[AS_DECIMALS] = sorted(names, key=decimals.__getitem__)
    return orders


def _are_hyphenated(names: list[str]) -> bool:
    """In "day-1, day-2" the hyphen may only join; in "day-1, day0" it is a minus."""
    return all(re.match(r"[^\d\s](\D*[^\d\s])?-\d", name) for name in names)


def _number_readings(names: list[str]) -> Orders:
    """For one series, such as day1, day2, day2b."""
    orders = _by_number(names)
    numbers = [_numbers(name) for name in names]
    if AS_DECIMALS in orders and (min(map(len, numbers)) == 1 or min(numbers)[0] > _LARGEST_COUNT):
        del orders[BY_NUMBER]  # beside a bare 2, 1.5 is not week 1, day 5
    elif _has_another_count(orders[BY_NUMBER]):
        return orders | {AS_LISTED: names, _UNKNOWN: []}
    if _are_hyphenated(names) and names[::-1] in orders.values():  # D-3, D-2, D-1 may count down to a day 0
        return orders | {AS_LISTED: names}

    single = [found for name in names if (found := _ONE_NUMBER.fullmatch(name))]
    if len(single) < len(names) or len({found["unit"].lower() for found in single}) > 1:
        return _unless_rearranged(names, orders)
    if single[0]["unit"].strip(" .)"):  # amounts, such as 10mg or 80%, are given in any order
        return orders | {AS_LISTED: names}
    if _letters(single[0]["prefix"]) in _COUNTING_WORDS and _is_count([_decimal(one["number"]) for one in single]):
        return orders
    return _unless_rearranged(names, orders)


def _has_another_count(order: list[str]) -> bool:
    """As in box1_day2, box2_day1, where a later number also tells the sessions apart, but in another order."""
    if all(_series_of(name) in _WEEK_WORDS for name in order):  # days are counted within a week
        return False
    _, *later = list(zip(*map(_numbers, order), strict=False)) or [()]
    return any(len(set(place)) == len(order) and list(place) != sorted(place) for place in later)


def _is_count(numbers: list[float]) -> bool:
    """Whether they count sessions or days, and are not days of the month (29, 30, 1) or days and months (2903, 104)."""
    if min(numbers) > _LARGEST_COUNT:
        return True
    falls = [before for before, after in pairwise(numbers) if after < before]
    passes_a_month_end = len(falls) == 1 and 26 <= falls[0] == max(numbers) <= 31 and numbers[-1] < numbers[0]
    widest_gap = max(after - before for before, after in pairwise(sorted(numbers)))
    return widest_gap <= _WIDEST_GAP and not passes_a_month_end


def _word_readings(names: list[str], series: list[list[str]], conventions: Collection[str], from_files: bool) -> Orders:
    """Names such as habituation, train1, train2 stay as listed, unless the list seems to have been sorted."""
    in_doubt = _may_be_sorted(names, len(series), from_files)
    for one in series:
        if 1 < len(one) < len(names):
            in_doubt = in_doubt or not sole_order(_readings(one, conventions, from_files) | {AS_LISTED: one})
    orders = {AS_LISTED: names}
    firsts = [numbers[0] for name in names if (numbers := _numbers(name))]
    counted_through = len(set(firsts)) == len(names) and not any(map(dated, names))  # saline1, drug2, saline3
    if counted_through and (in_doubt or is_alphabetical(names) or firsts == sorted(firsts, reverse=True)):
        return orders | _by_number(names)
    return orders | {_UNKNOWN: []} if in_doubt else orders


def _may_be_sorted(names: list[str], kinds: int, from_files: bool) -> bool:
    """Whether words are in alphabetical order for some other reason than that they happened so."""
    start = len(shared_start(names))
    if all(len(name) == start + 1 for name in names):  # A, B, C
        return not is_alphabetical(names)
    if not is_alphabetical(names):
        return False
    listing = " ".join(names).lower()
    backwards = any(re.search(f"{later}.* .*{earlier}", listing) for earlier, later in _EARLIER_AND_LATER)
    return from_files or kinds > 2 or backwards


def _sorted(names: list[str], keys: Mapping[str, Any], rests: Mapping[str, str]) -> list[str]:
    """By key, and then by the rest of the name: day7, day7b, day7c. Empty if that does not tell."""
    by_key = sorted(names, key=keys.__getitem__)
    order = []
    for _, group in groupby(by_key, key=keys.__getitem__):
        tied = list(group)
        places = {name: (_letters(rests[name]), _numbers(rests[name])) for name in tied}
        words = [letters for letters, _ in places.values() if letters]
        differ_by_a_word = max(map(len, words), default=0) > len(shared_start(words)) + 2  # not just a, b or am, pm
        if len(set(places.values())) < len(tied):
            return []
        if not differ_by_a_word:
            order += sorted(tied, key=places.__getitem__)
        elif by_key == names and not _may_be_sorted(tied, len(set(words)), from_files=False):
            order += tied
        else:
            return []
    return order


def shared_start(texts: Collection[str]) -> str:
    """What they all begin with."""
    alike = takewhile(lambda characters: len(set(characters)) == 1, zip(*texts, strict=False))
    return "".join(characters[0] for characters in alike)


def is_alphabetical(names: list[str]) -> bool:
    """Whether sorting as text could have listed them so."""
    return names in (sorted(names), sorted(names, key=str.lower))


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text.lower()))


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(int(digits) for digits in re.findall(r"\d+", text))


def _decimal(text: str) -> float:
    return float(text.replace(",", "."))
