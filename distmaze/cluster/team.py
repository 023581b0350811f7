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
from distmaze.cluster.session import PackagedCall, Session, fetch
from distmaze.errors import DistmazeError

_MAX_BUSY_WORKERS_PER_CPU = 16
_REPORT_SECONDS = 0.25
# How long the first workers wait for the others. On an embedded Ray all of them are sure to come.
_START_WAIT_SECONDS = 5.0
_EMBEDDED_START_WAIT_SECONDS = 60.0
_ACTOR_LOST = (RayActorError, ActorUnschedulableError, OutOfMemoryError, ObjectLostError)


@dataclass(eq=False)
class _Actor:
    handle: Any
    job: Any  # the call that the driver waits on; None while idle
    ready: bool = False  # whether its role has been created


def worker_count(session: Session, sizing: Sizing, asked: int | None) -> int:
    """The number `asked` for; else one per CPU, up to what the run can use, or two if there are no CPUs yet."""
    if not asked:
        return min(session.cpus() or 2, sizing.most_workers)
    load_per_worker = min(8 * sizing.cpus, 1)  # less than 1 only if its environments mostly wait
    most = int(_MAX_BUSY_WORKERS_PER_CPU * session.cpus() / load_per_worker)
    if asked > most and session.is_embedded:
        raise DistmazeError(
            f"{asked} workers are too many for {session.cpus()} CPUs; ask for at most {most}, add machines, "
            "or use --serial, which takes any number"
        )
    return asked


