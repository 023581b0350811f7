"""`distmaze fit`, or `python -m launch.fit`."""

from pathlib import Path
from typing import Annotated

import typer

import distmaze
from launch import _app, _flags
from launch._terminal import output, print_tables


def fit(
    logs: Annotated[
        list[Path] | None, typer.Argument(metavar="LOG...", help="Trial logs: CSV, TSV, Excel or NWB files.")
    ] = None,
    config: Annotated[
        str | None,
        typer.Option(metavar="NAME|FILE", help="A shipped config (six_arm, two_step, foraging), or a TOML file."),
    ] = None,
    models: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B,...", help="The models to fit: names from the config, methods, or my_rule.py:MyAgent."
        ),
    ] = None,
    task: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="Use this task instead of the config's.")
    ] = None,
    recover: Annotated[bool, typer.Option("--recover", help="Also test parameter and model recovery.")] = False,
    seed: _flags.Seed = None,
    out: _flags.Out = None,
    address: _flags.Address = None,
    serial: _flags.Serial = False,
    resume: _flags.Resume = None,
) -> None:
    """Fit models to animals' choices, and compare the models."""
    with _app.working() as listener:
        result = distmaze.fit(
            logs, config, models, task=task, recover=recover, seed=seed,
            serial=serial, address=address, out=out, resume=resume, listener=listener,
        )  # fmt: skip
        listener.close()
        print_tables(result.in_words())
        output.print(*result.verdict, sep="\n")
        output.print(f"\nFolder: {result.folder}\nReport: {distmaze.make_report(result)}")


if __name__ == "__main__":
    _app.run(fit)
