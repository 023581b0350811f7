"""A task with the settings, input codes and network that learn it: all that it takes to build a worker."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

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
_SILENCED_UNITS = re.compile(r"(?P<group>.*?)(?:_(?P<first>\d+)(?:-(?P<last>\d+))?)?", re.DOTALL)


@dataclass(frozen=True)
class Setup:
    """A task, with the settings, network and input codes that learn it. Make one with `Setup.of`."""

    task: AnyTask
    settings: Settings
    architecture: Architecture
    codes: Codes | None  # None for a Gymnasium environment with no table
    scaling: Mapping[str, np.ndarray]  # of a Gymnasium environment's inputs

    @classmethod
    def of(cls, task: AnyTask, settings: Settings, stored: Mapping[str, np.ndarray] | None = None) -> Setup:
        """Check that the settings suit the task. `stored` holds what `drawn_codes` gave for an earlier run."""
        codes = None
        scaling: Mapping[str, np.ndarray] = {}
        if isinstance(task, GymTask):
            if settings.input.noise == "poisson":
                raise DistmazeError(f"{task.name}: its inputs are not firing rates; use input.noise=gaussian")
            inputs = task.inputs
            if settings.input.normalise:
                scaling = stored or task.scaling()
        else:
            codes = make_codes(task, settings.input, settings.code_seed, stored)
            inputs = codes.width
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
        _ = setup.silent  # refuses units that do not exist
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
        """What a run must store to give the network the same inputs again: random codes, or the scaling."""
        return self.codes.drawn if self.codes else dict(self.scaling)

    @property
    def has_policy_table(self) -> bool:
        """Whether the network's policy can be listed for every observation."""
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
            texture_units = self.settings.input.texture_units
            groups = {
                "place": self.codes.place.shape[1],
                "texture": texture_units,
                "revealed": self.codes.context.shape[1] - texture_units,
            }
        groups |= {f"hidden{level}": width for level, width in enumerate(self.architecture.hidden, 1)}
        groups["recurrent"] = self.architecture.memory
        return {group: size for group, size in groups.items() if size}

    @cached_property
    def silent(self) -> dict[str, list[int]]:
        """The units that `network.silence` names: a group, `hidden1_5`, or `hidden1_0-31`."""
        sizes = self.units
        found: dict[str, set[int]] = {}
        for name in self.settings.network.silence:
            parts = _SILENCED_UNITS.fullmatch(name.strip().lower())
            assert parts  # any text matches, as a group's name
            group, first, last = parts.group("group", "first", "last")
            if group not in sizes:
                raise DistmazeError(f"this agent has no '{group}' units to silence; {suggest(group, sizes)}")
            units = range(int(first), int(last or first) + 1) if first else range(sizes[group])
            if not units or units[-1] >= sizes[group]:
                raise DistmazeError(f"{name}: give '{group}' units by their numbers, 0 to {sizes[group] - 1}")
            found.setdefault(group, set()).update(units)
        return {group: sorted(units) for group, units in found.items()}

    def lesioned(self, weights: np.ndarray) -> np.ndarray:
        """A copy of the weights in which the silent units send what a rate of 0 would."""
        weights = weights.copy()
        layers = self.architecture.layers(weights)
        for group, units in self.silent.items():
            if group == "recurrent":  # these feed both themselves and the outputs
                for matrix, _ in layers[-2:]:
                    matrix[units] = 0
            elif group.startswith("hidden"):
                matrix, biases = layers[int(group.removeprefix("hidden"))]
                biases -= RESTING_RATE * matrix[units].sum(axis=0)
                matrix[units] = 0
            else:
                matrix, _ = layers[0]
                matrix[self._first_unit(group) + np.array(units)] = 0
        return weights

    def _first_unit(self, group: str) -> int:
        sizes = self.units
        return sum(sizes[earlier] for earlier in takewhile(lambda name: name != group, sizes))

    def cut_weights(self) -> np.ndarray:
        """The places of the silent units' outgoing weights, which learning must leave at 0."""
        unset = np.full(self.architecture.size, np.nan, np.float32)
        return np.flatnonzero(self.lesioned(unset) == 0)

    def bytes_needed(self, slots: int, copies: int) -> int:
        """About how much memory a worker takes, with rollouts of this size."""
        rows = rows_needed(self.architecture, slots, copies, self.distinct_inputs)
        return self.architecture.bytes_needed(*rows) + 20 * (slots + 2) * copies

    def initial_weights(self) -> np.ndarray:
        """The weights before training, which the run's seed fixes."""
        mean = self.codes.mean() if self.codes else np.zeros(self.architecture.inputs)
        random = generator(self.settings.run.seed, "weights")
        return self.lesioned(self.architecture.initial_weights(mean, random, self.settings.network.timescale))

    def server_state(self, weights: np.ndarray | None = None) -> ServerState:
        """The state of a server that has yet to train these weights, or by default the initial ones."""
        return ServerState.fresh(self.initial_weights() if weights is None else weights, self.offered)

    def actor(self, slots: int, copies: int, random: np.random.Generator) -> Actor:
        """An actor for this kind of task, with rollouts of `slots` steps in each of `copies` copies."""
        noise = noise_of(self.settings.input)
        reward_scale = self.settings.learning.reward_scale
        if isinstance(self.task, GymTask):
            return GymActor(self.task, self.scaling, noise, self.architecture, slots, copies, reward_scale, random)
        assert self.codes is not None
        return ModelActor(self.task.model, self.codes, noise, self.architecture, slots, copies, reward_scale, random)
