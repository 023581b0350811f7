"""The files that labs keep, as tables of text with each row's place."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any

import polars as pl

from distmaze.errors import DistmazeError, some_of, suggest
from distmaze.storage.text_tables import TITLE_ROWS, Rows, column_key, split_rows
from distmaze.trials.frames import as_frame
from distmaze.trials.places import DATA_FRAME, counted, quoted
from distmaze.trials.reading.config import LogFormat
from distmaze.trials.reading.files import workbook
from distmaze.trials.reading.files.nwb import as_text, read_nwb

_OTHER_FORMATS = (".mat", ".npz", ".npy", ".pkl", ".pickle", ".h5", ".hdf5", ".parquet", ".rds", ".json", ".zip", ".gz")


@dataclass
class Sheet:
    """One table of trials: a file, a tab of a workbook, or a data frame."""

    source: str  # as messages name it
    path: Path  # with no suffix; a tab is like a file in a folder named after its workbook
    lines: Sequence[int]
    cells: pl.DataFrame  # text, under each title's `column_key`; an empty cell is ""
    titles: dict[str, str]  # as they are written, by key
    names: dict[str, str] = field(default_factory=dict)  # the animal and session, where the file itself gives them
    point_is_decimal: bool = True  # whether 1.250 can only be one and a quarter
    hides_errors: bool = False  # whether an error such as #REF! reads as an empty cell
    short_lines: list[int] = field(default_factory=list)  # rows that lack a cell, so that others may have moved left


def bare_key(title: str) -> str:
    """A title's `column_key`, less the ? with which a config says that a column may be absent."""
    return column_key(title).removesuffix("?")


def read_sheets(sources: Sequence[Any], config: LogFormat, remarks: list[str]) -> list[Sheet]:
    """Every table in the sources, which are paths or data frames. What else they hold is added to `remarks`."""
    paths = [Path(source).expanduser().resolve() for source in sources if isinstance(source, str | Path)]
    if len(set(paths)) < len(paths):
        raise DistmazeError("a file is given twice; give each once")
    sheets = []
    for number, source in enumerate(sources, 1):
        if isinstance(source, str | Path):
            sheets += _of_file(Path(source).expanduser(), config, remarks)
        else:
            sheets.append(_of_frame(source, f"{DATA_FRAME} {number}" if len(sources) > 1 else DATA_FRAME))
    for sheet in sheets:
        if not sheet.lines:
            raise DistmazeError(f"{sheet.source}: has no trials; check the file")
    return sheets


def _needed(config: LogFormat) -> list[str]:
    """The keys of the columns that every table has: first the choice's, then the reward's."""
    titles = [*(config.columns.get("choice") or ["choice"]), *config.columns.get("reward", ["reward"])]
    return [bare_key(title) for title in titles]


def _of_file(path: Path, config: LogFormat, remarks: list[str]) -> list[Sheet]:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise DistmazeError(f"{path}: no such file; check the path")
    if suffix in _OTHER_FORMATS:
        raise DistmazeError(
            f"{path}: distmaze does not read {suffix} files; export a row for each trial as CSV, "
            "or load it in Python and give distmaze.fit a data frame"
        )
    if suffix in workbook.SUFFIXES:
        return _of_workbook(path, config, remarks)
    if suffix == ".nwb":
        columns, names = read_nwb(path)
        sheet = _sheet(str(path), path.with_suffix(""), range(1, len(columns["id"]) + 1), list(columns.items()))
        sheet.names = names
        return [sheet]
    rows, delimiter = split_rows(path, _needed(config)[0])
    sheet = _of_rows(str(path), path.with_suffix(""), rows, config, remarks, delimiter == " ")
    sheet.point_is_decimal = delimiter == "," and config.decimal != ","
    return [sheet]


def _of_frame(table: Any, source: str) -> Sheet:
    columns = []
    for column in as_frame(table).iter_columns():
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
            column = pl.Series(column.name, [as_text(value) for value in column.to_list()], pl.String)
        columns.append((column.name, column.cast(pl.String).str.strip_chars().fill_null("")))
    count = len(columns[0][1]) if columns else 0
    return _sheet(source, Path(source), range(1, count + 1), columns)


