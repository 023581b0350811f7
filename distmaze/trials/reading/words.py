"""How labs spell an empty cell, true and false, and whole numbers. The words are in lower case."""

import re
from collections.abc import Set

NOT_AVAILABLE = ("na", "nan", "n/a", "null", "<na>")
DASHES = ("-", "\u2013", "\u2014")
MISSING = ("", *NOT_AVAILABLE, "none", "omitted", *DASHES)
TRUTH_VALUES = {"true": "1", "false": "0", "yes": "1", "no": "0", "y": "1", "n": "0"}
_MOST_CODES = 4  # in a column of 0 and 1, with codes for an omission and the like


def may_be_flags(numbers: Set[float]) -> bool:
    """Whether a column's distinct numbers may be meant as true and false, as counts and percentages are not."""
    return len(numbers) <= _MOST_CODES and not numbers.isdisjoint({0, 1})


def plain_number(text: str) -> str:
    """One spelling of each whole number: 2, 2.0 and 2,0 are the same. Other text is unchanged."""
    return re.sub(r"^(-?\d+)[.,]0*$", r"\1", text)
