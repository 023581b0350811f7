"""A figure with its caption and its numbers, and the style that all figures share."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib
import matplotlib.figure
import polars as pl
from matplotlib.axes import Axes

from distmaze.world.drawing import PALETTE

LINE_COLOURS = [colour for colour in PALETTE if colour != "#F0E442"]  # yellow is too faint for a line

_STYLE = {
    "text.parse_math": False,  # users' names stay text
    "svg.fonttype": "none",
    "svg.hashsalt": "distmaze",
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "savefig.dpi": 130,
}


@contextmanager
def house_style() -> Iterator[None]:
    """Figures are made and saved within this, which leaves the user's own matplotlib settings as they were."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the SVG leaves text to the browser's fonts
        yield


class Figure(matplotlib.figure.Figure):
    """A matplotlib figure that is made without pyplot, so it leaves a notebook's figures alone but displays there."""

    def __init__(self, width: float, height: float) -> None:
        """The size is in inches."""
        super().__init__(figsize=(width, height), layout="constrained")

    def encoded(self, file_format: str) -> bytes:
        """The content of an "svg" or "png" file."""
        file = io.BytesIO()
        metadata = {"Date": None} if file_format == "svg" else None  # so that equal figures give equal files
        with house_style():
            self.savefig(file, format=file_format, metadata=metadata)
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self.encoded("png")


@dataclass(frozen=True)
class Exhibit:
    """A figure of the report. `numbers` is what it shows, and is saved beside it as CSV."""

    title: str
    caption: str
    figure: Figure
    numbers: pl.DataFrame


def grid_of_panels(count: int, most_columns: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels in rows, each of this size in inches."""
    columns = min(count, most_columns)
    rows = math.ceil(count / columns)
    figure = Figure(0.6 + width * columns, height * rows)
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def line_colour(number: int) -> str:
    """The colour of a series. They repeat when there are more series than colours."""
    return LINE_COLOURS[number % len(LINE_COLOURS)]


def caption_of(*sentences: str | None) -> str:
    """The sentences that are not empty, as one caption."""
    return " ".join(sentence for sentence in sentences if sentence)


def only_the_first(most: int, count: int, things: str) -> str:
    """A sentence that says how many are left out of a figure, or nothing if none is."""
    return f"Only the first {most} of {count} {things} are drawn." if count > most else ""
