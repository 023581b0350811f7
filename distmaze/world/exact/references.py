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
        """The references in a stored record. Any that it lacks are unknown."""
        return cls(**{key: stored[key] for key in cls._fields if stored.get(key) is not None})

    def score[Reward: (float, np.ndarray)](self, reward: Reward) -> Reward:
        """A reward per episode, scaled to 0 at the floor and 1 at the ceiling."""
        return score(reward, self.floor, self.ceiling)

    @property
    def ceiling_is_a_bound(self) -> bool:
        """Whether the true ceiling may be noticeably lower than `ceiling`."""
        return self.ceiling - self.ceiling_low > _TOLERANCE * abs(self.ceiling)

    @property
    def needs_memory(self) -> bool:
        """Whether the best memoryless policy falls well short of what memory is known to allow."""
        return self.score(self.best_memoryless) < 0.95 * self.score(self.ceiling_low)

    def named(self) -> dict[str, float]:
        """The values to show, by label: those that are known, and differ from the one that they usually equal."""
        named = {}
        if exceeds(self.optimum, self.ceiling):
            named["Optimum"] = self.optimum
        named["Ceiling"] = self.ceiling
        if exceeds(self.ceiling, self.best_memoryless):
            named["Best memoryless found"] = self.best_memoryless
        named["Floor"] = self.floor
        if exceeds(self.floor, self.chance):
            named["Chance"] = self.chance
        return {name: value for name, value in named.items() if not isnan(value)}

    def notes(self) -> list[str]:
        """What a reader must know before trusting a score."""
        notes = []
        if self.ceiling_is_a_bound:
            notes.append(
                f"The ceiling lies between {self.ceiling_low:.6g} and {self.ceiling:.6g}; scores are against the upper "
                "bound, so a perfect agent may score under 1."
            )
        if self.search_cut_short:
            notes.append("The search for the best memoryless policy was cut short; a better one may exist.")
        if not isnan(self.ceiling) and not exceeds(self.ceiling, self.floor):
            notes.append(
                "No policy earns more than chance here, so there is no score; check that a rule pays, within `steps`."
            )
        return notes


def score[Reward: (float, np.ndarray)](reward: Reward, floor: float, ceiling: float) -> Reward:
    """0 at the floor and 1 at the ceiling; NaN where they meet."""
    return (reward - floor) / (ceiling - floor if exceeds(ceiling, floor) else nan)


def exceeds(value: float, other: float) -> bool:
    """Whether `value` is greater than `other` by more than rounding error."""
    return value - other > 1e-9 * abs(value)
