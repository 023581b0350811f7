"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from distmaze.settings import Settings, parse_assignments


def _option(flag: str, metavar: str, description: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=description, show_default=False)


Task = Annotated[
    str | None,
    _option("--task", "NAME|FILE|gym:ID", "A shipped task, a task file, or a Gymnasium environment (default: cued)."),
]
Config = Annotated[str | None, _option("--config", "NAME|FILE", "A shipped config, or a TOML file of settings.")]
Set = Annotated[list[str] | None, _option("--set", "SECTION.KEY=VALUE", "Change one setting. Can be repeated.")]
Seed = Annotated[int | None, _option("--seed", "N", "The random seed, or the first of several (default: 0).")]
Seeds = Annotated[int | None, _option("--seeds", "N", "How many seeds to run each agent with.")]
Steps = Annotated[float | None, _option("--steps", "N", "Environment steps per agent, such as 2e6.")]
Out = Annotated[Path | None, _option("--out", "DIR", "The folder to write to (default: a new one under runs/).")]
Address = Annotated[
    str | None,
    _option("--address", "ADDRESS|local", "The address of a Ray cluster's head, or local to start Ray here."),
]
Serial = Annotated[bool, typer.Option("--serial", help="Run in this process, without Ray.")]
Resume = Annotated[Path | None, _option("--resume", "DIR", "Continue or extend the work in this folder.")]


def changed_settings(assignments: list[str] | None) -> dict[str, Any]:
    """The values that `--set` gives. They are checked here too, to report a mistake before the slow imports."""
    changes = parse_assignments(assignments or [])
    Settings().changed(changes, "--set")
    return changes
