"""One-step actor-critic (Sutton & Barto 2018, section 13.5). It chooses by a softmax of beta * H(s, .).

error = r + discount * V(s') - V(s)
V(s) += step_size * error
H(s, b) += actor_step * error * (1[b = a] - P(b | s))    for every action b
"""

from dataclasses import dataclass

import numpy as np

from distmaze.agents.control import ControlRule
from distmaze.agents.defaults import ConstantParameters, bonus_defaults
from distmaze.agents.options import counted_step_size
from distmaze.agents.parameters import Parameter
from distmaze.agents.parts.count_bonus import BONUS, BONUS_STEPS, CountBonus
from distmaze.agents.rule import Given
from distmaze.world.exact.demands import rounded
from distmaze.world.task import Task

# With the bonus: how far an error of the largest reward's size moves beta * H. Larger steps settle too soon.
_SEARCH_STEP = 0.02


@dataclass(frozen=True, kw_only=True)
class _WithBonus(ConstantParameters):
    """Where the reward is hard to find, it takes the count bonus and smaller steps."""

    def in_task(self, task: Task, given: Given) -> dict[str, float]:
        values = super().in_task(task, given)
        if bonus := bonus_defaults(task, given):
            values |= bonus
            values["step_size"] = 0.2
            values["actor_step"] = rounded(_SEARCH_STEP / (values["beta"] * task.demands.unit))
        return values

    def in_experiment(self, given: Given) -> dict[str, float]:
        """A given initial value turns the bonus off, so that an animal's values are those of its rewards."""
        return {"initial_value": 0.0}


class ActorCritic(ControlRule):
    """A critic learns the values V of states, and its errors train the actor's preferences H, which are `self.q`."""

    name = "actor_critic"
    actor_step = Parameter(0.1, 0, 1)
    bonus = BONUS
    bonus_steps = BONUS_STEPS

    fitted = ("step_size", "actor_step", "beta")
    defaults = _WithBonus()

    def start(self) -> None:
        """The critic begins at `initial_value`, and the preferences at 0."""
        super().start()
        self.q.values[:] = 0
        self.critic = np.full(len(self.q.values), self.initial_value)
        self.critic_updates = np.zeros(len(self.critic))
        self.count_bonus = CountBonus(self.q.values.shape, centred=True)

    def worth(self, seen: int, action: int) -> float:
        """The preference H(s, a)."""
        return self.q[seen, action]

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Update the critic and the actor by the same error."""
        reward += self.count_bonus.for_step(seen, action, self.bonus, self.bonus_steps)
        future = 0.0 if ended else self.critic[following]
        error = self.asymmetric(reward + self.discount * future - self.critic[seen])
        step_size = counted_step_size(self.critic_updates, seen, self.step_size, self.step_decay, 1.0)
        self.critic[seen] += step_size * error
        for other in range(self.actions):
            eligibility = (other == action) - self.chance_of_choice(seen, other)
            self.q.values[seen, other] += self.actor_step * error * eligibility

    def reported_value(self, seen: int, action: int) -> float:
        """The critic's V(s)."""
        return self.critic[seen]

    def reported_future(self, following: int) -> float:
        """The critic's V(s')."""
        return self.critic[following]
