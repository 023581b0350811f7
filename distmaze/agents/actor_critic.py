"""One-step actor-critic (Sutton & Barto 2018, section 13.5). Its table of values holds the actor's preferences."""

from typing import Any

import numpy as np

from distmaze.agents.bonus import CountBonus, bonus_defaults
from distmaze.agents.control import Steady
from distmaze.agents.rule import parameter
from distmaze.jit import Index
from distmaze.settings import Settings
from distmaze.world.exact.demands import rounded
from distmaze.world.task import Task

# How far an error of the largest reward's size moves beta x preference, in a search. Larger steps settle too soon.
_SEARCH_STEP = 0.02


class ActorCritic(CountBonus, Steady):
    name, plain = "actor_critic", False
    actor_step = parameter(0.1, 0, 1)
    fitted = ("step_size", "actor_step", "beta")

    def prepare(self) -> None:
        self.critic = np.zeros(self.observations)
        self.critic_updates = np.zeros(self.observations)
        if self.run_format >= 3:  # before, it was the preferences that started there
            self.critic[:] = self.initial_value
            self.values[:] = 0

    def value_of(self, seen: Index, action: Index) -> float:
        return self.critic[seen]

    def outlook(self, seen: Index) -> float:
        return self.critic[seen]

    def learn(self, seen: Index, action: Index, reward: float, following: Index, ended: bool) -> None:
        reward = self.with_bonus(seen, action, reward)
        error = self.weighed(reward + (0.0 if ended else self.discount * self.critic[following]) - self.critic[seen])
        self.critic[seen] += self.counted_step(self.critic_updates, seen) * error
        for other in range(self.actions):
            self.values[seen, other] += (
                self.actor_step * error * ((other == np.int64(action)) - self.chance_of(seen, other))
            )

    @classmethod
    def _for_animals(cls, settings: Settings) -> dict[str, Any]:
        """With a start that is given, there is no bonus: an animal's values are those of its rewards."""
        return {"tabular.initial_value": 0.0}

    @classmethod
    def _schedules(cls, settings: Settings, task: Task) -> dict[str, Any]:
        usual, bonus = super()._schedules(settings, task), bonus_defaults(settings, task)
        if not bonus:
            return usual
        actor_step = rounded(_SEARCH_STEP / (usual["beta"] * task.demands.unit))
        return usual | bonus | {"step_size": 0.2, "actor_step": actor_step}