class RayTeam:
    """A server and its workers on Ray.

    Workers reserve the CPUs that they use, so Ray places them, makes them wait their turn, and tells an autoscaler.
    """

    def __init__(self, session: Session, setup: Setup, start: Report, schedule: Schedule, sizing: Sizing) -> None:
        self._session = session
        self._settings = setup.settings
        self._schedule = schedule
        self._sizing = sizing
        self._has_environments = setup.codes is None  # Gymnasium's, which must be closed
        self._report = replace(start, worker_state={})  # the latest from the server
        self._notices: list[str] = []
        self._nodes = session.nodes()
        self._copies = sizing.copies(start.workers)
        self._workers: list[_Actor] = []
        self._workers_made = start.workers_made
        self._actors_lost = 0  # since training last advanced
        self._start_time = math.inf  # at which the workers that are ready begin

        self._cpus_per_worker = sizing.cpus
        if session.is_embedded:  # it is ours alone, so workers may outnumber cores
            even_share = math.floor(1e3 * session.cpus() / start.workers) / 1e3
            self._cpus_per_worker = min(sizing.cpus, even_share)
        session.warn_if_waiting(start.workers * self._cpus_per_worker, f"{start.workers} workers")

        self._server_host: Any = ray.remote(remote.ServerHost)
        self._worker_host: Any = ray.remote(remote.WorkerHost)
        worker_role = session.package(partial(WorkerRole, setup))
        self._worker_role = worker_role._replace(pickled=ray.put(worker_role.pickled))  # sent once to each node
        self._server = self._new_server()

    def reports(self) -> Iterator[Report]:
        """Yield several reports per second, whatever state the cluster is in, until the run is over."""
        while self._report.state.steps < self._schedule.steps and not self._report.state.diverged:
            self._follow_cluster()
            self._wait_for_news()
            snapshots = self._poll_server()
            self._poll_workers()
            self._set_workers_going()
            notices = self._notices
            self._notices = []
            yield replace(
                self._report, snapshots=snapshots, copies=self._copies, workers_made=self._workers_made, notices=notices
            )

    def close(self) -> None:
        """End the server and the workers."""
        if not self._session.head_answers:
            return
        serving = [worker.job for worker in self._workers if worker.ready and worker.job]
        if self._has_environments and serving:
            # Told to step no copies, the workers stop and close their environments.
            self._server.handle.call_role.remote("report", 0, 0)
            ray.wait(serving, num_returns=len(serving), timeout=2)
        for actor in [*self._workers, self._server]:
            ray.kill(actor.handle)

    def _start_actor(self, host: Any, role: PackagedCall, *arguments: Any, **options: Any) -> _Actor:
        handle = host.options(enable_task_events=False, **self._session.actor_options, **options).remote()
        return _Actor(handle, handle.create_role.remote(*role, *arguments))

    def _new_server(self) -> _Actor:
        """Beside the driver, and from the last state that the driver saw: Ray's own restart would begin afresh."""
        role = self._session.package(partial(ServerRole, self._settings, self._schedule, self._report, self._copies))
        here = NodeAffinitySchedulingStrategy(self._session.own_node, soft=False)
        return self._start_actor(self._server_host, role, num_cpus=0, scheduling_strategy=here)

    def _new_worker(self, copies: int) -> _Actor:
        number = self._workers_made
        self._workers_made += 1
        options = {"num_cpus": self._cpus_per_worker, "scheduling_strategy": "SPREAD"}
        return self._start_actor(self._worker_host, self._worker_role, number, copies, **options)

    def _follow_cluster(self) -> None:
        """Note the nodes that have joined or left, and start any workers that are lacking."""
        nodes = self._session.nodes()
        for joined in nodes.keys() - self._nodes.keys():
            self._notices.append(f"Node {nodes[joined].address} joined.")
        for left in self._nodes.keys() - nodes.keys():
            self._notices.append(f"Node {self._nodes[left].address} left.")
        self._nodes = nodes

        wanted = worker_count(self._session, self._sizing, self._settings.run.workers)
        while len(self._workers) < wanted and self._session.head_answers:
            self._workers.append(self._new_worker(self._sizing.copies(wanted)))

    def _wait_for_news(self) -> None:
        """Pause until the next report is due, or an actor becomes ready or stops."""
        jobs = [worker.job for worker in self._workers if worker.job]
        if not self._server.ready:
            jobs.append(self._server.job)
        if jobs:
            ray.wait(jobs, timeout=_REPORT_SECONDS)
        else:
            time.sleep(_REPORT_SECONDS)

    def _collect(self, actor: _Actor, timeout: float = 0) -> Any:
        """The result of the actor's job; None while it is not done."""
        if not actor.job:
            return None
        done, _ = ray.wait([actor.job], timeout=timeout)
        if not done:
            return None
        actor.job = None
        try:
            result = fetch(done[0])
        except RayTaskError as error:
            kind = "" if isinstance(error.cause, DistmazeError) else f"{type(error.cause).__name__}: "
            raise DistmazeError(f"training failed: {kind}{error.cause}") from error
        actor.ready = True
        return result

    def _poll_server(self) -> list[Snapshot]:
        """Fetch the server's report, or replace the server if it is lost. Returns the new snapshots."""
        server = self._server
        steps = self._report.state.steps
        try:
            if server.ready and not server.job:
                server.job = server.handle.call_role.remote("report", steps, self._copies)
            report = self._collect(server, _REPORT_SECONDS if server.ready else 0)
        except _ACTOR_LOST:
            self._give_up_on(server, f"The server was lost; it starts again from step {steps:,}.")
            self._server = self._new_server()
            return []
        if report is None:
            return []
        if report.state.steps > steps:
            self._actors_lost = 0
        writable = deepcopy(report)  # Ray's arrays are read-only, and numba would compile again for those
        self._report = replace(writable, workers=self._report.workers)
        return self._report.snapshots

    def _poll_workers(self) -> None:
        """Note the workers that have become ready or have stopped, and drop those that are lost."""
        worker_of = {worker.job: worker for worker in self._workers if worker.job}
        if not worker_of:
            return
        done, _ = ray.wait(list(worker_of), num_returns=len(worker_of), timeout=0)
        for job in done:
            worker = worker_of[job]
            try:
                self._collect(worker)
            except _ACTOR_LOST:
                self._workers.remove(worker)
                self._give_up_on(worker, "A worker was lost.")

    def _set_workers_going(self) -> None:
        """A default run is over in less time than a process takes to start, so the first workers begin together."""
        ready = sum(worker.ready for worker in self._workers)
        if ready and time.monotonic() < self._start_time:
            if ready == len(self._workers):
                self._start_time = time.monotonic()
            elif ready != self._report.workers:  # each arrival renews the wait for the rest
                wait = _EMBEDDED_START_WAIT_SECONDS if self._session.is_embedded else _START_WAIT_SECONDS
                self._start_time = time.monotonic() + wait
        self._report.workers = ready
        if time.monotonic() < self._start_time:
            return
        if ready:
            self._copies = self._sizing.copies(ready)
        if self._server.ready:
            for worker in self._workers:
                if not worker.job:
                    worker.job = worker.handle.call_role.remote("serve", self._server.handle)

    def _give_up_on(self, actor: _Actor, notice: str) -> None:
        self._notices.append(notice)
        self._actors_lost += 1
        if self._actors_lost > 20 + 3 * len(self._workers):
            raise DistmazeError("actors keep dying before they can train; check the nodes' free memory and Ray's logs")
        if self._session.head_answers:
            ray.kill(actor.handle)
