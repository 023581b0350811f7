"""`distmaze study`, or `python -m launch.study`."""

from typing import Annotated

import typer

import distmaze
from launch import _app, _flags


def study(
    file: Annotated[str | None, typer.Argument(help="A study file (default: the headline study).")] = None,
    seeds: _flags.Seeds = None,
    task: _flags.Task = None,
    config: _flags.Config = None,
    assignments: _flags.Set = None,
    seed: _flags.Seed = None,
    steps: _flags.Steps = None,
    out: _flags.Out = None,
    address: _flags.Address = None,
    serial: _flags.Serial = False,
    resume: _flags.Resume = None,
) -> None:
    """Compare agents across tasks, settings and seeds."""
    with _app.working() as listener:
        changes = _flags.changed_settings(assignments)
        result = distmaze.run_study(
            file, changes, task=task, config=config, seeds=seeds, seed=seed,
            steps=steps, serial=serial, address=address, out=out, resume=resume, listener=listener,
        )  # fmt: skip
        listener.close()
        from launch import _show_study

        _show_study.print_study(result)
        _app.print_where_results_are(result, always_report=True)
        _show_study.exit_if_any_failed(result)


if __name__ == "__main__":
    _app.run(study)
