"""How labs spell an empty cell, true and false, and whole numbers. The words are in lower case."""

import re
import unicodedata

NOT_AVAILABLE = ("na", "nan", "n/a", "null", "<na>")
DASHES = ("-", "\u2013", "\u2014")
EMPTY_LIST = "[]"  # as of a trial that has no entry in a ragged column of an NWB file
MISSING = ("", *NOT_AVAILABLE, "none", "omitted", *DASHES, EMPTY_LIST)
TRUTH_VALUES = {"true": "1", "false": "0", "yes": "1", "no": "0", "y": "1", "n": "0"}


def plain_number(text: str) -> str:
    """One spelling of each whole number: 2, 2.0 and 2,0 are the same. Other text is unchanged."""
    return re.sub(r"^(-?\d+)[.,]0*$", r"\1", text)


def cell_key(cell: str) -> str:
    """The spelling under which cells are compared: without letter case, surrounding spaces or a decimal zero."""
    return plain_number(unicodedata.normalize("NFC", cell).strip().lower())
