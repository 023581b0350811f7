"""One HTML page that works offline, with each figure beside it as SVG, PNG and CSV."""

import base64
import io
import re
from itertools import count
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import polars as pl
from PIL import Image

from distmaze.errors import DistmazeError, as_path
from distmaze.fitting.results import FIT, Fit, load_fit
from distmaze.report import sections
from distmaze.report.exhibit import Exhibit, Figure, house_style
from distmaze.report.sections import Replay, Section
from distmaze.runs.run import Run, load_run
from distmaze.settings import CONFIG
from distmaze.storage import upgrade
from distmaze.storage.folder import Folder, claim
from distmaze.storage.tables import write_table
from distmaze.studies.manifest import MANIFEST
from distmaze.studies.results import Study, load_study
from distmaze.world import drawing

_MOST_FRAMES = 2000
_REPLAYED = ("chamber", "texture", "memory", "action", "reward")
_PAGE, _MARKER = "index.html", ".distmaze-report"


Work = str | Path | Run | Study | Fit


def _open(work: Work) -> Run | Study | Fit:
    if isinstance(work, Run | Study | Fit):
        return work
    folder = as_path(work)
    if (folder / FIT).is_file():
        return load_fit(folder)
    if (folder / MANIFEST).is_file():
        return load_study(folder)
    if (folder / CONFIG).is_file():
        return load_run(folder)
    raise DistmazeError(f"{work}: has no {CONFIG} or {MANIFEST}; give the folder of a run, baselines, a study or a fit")


def _sections(works: list[Run | Study | Fit], everything: bool) -> list[Section]:
    if not works:
        raise DistmazeError("give at least one run or study")
    with house_style():
        kinds: dict[type, Any] = {Run: sections.of_run, Study: sections.of_study, Fit: sections.of_fit}
        own = [part for work in works for part in kinds[type(work)](work, everything)]
        return sections.side_by_side([work for work in works if not isinstance(work, Fit)] * (len(works) > 1)) + own


def plot(*works: Work) -> dict[str, Figure]:
    """All the report's matplotlib figures, by title."""
    figures: dict[str, Figure] = {}
    for section in _sections(list(map(_open, works)), True):
        for exhibit in section.exhibits:
            title = exhibit.title
            figures[f"{title} ({len(figures) + 1})" if title in figures else title] = exhibit.figure
    return figures


def make_report(*works: Work, out: str | Path | None = None, everything: bool = False) -> Path:
    """Write the page into `out` (default: `report` in the first folder), and return its path."""
    opened = list(map(_open, works))
    parts = _sections(opened, everything)
    folder = Path(out).expanduser() if out else opened[0].folder / "report"
    template = jinja2.Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"), autoescape=True)
    with claim(folder, "", _PAGE, _earlier_files(folder)) as written:
        written.remove("*")
        written.write(_MARKER, "")
        written.write(_PAGE, template.render(sections=parts, files=_Files(written)))
    return folder / _PAGE


def _earlier_files(folder: Path) -> list[str] | None:
    """An earlier report is replaced."""
    if not (folder / _MARKER).is_file():
        return None
    return [_MARKER, _PAGE, *upgrade.report_files((folder / _MARKER).read_text(errors="replace"))]


def _data_address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


class _Files:
    """Writes what the template asks for, and hands it what to embed."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._numbers = folder, count(1)

    def table(self, title: str, numbers: dict[str, np.ndarray]) -> str:
        stem = f"{next(self._numbers):02}-{re.sub(r'[^a-z0-9]+', '-', title.lower())[:80].strip('-')}"
        write_table(
            self._folder, f"{stem}.csv", pl.DataFrame({name: column.tolist() for name, column in numbers.items()})
        )
        return stem

    def exhibit(self, exhibit: Exhibit) -> dict[str, str]:
        stem = self.table(exhibit.title, exhibit.numbers)
        self._folder.write(f"{stem}.png", exhibit.figure.encoded("png"))
        exhibit.figure.set_layout_engine("none")  # laid out once is enough
        self._folder.write(f"{stem}.svg", svg := exhibit.figure.encoded("svg"))
        return {"stem": stem, "image": _data_address("svg+xml", svg)}

    def replay(self, replay: Replay) -> dict[str, Any]:
        maze, png = replay.maze, io.BytesIO()
        floor = np.full((len(maze.chambers), 3), 215)
        Image.fromarray(drawing.as_pixels(maze, floor, drawing.pixels_per_chamber(maze, 600))).save(png, "PNG")
        positions, episodes = maze.positions, {}
        for name, steps in replay.episodes.items():
            shown = {key: column[:_MOST_FRAMES].tolist() for key, column in steps.items() if key in _REPLAYED}
            shown["place"] = [positions[maze.chambers.matches(chamber)[0]].tolist() for chamber in shown["chamber"]]
            episodes[name] = {"steps": shown, "stem": self.table(f"{name} {replay.title}", steps)}
        return {"floor": _data_address("png", png.getvalue()), "shape": maze.grid.shape, "episodes": episodes}
