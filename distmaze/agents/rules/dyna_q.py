"""Dyna-Q (Sutton 1990; Sutton & Barto 2018, section 8.2).

    Q(s, a) += step_size * (r + discount * max Q(s', .) - Q(s, a))

That update is made for each real step, and then for `planning` steps that are drawn from a learned model.
"""

from distmaze.agents.control import ControlRule
from distmaze.agents.defaults import DecayingSchedules
from distmaze.agents.parameters import Parameter
from distmaze.agents.parts.world_model import KNOWN_MODEL, MODEL_RATE, WorldModel
from distmaze.world.sampling import random_bits


class DynaQ(ControlRule):
    """Q-learning on real steps and on imagined ones."""

    name = "dyna_q"
    planning = Parameter(10, 0, 1e6, whole=True)
    model_rate = MODEL_RATE
    known_model = KNOWN_MODEL

    defaults = DecayingSchedules(sample_efficiency=5)

    def start(self) -> None:
        """Begin with an empty model."""
        super().start()
        self.model = WorldModel(self)

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Learn from the real step, update the model, and plan."""
        self.update(seen, action, reward, following, ended)
        self.model.learn(seen, action, reward, following, ended, self.model_rate)
        for _ in range(int(self.planning)):
            state, choice, next_state, ends = self.model.sample(random_bits(self.learning_stream))
            self.update(state, choice, self.model.rewards[state, choice], next_state, ends)

    def update(self, state: int, action: int, reward: float, next_state: int, ended: bool) -> None:
        """Q-learning on one step."""
        future = 0.0 if ended else self.q.max(next_state)
        error = reward + self.discount * future - self.q[state, action]
        self.q[state, action] += self.next_step_size(state, action) * self.asymmetric(error)

    def count_planning_updates(self) -> int:
        """So far."""
        return self.model.planning_updates

    def enter_task(self) -> None:
        """Take the task's model, if it is known."""
        self.model.enter_task(self, self.known_model)
        super().enter_task()
