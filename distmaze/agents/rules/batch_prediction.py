"""Batch updating (Sutton & Barto 2018, section 6.3): all experience so far is replayed until the values settle.

The values then solve, for each observation s:  V(s) = the mean of the targets of all visits to s.
"""

import numpy as np

from distmaze.agents.parts.batch_targets import BatchTargets
from distmaze.agents.parts.steps import Episode
from distmaze.agents.prediction import PredictionRule

_STEPS_AT_ONCE = 100_000


class BatchTD(PredictionRule):
    """A visit's target is r + discount * V(s')."""

    name = "batch_td"
    unused = ("step_size", "step_decay", "offline")
    steps_at_once = _STEPS_AT_ONCE

    def start(self) -> None:
        """Begin with no targets."""
        super().start()
        self.targets = BatchTargets(self.observations, _STEPS_AT_ONCE + 2 * self.time_limit)

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Keep this step's target."""
        self.targets.add(seen, reward, 0.0 if ended else self.discount, following)

    def after_steps(self) -> None:
        """Make room for more targets."""
        self.targets.sum_up()

    def table_of_estimates(self) -> np.ndarray:
        """The values at which the batch settles."""
        return self.targets.settle(self.v)


class BatchMonteCarlo(PredictionRule):
    """A visit's target is its return. One that a time limit cuts short ends with V(s')."""

    name = "batch_mc"
    unused = ("step_size", "step_decay", "offline")
    steps_at_once = _STEPS_AT_ONCE

    def start(self) -> None:
        """Begin with no targets."""
        super().start()
        self.targets = BatchTargets(self.observations, _STEPS_AT_ONCE + 2 * self.time_limit)
        self.episode = Episode(self.time_limit)

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Keep the step until the episode ends."""
        self.episode.append(seen, action, reward, following, ended)

    def end_episode(self) -> None:
        """Keep each step's target."""
        episode = self.episode
        rewards = 0.0
        weight_of_last = 0.0 if episode.ended else 1.0
        for step in range(episode.length - 1, -1, -1):
            rewards = episode.reward[step] + self.discount * rewards
            weight_of_last *= self.discount
            self.targets.add(episode.seen[step], rewards, weight_of_last, episode.following)
        episode.clear()

    def after_steps(self) -> None:
        """Make room for more targets."""
        self.targets.sum_up()

    def table_of_estimates(self) -> np.ndarray:
        """The values at which the batch settles."""
        return self.targets.settle(self.v)
