"""The files that labs keep, as tables of text with each row's place."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from distmaze.errors import DistmazeError, some_of
from distmaze.storage.text_tables import Rows, column_key, split_rows
from distmaze.trials.frames import as_frame
from distmaze.trials.places import DATA_FRAME, counted
from distmaze.trials.reading.config import LogFormat
from distmaze.trials.reading.files import headers, nwb, tabs, workbook

_OTHER_FORMATS = (".mat", ".npz", ".npy", ".pkl", ".pickle", ".h5", ".hdf5", ".parquet", ".rds", ".json", ".zip", ".gz")
_POLARS_PATTERN = re.compile(r"\*|\^.*\$")  # polars would take such a title for a choice of columns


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
            raise no_trials(sheet.source)
    return sheets


def no_trials(source: str | Path) -> DistmazeError:
    """The error for a file that has nothing to read."""
    return DistmazeError(f"{source}: has no trials; check the file")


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
        return [_of_nwb(path)]
    return [_of_text(path, config, remarks)]


def _of_text(path: Path, config: LogFormat, remarks: list[str]) -> Sheet:
    choice_key = headers.required_keys(config)[0]
    rows, delimiter = split_rows(path, choice_key)
    sheet = _of_rows(str(path), path.with_suffix(""), rows, config, remarks, is_space_separated=delimiter == " ")
    sheet.point_is_decimal = delimiter == "," and config.decimal != ","
    return sheet


def _of_nwb(path: Path) -> Sheet:
    columns, names = nwb.read_nwb(path)
    lines = range(1, len(columns["id"]) + 1)
    sheet = _of_columns(str(path), path.with_suffix(""), lines, list(columns.items()))
    sheet.names = names
    return sheet


def _of_workbook(path: Path, config: LogFormat, remarks: list[str]) -> list[Sheet]:
    all_tabs = [tab for tab in workbook.read_workbook(path) if tab.rows]
    if not all_tabs:
        raise no_trials(path)
    required = headers.required_keys(config)
    if config.sheets:
        chosen = tabs.named_tabs(path, all_tabs, config.sheets)
    else:
        chosen = tabs.tabs_of_trials(path, all_tabs, required)
    others = [tab.name for tab in all_tabs if tab not in chosen]
    if others:
        reason = "`sheets` leaves out" if config.sheets else "hold no trials"
        remarks.append(f"Not used: the sheets of {path} that {reason} ({some_of(others, 8)}).")

    sheets = []
    for tab in chosen:
        tabs.fill_merged_cells(tab, required)
        tab_name = tab.name if len(chosen) > 1 else ""  # a workbook's only table is named as a file is
        sheet = _of_rows(str(path / tab_name), path.with_suffix("") / tab_name, tab.rows, config, remarks)
        sheet.hides_errors = path.suffix.lower() not in workbook.SHOWING_ERRORS
        sheets.append(sheet)
    return sheets


def _of_frame(table: Any, source: str) -> Sheet:
    frame = as_frame(table)
    columns = []
    for column in frame.iter_columns():
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
            column = pl.Series(column.name, [nwb.as_cell(value) for value in column.to_list()], pl.String)
        columns.append((column.name, column.cast(pl.String).str.strip_chars().fill_null("")))
    return _of_columns(source, Path(source), range(1, len(frame) + 1), columns)


def _of_rows(
    source: str, path: Path, rows: Rows, config: LogFormat, remarks: list[str], is_space_separated: bool = False
) -> Sheet:
    if not rows:
        raise no_trials(source)
    parts = headers.checked_parts(source, rows, config)
    if parts.above:
        remarks.append(f"Not used: {counted(len(parts.above), 'line')} of title at the top of {source}.")
    columns = []
    for place, title in enumerate(parts.header):
        columns.append((title, [headers.cell_at(cells, place) for _, cells in parts.body]))
    sheet = _of_columns(source, path, [line for line, _ in parts.body], columns)
    sheet.short_lines = headers.short_lines(parts, is_space_separated)
    return sheet


def _of_columns(source: str, path: Path, lines: Sequence[int], columns: Sequence[tuple[str, Any]]) -> Sheet:
    """From pairs of title and cells. A column with no title is called "column 3", and a second reward "reward (2)"."""
    titles = {}
    cells = {}
    for number, (written, values) in enumerate(columns, 1):
        if not written and not any(values):
            continue
        if not written or _POLARS_PATTERN.fullmatch(written):
            written = f"column {number}"
        title = written
        copies = 1
        while column_key(title) in titles:
            copies += 1
            title = f"{written} ({copies})"
        titles[column_key(title)] = title
        cells[column_key(title)] = pl.Series(values, dtype=pl.String)
    return Sheet(source, path, lines, pl.DataFrame(cells), titles)
