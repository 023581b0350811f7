"""What a reward is judged against."""

from collections.abc import Mapping
from math import isnan, nan
from typing import Any, NamedTuple

import numpy as np

_TOLERANCE = 1e-3  # of the ceiling


class References(NamedTuple):
    """Rewards per episode; NaN with no transition table. docs/tasks.md defines them."""

    optimum: float = nan
    ceiling: float = nan  # an upper bound, where `ceiling_low` is less
    ceiling_low: float = nan
    best_memoryless: float = nan
    floor: float = nan
    chance: float = nan
    optimal_length: float = nan  # steps; only where an episode can end
    search_cut_short: bool = False  # that for the best memoryless policy
    hides_state: bool = False

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> References:
        return cls(**{key: stored[key] for key in cls._fields if stored.get(key) is not None})

    def score[Reward: (float, np.ndarray)](self, reward: Reward) -> Reward:
        return score(reward, self.floor, self.ceiling)

    @property
    def ceiling_is_a_bound(self) -> bool:
        return self.ceiling - self.ceiling_low > _TOLERANCE * abs(self.ceiling)

    @property
    def needs_memory(self) -> bool:
        return self.score(self.best_memoryless) < 0.95 * self.score(self.ceiling_low)

    def named(self) -> dict[str, float]:
        """For people: those that are known, and differ from the one that they usually equal."""
        named = {"Optimum": self.optimum if exceeds(self.optimum, self.ceiling) else nan, "Ceiling": self.ceiling}
        named["Best memoryless found"] = self.best_memoryless if exceeds(self.ceiling, self.best_memoryless) else nan
        named |= {"Floor": self.floor, "Chance": self.chance if exceeds(self.floor, self.chance) else nan}
        return {name: value for name, value in named.items() if not isnan(value)}

    def notes(self) -> list[str]:
        """What a reader must know before trusting a score."""
        bounded = (
            f"The ceiling lies between {self.ceiling_low:.6g} and {self.ceiling:.6g}; scores are against the upper "
            "bound, so a perfect agent may score under 1."
        )
        hurried = "The best memoryless policy found is only what the search had time for; a better one may exist."
        flat = "No policy earns more than chance here, so there is no score; check that a rule pays, within `steps`."
        undefined = not isnan(self.ceiling) and isnan(self.score(0.0))
        return [bounded] * self.ceiling_is_a_bound + [hurried] * self.search_cut_short + [flat] * undefined


def score[Reward: (float, np.ndarray)](reward: Reward, floor: float, ceiling: float) -> Reward:
    """0 at the floor and 1 at the ceiling; NaN where they meet."""
    return (reward - floor) / (ceiling - floor if exceeds(ceiling, floor) else nan)


def exceeds(value: float, other: float) -> bool:
    """By more than rounding error."""
    return value - other > 1e-9 * abs(value)
