"""The targets of all visits so far, for batch updating."""

import numpy as np
from scipy import sparse

from distmaze.agents.parts.part import Part
from distmaze.errors import DistmazeError

_MOST_SWEEPS = 100_000
_SETTLED = 1e-11  # a change of this share of the largest value


class BatchTargets(Part):
    """Each visit's target has the form reward + weight * V(other), so only the sums of those terms are kept.

    Compiled code lists up to `room` new targets, and `sum_up` then adds them to the sums.
    """

    def __init__(self, observations: int, room: int) -> None:
        self.count = 0
        self.seen = np.zeros(room, np.uint32)
        self.reward = np.zeros(room)
        self.weight = np.zeros(room)
        self.other = np.zeros(room, np.uint32)

        self.visits = np.zeros(observations)
        self.summed_rewards = np.zeros(observations)
        self.summed_weights = sparse.csr_array((observations, observations))

    def add(self, seen: int, reward: float, weight: float, other: int) -> None:
        """List a visit to `seen` whose target is reward + weight * V(other)."""
        self.seen[self.count] = seen
        self.reward[self.count] = reward
        self.weight[self.count] = weight
        self.other[self.count] = other
        self.count += 1

    def sum_up(self) -> None:
        """Add the listed targets to the sums, and empty the list."""
        listed = slice(self.count)
        seen = self.seen[listed]
        observations = len(self.visits)
        self.visits += np.bincount(seen, minlength=observations)
        self.summed_rewards += np.bincount(seen, self.reward[listed], observations)
        weights = sparse.csr_array((self.weight[listed], (seen, self.other[listed])), self.summed_weights.shape)
        self.summed_weights += weights
        self.count = 0

    def settle(self, values: np.ndarray) -> np.ndarray:
        """Update `values` until each is the mean of its targets, and return a copy.

        Any small step size leads to the same values. One over the number of visits gets there fastest.
        """
        for _ in range(_MOST_SWEEPS):
            summed_targets = self.summed_rewards + self.summed_weights @ values
            change = (summed_targets - self.visits * values) / np.maximum(self.visits, 1)
            values += change
            if np.abs(change).max() <= _SETTLED * np.abs(values).max():
                return values.copy()
        raise DistmazeError("the batch values do not settle; lower tabular.discount")
