"""What a task demands of a learner, in a few numbers from which default settings follow.

They are found with rewards in units of the largest, so a task in other units has the very same.
"""

from typing import NamedTuple

import numpy as np

from distmaze.world.exact import solver
from distmaze.world.exact.references import exceeds
from distmaze.world.model import Model

_SHORTEST_HORIZON = 10
_GOOD_ENOUGH = 0.99
_EASY_OBSERVATIONS, _EASY_DISTANCE = 64, 6


class Values(NamedTuple):
    """Of the best policy at some discount, in units of the largest reward."""

    reward: float  # per episode
    size: float  # the largest value, of either sign, that it meets
    highest: float  # over all states


class Demands:
    def __init__(self, model: Model, floor: float) -> None:
        self.unit = float(np.abs(model.reward).max()) or 1.0
        scaled = (model.reward / self.unit).astype(np.float32).astype(float)
        self._model = model = model._replace(reward=scaled).showing(np.arange(model.states))
        self._values: dict[float, Values] = {}
        best, self.length, events = solver.shortest_optimum(model)
        self.distance = round(self.length / max(events, 1), 3)  # steps from one reward or ending to the next
        self.penalised = bool(scaled.min() < 0)

        floor, self.horizon, self.easy = floor / self.unit, _SHORTEST_HORIZON, True
        if not exceeds(best, floor + 1e-6 * abs(floor)):
            return
        # The horizon is 1 / (1 - discount): the shortest at which discounting does not change what is best.
        scores: dict[int, float] = {}
        horizon = max(_SHORTEST_HORIZON, round(self.distance))
        while not scores or (max(scores.values()) < _GOOD_ENOUGH and horizon <= 4 * model.steps):
            scores[horizon] = (self.values(1 - 1 / horizon).reward - floor) / (best - floor)
            horizon *= 2
        self.horizon = min(key for key, score in scores.items() if score >= max(scores.values()) - 0.01)
        self.easy = model.states <= _EASY_OBSERVATIONS and self.distance <= _EASY_DISTANCE
        self.easy = self.easy and self._after_one_improvement() - floor >= _GOOD_ENOUGH * (best - floor)

    @property
    def discount(self) -> float:
        return 1 - 1 / self.horizon

    def action_values(self, discount: float) -> np.ndarray:
        """[states, actions] of the best agent that sees the true state, with no time limit."""
        sweeps = min(round(8 / max(1 - discount, 1e-9)), 32 * self._model.steps)
        return solver.optimum(self._model._replace(steps=sweeps), discount)[1]

    def values(self, discount: float) -> Values:
        if discount not in self._values:
            q = self.action_values(discount)
            reward, visits = solver.follow(self._model, solver.greedy(q, 1e-12))
            size = np.abs(q.max(axis=1))[visits >= min(1e-3, visits.max())].max()
            self._values[discount] = Values(reward, float(size) or 1.0, float(q.max()))
        return self._values[discount]

    def reward_scale(self, discount: float, largest_value: float) -> float:
        """What rewards must be multiplied by for the best policy to meet values of up to that size."""
        return rounded(largest_value / self.values(discount).size) / self.unit

    def _after_one_improvement(self) -> float:
        """The reward of acting greedily on the values of random behaviour: if that is best, nothing need be sought."""
        model, values = self._model, np.zeros(self._model.states)
        uniform = model.uniform_policy()
        for _ in range(8 * self.horizon):
            gains = model.chance * (model.reward + self.discount * ~model.ends * values[model.state])
            q = np.add.reduceat(gains, model.first[:-1].astype(int))[:-1].reshape(model.states, -1)
            values = (q * uniform).sum(axis=1)
        return solver.follow(model, solver.greedy(q, 1e-9))[0]


def rounded(value: float) -> float:
    """To three digits, so that a derived setting is easy to read and to type."""
    return float(f"{value:.3g}")
