"""Dyna-Q+ (Sutton 1990; Sutton & Barto 2018, section 8.3).

    Q(s, a) += step_size * (r + discount * max Q(s', .) - Q(s, a))

That update is made for each real step, and then for `planning` steps that are drawn from a learned model. In those,

    r = R(s, a) + kappa * sqrt(steps since the action was last tried there)

An action that was never tried in a visited state is modelled as staying there, with no reward.
"""

import math

import numpy as np

from distmaze.agents.control import ControlRule
from distmaze.agents.defaults import DecayingSchedules
from distmaze.agents.parameters import Parameter
from distmaze.agents.parts.world_model import KNOWN_MODEL, MODEL_RATE, WorldModel
from distmaze.world.sampling import random_bits


class DynaQPlus(ControlRule):
    """Dyna-Q that goes back to what it has not tried for a long time, and so notices a change."""

    name = "dyna_q_plus"
    planning = Parameter(10, 0, 1e6, whole=True)
    kappa = Parameter(1e-4, 0)
    model_rate = MODEL_RATE
    known_model = KNOWN_MODEL

    defaults = DecayingSchedules(sample_efficiency=5)

    def start(self) -> None:
        """Begin with an empty model."""
        super().start()
        self.model = WorldModel(self)
        self.last_tried = np.zeros(self.q.values.shape)

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Learn from the real step, update the model, and plan with the bonus."""
        self.update(seen, action, reward, following, ended)
        self.model.learn(seen, action, reward, following, ended, self.model_rate)
        self.last_tried[seen, action] = self.model.steps
        self.model_untried_actions(seen)
        for _ in range(int(self.planning)):
            state, choice, next_state, ends = self.model.sample(random_bits(self.learning_stream))
            bonus = self.kappa * math.sqrt(self.model.steps - self.last_tried[state, choice])
            self.update(state, choice, self.model.rewards[state, choice] + bonus, next_state, ends)

    def update(self, state: int, action: int, reward: float, next_state: int, ended: bool) -> None:
        """Q-learning on one step."""
        future = 0.0 if ended else self.q.max(next_state)
        error = reward + self.discount * future - self.q[state, action]
        self.q[state, action] += self.next_step_size(state, action) * self.asymmetric(error)

    def model_untried_actions(self, seen: int) -> None:
        """Let planning draw a state's untried actions too."""
        offers = self.q.offers
        for place in range(offers.count[seen]):
            action = offers.listed[seen, place]
            if not self.model.is_listed[seen, action]:
                self.model.list_pair(seen, action)
                self.model.link_chance[self.model.link_to(seen, action, seen)] = 1.0

    def count_planning_updates(self) -> int:
        """So far."""
        return self.model.planning_updates

    def enter_task(self) -> None:
        """Take the task's model, if it is known."""
        self.model.enter_task(self, self.known_model)
        super().enter_task()
