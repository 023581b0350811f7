"""What the states, observations and outcomes of a task file stand for."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distmaze.world.language.schema import Vocabulary
from distmaze.world.maze import Maze

CHAMBER, TEXTURE, MEMORY = range(3)  # the numbers of the variables that every task has


@dataclass(frozen=True)
class Variable:
    """One part of the state. A set's value has a bit for each member."""

    name: str
    values: Vocabulary
    is_set: bool = False
    shown: bool = False

    @property
    def size(self) -> int:
        """The number of values that it can have."""
        return 2 ** len(self.values) if self.is_set else len(self.values)

    def features(self, numbers: np.ndarray) -> np.ndarray:
        """[numbers, names] which of its names each value has."""
        places = np.arange(len(self.values))
        if self.is_set:
            return (numbers[:, None] >> places) % 2 == 1
        return numbers[:, None] == places

    def labels(self, numbers: np.ndarray) -> np.ndarray:
        """The name of each value. A set's members are joined by +, and the empty set is "none"."""
        names = np.array(self.values.names, object)
        if not self.is_set:
            return names[numbers]
        distinct, place = np.unique(numbers, return_inverse=True)
        labels = ["+".join(names[members]) or "none" for members in self.features(distinct)]
        return np.array(labels, object)[place]


class Note(NamedTuple):
    """What each outcome writes in a column of the table of trials."""

    value: np.ndarray  # [outcomes] a place in `names`, or -1
    names: tuple[str, ...]


@dataclass(frozen=True)
class Layout:
    """The maze and the variables behind the numbers of a task's model."""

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
        """The names of the textures: those of trials, then those that only floors have."""
        return self.variables[TEXTURE].values.names

    @property
    def memory(self) -> tuple[str, ...]:
        """The names of the values of the hidden variable `memory`."""
        return self.variables[MEMORY].values.names

    @property
    def reveals_memory(self) -> bool:
        """Whether the agent is shown the hidden state."""
        return MEMORY in self.shown

    @property
    def cues(self) -> list[Variable]:
        """What is shown besides the chamber and the texture."""
        return [self.variables[number] for number in self.shown if number not in (CHAMBER, TEXTURE)]

    def state_labels(self) -> dict[str, np.ndarray]:
        """For each variable, the name of its value in each state."""
        return {one.name: one.labels(part) for one, part in zip(self.variables, self.state_parts.T, strict=True)}

    def observation_labels(self) -> dict[str, np.ndarray]:
        """For each variable that is shown, the name of its value in each observation."""
        shown = (self.variables[number] for number in self.shown)
        return {one.name: one.labels(part) for one, part in zip(shown, self.observation_parts.T, strict=True)}
