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
    """What a task demands of a learner.

    Attributes:
        unit: The size of the largest reward.
        length: The steps of an optimal episode.
        distance: The optimal agent's steps from one reward or ending to the next.
        penalised: Whether any reward is negative.
        horizon: 1 / (1 - discount), for the least discount that does not change what is best.
        easy: Whether the task is small, and needs no search for its rewards.
    """

    def __init__(self, model: Model, floor: float) -> None:
        self.unit = float(np.abs(model.reward).max()) or 1.0
        scaled = (model.reward / self.unit).astype(np.float32).astype(float)  # rounded, so the units leave no trace
        self._model = model._replace(reward=scaled).showing(np.arange(model.states))
        self._values: dict[float, Values] = {}
        best = solver.shortest_optimum(self._model)
        self.length = best.length
        self.distance = round(best.length / max(best.events, 1), 3)
        self.penalised = bool(scaled.min() < 0)

        floor = floor / self.unit
        self.horizon = _SHORTEST_HORIZON
        self.easy = True
        if exceeds(best.reward, floor + 1e-6 * abs(floor)):  # else there is nothing to learn
            self.horizon = self._shortest_good_horizon(floor, best.reward)
            self.easy = self._is_easy(floor, best.reward)

    def _shortest_good_horizon(self, floor: float, best: float) -> int:
        scores: dict[int, float] = {}
        horizon = max(_SHORTEST_HORIZON, round(self.distance))
        while True:
            reward = self.values(1 - 1 / horizon).reward
            scores[horizon] = (reward - floor) / (best - floor)
            horizon *= 2
            top_score = max(scores.values())
            if top_score >= _GOOD_ENOUGH or horizon > 4 * self._model.steps:
                return min(tried for tried, score in scores.items() if score >= top_score - 0.01)

    def _is_easy(self, floor: float, best: float) -> bool:
        if self._model.states > _EASY_OBSERVATIONS or self.distance > _EASY_DISTANCE:
            return False
        return self._after_one_improvement() - floor >= _GOOD_ENOUGH * (best - floor)

    @property
    def discount(self) -> float:
        """The discount that goes with `horizon`."""
        return 1 - 1 / self.horizon

    def action_values(self, discount: float) -> np.ndarray:
        """[states, actions] of the best agent that sees the true state, with no time limit."""
        sweeps = min(round(8 / max(1 - discount, 1e-9)), 32 * self._model.steps)
        _, q = solver.optimum(self._model._replace(steps=sweeps), discount)
        return q

    def values(self, discount: float) -> Values:
        """What the best policy at this discount earns, and how large its values are."""
        if discount not in self._values:
            q = self.action_values(discount)
            reward, visits = solver.follow(self._model, solver.greedy(q, 1e-12))
            is_visited = visits >= min(1e-3, visits.max())
            size = np.abs(q.max(axis=1))[is_visited].max()
            self._values[discount] = Values(reward, float(size) or 1.0, float(q.max()))
        return self._values[discount]

    def reward_scale(self, discount: float, largest_value: float) -> float:
        """What rewards must be multiplied by for the best policy to meet values of up to that size."""
        return rounded(largest_value / self.values(discount).size) / self.unit

    def _after_one_improvement(self) -> float:
        """The reward of acting greedily on the values of random behaviour: if that is best, nothing need be sought."""
        model = self._model
        uniform = model.uniform_policy()
        values = np.zeros(model.states)
        for _ in range(8 * self.horizon):
            by_outcome = model.chance * (model.reward + self.discount * ~model.ends * values[model.state])
            by_row = np.add.reduceat(by_outcome, model.first[:-1].astype(int))
            q = by_row[: model.start_row].reshape(model.states, -1)
            values = (q * uniform).sum(axis=1)
        reward, _ = solver.follow(model, solver.greedy(q, 1e-9))
        return reward


def rounded(value: float) -> float:
    """To three digits, so that a derived setting is easy to read and to type."""
    return float(f"{value:.3g}")
