"""How a command starts, shows its progress, and ends."""

import errno
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import typer
from rich.progress import BarColumn, Progress, TextColumn

import distmaze
from distmaze.progress import TimeLeft
from launch._terminal import output, status

_REPORT_AFTER_SECONDS = 30  # before that, drawing the report would be a large part of the wait
_SECONDS_BETWEEN_LINES = 10  # of progress, in a log file
_OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_started_at = time.monotonic()


def run(*commands: Callable[..., None]) -> None:
    """Run the command that the command line names or, if there is only one, that one."""
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    if "--version" in sys.argv[1:]:
        print(f"distmaze {distmaze.__version__}")
        return
    app = typer.Typer(
        add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None, no_args_is_help=len(commands) > 1
    )
    for command in commands:
        app.command()(command)
    app()


class ProgressDisplay(distmaze.Listener):
    """Shows progress as a bar in a terminal, and as an occasional line in a log file."""

    def __init__(self) -> None:
        detail = TextColumn("{task.description}", markup=False)
        self._bar = Progress(BarColumn(), detail, console=status, transient=True)
        self._time_left = TimeLeft()
        self._last_line_at: float | None = None

    def notice(self, message: str) -> None:
        """Print the message."""
        status.print(message)

    def progress(self, share: float, detail: str) -> None:
        """Show the share that is done, with the time left once that can be estimated."""
        now = time.monotonic()
        self._time_left.note(share, now)
        seconds_left = self._time_left.seconds(now)
        if seconds_left is not None:
            detail += f", about {seconds_left:,.0f} s left"
        if status.is_terminal:
            self._update_bar(share, detail)
        elif self._last_line_at is None:
            self._last_line_at = now
        elif share > 0 and now - self._last_line_at > _SECONDS_BETWEEN_LINES:
            self._last_line_at = now
            status.print(f"{share:.0%}: {detail}")

    def close(self) -> None:
        """Remove the bar. A command does this before it prints its results."""
        if self._bar.tasks:
            self._bar.stop()

    def _update_bar(self, share: float, detail: str) -> None:
        if not self._bar.tasks:
            self._bar.start()
            self._bar.add_task("", total=1)
        self._bar.update(self._bar.task_ids[0], completed=share, description=detail)


@contextmanager
def working() -> Iterator[ProgressDisplay]:
    """Gives a listener that shows progress, and turns an error or a stop into a short message and an exit code."""
    try:
        with closing(ProgressDisplay()) as display:
            yield display
    except distmaze.DistmazeError as error:
        status.print(f"Error: {error}")
        raise typer.Exit(2) from None
    except OSError as error:  # outside the work's folder, such as in a file that the output is sent to
        if error.errno not in _OUT_OF_SPACE:
            raise
        status.print(f"Error: {error.filename or 'the output'}: cannot be written ({error.strerror}); free some space")
        raise typer.Exit(2) from None
    except distmaze.Interrupted as stop:
        status.print(str(stop))
        raise typer.Exit(128 + stop.signal_number) from None


def print_where_results_are(work: distmaze.Run | distmaze.Study, always_report: bool = False) -> None:
    """The closing lines: the folder, the command for TensorBoard, and the report or the command that makes it."""
    folder = str(work.folder)
    report = shlex.join([sys.executable, "-m", "launch.report", folder])
    if always_report or time.monotonic() - _started_at > _REPORT_AFTER_SECONDS:
        try:
            report = str(distmaze.make_report(work))
        except distmaze.DistmazeError as error:
            raise distmaze.DistmazeError(f"the results are saved, but not their report (`{report}`): {error}") from None
    tensorboard = Path(sys.executable).with_name("tensorboard")  # `make train` does not put it on the PATH
    program = str(tensorboard) if tensorboard.exists() else tensorboard.name
    output.print(f"\nFolder:      {folder}")
    output.print(f"TensorBoard: {shlex.join([program, '--logdir', folder])}")
    output.print(f"Report:      {report}")
