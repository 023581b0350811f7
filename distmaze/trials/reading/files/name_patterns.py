"""Matching the names of files with a config's `file_name`, such as "{animal}_{session}"."""

import re
from collections.abc import Iterator
from pathlib import Path

from distmaze.errors import DistmazeError
from distmaze.trials.reading.config import FILE_NAME_FIELD
from distmaze.trials.reading.files.sheets import Sheet

Fields = dict[str, str]  # the animal, session or group that a name gives


def first_match(sheet: Sheet, pattern: str) -> Fields:
    """The match in which each field takes the shortest text that fits."""
    matches = all_matches(sheet, pattern)
    if not matches:
        raise DistmazeError(f"{sheet.source}: its name is not like '{pattern}'; rename it, or change file_name")
    return matches[0]


def all_matches(sheet: Sheet, pattern: str) -> list[Fields]:
    """The ways in which the pattern matches the end of the path, starting with that whose first fields are shortest."""
    pieces = [piece for piece in re.split(r"(\{\w+\}|\*)", pattern) if piece]
    depth = 1 + pattern.count("/")
    for path in (sheet.path, Path(sheet.source)):  # without its suffix, and with it
        ending = "/".join(path.resolve().parts[-depth:])
        if matches := list(_matches(pieces, ending)):
            return matches
    return []


def _matches(pieces: list[str], text: str) -> Iterator[Fields]:
    """Each piece is a field, a star or plain text. A regular expression would give only one of the matches."""
    if not pieces:
        if not text:
            yield {}
        return
    piece, *later = pieces
    longest = len(text.split("/")[0])
    if field := FILE_NAME_FIELD.fullmatch(piece):
        for length in range(1, longest + 1):
            for others in _matches(later, text[length:]):
                yield {field[1]: text[:length]} | others
    elif piece == "*":
        for length in range(longest + 1):
            yield from _matches(later, text[length:])
    elif text[: len(piece)].lower() == piece.lower():
        yield from _matches(later, text[len(piece) :])
