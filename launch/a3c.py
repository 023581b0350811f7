"""`distmaze a3c`, or `python -m launch.a3c`."""

from typing import Annotated

import typer

import distmaze
from launch import _app, _flags


def a3c(
    task: _flags.Task = None,
    config: _flags.Config = None,
    assignments: _flags.Set = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="How many workers to train with (default: one per CPU).")
    ] = None,
    seed: _flags.Seed = None,
    steps: _flags.Steps = None,
    out: _flags.Out = None,
    address: _flags.Address = None,
    serial: _flags.Serial = False,
    resume: _flags.Resume = None,
) -> None:
    """Train one A3C agent on a task."""
    with _app.working() as listener:
        changes = _flags.changed_settings(assignments)
        run = distmaze.train(
            task, config, changes, seed=seed, steps=steps, workers=workers,
            serial=serial, address=address, out=out, resume=resume, listener=listener,
        )  # fmt: skip
        listener.close()
        from launch import _show_run

        _show_run.print_run(run)
        _app.print_where_results_are(run)


if __name__ == "__main__":
    _app.run(a3c)