def _sheet(source: str, path: Path, lines: Sequence[int], columns: Sequence[tuple[str, Any]]) -> Sheet:
    """A column with no title is called "column 3", and the second with one title "reward (2)"."""
    titles, cells = {}, {}
    for number, (written, values) in enumerate(columns, 1):
        if not written and not any(values):
            continue
        if not written or re.fullmatch(r"\*|\^.*\$", written):  # polars would take these for patterns
            written = f"column {number}"
        title, copies = written, 1
        while column_key(title) in titles:
            copies += 1
            title = f"{written} ({copies})"
        titles[column_key(title)] = title
        cells[column_key(title)] = pl.Series(values, dtype=pl.String)
    return Sheet(source, path, lines, pl.DataFrame(cells), titles)


def _header_place(rows: Rows, needed: list[str]) -> int | None:
    """Of the first rows that name the choice, the one that names most of the needed columns."""
    counts = {}
    for place, (_, cells) in enumerate(rows[:TITLE_ROWS]):
        keys = {bare_key(cell) for cell in cells}
        if needed[0] in keys:
            counts[place] = len(keys.intersection(needed))
    return max(counts, key=counts.__getitem__, default=None)


def _of_rows(source: str, path: Path, rows: Rows, config: LogFormat, remarks: list[str], spaced: bool = False) -> Sheet:
    if not rows:
        raise DistmazeError(f"{source}: has no trials; check the file")
    needed = _needed(config)
    place = _header_place(rows, needed)
    if place is not None:
        above, header, body = rows[:place], rows[place][1], rows[place + 1 :]
        choice = [bare_key(cell) for cell in header].index(needed[0])
        _check_repeats(source, header, body, choice)
        _check_widths(source, header, body)
        _check_title(source, above, body, choice)
    elif config.header:  # a title has fewer cells than a trial
        place = next((place for place, (_, cells) in enumerate(rows) if sum(map(bool, cells)) > 1), len(rows))
        above, header, body = rows[:place], config.header, rows[place:]
    else:
        widest = max((cells for _, cells in rows[:TITLE_ROWS]), key=lambda cells: sum(map(bool, cells)))
        raise DistmazeError(
            f"{source}: has no header with '{needed[0]}'; {suggest(needed[0], [cell[:30] for cell in widest if cell])}"
            ' and write choice = "THAT" under [columns]. With no header, list the columns: header = ["choice", ...]'
        )
    if above:
        remarks.append(f"Not used: {counted(len(above), 'line')} of title at the top of {source}.")
    columns = [
        (title, [cells[number] if number < len(cells) else "" for _, cells in body])
        for number, title in enumerate(header)
    ]
    sheet = _sheet(source, path, [line for line, _ in body], columns)
    sheet.short_lines = _short_lines(body, len(header), spaced)
    return sheet


def _short_lines(body: Rows, width: int, spaced: bool) -> list[int]:
    """The rows that stop before a column that most rows fill, as no program leaves such a column off.

    Between spaces an empty cell cannot be seen, so there it is enough that any row fills the column.
    """
    lengths = [sum(map(bool, cells)) if spaced else len(cells) for _, cells in body]
    needed_length = 0
    for place in range(min(lengths, default=width), width):
        filled = sum(place < len(cells) and bool(cells[place]) for _, cells in body)
        if filled > (0 if spaced else len(body) / 2):
            needed_length = place + 1
    return [line for (line, _), length in zip(body, lengths, strict=True) if length < needed_length]


def _check_repeats(source: str, header: list[str], body: Rows, choice: int) -> None:
    """Tables that are pasted one under another must have the same columns, in the same order."""
    keys = [bare_key(cell) for cell in header]
    in_choice = {cells[choice] for _, cells in body if choice < len(cells)}
    titles = {cell for cell in in_choice if cell and bare_key(cell) in keys}
    for line, cells in body:
        if choice < len(cells) and cells[choice] in titles:
            again = [bare_key(cell) for cell in cells]
            differs = any(one != other for one, other in zip_longest(keys, again, fillvalue=""))
            if keys[choice] in again and differs:
                raise DistmazeError(
                    f"{source}, line {line}: the header comes again with other columns, or in another order; "
                    "make the tables alike, or save each as a file of its own"
                )


def _check_widths(source: str, header: list[str], body: Rows) -> None:
    for line, cells in body:
        if any(cells[len(header) :]):
            raise DistmazeError(
                f"{source}, line {line}: has more cells than the header; "
                "put quotes around a cell that holds a comma, or give every column a name"
            )


def _check_title(source: str, above: Rows, body: Rows, choice: int) -> None:
    """Sorting a sheet can move its header down among the trials."""
    if not above:
        return
    choices = {cells[choice] for _, cells in body if choice < len(cells)} - {""}
    fewest_cells = min((sum(map(bool, cells)) for _, cells in body), default=0)
    for line, cells in above:
        if choice < len(cells) and cells[choice] in choices and sum(map(bool, cells)) >= fewest_cells:
            raise DistmazeError(f"{source}, line {line}: a trial stands above the header; move the header to the top")


