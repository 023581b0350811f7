"""Where independent jobs run: in this process, or as Ray tasks. Ray is imported only if it is used."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from distmaze.storage.journal import RunJobs


class JobRunner(NamedTuple):
    """Runs jobs, which are functions that take no arguments."""

    run_jobs: RunJobs[Any]
    cpus: int
    where: str  # for messages, as in "in this process"


@contextmanager
def job_runner(serial: bool, address: str | None, say: Callable[[str], None]) -> Iterator[JobRunner]:
    """A runner in this process if `serial`, and otherwise on the Ray cluster at `address` or on a private one."""
    if serial:
        yield JobRunner(_run_here, 1, "in this process")
        return
    from distmaze.cluster.connect import connect  # Ray takes 0.4 s to import
    from distmaze.cluster.fan_out import fan_out

    with connect(address, say) as session:
        yield JobRunner(partial(fan_out, session), max(session.cpus(), 1), f"on {session.description}")


def _run_here[Job: Callable[[], Any]](jobs: Iterable[Job]) -> Generator[tuple[Job, Any]]:
    for job in jobs:
        yield job, job()
