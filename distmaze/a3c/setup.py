"""A task with the settings, input codes and network that learn it: all that it takes to build a worker."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distmaze.a3c.actor import Actor, rows_needed
from distmaze.a3c.gym_actor import GymActor
from distmaze.a3c.layers import RESTING_RATE
from distmaze.a3c.ledger import ServerState
from distmaze.a3c.model_actor import ModelActor
from distmaze.a3c.network import Architecture
from distmaze.a3c.noise import noise_of
from distmaze.errors import DistmazeError, suggest
from distmaze.settings import Settings
from distmaze.world.codes import Codes, make_codes
from distmaze.world.gym.tasks import GymTask
from distmaze.world.loading import AnyTask
from distmaze.world.sampling import generator

MAX_WORKER_BYTES = 4 * 2**30
MAX_ACTIONS = 2**16


@dataclass(frozen=True)
class Setup:
    task: AnyTask
    settings: Settings
    architecture: Architecture
    codes: Codes | None
    scaling: Mapping[str, np.ndarray]  # of a Gymnasium environment's inputs

    @classmethod
    def of(cls, task: AnyTask, settings: Settings, stored: Mapping[str, np.ndarray] | None = None) -> Setup:
        if isinstance(task, GymTask):
            if settings.input.noise == "poisson":
                raise DistmazeError(f"{task.name}: its inputs are not firing rates; use input.noise=gaussian")
            codes, inputs = None, task.inputs
            scaling = stored or task.scaling() if settings.input.normalise else {}
        else:
            codes = make_codes(task, settings.input, settings.code_seed, stored)
            inputs, scaling = codes.width, {}
        if settings.network.timescale > 1 and not settings.network.memory:
            raise DistmazeError("network.timescale is for a recurrent layer; set network.memory too, or set it to 1")
        architecture = Architecture(inputs, tuple(settings.network.hidden), settings.network.memory, len(task.actions))
        setup = cls(task, settings, architecture, codes, scaling)
        needed = setup.bytes_needed(settings.learning.t_max, settings.learning.environments)
        if needed > MAX_WORKER_BYTES or architecture.actions > MAX_ACTIONS:
            raise DistmazeError(
                f"a worker would need {needed / 2**30:,.1f} GiB for {architecture.actions:,} actions, past the "
                f"limit of {MAX_WORKER_BYTES >> 30} GiB or {MAX_ACTIONS:,}; lower learning.environments, "
                "learning.t_max or the network's size"
            )
        _ = setup.silent  # refuses units that there are not
        return setup

    @property
    def distinct_inputs(self) -> int | None:
        """How many different inputs there are, if they can be counted."""
        return len(self.codes.place_row) if self.codes and self.settings.input.noise == "none" else None

    @property
    def offered(self) -> np.ndarray:
        """[observations, actions] what is on offer. Observations that have no numbers count as one."""
        if isinstance(self.task, GymTask):
            return np.ones((1, self.architecture.actions), bool)
        return self.task.model.offered

    @property
    def drawn_codes(self) -> dict[str, np.ndarray]:
        return self.codes.drawn if self.codes else dict(self.scaling)

    @property
    def has_policy_table(self) -> bool:
        return self.codes is not None and not self.architecture.memory

    @property
    def is_exact(self) -> bool:
        """Whether the policy is a table over observations, which the solver can score."""
        return self.distinct_inputs is not None and not self.architecture.memory and self.task.is_exact

    @property
    def units(self) -> dict[str, int]:
        """The groups of units and their sizes, from the input up."""
        groups = {"input": self.architecture.inputs}
        if self.codes and self.codes.drawn:
            place, context, texture = self.codes.place, self.codes.context, self.settings.input.texture_units
            groups = {"place": place.shape[1], "texture": texture, "revealed": context.shape[1] - texture}
        groups |= {f"hidden{level}": width for level, width in enumerate(self.architecture.hidden, 1)}
        groups["recurrent"] = self.architecture.memory
        return {group: size for group, size in groups.items() if size}

    @cached_property
    def silent(self) -> dict[str, list[int]]:
        """The units that `network.silence` names: a group, `hidden1_5`, or `hidden1_0-31`."""
        sizes, found = self.units, dict[str, set[int]]()
        for name in self.settings.network.silence:
            group, first, last = re.fullmatch(r"(?s)(.*?)(?:_(\d+)(?:-(\d+))?)?", name.strip().lower()).groups()  # type: ignore[union-attr]
            if group not in sizes:
                raise DistmazeError(f"this agent has no '{group}' units to silence; {suggest(group, sizes)}")
            units = range(int(first), int(last or first) + 1) if first else range(sizes[group])
            if not units or units[-1] >= sizes[group]:
                raise DistmazeError(f"{name}: give '{group}' units by their numbers, 0 to {sizes[group] - 1}")
            found.setdefault(group, set()).update(units)
        return {group: sorted(units) for group, units in found.items()}

    def lesioned(self, weights: np.ndarray) -> np.ndarray:
        """A copy in which the silent units send what a rate of 0 would."""
        weights, sizes = weights.copy(), self.units
        layers = self.architecture.layers(weights) if self.silent else []
        for group, units in self.silent.items():
            if group == "recurrent":
                layers[-2][0][units] = layers[-1][0][units] = 0
            elif group.startswith("hidden"):
                matrix, biases = layers[int(group.removeprefix("hidden"))]
                biases -= RESTING_RATE * matrix[units].sum(axis=0)
                matrix[units] = 0
            else:
                layers[0][0][np.add(units, sum(list(sizes.values())[: list(sizes).index(group)]))] = 0
        return weights

    def cut_weights(self) -> np.ndarray:
        """The places of the silent units' outgoing weights, which learning must leave at 0."""
        return np.flatnonzero(self.lesioned(np.full(self.architecture.size, np.nan, np.float32)) == 0)

    def bytes_needed(self, slots: int, copies: int) -> int:
        rows = rows_needed(self.architecture, slots, copies, self.distinct_inputs)
        return self.architecture.bytes_needed(*rows) + 20 * (slots + 2) * copies

    def initial_weights(self) -> np.ndarray:
        mean = self.codes.mean() if self.codes else np.zeros(self.architecture.inputs)
        random = generator(self.settings.run.seed, "weights")
        return self.lesioned(self.architecture.initial_weights(mean, random, self.settings.network.timescale))

    def server_state(self, weights: np.ndarray | None = None) -> ServerState:
        """The state of a server that has yet to train these weights, or by default the initial ones."""
        return ServerState.fresh(self.initial_weights() if weights is None else weights, self.offered)

    def actor(self, slots: int, copies: int, random: np.random.Generator) -> Actor:
        common = (noise_of(self.settings.input), self.architecture, slots, copies, self.settings.learning.reward_scale)
        if isinstance(self.task, GymTask):
            return GymActor(self.task, self.scaling, *common, random)
        assert self.codes is not None
        return ModelActor(self.task.model, self.codes, *common, random)
