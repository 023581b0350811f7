"""SR-TD (Dayan 1993; Russek et al. 2017): a successor matrix M over states, and weights w, both learned by TD.

    V(s) = M(s, .) . w
    M(s, .) += successor_rate * (1[s] + discount * M(s', .) - M(s, .))
    w += step_size * (r + discount * V(s') - V(s)) * M(s, .) / |M(s, .)|^2

Dividing by |M(s, .)|^2 makes V(s) move by `step_size` of the error. After an ending, M(s', .) and V(s') count as 0.
To choose, it looks one step ahead in a learned model: Q(s, a) = R(s, a) + discount * E[V(s')].
"""

import numpy as np

from distmaze.agents.control import ControlRule
from distmaze.agents.defaults import ConstantParameters
from distmaze.agents.options import counted_step_size, fade_all
from distmaze.agents.parts.successors import (
    SUCCESSOR_DISCOUNT,
    SUCCESSOR_RATE,
    add_scaled,
    dot,
    look_one_step_ahead,
    move_successors,
    successor_maps,
)
from distmaze.agents.parts.world_model import KNOWN_MODEL, MODEL_RATE, WorldModel


class SuccessorTD(ControlRule):
    """Adapts at once to a change of reward, but to a change of route only by walking it."""

    name = "sr_td"
    successor_rate = SUCCESSOR_RATE
    discount = SUCCESSOR_DISCOUNT
    model_rate = MODEL_RATE
    known_model = KNOWN_MODEL

    unused = ("initial_value", "forgetting_unchosen")
    fitted = ("step_size", "beta", "successor_rate", "discount")
    defaults = ConstantParameters(softmax=False, sample_efficiency=50)

    def start(self) -> None:
        """M begins as the identity, and w as zeros."""
        super().start()
        states = len(self.q.values)
        self.require(8 * states**2)
        self.model = WorldModel(self)
        self.successors = np.eye(states)
        self.weights = np.zeros(states)
        self.value_updates = np.zeros(states)

    def value(self, state: int) -> float:
        """V(s) = M(s, .) . w"""
        return dot(self.successors[state], self.weights)

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Update the model, then M, then w."""
        self.model.learn(seen, action, reward, following, ended, self.model_rate)
        move_successors(self.successors, seen, following, 0.0 if ended else self.discount, self.successor_rate)

        future = 0.0 if ended else self.value(following)
        error = reward + self.discount * future - self.value(seen)
        step_size = counted_step_size(self.value_updates, seen, self.step_size, self.step_decay, 1.0)
        features = self.successors[seen]
        add_scaled(self.weights, step_size * self.asymmetric(error) / dot(features, features), features)

    def refresh(self, seen: int) -> None:
        """Work out Q(s, .) for a choice."""
        look_one_step_ahead(self.q, seen, self.model, self.successors, self.weights, self.discount)

    def forget(self, keep: float) -> None:
        """The rewards and the weights fade. M does not."""
        fade_all(self.model.rewards, keep)
        fade_all(self.weights, keep)

    def reported_value(self, seen: int, action: int) -> float:
        """Its prediction error is about states."""
        return self.value(seen)

    def reported_future(self, following: int) -> float:
        """V(s')."""
        return self.value(following)

    def table_of_estimates(self) -> np.ndarray:
        """Q for all states."""
        return self.q.offers.masked(self.model.action_values(self.successors @ self.weights, self.discount))

    def learned_maps(self) -> dict[str, np.ndarray]:
        """Successor fields and eigenvectors."""
        return successor_maps(self.successors)

    def enter_task(self) -> None:
        """Take the task's model, if it is known."""
        self.model.enter_task(self, self.known_model)
        super().enter_task()
