"""The server and the workers as Ray actors. Workers push straight to the server; the driver only watches."""

import struct
import time
from dataclasses import replace
from typing import Any

import numpy as np
import ray
from ray.exceptions import ActorDiedError, ActorUnavailableError

from distmaze.a3c.algorithm import Server, Worker
from distmaze.a3c.reports import Report, Schedule, Snapshot
from distmaze.a3c.rollout import TOTALS
from distmaze.a3c.serial import compile_kernels
from distmaze.a3c.setup import Setup
from distmaze.jit import one_thread
from distmaze.settings import Settings

# A push: the worker's number, the push's number, its weights' version; then its totals, gradient and visits.
PUSH_HEADER = struct.Struct("qqd")
# A reply: the version, and the copies that a worker should step; then the weights. It is empty once the run is over.
_REPLY_HEADER = struct.Struct("dddq")


class ServerRole:
    """The parameter server. A message is one `bytes`, which Ray carries faster than arrays or several arguments."""

    def __init__(self, settings: Settings, schedule: Schedule, start: Report, copies: int) -> None:
        self._server = Server(settings, start.state)
        self._schedule = schedule
        self._copies = copies  # of the environment, for each worker; 0 tells the workers to stop

        # A push is unpacked into these.
        self._gradient = np.zeros_like(start.state.weights)
        self._totals = np.zeros((), TOTALS)
        self._version = np.zeros(3)
        self._no_weights = self._gradient[:0]  # the reply reads the weights in place, so none are copied out
        self._apply(Server(settings, start.state), b"")  # compile on a spare server, before the clock starts

        self._steps = float(start.state.steps)
        self._next_point = schedule.next_mark(start.state.steps)
        self._seconds = start.seconds
        self._began = 0.0
        self._snapshots: list[Snapshot] = []
        self._last_push_of: dict[int, int] = {}
        self._host_of: dict[int, str] = {}
        self._steps_by_host = dict(start.steps_by_host)

    def enrol(self, worker: int, host: str) -> bytes:
        """Register a worker, and reply with its first weights. The first to enrol starts the clock."""
        self._host_of[worker] = host
        if not self._began:
            self._began = time.perf_counter() - self._seconds
        return self._reply()

    def push(self, message: bytes) -> bytes:
        """Apply a worker's push, and reply with the weights. One that is sent again is not applied again."""
        worker, number, pushes_seen = PUSH_HEADER.unpack_from(message)
        is_repeat = number <= self._last_push_of.get(worker, 0)
        if is_repeat or self._steps >= self._schedule.steps:
            return self._reply()
        self._last_push_of[worker] = number

        gradient_at = PUSH_HEADER.size + self._totals.nbytes
        visits_at = gradient_at + self._gradient.nbytes
        self._version[0] = pushes_seen
        self._totals[()] = np.frombuffer(message, TOTALS, 1, PUSH_HEADER.size)[0]
        self._gradient[:] = np.frombuffer(message, np.float32, len(self._gradient), gradient_at)
        self._steps = self._apply(self._server, message[visits_at:])

        self._seconds = time.perf_counter() - self._began
        host = self._host_of[worker]
        self._steps_by_host[host] = self._steps_by_host.get(host, 0) + int(self._totals["steps"])
        if self._next_point <= self._steps < np.inf:  # the steps are infinite once training has diverged
            self._snapshots.append(Snapshot.of(self._server.state, self._seconds))
            self._next_point = self._schedule.next_mark(self._steps)
        return self._reply()

    def report(self, recorded_steps: int, copies: int) -> Report:
        """Give the driver the state of training, and take from it the copies that each worker should step.

        Snapshots are kept until the driver has recorded them, in case a reply is lost.
        """
        self._copies = copies
        self._snapshots = [snapshot for snapshot in self._snapshots if snapshot.steps > recorded_steps]
        return Report(self._server.state, self._seconds, self._snapshots, steps_by_host=self._steps_by_host)

    def _apply(self, server: Server, packed_visits: bytes) -> float:
        actions = server.state.tries.shape[1]
        visits = np.frombuffer(packed_visits, np.uint32).reshape(-1, actions + 1)
        return server.push(self._gradient, self._totals, visits, self._version, self._no_weights)

    def _reply(self) -> bytes:
        if self._steps >= self._schedule.steps or not self._copies:
            return b""
        state = self._server.state
        return _REPLY_HEADER.pack(*state.version, self._copies) + state.weights.data


class WorkerRole:
    """An A3C worker whose pushes go to a `ServerRole`."""

    def __init__(self, setup: Setup, number: int, copies: int) -> None:
        self._setup = setup
        self._number = number
        self._pushes = 0
        self._workers_made = 0
        self._worker: Worker | None = None
        self._copies = 0
        compile_kernels(setup)
        self._worker_with(copies)

    def serve(self, server: Any) -> None:
        """Work until the run is over or the server dies. One push is in flight at most, which bounds the queue."""
        reply = b""

        def push(
            gradient: np.ndarray, totals: np.ndarray, visits: np.ndarray, version: np.ndarray, _: np.ndarray
        ) -> float:
            nonlocal reply
            self._pushes += 1
            header = PUSH_HEADER.pack(self._number, self._pushes, version[0])
            message = b"".join((header, totals.tobytes(), gradient.data, visits.tobytes()))
            reply = _ask(server.push, message)
            return 0.0

        with one_thread():
            reply = _ask(server.call_role, "enrol", self._number, ray.util.get_node_ip_address())
            while reply:
                *version, copies = _REPLY_HEADER.unpack_from(reply)
                worker = self._worker_with(copies)
                worker.version[:] = version
                worker.weights[:] = np.frombuffer(reply, np.float32, offset=_REPLY_HEADER.size)
                worker.cycle(push)
        self._worker = None  # which closes its environments

    def _worker_with(self, copies: int) -> Worker:
        """A worker that steps about this many copies. A new one restarts its episodes, so a small change is ignored."""
        if self._worker is None or abs(copies - self._copies) > 0.2 * copies:
            settings = self._setup.settings.changed({"learning.environments": copies})
            stream_number = self._number + self._workers_made * 2**20  # so that no random stream is used twice
            self._worker = Worker(replace(self._setup, settings=settings), stream_number)
            self._copies = copies
            self._workers_made += 1
        return self._worker


def _ask(method: Any, *arguments: Any) -> bytes:
    """Call one of the server's methods until it answers. The reply is empty if the server has died."""
    while True:
        try:
            return ray.get(method.remote(*arguments))
        except ActorUnavailableError:  # the link is down, and may come back
            time.sleep(0.2)
        except ActorDiedError:
            return b""
