"""`distmaze baselines`, or `python -m launch.baselines`."""

from typing import Annotated

import typer

import distmaze
from launch import _app, _flags


def baselines(
    task: _flags.Task = None,
    methods: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B,...", help="The methods to run, such as sarsa,q_learning (default: all)."),
    ] = None,
    predict: Annotated[
        str | None,
        typer.Option(
            metavar="uniform|optimal|FILE", help="Learn the values of this fixed policy. FILE is a run's policy.csv."
        ),
    ] = None,
    seeds: _flags.Seeds = None,
    config: _flags.Config = None,
    assignments: _flags.Set = None,
    seed: _flags.Seed = None,
    steps: _flags.Steps = None,
    out: _flags.Out = None,
    address: _flags.Address = None,
    serial: _flags.Serial = False,
    resume: _flags.Resume = None,
) -> None:
    """Run tabular methods on a task, and rank them."""
    with _app.working() as listener:
        changes = _flags.changed_settings(assignments)
        result = distmaze.run_baselines(
            task, methods, changes, predict=predict, config=config, seeds=seeds, seed=seed,
            steps=steps, serial=serial, address=address, out=out, resume=resume, listener=listener,
        )  # fmt: skip
        listener.close()
        from launch import _show_study

        _show_study.print_study(result)
        _app.print_where_results_are(result)
        _show_study.exit_if_any_failed(result)


if __name__ == "__main__":
    _app.run(baselines)
