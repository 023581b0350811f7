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

# The server's time for a push, as `python -m benchmarks server` measures it.
_SECONDS_PER_PUSH = 2.5e-4
_SECONDS_PER_WEIGHT = 2.5e-9
_LOAD = 0.5  # of the server; near 1, pushes queue


class Sizing(NamedTuple):
    """The measured cost of a run's batch, and what follows from it."""

    batch: int  # copies
    splits: bool  # whether the workers share the batch
    batch_seconds: float  # to make a push of the whole batch
    cpu_share: float  # the share of that which is CPU time
    push_seconds: float  # that the server should have for each push

    @classmethod
    def measured(cls, setup: Setup) -> Sizing:
        """Time a few cycles of one worker."""
        learning = setup.settings.learning
        copies = learning.environments
        slots = learning.t_max
        if isinstance(setup.task, GymTask):  # a whole push may take minutes
            copies = min(copies, 4)
            slots = min(slots, 5)
        sample = setup.settings.changed({"learning.environments": copies, "learning.t_max": slots})
        worker = Worker(replace(setup, settings=sample), 0)
        seconds, cpu_seconds = min(_time_cycle(worker) for _ in range(3))
        return cls(
            batch=learning.environments,
            splits=learning.split,
            batch_seconds=seconds * learning.environments * learning.t_max / (copies * slots),
            cpu_share=cpu_seconds / seconds,
            push_seconds=(_SECONDS_PER_PUSH + _SECONDS_PER_WEIGHT * setup.architecture.size) / _LOAD,
        )

    @property
    def cpus(self) -> float:
        """What a worker reserves: a CPU or, where its environments mostly wait, a fraction from 1/2 to 1/32."""
        if self.cpu_share > 0.5:
            return 1.0
        exponent = math.ceil(math.log2(2 * self.cpu_share + 1e-9))
        return 2.0 ** max(exponent, -5)

    @property
    def most_workers(self) -> int:
        """Past this, the server or the batch is what limits the run."""
        pushes_per_batch = self.batch_seconds / self.push_seconds  # that the server can take meanwhile
        others = min(math.sqrt(pushes_per_batch), self.batch) if self.splits else pushes_per_batch
        return max(2, int(1 + others))

    def copies(self, workers: int) -> int:
        """Each worker's share of the batch, but enough work that the server can take the others' pushes meanwhile."""
        if not self.splits:
            return self.batch
        even_share = round(self.batch / max(workers - 1, 1))
        enough = math.ceil(self.batch * self.push_seconds * (workers - 1) / self.batch_seconds)
        return min(max(even_share, enough, 1), self.batch)

    def batches(self, workers: int) -> float:
        """How many batches go into one update."""
        return max(workers - 1, 1) * self.copies(workers) / self.batch


def _time_cycle(worker: Worker) -> tuple[float, float]:
    """The seconds that one cycle takes with no server: by the clock, and of CPU time."""
    began = time.perf_counter()
    cpu_began = time.thread_time()
    worker.cycle(lambda *_: 0.0)
    return time.perf_counter() - began, time.thread_time() - cpu_began
