"""How many workers a run can use, and how many copies each should step. docs/clusters.md gives the rule.

The server averages workers - 1 pushes into an update. So if those workers share one batch, an update has the same
steps at any number of workers, and comes that many times sooner. That holds until the server cannot keep up.
"""

import math
import time
from dataclasses import replace
from typing import NamedTuple

from distmaze.a3c.algorithm import Worker
from distmaze.a3c.setup import Setup
from distmaze.world.gym.tasks import GymTask

_SECONDS_A_PUSH, _SECONDS_A_WEIGHT = 2.5e-4, 2.5e-9  # of the server's time, as `python -m benchmarks server` measures
_LOAD = 0.5  # of the server; near 1, pushes queue


class Sizing(NamedTuple):
    batch: int  # copies
    splits: bool
    work: float  # seconds to make a push of the whole batch
    busy: float  # the share of that which is CPU time
    push: float  # seconds that the server should have for each

    @classmethod
    def measured(cls, setup: Setup) -> Sizing:
        learning = setup.settings.learning
        copies, slots = learning.environments, learning.t_max
        if isinstance(setup.task, GymTask):  # a whole push may take minutes
            copies, slots = min(copies, 4), min(slots, 5)
        small = setup.settings.changed({"learning.environments": copies, "learning.t_max": slots})
        worker, times = Worker(replace(setup, settings=small), 0), []
        for _ in range(3):
            began = time.perf_counter(), time.thread_time()
            worker.cycle(lambda *_: 0.0)
            times.append((time.perf_counter() - began[0], time.thread_time() - began[1]))
        wall, cpu = min(times)
        whole = wall * learning.environments * learning.t_max / (copies * slots)
        push = (_SECONDS_A_PUSH + _SECONDS_A_WEIGHT * setup.architecture.size) / _LOAD
        return cls(learning.environments, learning.split, whole, cpu / wall, push)

    @property
    def cpus(self) -> float:
        """What a worker reserves: a CPU, or a fraction where its environments mostly wait."""
        return 1.0 if self.busy > 0.5 else 2.0 ** max(math.ceil(math.log2(2 * self.busy + 1e-9)), -5)

    @property
    def most_workers(self) -> int:
        """Past this, the server or the batch is what limits the run."""
        served = self.work / self.push
        return max(2, int(min(1 + math.sqrt(served), 1 + self.batch) if self.splits else 1 + served))

    def copies(self, workers: int) -> int:
        """A share of the batch, but enough work that the server can take every worker's push meanwhile."""
        enough = math.ceil(self.batch * self.push * (workers - 1) / self.work)
        return min(max(round(self.batch / max(workers - 1, 1)), enough, 1), self.batch) if self.splits else self.batch

    def batches(self, workers: int) -> float:
        """In one update."""
        return max(workers - 1, 1) * self.copies(workers) / self.batch
