"""Keeping planned values in step with a model, the largest change first (Sutton & Barto 2018, section 8.4)."""

import numpy as np

from distmaze.agents.options import fade_all
from distmaze.agents.parameters import Parameter
from distmaze.agents.parts.action_values import find_best
from distmaze.agents.parts.offers import Offers
from distmaze.agents.parts.part import Part
from distmaze.agents.parts.priority_queue import PriorityQueue
from distmaze.agents.parts.world_model import NO_LINK, WorldModel

THRESHOLD = Parameter(1e-4, 0)  # a smaller disagreement with the model is not queued

_MOST_SWEEPS = 100_000
_SETTLED = 1e-12  # a change of this share of the largest value


class Planner(Part):
    """Planned values Q(s, a), and a queue of the pairs whose values disagree with the model.

    The rule that holds it makes the updates. After each one, it calls `queue_predecessors`.
    """

    def __init__(self, values: np.ndarray, offers: Offers) -> None:
        self.values = values
        self.offers = offers
        self.state_values = values.max(axis=1)  # V(s) = max over a of Q(s, a)
        self.queue = PriorityQueue(values.size)

    def consider(self, model: WorldModel, state: int, action: int, discount: float, threshold: float) -> None:
        """Queue a pair if its value differs from what the model gives by more than `threshold`."""
        target = model.look_ahead(state, action, self.state_values, discount)
        priority = abs(target - self.values[state, action])
        if priority > threshold:
            self.queue.push(state * self.values.shape[1] + action, priority)

    def has_work(self) -> bool:
        """Whether any pair is queued."""
        return self.queue.length > 0

    def next_pair(self, model: WorldModel) -> tuple[int, int]:
        """Take the state and action that disagree most with the model from the queue."""
        pair = self.queue.pop()
        actions = np.uint32(self.values.shape[1])  # unsigned division is much the faster
        state = np.uint32(pair) // actions
        action = np.uint32(pair) % actions
        model.log_planning(state, action)  # type: ignore[arg-type]
        return state, action  # type: ignore[return-value]

    def queue_predecessors(self, model: WorldModel, state: int, discount: float, threshold: float) -> None:
        """After a state's values have changed, update V(s) and `consider` each pair that leads to it."""
        best, _, _ = find_best(self.values, self.offers, state)
        self.state_values[state] = self.values[state, best]
        link = model.first_link_into[state]
        while link != NO_LINK:
            self.consider(model, model.link_state[link], model.link_action[link], discount, threshold)
            link = model.next_link_into[link]

    def fade(self, model: WorldModel, keep: float) -> None:
        """Multiply all values by `keep`. The rewards fade with them, so the values still agree with the model."""
        fade_all(self.values, keep)
        fade_all(model.rewards, keep)
        for state in range(len(self.state_values)):
            self.state_values[state] *= keep

    def fade_unchosen(
        self, model: WorldModel, state: int, chosen: int, keep: float, discount: float, threshold: float
    ) -> None:
        """Multiply the rewards of a state's other actions by `keep`, and change their values to match."""
        for action in range(self.values.shape[1]):
            if action != chosen and model.is_listed[state, action]:
                self.values[state, action] -= (1 - keep) * model.rewards[state, action]
                model.rewards[state, action] *= keep
        self.queue_predecessors(model, state, discount, threshold)

    def plan_everything(self, model: WorldModel, discount: float) -> None:
        """Value iteration, in plain Python, for a model that has just been given."""
        transitions = model.transitions()
        for _ in range(_MOST_SWEEPS):
            before = self.state_values.copy()
            expected = (transitions @ before).reshape(self.values.shape)
            self.values[:] = model.rewards + discount * expected
            self.state_values[:] = self.offers.masked(self.values).max(axis=1)
            if np.abs(self.state_values - before).max() <= _SETTLED * np.abs(before).max():
                break
