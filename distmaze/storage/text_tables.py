"""Reading a table that a person saved as text, in any common encoding and with any common delimiter."""

import csv
import io
import math
import re
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from distmaze.errors import DistmazeError
from distmaze.storage.tables import unescaped

Rows = list[tuple[int, list[str]]]  # each row's line number and cells
TITLE_ROWS = 100  # the most rows that may stand above a header
_MOST_BYTES = 2**30
_DELIMITERS = "\t;|, "  # a tie goes to the first; the comma comes late, as it may be a decimal mark


class _DelimiterFit(NamedTuple):
    """How well a delimiter suits a file. The greatest is the best."""

    header_width: int
    splits_most_rows: bool


def read_rows(path: Path, column: str) -> Rows:
    """The rows of a file from its header on. The header is the first row with a cell named `column`."""
    rows, _ = split_rows(path, column)
    for start, (_, cells) in enumerate(rows[:TITLE_ROWS]):
        if column.lower() in map(str.lower, cells):
            return rows[start:]
    raise DistmazeError(f"{path}: has no header with '{column}'; add one, or check the column's name")


def split_rows(path: Path, column: str) -> tuple[Rows, str]:
    """Every row of a text file that is not blank, and the delimiter, which is the one that sets `column` apart."""
    lines = io.StringIO(_decoded(path), newline=None).readlines()
    csv.field_size_limit(_MOST_BYTES)  # a long trial's path is one cell
    delimiter = max(_DELIMITERS, key=lambda candidate: _fit_of(candidate, lines, column))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)

    rows: Rows = []
    first_line = 1  # of the next record
    widest = 0
    for record in reader:
        last_line = reader.line_num
        if last_line > first_line:
            # A stray quote can change the record's own width.
            width = min(len(record), widest) if widest > 1 else len(record)
            if _hides_rows(width, lines[first_line - 1 : last_line], delimiter):
                raise DistmazeError(
                    f'{path}, line {first_line}: a quote (") opens here and takes in the lines up to {last_line}; '
                    "close it or remove it"
                )
        cells = [cell.strip() for cell in record]
        if any(cells):
            rows.append((first_line, cells))
            widest = max(widest, len(cells))
        first_line = last_line + 1
    return rows, delimiter


def column_key(name: str) -> str:
    """A column's name, without its letter case and spacing."""
    normal = unicodedata.normalize("NFC", unescaped(name))
    return " ".join(normal.lower().split())


def _decoded(path: Path) -> str:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise DistmazeError(f"{path}: larger than the limit of {_MOST_BYTES >> 20} MiB; shorten it")
        data = path.read_bytes()
    except OSError as error:
        raise DistmazeError(f"{path}: cannot be read ({error.strerror}); check the path") from error

    if b"\0" in data:
        encodings = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
    else:
        with suppress(UnicodeDecodeError):  # valid UTF-8 is never left to a guess
            return data.decode("utf-8-sig")
        encodings = ["cp1252", "latin_1"]
    best_guess = charset_normalizer.from_bytes(data, cp_isolation=encodings, threshold=math.inf).best()
    text = str(best_guess or "")
    if "\0" in text or not re.search(r"[\r\n]", text):
        raise DistmazeError(f"{path}: is not a text file; export its table as CSV")
    return text


def _fit_of(delimiter: str, lines: list[str], column: str) -> _DelimiterFit:
    records = csv.reader(lines[: 2 * TITLE_ROWS], delimiter=delimiter, skipinitialspace=True)
    rows = [cells for cells in records if any(cells)]
    rows_split = sum(len(cells) > 1 for cells in rows)
    splits_most_rows = rows_split > len(rows) / 2
    if delimiter == " ":  # it splits any title too, so it is the last resort
        return _DelimiterFit(0, splits_most_rows)
    header_widths = [len(cells) for cells in rows if column_key(column) in map(column_key, cells)]
    return _DelimiterFit(max(header_widths, default=0), splits_most_rows)


def _hides_rows(width: int, lines: list[str], delimiter: str) -> bool:
    """Whether a record of several lines comes from a stray quote, and not from a note with line breaks."""
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    first, *later = (_is_like_a_row(line, width, delimiter) for line in lines)
    return first and any(later)


def _is_like_a_row(line: str, width: int, delimiter: str) -> bool:
    """Whether a line, whatever its quotes, has `width` cells, or has more and a number among them."""
    cells = [cell.strip() for cell in line.split(delimiter)]
    if len(cells) > width:
        return any(cell.isdecimal() for cell in cells)
    return len(cells) == width
