"""All of a log's sheets as one table of text, and which of its columns are ours."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from distmaze.errors import DistmazeError, suggest
from distmaze.storage.text_tables import column_key
from distmaze.trials.reading.config import LogFormat
from distmaze.trials.reading.files.sheets import Sheet, bare_key
from distmaze.trials.reading.places import quoted

NAMES = ("animal", "session", "group", "phase")
NUMBERS = ("reward", "forced", "skip", "trial", "learning", "correct", "correct_known", "steps")
VERBATIM = ("path", "stopped_at")
_NEEDED = ("choice", "reward")
Sources = dict[str, list[str]]  # for each of our columns, the keys of the lab's columns that it is made from


@dataclass(frozen=True)
class RawTable:
    """The rows of all sheets, in the order given."""

    places: pl.DataFrame  # source, line, is_short, point_is_decimal and hides_errors
    cells: pl.DataFrame  # an empty cell is "", and one of a column that its sheet lacks is null
    titles: dict[str, str]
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

    def keeping(self, rows: pl.Series) -> RawTable:
        """With only the rows that are marked."""
        return replace(self, places=self.places.filter(rows), cells=self.cells.filter(rows))


def find_columns(sheets: Sequence[Sheet], file: LogFormat, ours: Sequence[str]) -> Sources:
    """Each of our columns that the log has: under the name that the config gives, or else under its own."""
    for name in (*file.columns, *file.codes):
        if name not in ours:
            raise DistmazeError(f"columns: '{name}' means nothing for this task; {suggest(name, ours)}")
    claimed = {bare_key(title) for titles in file.columns.values() for title in titles}
    sources = {}
    for name in ours:
        if name in file.columns or name in _NEEDED:
            titles = file.columns.get(name, [name])
        else:  # with choice = "target", the column `target` is not also our target
            titles = [] if name in claimed else [f"{name}?"]
        if name in _NEEDED and not titles:
            raise DistmazeError(f"columns.{name}: every log needs one; name it")
        if len(titles) > 1 and name not in (*NUMBERS, *NAMES):
            raise DistmazeError(f"columns.{name}: cannot be made from several columns; give one")
        if keys := [key for title in titles if (key := _key_of(title, name, sheets))]:
            sources[name] = keys
    for name in file.codes:
        if name in VERBATIM:
            raise DistmazeError(f"codes.{name}: a {name} cannot be translated; write it in the task's names")
        if name not in sources and name not in file.columns:
            raise DistmazeError(
                f"{sheets[0].source}: has no column '{name}' for codes.{name} to translate; "
                f'name it under [columns], or write {name} = "{name}?" there if it may be absent'
            )
    return sources


def _key_of(title: str, name: str, sheets: Sequence[Sheet]) -> str | None:
    """A title that ends in ? may be absent, unless a column is really called so."""
    key = column_key(title)
    if not any(key in sheet.titles for sheet in sheets):
        key = key.removesuffix("?")
    lacking = [sheet for sheet in sheets if key not in sheet.titles]
    if lacking and (name in _NEEDED or not title.endswith("?")):
        raise DistmazeError(
            f"{lacking[0].source}: has no column '{key}'; {suggest(key, lacking[0].titles)}, "
            "and name it under [columns]"
        )
    if len(lacking) == len(sheets):
        return None
    if lacking and name not in ("animal", "session"):  # which a file's name can give
        raise DistmazeError(
            f"{lacking[0].source}: has no column '{key}', as the other files do; "
            f"add it, or write {name} = [] under [columns] to use it in none"
        )
    for sheet in sheets:
        second = f"{key} (2)"
        if key in sheet.titles and second in sheet.titles and not sheet.cells[key].equals(sheet.cells[second]):
            raise DistmazeError(f"{sheet.source}: two columns are named {quoted(sheet.titles[key])}; rename one")
    return key
