"""The signs of a column that marks forced trials, and the codes that would translate it."""

import polars as pl

from distmaze.trials.places import quoted
from distmaze.trials.reading.lookalikes import titles
from distmaze.trials.spelling import plain_number

_YES = ("1", "true", "t", "yes", "y", "x")
_NO = ("0", "false", "f", "no", "n")
_MOST_MARKS = 8
_SAYS_FORCED = r"(?i)^forced([\W_]?(trial|choice|left|right|l|r))?$"


def looks_like_forced(title: str, column: pl.DataFrame) -> bool:
    """Whether the column has a few values, and its title or one of those speaks of forced or free trials."""
    values = column["cell"].unique()
    if not 2 <= len(values) <= _MOST_MARKS:
        return False
    return bool(titles.FORCED.search(title) or titles.FREE.fullmatch(title) or values.str.contains(_SAYS_FORCED).any())


def advice_on_codes(title: str, values: list[str], has_blanks: bool) -> str:
    """How to translate the column. The codes are given only if each value's meaning is plain."""
    codes = {value: _marks_forced(title, value) for value in values}
    expected = {True} if has_blanks else {True, False}  # a blank is a free trial
    if set(codes.values()) != expected:
        return "give each of its values 1 (forced) or 0 (free) under [codes.forced], where a blank is free"
    pairs = ", ".join(f"{quoted(value)} = {1 if is_forced else 0}" for value, is_forced in codes.items())
    return f"forced = {{ {pairs} }} under [codes]"


def _marks_forced(title: str, value: str) -> bool | None:
    """None if it cannot be told."""
    value = plain_number(value)
    if titles.FREE.fullmatch(titles.words_of(value)):
        return False
    if titles.FORCED.match(titles.words_of(value)):
        return True
    if value.lower() not in (*_YES, *_NO) or titles.SIDE.search(title):  # 0 and 1 may be left and right
        return None
    is_yes = value.lower() in _YES
    return not is_yes if titles.FREE.fullmatch(title) else is_yes
