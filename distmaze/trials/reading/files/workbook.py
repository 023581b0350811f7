"""The cells of a spreadsheet workbook, as text."""

import re
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

import fastexcel

from distmaze.errors import DistmazeError
from distmaze.storage.text_tables import Rows

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
SHOWING_ERRORS = (".xlsx", ".xlsm")  # in the others, a cell that holds an error reads as empty
UNCALCULATED = "#UNCALCULATED!"  # stands for a formula that was saved without its value
_NEEDS_PARSING = re.compile(rb"""t=["']e["']|[<:]f[ >/]|mergeCell""")  # an error, a formula or a merged cell


class Merge(NamedTuple):
    """Cells that are merged down a column."""

    column: int  # from 0
    lines: range


class Tab(NamedTuple):
    """One tab of a workbook."""

    name: str
    rows: Rows
    hidden: bool
    merges: list[Merge]


class _Markup(NamedTuple):
    """What fastexcel gives as empty cells, and so must be read from a tab's XML."""

    errors: dict[tuple[int, int], str]  # by line and column
    merges: list[Merge]


def read_workbook(path: Path) -> list[Tab]:
    """Every tab. A cell that holds an error has its text, such as #REF!, so that it cannot pass for an empty one."""
    try:
        book = fastexcel.read_excel(path)
        markup = _markup(path) if path.suffix.lower() in SHOWING_ERRORS else {}
        return [_tab(book, name, markup.get(name, _Markup({}, []))) for name in book.sheet_names]
    except Exception as error:  # the readers raise many kinds
        raise DistmazeError(
            f"{path}: cannot be read as a workbook ({error!s:.80}); save it again, or as CSV"
        ) from error


def _tab(book: fastexcel.ExcelReader, name: str, markup: _Markup) -> Tab:
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    empty_columns_at_left = sheet.selected_columns[0].absolute_index if sheet.width else 0
    cells_by_line = {}
    for line, values in enumerate(sheet.to_polars().rows(), 1):
        cells_by_line[line] = [""] * empty_columns_at_left + [(value or "").strip() for value in values]
    for (line, column), text in markup.errors.items():
        put_cell(cells_by_line.setdefault(line, []), column, text)
    rows = [(line, cells) for line, cells in sorted(cells_by_line.items()) if any(cells)]
    return Tab(name, rows, hidden=sheet.visible != "visible", merges=markup.merges)


def put_cell(cells: list[str], column: int, text: str) -> None:
    """Write into a row, which is lengthened if it stops before that column."""
    cells += [""] * (column + 1 - len(cells))
    cells[column] = text


def _markup(path: Path) -> dict[str, _Markup]:
    """By the tab's name, for those tabs that have any."""
    found = {}
    with ZipFile(path) as archive:
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.attrib["Id"]: link.attrib["Target"] for link in links}
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        never_calculated = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
        for tab in book.iterfind("{*}sheets/{*}sheet"):
            target = next(targets[link] for key, link in tab.items() if key.endswith("}id"))
            xml = archive.read(target.removeprefix("/") if target.startswith("/") else f"xl/{target}")
            if _NEEDS_PARSING.search(xml):
                sheet = ElementTree.fromstring(xml)
                found[tab.attrib["name"]] = _Markup(_errors(sheet, never_calculated), _merges(sheet))
    return found


def _errors(sheet: ElementTree.Element, never_calculated: bool) -> dict[tuple[int, int], str]:
    """The cells that hold an error, or a formula with no value."""
    errors = {}
    formula_values = {}
    for cell in sheet.iterfind("{*}sheetData/{*}row/{*}c"):
        value = cell.findtext("{*}v")
        is_empty_text = value == "" and cell.get("t") == "str"
        if cell.get("t") == "e":
            errors[_position(cell.attrib["r"])] = value or UNCALCULATED
        elif cell.find("{*}f") is not None and not is_empty_text:
            formula_values[_position(cell.attrib["r"])] = value

    # Some programs that write workbooks store 0 for every formula, and leave the calculation to Excel.
    are_placeholders = never_calculated and set(formula_values.values()) == {"0"}
    for position, value in formula_values.items():
        if are_placeholders or not value:
            errors[position] = UNCALCULATED
    return errors


def _merges(sheet: ElementTree.Element) -> list[Merge]:
    merges = []
    for merged in sheet.iterfind("{*}mergeCells/{*}mergeCell"):
        corners = merged.attrib["ref"].split(":")
        top, column = _position(corners[0])
        bottom, _ = _position(corners[-1])
        merges.append(Merge(column, range(top, bottom + 1)))
    return merges


def _position(reference: str) -> tuple[int, int]:
    """The line and column of a reference: B7 is (7, 1)."""
    letters = reference.rstrip("0123456789")
    column = 0
    for letter in letters:
        column = 26 * column + ord(letter) - ord("A") + 1
    return int(reference[len(letters) :]), column - 1
