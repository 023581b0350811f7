"""A trained network, to probe, lesion, or place in another task."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from distmaze.a3c.recording import record_episodes
from distmaze.a3c.scoring import PolicyTable, measure
from distmaze.a3c.setup import Setup
from distmaze.agents.agent import Agent
from distmaze.errors import DistmazeError, whole_number
from distmaze.jit import one_thread
from distmaze.settings import Settings
from distmaze.world.codes import carried_codes
from distmaze.world.exact.performance import Performance
from distmaze.world.loading import AnyTask, as_task, finite
from distmaze.world.task import action_order, matching


@dataclass(frozen=True, repr=False, kw_only=True)
class NetworkAgent(Agent):
    """Get one from `run.agent`."""

    setup: Setup
    weights: np.ndarray
    origin: Path | None = None  # the run whose weights these are

    def __repr__(self) -> str:
        return f"<NetworkAgent on {self.task.name}: {self.units}>"

    @property
    def task(self) -> AnyTask:
        return self.setup.task

    @property
    def units(self) -> dict[str, int]:
        """The groups of units and their sizes, from the input up."""
        return self.setup.units

    def placed_in(self, task: str | Path | AnyTask, settings: Settings | None = None) -> NetworkAgent:
        """The same agent in a task with the same actions. Chambers, textures and actions are matched by name."""
        old, settings = self.setup, settings or self.setup.settings
        task = as_task(task, reveal_memory=settings.task.reveal_memory)
        order, carried = action_order(task, self.task.actions), None
        if old.codes and old.codes.drawn and task.layout:
            carried = carried_codes(
                old.codes, finite(self.task), finite(task), old.settings.input, old.settings.code_seed
            )
        new = Setup.of(task, settings, carried.drawn if carried else old.scaling)
        weights = new.initial_weights()
        before, after = old.architecture.layers(self.weights.copy()), new.architecture.layers(weights)
        if old.codes and new.codes and not (old.codes.drawn or new.codes.drawn):  # a unit for each observation
            known = matching(finite(task).observation_names, finite(self.task).observation_names)
            matrix = np.zeros((new.architecture.inputs, before[0][0].shape[1]), np.float32)
            matrix[new.codes.place_row[known >= 0]] = before[0][0][old.codes.place_row[known[known >= 0]]]
            before[0] = matrix, before[0][1]
        coding = [one.input.model_dump(include={"code", "texture_units", "tuning"}) for one in (old.settings, settings)]
        if [one.shape for one, _ in before] != [one.shape for one, _ in after] or coding[0] != coding[1]:
            raise DistmazeError(f"the agent does not fit {task.name}; keep its kind of input, and its network")
        for (matrix, biases), learned in zip(after, before, strict=True):
            matrix[:], biases[:] = learned
        for outputs in after[-1]:
            outputs[..., :-1] = outputs[..., order]
        if units := new.architecture.memory:  # the last action is fed back
            after[-2][0][units:-1] = after[-2][0][units + order]
        return replace(self, setup=new, weights=new.lesioned(weights))

    def evaluate(self, task: Any = None, episodes: int | None = None) -> Performance:
        """Reward per episode, here or in `task`: exact for a memoryless agent with no noise, else sampled."""
        if isinstance(task, (int, np.integer)):
            episodes, task = int(task), None
        agent = self if task is None else self.placed_in(task)
        return measure(agent.setup, agent.weights, None if episodes is None else whole_number(episodes, "episodes", 2))

    def policy(self) -> tuple[np.ndarray, np.ndarray]:
        """A memoryless agent's chances [observations, actions] and values [observations], with no noise."""
        with one_thread():
            chances, values = PolicyTable(self.setup)(self.weights)
        return finite(self.task).labelled(chances), values

    def untrained(self) -> NetworkAgent:
        return NetworkAgent(setup=self.setup, weights=self.setup.initial_weights())

    def roll_out(self, episodes: int = 10, seed: int = 0, activity: bool = True) -> dict[str, np.ndarray]:
        """The table of steps, for `pandas.DataFrame`; with `activity`, a column for each unit too."""
        episodes, seed = whole_number(episodes, "episodes", 1), whole_number(seed, "seed", 0)
        with one_thread():
            table, rates = record_episodes(self.setup, self.weights, episodes, seed, activity)
        return table | self._by_unit(rates) if activity else table

    def tuning(self) -> dict[str, np.ndarray]:
        """A memoryless agent's units on every observation, with no noise, as columns like those of `roll_out`."""
        with one_thread():
            rates = PolicyTable(self.setup).rates(self.weights)
        return finite(self.task).observation_labels() | self._by_unit(rates)

    def _by_unit(self, rates: np.ndarray) -> dict[str, np.ndarray]:
        names = [(group, unit) for group, size in self.units.items() for unit in range(size)]
        return {
            f"{group}_{unit}": column * (unit not in self.setup.silent.get(group, ()))
            for (group, unit), column in zip(names, rates.T, strict=True)
        }

    def silenced(self, **groups: Iterable[int]) -> NetworkAgent:
        """A copy whose chosen units fire at rate 0: `agent.silenced(place=[0, 3], hidden1=range(32))`."""
        names = list(self.setup.settings.network.silence)
        for group, chosen in groups.items():
            units = chosen if isinstance(chosen, Iterable) else [chosen]
            names += [f"{group}_{whole_number(unit, f'a {group} unit', 0)}" for unit in units]
        setup = replace(self.setup, settings=self.setup.settings.changed({"network.silence": names}))
        return replace(self, setup=setup, weights=setup.lesioned(self.weights))
