"""A bonus for seldom tried actions, for the methods that optimistic first values do not make explore.

A whole return washes out optimism at once, and an actor's preferences have none. So these methods learn from

    r + x^2 * bonus / sqrt(share)

where the share is the tries of that action on that observation, over the mean for all pairs, and x falls from 1 to 0
over `bonus_steps`. After that the method is the textbook's.
"""

from typing import Any

import numpy as np

from distmaze.agents.control import ActionValues, usual_budget
from distmaze.agents.rule import option
from distmaze.errors import DistmazeError
from distmaze.jit import Index
from distmaze.settings import Settings
from distmaze.world.exact.demands import rounded
from distmaze.world.task import Task

_BONUS = 3.0  # times what the largest reward is worth per step of the horizon
_SHARE_OF_BUDGET = 0.6  # the rest is for the values to forget the bonus
_MEAN_RATE = 0.001  # of the running mean of 1 / sqrt(share)


class CountBonus(ActionValues):
    bonus = option(0, 0, np.inf)
    bonus_steps = option(np.inf, 1, np.inf)

    # An on-policy method learns to put off an episode's end for the bonus's sake, unless its mean is taken off.
    centres_bonus = True

    def start(self) -> None:
        super().start()
        self.tries = np.zeros(self.values.shape)
        self.all_tries = 0.0
        self.mean_rarity = 0.0

    def with_bonus(self, seen: Index, action: Index, reward: float) -> float:
        """Count a step, and give the reward to learn from."""
        if not self.bonus or self.all_tries >= self.bonus_steps:
            return reward
        self.tries[seen, action] += 1
        self.all_tries += 1
        rarity = np.sqrt(self.all_tries / self.tries.size / self.tries[seen, action])
        if self.centres_bonus:
            self.mean_rarity += _MEAN_RATE * (rarity - self.mean_rarity)
        level = 1 - self.all_tries / self.bonus_steps
        return reward + level * level * self.bonus * (rarity - self.mean_rarity)

    @classmethod
    def _defaults(cls, settings: Settings, task: Task) -> dict[str, Any]:
        found = super()._defaults(settings, task)
        used = found | settings.given
        if "tabular.bonus_steps" in used and "tabular.bonus" not in used:
            raise DistmazeError("tabular.bonus_steps changes nothing with no bonus; set tabular.bonus too")
        return found


def _needs_bonus(task: Task) -> bool:
    """Even on an easy task, an early penalty or a run of bad luck can put these methods off the best action.

    Where state is hidden, counts of observations say little of what has been tried.
    """
    if task.hides_state:
        return False
    model = task.model
    same_row = np.diff(model.rows) == 0
    is_gamble = bool((same_row & (np.diff(model.reward) != 0)).any())
    return not task.demands.easy or task.demands.penalised or is_gamble


def bonus_defaults(settings: Settings, task: Task) -> dict[str, Any]:
    """The bonus's `tabular` settings for a task; none for an agent that is told how to explore."""
    given = settings.given
    is_told = {"tabular.epsilon", "tabular.beta", "tabular.initial_value"} & given.keys()
    if is_told or given.get("tabular.bonus") == 0 or settings.run.format < 3 or not _needs_bonus(task):
        return {}
    demands = task.demands
    discount = given.get("tabular.discount", demands.discount)
    step_worth = max(1 - discount, 1 / task.steps)
    return {
        "bonus": rounded(_BONUS * step_worth) * demands.unit,
        "bonus_steps": _SHARE_OF_BUDGET * usual_budget(task),
    }
