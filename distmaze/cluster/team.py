"""The driver's part in training on Ray: it starts actors, replaces the lost ones, and follows the cluster."""

import math
import time
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import ray
from ray.exceptions import ActorUnschedulableError, ObjectLostError, OutOfMemoryError, RayActorError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from distmaze.a3c.reports import Report, Schedule, Snapshot
from distmaze.a3c.setup import Setup
from distmaze.a3c.sizing import Sizing
from distmaze.cluster import remote
from distmaze.cluster.roles import ServerRole, WorkerRole
from distmaze.cluster.session import Session, fetch
from distmaze.errors import DistmazeError

_MOST_A_CPU = 16  # busy workers
_REPORT_SECONDS = 0.25
_PATIENCE_SECONDS = 5.0  # for the first workers to be ready together
_LOST = (RayActorError, ActorUnschedulableError, OutOfMemoryError, ObjectLostError)


@dataclass(eq=False)
class _Actor:
    handle: Any
    job: Any  # the call that the driver waits on; None while idle
    ready: bool = False


def first_workers(session: Session, sizing: Sizing, asked: int | None) -> int:
    """By default one a CPU, up to what the run can use; two, on a cluster that has yet to grow."""
    most = int(_MOST_A_CPU * session.cpus() / min(8 * sizing.cpus, 1))
    if asked and asked > most and session.is_embedded:
        raise DistmazeError(
            f"{asked} workers are too many for {session.cpus()} CPUs; ask for at most {most}, add machines, "
            "or use --serial, which takes any number"
        )
    return asked or min(session.cpus() or 2, sizing.most_workers)


