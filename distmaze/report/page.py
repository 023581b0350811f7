"""The report: one HTML page that works offline, with each figure beside it as SVG, PNG and CSV."""

import base64
import io
import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import jinja2
import polars as pl

from distmaze.errors import DistmazeError, as_path
from distmaze.fitting.results import FIT, Fit, load_fit
from distmaze.pictures.maze import MazeDrawer
from distmaze.pictures.raster import as_image
from distmaze.report.exhibit import Exhibit, Figure, house_style
from distmaze.report.sections.fit import of_fit
from distmaze.report.sections.run import of_run
from distmaze.report.sections.section import Replay, Section
from distmaze.report.sections.side_by_side import side_by_side
from distmaze.report.sections.study import of_study
from distmaze.runs.run import Run, load_run
from distmaze.settings import CONFIG
from distmaze.storage import upgrade
from distmaze.storage.folder import Folder, claim
from distmaze.storage.tables import write_table
from distmaze.studies.manifest import MANIFEST
from distmaze.studies.results import Study, load_study

_PAGE = "index.html"
_MARKER = ".distmaze-report"
_MOST_REPLAYED_STEPS = 2000
_REPLAYED_COLUMNS = ("chamber", "texture", "memory", "action", "reward")

Work = str | Path | Run | Study | Fit


def make_report(*works: Work, out: str | Path | None = None, everything: bool = False) -> Path:
    """Write a report: an HTML page that works offline, and each figure as SVG and PNG with its numbers as CSV.

    Args:
        works: one or more runs, studies or fits, or their folders. They need not have finished. Learning curves
            that several of them have on the same task are also drawn together.
        out: the folder to write, by default `report` inside the first one's. An earlier report there is replaced.
        everything: whether to draw every figure, and not only the main ones.

    Returns:
        The path of the page.
    """
    opened = [_open(work) for work in works]
    sections = _sections(opened, everything)
    path = Path(out).expanduser() if out else opened[0].folder / "report"
    template = jinja2.Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"), autoescape=True)
    with claim(path, "", _PAGE, _earlier_files(path)) as folder:
        folder.remove("*")
        folder.write(_MARKER, "")
        folder.write(_PAGE, template.render(sections=sections, files=_Files(folder)))
    return path / _PAGE


def plot(*works: Work) -> dict[str, Figure]:
    """Make every figure of a report, to show in a notebook or to edit. No file is written.

    Args:
        works: one or more runs, studies or fits, or their folders.

    Returns:
        The matplotlib figures by their titles. Save one with its `savefig` method.
    """
    figures: dict[str, Figure] = {}
    for section in _sections([_open(work) for work in works], everything=True):
        for exhibit in section.exhibits:
            title = exhibit.title
            if title in figures:
                title = f"{title} ({len(figures) + 1})"
            figures[title] = exhibit.figure
    return figures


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


def _sections(works: Sequence[Run | Study | Fit], everything: bool) -> list[Section]:
    if not works:
        raise DistmazeError("give at least one run, study or fit")
    sections = []
    with house_style():
        if len(works) > 1:
            sections += side_by_side([work for work in works if not isinstance(work, Fit)])
        for work in works:
            match work:
                case Run():
                    sections += of_run(work, everything)
                case Study():
                    sections += of_study(work, everything)
                case Fit():
                    sections += of_fit(work, everything)
    return sections


def _earlier_files(folder: Path) -> list[str] | None:
    """An earlier report is replaced."""
    if not (folder / _MARKER).is_file():
        return None
    return [_MARKER, _PAGE, *upgrade.report_files((folder / _MARKER).read_text(errors="replace"))]


def _data_url(image_type: str, content: bytes) -> str:
    return f"data:image/{image_type};base64,{base64.b64encode(content).decode()}"


class _Files:
    """Writes the files that the page's template asks for, and returns what the page embeds or links to."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._numbers = count(1)

    def table(self, title: str, frame: pl.DataFrame) -> str:
        """Write a CSV file, and return its name without the suffix."""
        words = re.sub(r"[^a-z0-9]+", "-", title.lower())[:80].strip("-")
        stem = f"{next(self._numbers):02}-{words}"
        write_table(self._folder, f"{stem}.csv", frame)
        return stem

    def exhibit(self, exhibit: Exhibit) -> dict[str, str]:
        """Write a figure in each format."""
        stem = self.table(exhibit.title, exhibit.numbers)
        self._folder.write(f"{stem}.png", exhibit.figure.encoded("png"))
        exhibit.figure.set_layout_engine("none")  # saving the PNG has laid it out
        svg = exhibit.figure.encoded("svg")
        self._folder.write(f"{stem}.svg", svg)
        return {"stem": stem, "image": _data_url("svg+xml", svg)}

    def replay(self, replay: Replay) -> dict[str, Any]:
        """Write each episode's steps, and return what the page's script needs to animate them."""
        drawer = MazeDrawer(replay.task)
        maze = drawer.maze
        positions = maze.positions
        episodes = {}
        for name, steps in replay.episodes.items():
            shown = steps.head(_MOST_REPLAYED_STEPS).select(_REPLAYED_COLUMNS).to_dict(as_series=False)
            chambers = [maze.chambers.matches(chamber)[0] for chamber in shown["chamber"]]
            shown["place"] = positions[chambers].tolist()
            episodes[name] = {"steps": shown, "stem": self.table(f"{name} {replay.title}", steps)}
        floor = io.BytesIO()
        as_image(drawer.plain(), longest_side=600).save(floor, "PNG")
        return {"floor": _data_url("png", floor.getvalue()), "shape": maze.grid.shape, "episodes": episodes}
