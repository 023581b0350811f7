"""All of a log's sheets as one table of text, and which of its columns are ours."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from distmaze.errors import DistmazeError, suggest
from distmaze.storage.text_tables import column_key
from distmaze.trials import table
from distmaze.trials.places import quoted
from distmaze.trials.reading.config import LogFormat
from distmaze.trials.reading.files.headers import bare_key
from distmaze.trials.reading.files.sheets import Sheet

NUMBERS = tuple(name for name in table.NUMBERS if name != "updates")  # those that a fit reads
VERBATIM = ("path", "stopped_at")  # free text, which is not translated
_REQUIRED = ("choice", "reward")  # the animal and the session may come from the names of files
ColumnKeys = dict[str, list[str]]  # for each of our columns, the keys of the lab's columns that it is made from


@dataclass(frozen=True)
class RawTable:
    """The rows of all sheets, in the order given. A column's *key* is its title without letter case and spacing."""

    places: pl.DataFrame  # source, line, is_short, point_is_decimal and hides_errors; see `Sheet`
    cells: pl.DataFrame  # an empty cell is "", and one of a column that its sheet lacks is null
    titles: dict[str, str]  # as they are written, by key
    keys: dict[str, list[str]]  # by source: its columns, from left to right

    @classmethod
    def of(cls, sheets: Sequence[Sheet]) -> RawTable:
        """The sheets, one under another."""
        places = [
            pl.DataFrame({"line": sheet.lines}, {"line": pl.Int64}).select(
                source=pl.lit(sheet.source),
                line="line",
                is_short=pl.col("line").is_in(sheet.short_lines),
                point_is_decimal=sheet.point_is_decimal,
                hides_errors=sheet.hides_errors,
            )
            for sheet in sheets
        ]
        cells = pl.concat([sheet.cells for sheet in sheets], how="diagonal")
        titles = {key: title for sheet in sheets for key, title in sheet.titles.items()}
        return cls(pl.concat(places), cells, titles, {sheet.source: sheet.cells.columns for sheet in sheets})

    def column(self, key: str) -> pl.DataFrame:
        """The places, with one column as `cell`, and its `title`."""
        return self.places.with_columns(cell=self.cells[key], title=pl.lit(self.titles[key]))

    def unused_keys(self, columns: ColumnKeys) -> list[str]:
        """The lab's columns that none of ours is made from."""
        used = {key for keys in columns.values() for key in keys}
        return [key for key in self.titles if key not in used]

    def keeping(self, rows: pl.Series) -> RawTable:
        """With only the rows that are marked."""
        return replace(self, places=self.places.filter(rows), cells=self.cells.filter(rows))


def find_columns(sheets: Sequence[Sheet], config: LogFormat, our_columns: Sequence[str]) -> ColumnKeys:
    """Each of our columns that the log has: under the title that the config gives, or else under its own name."""
    for name in (*config.columns, *config.codes):
        if name not in our_columns:
            raise DistmazeError(f"columns: '{name}' means nothing for this task; {suggest(name, our_columns)}")

    columns = {}
    for name in our_columns:
        keys = [key for title in _titles_for(name, config) if (key := _key_of(title, name, sheets))]
        if keys:
            columns[name] = keys

    for name in config.codes:
        if name in VERBATIM:
            raise DistmazeError(f"codes.{name}: a {name} cannot be translated; write it in the task's names")
        if name not in columns and name not in config.columns:
            raise DistmazeError(
                f"{sheets[0].source}: has no column '{name}' for codes.{name} to translate; "
                f'name it under [columns], or write {name} = "{name}?" there if it may be absent'
            )
    return columns


def _titles_for(name: str, config: LogFormat) -> list[str]:
    """The titles under which to look for one of our columns. One that ends in ? may be absent."""
    if name in config.columns:
        titles = config.columns[name]
        if name in _REQUIRED and not titles:
            raise DistmazeError(f"columns.{name}: every log needs one; name it")
        if len(titles) > 1 and name not in (*NUMBERS, *table.NAMES):
            raise DistmazeError(f"columns.{name}: cannot be made from several columns; give one")
        return titles
    if name in _REQUIRED:
        return [name]
    # With choice = "target", the column `target` is not also our target.
    claimed = {bare_key(title) for titles in config.columns.values() for title in titles}
    return [] if name in claimed else [f"{name}?"]


def _key_of(title: str, name: str, sheets: Sequence[Sheet]) -> str | None:
    """The key of the lab's column that has this title, or None if it may be absent and is."""
    key = column_key(title)
    if not any(key in sheet.titles for sheet in sheets):  # else a final ? is really a part of its title
        key = key.removesuffix("?")
    lacking = [sheet for sheet in sheets if key not in sheet.titles]
    may_be_absent = title.endswith("?") and name not in _REQUIRED
    if lacking and not may_be_absent:
        raise DistmazeError(
            f"{lacking[0].source}: has no column '{key}'; {suggest(key, lacking[0].titles)}, "
            "and name it under [columns]"
        )
    if len(lacking) == len(sheets):
        return None
    if lacking and name not in ("animal", "session"):  # which a file's name can give
        raise DistmazeError(
            f"{lacking[0].source}: has no column '{key}', although other files do; "
            f"add it, or write {name} = [] under [columns] to ignore it in all of them"
        )
    for sheet in sheets:
        second = f"{key} (2)"
        if key in sheet.titles and second in sheet.titles and not sheet.cells[key].equals(sheet.cells[second]):
            raise DistmazeError(f"{sheet.source}: two columns are named {quoted(sheet.titles[key])}; rename one")
    return key