def _of_workbook(path: Path, config: LogFormat, remarks: list[str]) -> list[Sheet]:
    tabs = [tab for tab in workbook.read_workbook(path) if tab.rows]
    if not tabs:
        raise DistmazeError(f"{path}: has no trials; check the file")
    chosen = _named_tabs(path, tabs, config.sheets) if config.sheets else _tabs_of_trials(path, tabs, _needed(config))
    if others := [tab.name for tab in tabs if tab not in chosen]:
        reason = "`sheets` leaves out" if config.sheets else "hold no trials"
        remarks.append(f"Not used: the sheets of {path} that {reason} ({some_of(others, 8)}).")
    sheets = []
    for tab in chosen:
        _fill_merged_cells(tab, _needed(config))
        source, named = path, path.with_suffix("")
        if len(chosen) > 1:
            source, named = source / tab.name, named / tab.name
        sheet = _of_rows(str(source), named, tab.rows, config, remarks)
        sheet.hides_errors = path.suffix.lower() not in workbook.SHOWING_ERRORS
        sheets.append(sheet)
    return sheets


def _named_tabs(path: Path, tabs: list[workbook.Worksheet], names: list[str]) -> list[workbook.Worksheet]:
    known = [tab.name.lower() for tab in tabs]
    for name in names:
        if name.lower() not in known:
            raise DistmazeError(f"{path}: has no sheet '{name}' with anything in it; {suggest(name, known)}")
    return [tab for tab in tabs if tab.name.lower() in map(str.lower, names)]


def _tabs_of_trials(path: Path, tabs: list[workbook.Worksheet], needed: list[str]) -> list[workbook.Worksheet]:
    """The visible tabs with a full header and rows under it. One that may or may not hold trials is refused."""
    headers: dict[str, set[str]] = {}
    may_be_lists = set()
    for tab in tabs:
        place = _header_place(tab.rows, needed)
        if place is not None and place + 1 < len(tab.rows) and not tab.hidden:
            keys = [bare_key(cell) for cell in tab.rows[place][1]]
            if set(keys).intersection(needed[1:]):
                headers[tab.name] = set(keys) - {""}
                if not _repeats_a_value(tab.rows[place + 1 :], keys.index(needed[0])):
                    may_be_lists.add(tab.name)
    # A tab that names each choice once, under a header of its own, may be the lists for a drop-down menu.
    of_trials = [keys for name, keys in headers.items() if name not in may_be_lists] or list(headers.values())
    chosen = [tab for tab in tabs if headers.get(tab.name) in of_trials]
    if not chosen:  # they have no header, or the same fault in it
        return [tab for tab in tabs if not tab.hidden]
    for tab in tabs:
        if tab not in chosen and (tab.name in headers or _nearly_has(tab, of_trials[-1], needed[0])):
            fault = "is hidden, but holds trials" if tab.hidden else "has no header like that of the other sheets"
            names = quoted([one.name for one in chosen])
            raise DistmazeError(f"{path / tab.name}: {fault}; mend that, or leave it out with sheets = {names}")
    return chosen


def _repeats_a_value(body: Rows, column: int) -> bool:
    values = [cells[column] for _, cells in body if column < len(cells) and cells[column]]
    return len(set(values)) < len(values)


def _nearly_has(tab: workbook.Worksheet, header: set[str], choice: str) -> bool:
    """Whether the tab has rows under this header, or under a misspelling of it."""
    for _, cells in tab.rows[:-1][:TITLE_ROWS]:
        keys = {bare_key(cell) for cell in cells if cell}
        one_is_misspelt = len(keys) >= len(header) and len(header - keys) <= 1 and bool(header & keys)
        if one_is_misspelt or (choice in keys and 2 * len(header & keys) > len(header)):
            return True
    return False


def _fill_merged_cells(tab: workbook.Worksheet, needed: list[str]) -> None:
    """A merged cell holds for each of its rows. A choice or a reward is one event, and is not repeated."""
    place = _header_place(tab.rows, needed)
    header = [] if place is None else tab.rows[place][1]
    events = {column for column, title in enumerate(header) if bare_key(title) in needed}
    body = dict(tab.rows if place is None else tab.rows[place + 1 :])
    for column, lines in tab.merges:
        top = body.get(lines[0], [])
        if column < len(top) and column not in events:
            for line in filter(body.__contains__, lines):
                body[line][column : column + 1] = [top[column]]
