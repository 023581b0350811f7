"""SR-MB (Russek et al. 2017): the successor matrix M is computed from a learned model and a cached policy.

    policy(s, .) += successor_rate * (1[a] - policy(s, .))
    P(s, s') = sum over a of policy(s, a) T(s' | s, a)
    M = (I - discount * P)^-1
    V(s) = M(s, .) . w
    w += step_size * (r + discount * V(s') - V(s)) * M(s, .) / |M(s, .)|^2

To choose, it looks one step ahead in the model: Q(s, a) = R(s, a) + discount * E[V(s')].

With `drop_blocked = 1`, P leaves out the steps that stay in a state, such as moves into a wall, and the others are
scaled up. Otherwise a habit of going where a new wall stands holds M there until the habit fades.
"""

import numpy as np

from distmaze.agents.control import ControlRule
from distmaze.agents.defaults import ConstantParameters
from distmaze.agents.options import counted_step_size, fade_all, move_towards_choice
from distmaze.agents.parameters import Parameter
from distmaze.agents.parts.successors import (
    SUCCESSOR_DISCOUNT,
    SUCCESSOR_RATE,
    add_scaled,
    dot,
    look_one_step_ahead,
    successor_maps,
)
from distmaze.agents.parts.world_model import KNOWN_MODEL, MODEL_RATE, NO_LINK, WorldModel

_NEVER = 1e-9  # a smaller probability of leaving a state may be rounding error
_NEGLIGIBLE = 1e-100


class SuccessorModelBased(ControlRule):
    """Adapts at once to a change of reward or of route, but only under the policy that it has lately followed."""

    name = "sr_mb"
    successor_rate = SUCCESSOR_RATE.with_default(0.1)
    drop_blocked = Parameter(0, 0, 1, optional=True, whole=True, constant=True)
    discount = SUCCESSOR_DISCOUNT.held_constant()
    model_rate = MODEL_RATE
    known_model = KNOWN_MODEL

    unused = ("initial_value", "forgetting_unchosen")
    fitted = ("step_size", "beta", "successor_rate", "discount")
    defaults = ConstantParameters(softmax=False, sample_efficiency=50)

    def start(self) -> None:
        """M begins as the identity, w as zeros, and the cached policy as uniform."""
        super().start()
        states = len(self.q.values)
        self.require(8 * states**2)
        self.model = WorldModel(self)
        self.policy = self.q.offers.uniform_policy()
        self.successors = np.eye(states)
        self.weights = np.zeros(states)
        self.value_updates = np.zeros(states)
        self.row_change = np.zeros(states)  # room for `update_successors` to work in

    def value(self, state: int) -> float:
        """V(s) = M(s, .) . w"""
        return dot(self.successors[state], self.weights)

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Update the model and the policy, then M, then w."""
        self.model.learn(seen, action, reward, following, ended, self.model_rate)
        move_towards_choice(self.policy[seen], action, self.successor_rate)
        self.update_successors(seen)

        future = 0.0 if ended else self.value(following)
        error = reward + self.discount * future - self.value(seen)
        step_size = counted_step_size(self.value_updates, seen, self.step_size, self.step_decay, 1.0)
        features = self.successors[seen]
        add_scaled(self.weights, step_size * self.asymmetric(error) / dot(features, features), features)

    def update_successors(self, seen: int) -> None:
        """Only row `seen` of P has changed, so the inverse changes by an outer product (Sherman and Morrison)."""
        model, matrix, change = self.model, self.successors, self.row_change

        # change = discount * (new row - old row) M. By the definition of M, the old row gave M(seen, .) - 1[seen].
        for column in range(len(change)):
            change[column] = (column == seen) - matrix[seen, column]
        stay_scale, leave_scale = self.scales_of_steps(seen)
        for action in range(self.actions):
            link = model.first_link[seen, action]
            while link != NO_LINK:
                target = model.link_target[link]
                scale = stay_scale if target == seen else leave_scale
                chance = self.policy[seen, action] * model.link_chance[link] * scale
                add_scaled(change, self.discount * chance, matrix[target])
                link = model.next_link[link]

        for row in range(len(change)):
            share = matrix[row, seen] / (1 - change[seen])
            if abs(share) > _NEGLIGIBLE:
                add_scaled(matrix[row], share, change)

    def scales_of_steps(self, state: int) -> tuple[float, float]:
        """For `drop_blocked`: the factors in P for the steps that stay in a state, and for those that leave."""
        if not self.drop_blocked:
            return 1.0, 1.0
        leaving = 0.0
        for action in range(self.actions):
            link = self.model.find_link(state, action, state)
            staying = 0.0 if link == NO_LINK else self.model.link_chance[link]
            leaving += self.policy[state, action] * (1 - staying)
        if leaving > _NEVER:
            return 0.0, 1 / leaving
        return 1.0, 1.0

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
        """The model or the discount may be new, so M is computed afresh."""
        self.model.enter_task(self, self.known_model)
        super().enter_task()
        if self.model.listed_count == 0:
            return
        states = len(self.successors)
        steps = self.model.transitions().multiply(self.policy.reshape(-1, 1)).tocoo()
        origin = steps.row // self.actions
        stay_scale, leave_scale = np.array([self.scales_of_steps(state) for state in range(states)]).T
        scale = np.where(origin == steps.col, stay_scale[origin], leave_scale[origin])
        system = np.eye(states)
        np.subtract.at(system, (origin, steps.col), self.discount * steps.data * scale)
        self.successors[:] = np.linalg.inv(system)
