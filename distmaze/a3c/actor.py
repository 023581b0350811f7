"""What acting in a finite task and acting in a Gymnasium environment have in common."""

from abc import ABC, abstractmethod

import numpy as np

from distmaze.a3c.network import Architecture, level_of
from distmaze.a3c.rollout import new_rollout


class Actor(ABC):
    """Fills a rollout. What it carries from one rollout to the next is in `state`."""

    def __init__(
        self,
        architecture: Architecture,
        slots: int,
        copies: int,
        distinct_inputs: int | None,
        offered: np.ndarray | None = None,
    ) -> None:
        self.input_rows, output_rows = rows_needed(architecture, slots, copies, distinct_inputs)
        self.network = architecture.allocate(self.input_rows, output_rows, offered)
        self.rollout = new_rollout(slots, copies, architecture.memory > 0)
        self.shown = self.network.outputs.shown
        self.state: dict[str, np.ndarray] = {}
        if self.network.memory:
            recurrence = self.network.memory.recurrence
            fed = level_of(recurrence.activity, recurrence.plan, 0, output_rows).reshape(slots + 1, copies, -1)
            self._first_fed = fed[0]  # the recurrent layer's input in a rollout's first slot
            self.state["memory"] = fed[-1]

    @abstractmethod
    def act(self, weights: np.ndarray) -> int:
        """Act for t_max slots; returns the number of the dense layers' rows in use."""

    def _recall(self, in_episode: np.ndarray) -> None:
        """Start the rollout from the memory that the last one left."""
        np.multiply(self.state["memory"], in_episode[:, None], out=self._first_fed)


def rows_needed(architecture: Architecture, slots: int, copies: int, distinct_inputs: int | None) -> tuple[int, int]:
    """Rows of the dense layers, and rows of outputs."""
    all_slots = (slots + 1) * copies
    input_rows = min(all_slots, distinct_inputs or all_slots)
    output_rows = all_slots if architecture.memory else input_rows
    return input_rows, output_rows
