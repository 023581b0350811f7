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


class Merge(NamedTuple):
    """Cells that are merged down a column."""

    column: int  # from 0
    lines: range


class Worksheet(NamedTuple):
    """One tab of a workbook."""

    name: str
    rows: Rows
    hidden: bool
    merges: list[Merge]


def read_workbook(path: Path) -> list[Worksheet]:
    """Every tab. A cell that holds an error has its text, such as #REF!, so that it cannot pass for an empty one."""
    try:
        book = fastexcel.read_excel(path)
        markup = _markup(path) if path.suffix.lower() in SHOWING_ERRORS else {}
        return [_worksheet(book, name, *markup.get(name, ({}, []))) for name in book.sheet_names]
    except Exception as error:  # the readers have many kinds
        raise DistmazeError(
            f"{path}: cannot be read as a workbook ({error!s:.80}); save it again, or as CSV"
        ) from error


def _worksheet(
    book: fastexcel.ExcelReader, name: str, errors: dict[tuple[int, int], str], merges: list[Merge]
) -> Worksheet:
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    first_column = sheet.selected_columns[0].absolute_index if sheet.width else 0
    grid = {
        line: [""] * first_column + [(cell or "").strip() for cell in cells]
        for line, cells in enumerate(sheet.to_polars().rows(), 1)
    }
    for (line, column), text in errors.items():
        cells = grid.setdefault(line, [])
        cells += [""] * (column + 1 - len(cells))
        cells[column] = text
    rows = [(line, cells) for line, cells in sorted(grid.items()) if any(cells)]
    return Worksheet(name, rows, sheet.visible != "visible", merges)


def _markup(path: Path) -> dict[str, tuple[dict[tuple[int, int], str], list[Merge]]]:
    """Each tab's errors, by line and column, and its merged cells. fastexcel gives both as empty cells."""
    found = {}
    with ZipFile(path) as archive:
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.attrib["Id"]: link.attrib["Target"] for link in links}
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        never_calculated = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
        for tab in book.iterfind("{*}sheets/{*}sheet"):
            target = next(targets[link] for key, link in tab.items() if key.endswith("}id"))
            xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
            if re.search(rb"""t=["']e["']|[<:]f[ >/]|mergeCell""", xml):  # most tabs need no parsing
                sheet = ElementTree.fromstring(xml)
                found[tab.attrib["name"]] = _errors(sheet, never_calculated), _merges(sheet)
    return found


def _errors(sheet: ElementTree.Element, never_calculated: bool) -> dict[tuple[int, int], str]:
    errors, formulas = {}, {}
    for cell in sheet.iterfind("{*}sheetData/{*}row/{*}c"):
        value = cell.findtext("{*}v")
        if cell.get("t") == "e":
            errors[_position(cell.attrib["r"])] = value or UNCALCULATED
        elif cell.find("{*}f") is not None and not (value == "" and cell.get("t") == "str"):
            formulas[_position(cell.attrib["r"])] = value
    # Some programs that write workbooks store 0 for every formula, and leave the calculation to Excel.
    placeholders = never_calculated and set(formulas.values()) == {"0"}
    return errors | {position: UNCALCULATED for position, value in formulas.items() if placeholders or not value}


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
