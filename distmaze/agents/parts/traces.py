"""Eligibility traces (Sutton & Barto 2018, chapter 12)."""

import numpy as np

from distmaze.agents.parameters import Parameter
from distmaze.agents.parts.part import Part

TRACE_DECAY = Parameter(0.7, 0, 1)  # lambda
_NEGLIGIBLE = 1e-9  # times the step size


class Traces(Part):
    """A trace e for each cell of a table. A trace includes the step size of the visit that laid it.

    Only the cells that have a trace are listed and updated, so the cost of a step does not grow with the table.
    """

    def __init__(self, cells: int) -> None:
        self.strength = np.zeros(cells)  # zero where there is no trace
        self.listed = np.zeros(cells, np.uint32)
        self.count = 0

    def __getitem__(self, cell: int) -> float:
        return self.strength[cell]

    def __setitem__(self, cell: int, strength: float) -> None:
        if self.strength[cell] == 0:
            self.listed[self.count] = cell
            self.count += 1
        self.strength[cell] = strength

    def apply_and_decay(self, table: np.ndarray, error: float, decay: float, step_size: float) -> None:
        """For every cell: table += error * e, and then e *= decay. Traces far below `step_size` are dropped."""
        values = table.reshape(table.size)
        kept = np.uint64(0)
        for place in range(self.count):
            cell = self.listed[place]
            values[cell] += error * self.strength[cell]
            decayed = self.strength[cell] * decay
            is_kept = abs(decayed) > _NEGLIGIBLE * step_size
            self.strength[cell] = decayed if is_kept else 0.0
            self.listed[kept] = cell
            kept += np.uint64(is_kept)
        self.count = int(np.int64(kept))

    def clear(self) -> None:
        """Set every trace to zero."""
        for place in range(self.count):
            self.strength[self.listed[place]] = 0
        self.count = 0
