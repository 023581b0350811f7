"""`distmaze task`, or `python -m launch.task`."""

from typing import Annotated

import typer

from launch import _app, _flags


def task(
    source: Annotated[str, typer.Argument(metavar="TASK", help="A shipped task, a task file, or gym:ID.")] = "cued",
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
    reveal_memory: Annotated[
        bool, typer.Option("--reveal-memory", help="Let the agent observe the hidden state.")
    ] = False,
    assignments: _flags.Set = None,
) -> None:
    """Check a task, draw its maze, and solve it exactly."""
    with _app.working() as listener:
        changes = _flags.changed_settings(assignments)
        from launch import _show_task

        loaded = _show_task.load_and_solve(source, reveal_memory, changes, listener)
        if as_json:
            _show_task.print_json(loaded)
        else:
            _show_task.print_task(loaded)


if __name__ == "__main__":
    _app.run(task)
