"""Steps that a rule keeps until it can learn from them."""

import numpy as np

from distmaze.agents.parts.part import Part
from distmaze.world.returns import lambda_return


class HeldStep(Part):
    """The last step, for SARSA and its relatives, which learn from it once they know the next action."""

    def __init__(self) -> None:
        self.is_held = False
        self.seen = 0
        self.action = 0
        self.reward = 0.0
        self.following = 0
        self.ended = False

    def hold(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Keep a step, in place of the one before."""
        self.is_held = True
        self.seen = seen
        self.action = action
        self.reward = reward
        self.following = following
        self.ended = ended


class Episode(Part):
    """The steps of the episode so far, numbered from 0."""

    def __init__(self, time_limit: int) -> None:
        self.length = 0
        self.seen = np.zeros(time_limit, np.uint32)
        self.action = np.zeros(time_limit, np.uint32)
        self.reward = np.zeros(time_limit)
        self.returns = np.zeros(time_limit)  # filled by `find_returns`
        self.following = 0  # where the last step led
        self.ended = False  # and whether that was a true ending

    def append(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Add a step."""
        self.seen[self.length] = seen
        self.action[self.length] = action
        self.reward[self.length] = reward
        self.following = following
        self.ended = ended
        self.length += 1

    def clear(self) -> None:
        """Drop all the steps."""
        self.length = 0

    def return_from(self, first: int, discount: float, final_value: float) -> float:
        """The discounted sum of the rewards from step `first` on, and of `final_value` after the last."""
        total = final_value
        for step in range(self.length - 1, first - 1, -1):
            total = lambda_return(self.reward[np.uint64(step)], discount, 1.0, 0.0, total)
        return total

    def find_returns(self, discount: float, final_value: float) -> None:
        """Put `return_from` each step in `returns`."""
        total = final_value
        for step in range(self.length - 1, -1, -1):
            total = lambda_return(self.reward[step], discount, 1.0, 0.0, total)
            self.returns[step] = total


class FirstVisits(Part):
    """Tells the first visit of an episode to a cell of a table from the later ones."""

    def __init__(self, cells: int) -> None:
        self.episode = 1
        self.last_episode = np.zeros(cells, np.int64)  # in which each cell was visited

    def visit(self, cell: int) -> bool:
        """Note a visit, and return whether it is this episode's first."""
        is_first = self.last_episode[cell] != self.episode
        self.last_episode[cell] = self.episode
        return is_first

    def next_episode(self) -> None:
        """From now on, no cell counts as visited."""
        self.episode += 1
