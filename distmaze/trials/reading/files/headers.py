"""Finding a table's header among rows of text, and checking that the rows stand under it as they should."""

from itertools import zip_longest
from typing import NamedTuple

from distmaze.errors import DistmazeError, suggest
from distmaze.storage.text_tables import TITLE_ROWS, Rows, column_key
from distmaze.trials.reading.config import LogFormat


class Parts(NamedTuple):
    """A table's rows, divided at its header."""

    above: Rows
    header: list[str]
    body: Rows


def bare_key(title: str) -> str:
    """A title's `column_key`, without the ? by which a config says that a column may be absent."""
    return column_key(title).removesuffix("?")


def required_keys(config: LogFormat) -> list[str]:
    """The keys of the columns that every table has: first the choice's, then the reward's."""
    titles = [*(config.columns.get("choice") or ["choice"]), *config.columns.get("reward", ["reward"])]
    return [bare_key(title) for title in titles]


def filled_count(cells: list[str]) -> int:
    """How many of a row's cells are not empty."""
    return sum(map(bool, cells))


def cell_at(cells: list[str], place: int) -> str:
    """One of a row's cells; "" if the row stops before it."""
    return cells[place] if place < len(cells) else ""


def find_header(rows: Rows, required: list[str]) -> Parts | None:
    """The header is that one of the first rows which names the choice, and the most `required` columns."""
    counts = {}
    for place, (_, cells) in enumerate(rows[:TITLE_ROWS]):
        keys = {bare_key(cell) for cell in cells}
        if required[0] in keys:
            counts[place] = len(keys.intersection(required))
    if not counts:
        return None
    best = max(counts, key=counts.__getitem__)
    _, header = rows[best]
    return Parts(rows[:best], header, rows[best + 1 :])


def checked_parts(source: str, rows: Rows, config: LogFormat) -> Parts:
    """Divide the rows at their own header or, if they have none, under the config's."""
    required = required_keys(config)
    choice_key = required[0]
    parts = find_header(rows, required)
    if parts:
        choice_place = [bare_key(title) for title in parts.header].index(choice_key)
        _check_repeated_headers(source, parts, choice_place)
        _check_widths(source, parts)
        _check_no_trial_above(source, parts, choice_place)
        return parts

    if config.header:  # a line of title has one cell, and a trial has more
        first_trial = next((place for place, (_, cells) in enumerate(rows) if filled_count(cells) > 1), len(rows))
        return Parts(rows[:first_trial], config.header, rows[first_trial:])

    widest = max((cells for _, cells in rows[:TITLE_ROWS]), key=filled_count)
    titles = [cell[:30] for cell in widest if cell]
    raise DistmazeError(
        f"{source}: has no header with '{choice_key}'; {suggest(choice_key, titles)} (then write that title under "
        '[columns], as in choice = "Lever"). If the file has no header, list its columns: header = ["choice", ...]'
    )


def _check_repeated_headers(source: str, parts: Parts, choice_place: int) -> None:
    """Tables that are pasted one under another must have the same columns, in the same order."""
    keys = [bare_key(title) for title in parts.header]
    choice_cells = {cell_at(cells, choice_place) for _, cells in parts.body}
    titles_among_choices = {cell for cell in choice_cells if cell and bare_key(cell) in keys}
    for line, cells in parts.body:
        if cell_at(cells, choice_place) not in titles_among_choices:
            continue
        keys_here = [bare_key(cell) for cell in cells]
        differs = any(first != here for first, here in zip_longest(keys, keys_here, fillvalue=""))
        if keys[choice_place] in keys_here and differs:
            raise DistmazeError(
                f"{source}, line {line}: the header comes again with other columns, or in another order; "
                "make the tables alike, or save each as a file of its own"
            )


def _check_widths(source: str, parts: Parts) -> None:
    for line, cells in parts.body:
        if any(cells[len(parts.header) :]):
            raise DistmazeError(
                f"{source}, line {line}: has more cells than the header; "
                "put quotes around a cell that holds a comma, or give every column a name"
            )


def _check_no_trial_above(source: str, parts: Parts, choice_place: int) -> None:
    """Sorting a sheet can move its header down among the trials."""
    if not parts.above:
        return
    choices = {cell_at(cells, choice_place) for _, cells in parts.body} - {""}
    fewest_cells = min((filled_count(cells) for _, cells in parts.body), default=0)
    for line, cells in parts.above:
        if cell_at(cells, choice_place) in choices and filled_count(cells) >= fewest_cells:
            raise DistmazeError(f"{source}, line {line}: a trial stands above the header; move the header to the top")


def short_lines(parts: Parts, is_space_separated: bool) -> list[int]:
    """The lines of the rows that stop before a column that most rows fill, as no program leaves such a column off.

    Between spaces an empty cell cannot be seen, so there it is enough that any row fills the column.
    """
    lengths = [filled_count(cells) if is_space_separated else len(cells) for _, cells in parts.body]
    threshold = 0 if is_space_separated else len(parts.body) / 2
    width = len(parts.header)
    expected_length = 0
    for place in range(min(lengths, default=width), width):
        rows_that_fill_it = sum(bool(cell_at(cells, place)) for _, cells in parts.body)
        if rows_that_fill_it > threshold:
            expected_length = place + 1
    return [line for (line, _), length in zip(parts.body, lengths, strict=True) if length < expected_length]
