"""The parts that the report's page is made of."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from distmaze.documents import read_text
from distmaze.report.exhibit import Exhibit
from distmaze.world.task import Task


@dataclass(frozen=True)
class Replay:
    """Episodes that the page animates on a task's maze. Each is a table of steps, under its name."""

    title: str
    task: Task
    episodes: dict[str, pl.DataFrame]


@dataclass
class Section:
    """A part of the page under one heading. Its contents appear in the order of these attributes.

    Attributes:
        ranking: a study's ranking, which the page offers as a CSV file.
        table: rows of text, by their headings.
        listing: the text of a file, shown as it is.
        folded: whether only the heading shows until the reader opens it.
    """

    title: str
    paragraphs: list[str] = field(default_factory=list)
    ranking: pl.DataFrame | None = None
    table: list[dict[str, str]] = field(default_factory=list)
    exhibits: list[Exhibit] = field(default_factory=list)
    replay: Replay | None = None
    listing: str = ""
    folded: bool = False


def how_to_reproduce(command: list[str], remark: str, versions: Mapping[str, str], config: Path) -> Section:
    """The last section on a piece of work. `command` is what follows `python -m`, in the work's own folder."""
    listed = ", ".join(f"{name} {version}" for name, version in versions.items())
    paragraphs = [shlex.join(["python", "-m", *command]), f"{remark} Versions: {listed}."]
    return Section("How to reproduce it", paragraphs, listing=read_text(config), folded=True)
