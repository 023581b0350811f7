"""`distmaze report`, or `python -m launch.report`."""

from pathlib import Path
from typing import Annotated

import typer

import distmaze
from launch import _app
from launch._terminal import output


def report(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="The folders of runs, baselines, studies or fits.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder to write to (default: report/ in the first DIR).")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Draw every figure, not only the main ones.")] = False,
) -> None:
    """Make an HTML report on finished or running work."""
    with _app.working():
        output.print(distmaze.make_report(*folders, out=out, everything=everything))


if __name__ == "__main__":
    _app.run(report)
