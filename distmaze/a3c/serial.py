"""Workers and server in one process. The workers take turns, so staleness is workers - 1."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from distmaze.a3c.algorithm import Server, Worker
from distmaze.a3c.ledger import ServerState
from distmaze.a3c.reports import Report, Schedule, Snapshot
from distmaze.a3c.setup import Setup

_REPORT_SECONDS = 0.1


class SerialTeam:
    """A server and its workers, which start from `state`. Workers are numbered from `first_number`."""

    def __init__(self, setup: Setup, state: ServerState, workers: int, first_number: int = 0) -> None:
        self.server = Server(setup.settings, state)
        self.workers = [Worker(setup, first_number + turn) for turn in range(workers)]
        for worker in self.workers:
            worker.weights[:] = state.weights
            worker.version[:] = state.version

    def advance(self, steps: int, most_pushes: int = 2**62) -> int:
        """Train until the run has `steps` steps or diverges; returns the number of pushes made."""
        state, push, workers = self.server.state, self.server.push, self.workers
        earlier_pushes = int(state.ledger["pushes"] + state.ledger["refused"])
        done = float(state.steps)
        pushes = 0
        while done < steps and pushes < most_pushes:
            turn = (earlier_pushes + pushes) % len(workers)
            done = workers[turn].cycle(push)
            pushes += 1
        return pushes

    def arrays(self) -> dict[str, np.ndarray]:
        """The workers' live state: save it, or write into it, to go on bit for bit."""
        return {f"{turn}.{key}": array for turn, one in enumerate(self.workers) for key, array in one.state.items()}


def compile_kernels(setup: Setup) -> None:
    """Run a team too small to cost anything, so that compiling is over before the clock starts."""
    tiny = replace(setup, settings=setup.settings.changed({"learning.environments": 1, "learning.t_max": 1}))
    SerialTeam(tiny, tiny.server_state(), 1).advance(1, 1)


def train_serially(setup: Setup, start: Report, schedule: Schedule, workers: int) -> Iterator[Report]:
    """Reports at each point of the curve, and several times a second. Each is valid until the next."""
    team = SerialTeam(setup, start.state, workers, start.workers_made)
    state = team.server.state
    live = team.arrays()
    made = start.workers_made + workers
    stored = start.worker_state
    same_workers = f"{workers - 1}.weights" in stored and stored.keys() <= live.keys()
    if same_workers:
        made = start.workers_made
        for key, array in stored.items():  # what a checkpoint lacks keeps its first value
            live[key].flat[: array.size] = array.ravel()

    began = time.perf_counter() - start.seconds
    most_pushes = 4  # between two reports; it then follows the pace
    while state.steps < schedule.steps and not state.diverged:
        mark = schedule.next_mark(state.steps)
        before = time.perf_counter()
        pushes = team.advance(mark, most_pushes)
        now = time.perf_counter()
        most_pushes = int(pushes * _REPORT_SECONDS / (now - before)) + 1
        snapshots = [Snapshot.of(state, now - began)] if state.steps >= mark else []
        yield Report(state, now - began, snapshots, workers, workers_made=made, worker_state=live)
