"""Which actions can be chosen where."""

import numpy as np

from distmaze.agents.parts.part import Part


class Offers(Part):
    """The actions on offer, with a row for each observation or state. They are the task's, and are not learned."""

    def __init__(self, offered: np.ndarray) -> None:
        self.offered = offered.copy()  # [rows, actions] whether each can be chosen
        self.count = offered.sum(axis=1, dtype=np.uint32)  # [rows]
        self.listed = np.argsort(~offered, axis=1, kind="stable").astype(np.uint32)  # the offered actions come first

    def change(self, row: int, offered: np.ndarray) -> None:
        """From now on, `offered` [actions] says what can be chosen in this row."""
        count = 0
        for action in range(len(offered)):
            self.offered[row, action] = offered[action]
            if offered[action]:
                self.listed[row, count] = action
                count += 1
        self.count[row] = count

    def uniform_policy(self) -> np.ndarray:
        """[rows, actions] equal probabilities for the offered actions."""
        return self.offered / self.count[:, None]

    def masked(self, values: np.ndarray) -> np.ndarray:
        """A copy of `values` [rows, actions], with -inf for the actions that are not offered."""
        return np.where(self.offered, values, -np.inf)
