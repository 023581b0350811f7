"""The server and the workers as Ray actors. Workers push straight to the server; the driver only looks on."""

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
    """A message is one `bytes`, which Ray carries faster than arrays or several arguments."""

    def __init__(self, settings: Settings, schedule: Schedule, start: Report, copies: int) -> None:
        self._server, self._schedule = Server(settings, start.state), schedule
        self._gradient, self._totals = np.zeros_like(start.state.weights), np.zeros((), TOTALS)
        self._version = np.zeros(3)
        self._no_weights = self._gradient[:0]  # the reply reads them in place
        self._take(Server(settings, start.state), b"")  # compile before the clock starts
        self._steps, self._mark = float(start.state.steps), schedule.next_mark(start.state.steps)
        self._seconds, self._began = start.seconds, 0.0
        self._copies = copies
        self._snapshots: list[Snapshot] = []
        self._last_push: dict[int, int] = {}
        self._host_of: dict[int, str] = {}
        self._steps_by_host = dict(start.steps_by_host)

    def enrol(self, worker: int, host: str) -> bytes:
        self._host_of[worker] = host
        self._began = self._began or time.perf_counter() - self._seconds
        return self._reply()

    def _reply(self) -> bytes:
        if self._steps >= self._schedule.steps or not self._copies:
            return b""
        state = self._server.state
        return _REPLY_HEADER.pack(*state.version, self._copies) + state.weights.data

    def _take(self, server: Server, packed_visits: bytes) -> float:
        columns = server.state.tries.shape[1] + 1
        visits = np.frombuffer(packed_visits, np.uint32).reshape(-1, columns)
        return server.push(self._gradient, self._totals, visits, self._version, self._no_weights)

    def push(self, message: bytes) -> bytes:
        """A worker numbers its pushes, so that one sent again is not applied again."""
        worker, number, self._version[0] = PUSH_HEADER.unpack_from(message)
        if number > self._last_push.get(worker, 0) and self._steps < self._schedule.steps:
            self._last_push[worker], host = number, self._host_of[worker]
            self._totals[()] = np.frombuffer(message, TOTALS, 1, PUSH_HEADER.size)[0]
            gradient_at = PUSH_HEADER.size + self._totals.nbytes
            self._gradient[:] = np.frombuffer(message, np.float32, len(self._gradient), gradient_at)
            self._steps = self._take(self._server, message[gradient_at + self._gradient.nbytes :])
            self._seconds = time.perf_counter() - self._began
            self._steps_by_host[host] = self._steps_by_host.get(host, 0) + int(self._totals["steps"])
            if self._mark <= self._steps < np.inf:
                self._snapshots.append(Snapshot.of(self._server.state, self._seconds))
                self._mark = self._schedule.next_mark(self._steps)
        return self._reply()

    def report(self, recorded_steps: int, copies: int) -> Report:
        """Snapshots are kept until the driver has recorded them, in case a reply is lost."""
        self._copies = copies
        self._snapshots = [snapshot for snapshot in self._snapshots if snapshot.steps > recorded_steps]
        return Report(self._server.state, self._seconds, self._snapshots, steps_by_host=self._steps_by_host)


class WorkerRole:
    def __init__(self, setup: Setup, number: int, copies: int) -> None:
        self._setup, self._number, self._pushes, self._made, self._copies = setup, number, 0, 0, 0
        compile_kernels(setup)
        self._resize(copies)

    def serve(self, server: Any) -> None:
        """Work until the run is over or the server dies. One push is in flight at most, which bounds the queue."""
        reply = b""

        def push(
            gradient: np.ndarray, totals: np.ndarray, visits: np.ndarray, version: np.ndarray, _: np.ndarray
        ) -> float:
            nonlocal reply
            self._pushes += 1
            header = PUSH_HEADER.pack(self._number, self._pushes, version[0])
            reply = _ask(server.push, b"".join((header, totals.tobytes(), gradient.data, visits.tobytes())))
            return 0.0

        with one_thread():
            reply = _ask(server.do, "enrol", self._number, ray.util.get_node_ip_address())
            while reply:
                *version, wanted = _REPLY_HEADER.unpack_from(reply)
                if abs(wanted - self._copies) > 0.2 * wanted:  # its episodes start again, so not for a small change
                    self._resize(wanted)
                self._worker.version[:] = version
                self._worker.weights[:] = np.frombuffer(reply, np.float32, offset=_REPLY_HEADER.size)
                self._worker.cycle(push)
        self._copies = 0
        vars(self).pop("_worker", None)  # which closes its environments

    def _resize(self, copies: int) -> None:
        settings = self._setup.settings.changed({"learning.environments": copies})
        self._worker = Worker(replace(self._setup, settings=settings), self._number + self._made * 2**20)
        self._copies, self._made = copies, self._made + 1


def _ask(method: Any, *arguments: Any) -> bytes:
    while True:
        try:
            return ray.get(method.remote(*arguments))
        except ActorUnavailableError:  # the link is down, and may come back
            time.sleep(0.2)
        except ActorDiedError:
            return b""
