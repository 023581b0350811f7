"""A bonus for actions that were seldom tried, for the methods that optimistic initial values do not make explore.

A whole return washes out optimism at once, and an actor's preferences have none. So these methods learn from

    reward + level^2 * bonus / sqrt(share)

The share is the number of tries of this action in this state, divided by the mean over all pairs. The level falls
from 1 to 0 over `bonus_steps`. After that, the method is the textbook's.
"""

import numpy as np

from distmaze.agents.parameters import Parameter
from distmaze.agents.parts.part import Part

# The parameters of every rule that can take the bonus.
BONUS = Parameter(0, 0, np.inf, optional=True)
BONUS_STEPS = Parameter(np.inf, 1, np.inf, optional=True)

_MEAN_RATE = 0.001  # of the running mean of 1 / sqrt(share)


class CountBonus(Part):
    """Counts the tries of each action, and gives the bonus.

    An on-policy method would learn to put off an episode's end for the sake of the bonus, so its bonus is
    `centred`: the running mean is taken off.
    """

    def __init__(self, shape: tuple[int, ...], centred: bool) -> None:
        self.centred = centred
        self.tries = np.zeros(shape)
        self.all_tries = 0.0
        self.mean_rarity = 0.0

    def for_step(self, state: int, action: int, bonus: float, bonus_steps: float) -> float:
        """Count a step, and return what to add to its reward."""
        if bonus == 0 or self.all_tries >= bonus_steps:
            return 0.0
        self.tries[state, action] += 1
        self.all_tries += 1
        mean_tries = self.all_tries / self.tries.size
        rarity = np.sqrt(mean_tries / self.tries[state, action])
        if self.centred:
            self.mean_rarity += _MEAN_RATE * (rarity - self.mean_rarity)
        level = 1 - self.all_tries / bonus_steps
        return level * level * bonus * (rarity - self.mean_rarity)