class RayTeam:
    """Workers reserve what they use, so Ray places them, makes them wait their turn, and tells an autoscaler."""

    def __init__(self, session: Session, setup: Setup, start: Report, schedule: Schedule, sizing: Sizing) -> None:
        self._session, self._schedule, self._asked, self._sizing = session, schedule, setup.settings.run.workers, sizing
        self._report = replace(start, worker_state={})
        self._hosts: dict[type, Any] = {kind: ray.remote(kind) for kind in (remote.ServerHost, remote.WorkerHost)}
        self._settings, self._has_environments = setup.settings, setup.codes is None
        *code, parcel = session.parcel(partial(WorkerRole, setup))
        self._worker_parcel = *code, ray.put(parcel)  # sent once to each node
        self._made, self._losses, self._start_at = start.workers_made, 0, math.inf
        self._workers: list[_Actor] = []
        self._notices: list[str] = []
        self._nodes, self._copies = session.nodes(), sizing.copies(start.workers)
        # An embedded Ray is ours alone, so there workers may outnumber cores.
        shared = math.floor(1e3 * session.cpus() / start.workers) / 1e3 if session.is_embedded else 1
        self._cpus = min(sizing.cpus, shared)
        session.mention_waiting(start.workers * self._cpus, f"{start.workers} workers")
        self._server = self._new_server()

    def reports(self) -> Iterator[Report]:
        """Several a second, whatever state the cluster is in, until the run is over."""
        while self._report.state.steps < self._schedule.steps and not self._report.state.diverged:
            self._follow_cluster()
            jobs = [worker.job for worker in self._workers if worker.job]
            jobs += [] if self._server.ready else [self._server.job]
            ray.wait(jobs, timeout=_REPORT_SECONDS) if jobs else time.sleep(_REPORT_SECONDS)
            snapshots = self._hear_server()
            self._hear_workers()
            notices, self._notices = self._notices, []
            yield replace(
                self._report, snapshots=snapshots, copies=self._copies, workers_made=self._made, notices=notices
            )

    def close(self) -> None:
        if self._session.head_answers:
            if self._has_environments and (jobs := [one.job for one in self._workers if one.ready and one.job]):
                self._server.handle.do.remote("report", 0, 0)  # so that the workers stop, and close them
                ray.wait(jobs, num_returns=len(jobs), timeout=2)
            for actor in [*self._workers, self._server]:
                ray.kill(actor.handle)

    def _start(self, kind: Any, parcel: tuple[Any, ...], *arguments: Any, **options: Any) -> _Actor:
        handle = self._hosts[kind].options(enable_task_events=False, **self._session.actor_options, **options).remote()
        return _Actor(handle, handle.cast.remote(*parcel, *arguments))

    def _new_server(self) -> _Actor:
        """Beside the driver, and from the last state that the driver saw: Ray's own restart would begin afresh."""
        role = partial(ServerRole, self._settings, self._schedule, self._report, self._copies)
        here = NodeAffinitySchedulingStrategy(self._session.own_node, soft=False)
        return self._start(remote.ServerHost, self._session.parcel(role), num_cpus=0, scheduling_strategy=here)

    def _settled(self, actor: _Actor, timeout: float = 0) -> Any:
        """The result of the actor's job; None while it is not done."""
        if not (actor.job and ray.wait([actor.job], timeout=timeout)[0]):
            return None
        job, actor.job = actor.job, None
        try:
            result = fetch(job)
        except RayTaskError as error:
            cause = (
                error.cause
                if isinstance(error.cause, DistmazeError)
                else f"{type(error.cause).__name__}: {error.cause}"
            )
            raise DistmazeError(f"training failed: {cause}") from error
        actor.ready = True
        return result

    def _hear_server(self) -> list[Snapshot]:
        server = self._server
        try:
            if server.ready and not server.job:
                server.job = server.handle.do.remote("report", self._report.state.steps, self._copies)
            report = self._settled(server, _REPORT_SECONDS if server.ready else 0)
        except _LOST:
            self._lose(server, f"The server was lost; it starts again from step {self._report.state.steps:,}.")
            self._server = self._new_server()
            return []
        if report is None:
            return []
        if report.state.steps > self._report.state.steps:
            self._losses = 0
        self._report = replace(
            deepcopy(report), workers=self._report.workers
        )  # Ray's arrays are read-only, which numba would compile again for
        return self._report.snapshots

    def _hear_workers(self) -> None:
        waiting = {worker.job: worker for worker in self._workers if worker.job}
        for job in ray.wait(list(waiting), num_returns=len(waiting), timeout=0)[0] if waiting else []:
            try:
                self._settled(waiting[job])
            except _LOST:
                self._workers.remove(waiting[job])
                self._lose(waiting[job], "A worker was lost.")
        # A default run is over in less time than a process takes to start, so the first workers begin together.
        ready = sum(worker.ready for worker in self._workers)
        if (
            ready
            and (ready == len(self._workers) or ready != self._report.workers)
            and self._start_at > time.monotonic()
        ):
            patience = _PATIENCE_SECONDS * (12 if self._session.is_embedded else 1)  # there, all will come
            self._start_at = time.monotonic() + patience * (ready < len(self._workers))
        self._report.workers = ready
        if ready and time.monotonic() >= self._start_at:
            self._copies = self._sizing.copies(ready)
        if time.monotonic() >= self._start_at and self._server.ready:
            for worker in self._workers:
                if not worker.job:
                    worker.job = worker.handle.do.remote("serve", self._server.handle)

    def _lose(self, actor: _Actor, notice: str) -> None:
        self._notices.append(notice)
        self._losses += 1
        if self._losses > 20 + 3 * len(self._workers):
            raise DistmazeError("actors keep dying before they can train; check the nodes' free memory and Ray's logs")
        if self._session.head_answers:
            ray.kill(actor.handle)

    def _follow_cluster(self) -> None:
        nodes, before = self._session.nodes(), self._nodes
        self._notices += [f"Node {nodes[key].address} joined." for key in nodes.keys() - before.keys()]
        self._notices += [f"Node {before[key].address} left." for key in before.keys() - nodes.keys()]
        self._nodes, wanted = nodes, first_workers(self._session, self._sizing, self._asked)
        while len(self._workers) < wanted and self._session.head_answers:
            options = {"num_cpus": self._cpus, "scheduling_strategy": "SPREAD"}
            facts = self._made, self._sizing.copies(wanted)
            self._workers.append(self._start(remote.WorkerHost, self._worker_parcel, *facts, **options))
            self._made += 1
