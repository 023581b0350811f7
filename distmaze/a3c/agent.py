"""A network as an agent: to simulate, probe, lesion, or place in another task."""

from collections.abc import Iterable, Mapping
from copy import copy, deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from distmaze.a3c import stepping
from distmaze.a3c.recording import record_episodes
from distmaze.a3c.scoring import PolicyTable, measure
from distmaze.a3c.setup import Setup
from distmaze.a3c.transfer import transferred
from distmaze.agents.agent import Agent, Table
from distmaze.agents.agent_file import SavedAgent, check_arrays
from distmaze.agents.task_schedule import joined
from distmaze.errors import DistmazeError, whole_number
from distmaze.jit import one_thread
from distmaze.settings import Settings
from distmaze.world.exact.performance import Performance
from distmaze.world.gym.tasks import GymTask
from distmaze.world.loading import AnyTask, as_task, finite
from distmaze.world.sampling import generator, new_stream

_CODES = "codes."  # in a saved agent, before the names of the input codes


class NetworkAgent(Agent):
    """An A3C network with fixed weights. Get one from `run.agent` or `distmaze.load_agent`.

    Attributes:
        setup: Its task, settings, input codes and architecture.
        weights: All its weights, in one flat vector.
        origin: The folder of the run that trained it, if there is one.
        episodes: How many episodes it has simulated or replayed.
        streams: The random streams of its simulations, which start from `run.seed`.
    """

    def __init__(self, *, setup: Setup, weights: np.ndarray, origin: Path | None = None) -> None:
        self.setup = setup
        self.task = setup.task
        self.weights = weights
        self.origin = origin
        self.episodes = 0
        random = generator(setup.settings.run.seed, "evaluation", 2)
        self.streams = stepping.Streams(task=new_stream(random), actions=new_stream(random), noise=new_stream(random))

    def __repr__(self) -> str:
        return f"<NetworkAgent on {self.task.name}: {self.units}>"

    @property
    def units(self) -> dict[str, int]:
        """The groups of units and their sizes, from the input up."""
        return self.setup.units

    def placed_in(self, task: str | Path | AnyTask, settings: Settings | None = None) -> Self:
        """A copy in another task with the same actions.

        Chambers, textures and actions are matched by name, and place fields fade into chambers that are new.

        Args:
            task: A shipped name, a file or a loaded task.
            settings: The copy's settings, if they are to change too. Its kind of input and its layers cannot.
        """
        if settings is None:
            settings = self.setup.settings
        if not isinstance(settings, Settings):
            raise DistmazeError(
                f"placed_in: settings must be a Settings object, not {settings!r:.60}; "
                "make one with agent.setup.settings.changed({...})"
            )
        task = as_task(task, reveal_memory=settings.task.reveal_memory)
        setup, weights = transferred(self.setup, self.weights, task, settings)
        return self._copy_with(setup, weights)

    def evaluate(self, task: str | Path | AnyTask | int | None = None, episodes: int | None = None) -> Performance:
        """The network's reward per episode: exact if it has no memory and no noise, and otherwise sampled.

        Args:
            task: Another task to try it in; by default its own. A number here is taken as `episodes`.
            episodes: How many episodes to sample; by default `run.episodes`.

        Returns:
            The mean `reward` and `length` of an episode, with a 95% `interval` if they were sampled.
        """
        if isinstance(task, int | np.integer):
            return self.evaluate(episodes=int(task))
        if episodes is not None:
            episodes = whole_number(episodes, "episodes", 2)
        agent = self if task is None else self.placed_in(task)
        return measure(agent.setup, agent.weights, episodes)

    def roll_out(self, episodes: int = 10, seed: int = 0, activity: bool = True) -> Table:
        """Record some episodes, in which actions are drawn from the network's policy.

        Args:
            episodes: How many.
            seed: One seed always gives the same table.
            activity: Whether to add each unit's rate, in columns such as `hidden1_0`.

        Returns:
            The table of steps, with `chance`, `value` and `td_error`.
        """
        episodes = whole_number(episodes, "episodes", 1)
        seed = whole_number(seed, "seed", 0)
        with one_thread():
            table, rates = record_episodes(self.setup, self.weights, episodes, seed, activity)
        if activity:
            table |= self._unit_columns(rates)
        return table

    def policy(self) -> tuple[np.ndarray, np.ndarray]:
        """A memoryless network's probabilities [observations, actions] and values [observations], with no noise."""
        with one_thread():
            probabilities, values = PolicyTable(self.setup)(self.weights)
        return finite(self.task).labelled(probabilities), values

    def tuning(self) -> Table:
        """A memoryless network's rates with no noise: a row per observation, and unit columns as in `roll_out`."""
        with one_thread():
            rates = PolicyTable(self.setup).rates(self.weights)
        return finite(self.task).observation_labels() | self._unit_columns(rates)

    def untrained(self) -> NetworkAgent:
        """The same network with the initial weights of its seed, as a control."""
        return NetworkAgent(setup=self.setup, weights=self.setup.initial_weights())

    def silenced(self, **groups: Iterable[int]) -> Self:
        """A copy whose chosen units fire at rate 0: `agent.silenced(place=[0, 3], hidden1=range(32))`.

        Args:
            groups: For any group in `units`, the numbers of the units to silence.
        """
        names = list(self.setup.settings.network.silence)
        for group, chosen in groups.items():
            units = chosen if isinstance(chosen, Iterable) else [chosen]
            for unit in units:
                number = whole_number(unit, f"a {group} unit", 0)
                names.append(f"{group}_{number}")
        setup = replace(self.setup, settings=self.setup.settings.changed({"network.silence": names}))
        return self._copy_with(setup, setup.lesioned(self.weights))

    @classmethod
    def from_saved(cls, saved: SavedAgent) -> Self:
        """Build the network that a file holds; `distmaze.load_agent` calls this."""
        arrays = saved.arrays
        codes = {name.removeprefix(_CODES): arrays[name] for name in arrays if name.startswith(_CODES)}
        setup = Setup.of(saved.task, saved.settings, codes)
        agent = cls(setup=setup, weights=np.zeros(setup.architecture.size, np.float32))
        check_arrays(arrays, like=_arrays_of(agent))
        agent.weights = arrays["weights"]
        agent.streams = stepping.Streams(*arrays["streams"])
        agent.episodes = int(saved.details["episodes"])
        return agent

    def _saved(self) -> SavedAgent:
        return SavedAgent("network", self.task, self.setup.settings, {"episodes": self.episodes}, _arrays_of(self))

    def _simulate(self, steps: int, episodes: int) -> Table:
        if isinstance(self.task, GymTask):
            table = self._simulate_in_environment(steps, episodes)
        else:
            table = stepping.simulate(self.setup, self.weights, self.streams, steps, episodes)
        table["episode"] += self.episodes
        self.episodes += int(np.count_nonzero(table["step"] == 0))
        return table

    def _simulate_in_environment(self, steps: int, episodes: int) -> Table:
        """A Gymnasium environment with no transition table cannot be stepped by the compiled loop."""
        seeds = np.random.default_rng(self.streams.task)
        self.streams.task[:] = new_stream(seeds)
        tables: list[Table] = []
        length = 0
        while not tables or (length < steps and len(tables) < episodes):
            table = self.roll_out(1, seed=int(seeds.integers(2**53)), activity=False)
            table["episode"] += len(tables)
            tables.append(table)
            length += len(table["step"])
        wanted = steps if episodes else 0
        return {name: column[:wanted] for name, column in joined(tables).items()}

    def _replay(self, table: Mapping[str, Any]) -> Table:
        if isinstance(self.task, GymTask):
            raise DistmazeError(
                f"{self.task.name}: a table of steps does not hold this environment's observations, so it cannot be "
                "replayed; simulate and roll_out give chance, value and td_error themselves"
            )
        responses, episodes = stepping.replay(self.setup, self.weights, self.streams, table)
        self.episodes += episodes
        return responses

    def _take_over_from(self, visitor: Self) -> None:
        self.streams = visitor.streams
        self.episodes = visitor.episodes

    def _copy_with(self, setup: Setup, weights: np.ndarray) -> Self:
        """A copy that goes on from the same point, with random streams of its own."""
        new = copy(self)
        new.setup = setup
        new.task = setup.task
        new.weights = weights
        new.streams = deepcopy(self.streams)
        return new

    def _unit_columns(self, rates: np.ndarray) -> Table:
        """A column for each unit, from rates [rows, units]."""
        units = [(group, unit) for group, size in self.units.items() for unit in range(size)]
        columns = {}
        for (group, unit), column in zip(units, rates.T, strict=True):
            is_silent = unit in self.setup.silent.get(group, ())
            columns[f"{group}_{unit}"] = np.zeros_like(column) if is_silent else column.copy()
        return columns


def _arrays_of(agent: NetworkAgent) -> dict[str, np.ndarray]:
    """The arrays that a saved network holds."""
    arrays = {"weights": agent.weights, "streams": np.array(agent.streams)}
    for name, rates in agent.setup.drawn_codes.items():
        arrays[_CODES + name] = rates
    return arrays
