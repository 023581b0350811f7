"""Independent jobs as Ray tasks."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable
from itertools import islice
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError

from distmaze.cluster import remote
from distmaze.cluster.session import Session, fetch
from distmaze.errors import DistmazeError

# A job is tried again if its process or node is lost, but not if it raises an error itself.
_MAX_TRIES = 9
_MAX_TRIES_OUT_OF_MEMORY = 2
_EXTRA_JOBS = 8  # submitted beyond what the cluster can run, so that an autoscaler sees demand


def fan_out[Job: Callable[[], Any]](session: Session, jobs: Iterable[Job]) -> Generator[tuple[Job | None, Any]]:
    """Yield each job with its result or its error, as they finish; and (None, None) while waiting.

    Only a few jobs per CPU are submitted at once, so the driver's memory does not grow with their number. Ray's own
    retries are off, since it would retry without end a task that is killed for lack of memory.
    """
    task: Any = ray.remote(num_cpus=1, max_retries=0)(remote.call)
    waiting = iter(jobs)
    submitted: dict[Any, Job] = {}  # by Ray's reference to the result
    failures: Counter[Job] = Counter()

    def submit(job: Job) -> None:
        reference = task.remote(*session.package(job))
        submitted[reference] = job

    session.warn_if_waiting(1, "this work")
    try:
        while True:
            room = 2 * session.cpus() + _EXTRA_JOBS - len(submitted)
            for job in islice(waiting, max(0, room)):
                submit(job)
            if not submitted:
                return
            done, _ = ray.wait(list(submitted), timeout=0.25)
            if not done:
                yield None, None
                continue
            job = submitted.pop(done[0])
            try:
                result = fetch(done[0])
            except RayTaskError as error:
                result = DistmazeError(str(error.cause))
            except RayError as error:
                failures[job] += 1
                result = _final_error(error, failures[job])
                if result is None:
                    submit(job)
                    continue
            yield job, result
    finally:
        if session.head_answers:
            for reference in submitted:
                ray.cancel(reference, force=True)


def _final_error(error: RayError, failures: int) -> DistmazeError | None:
    """The error to report for a job that Ray has lost this many times; None if it should be tried again."""
    if isinstance(error, OutOfMemoryError) and failures >= _MAX_TRIES_OUT_OF_MEMORY:
        return DistmazeError("Ray killed it for lack of memory; make it smaller, or give Ray fewer CPUs")
    if failures >= _MAX_TRIES:
        return DistmazeError(f"its Ray task failed every try ({type(error).__name__})")
    return None
