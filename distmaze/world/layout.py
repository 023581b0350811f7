"""What the states, observations and outcomes of a task file stand for."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distmaze.world.language.schema import Vocabulary
from distmaze.world.maze import Maze


@dataclass(frozen=True)
class Variable:
    """One part of the state. A set's value has a bit for each member."""

    name: str
    values: Vocabulary
    is_set: bool = False
    shown: bool = False

    @property
    def size(self) -> int:
        return 2 ** len(self.values) if self.is_set else len(self.values)

    def features(self, numbers: np.ndarray) -> np.ndarray:
        """[numbers, names] which of its names each value has."""
        places = np.arange(len(self.values))
        return (numbers[:, None] >> places) % 2 == 1 if self.is_set else numbers[:, None] == places

    def labels(self, numbers: np.ndarray) -> np.ndarray:
        names = np.array(self.values.names, object)
        if not self.is_set:
            return names[numbers]
        present, place = np.unique(numbers, return_inverse=True)
        return np.array(["+".join(names[held]) or "none" for held in self.features(present)], object)[place]


class Note(NamedTuple):
    """What each outcome writes in a column of the table of trials."""

    value: np.ndarray  # [outcomes] a place in `names`, or -1
    names: tuple[str, ...]


@dataclass(frozen=True)
class Layout:
    maze: Maze
    variables: tuple[Variable, ...]  # chamber, texture, memory, then the task's own
    shown: tuple[int, ...]  # those that an observation has
    state_parts: np.ndarray  # [states, variables]
    observation_parts: np.ndarray  # [observations, shown] with the texture as it is felt
    idle_rules: tuple[int, ...]  # counted from 1; they match only states that no episode reaches
    unreached_reward: bool
    arrival: np.ndarray  # [outcomes] the chamber that each leads to, even one in which no agent acts
    into: np.ndarray  # [outcomes] where the plain move would lead
    notes: dict[str, Note]
    zones: dict[str, np.ndarray]  # [chambers] whether each is in it

    @property
    def textures(self) -> tuple[str, ...]:
        """Those of trials, then those that only floors have."""
        return self.variables[1].values.names

    @property
    def memory(self) -> tuple[str, ...]:
        return self.variables[2].values.names

    @property
    def reveals_memory(self) -> bool:
        return 2 in self.shown

    @property
    def cues(self) -> list[Variable]:
        """What is shown besides the chamber and the texture."""
        return [self.variables[number] for number in self.shown[2:]]

    def state_labels(self) -> dict[str, np.ndarray]:
        return {one.name: one.labels(part) for one, part in zip(self.variables, self.state_parts.T, strict=True)}

    def observation_labels(self) -> dict[str, np.ndarray]:
        shown = (self.variables[number] for number in self.shown)
        return {one.name: one.labels(part) for one, part in zip(shown, self.observation_parts.T, strict=True)}
