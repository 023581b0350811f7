"""A task: its finite model, the names of its parts, and its exact reference values."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from distmaze.errors import DistmazeError
from distmaze.world.exact import solver
from distmaze.world.exact.demands import Demands
from distmaze.world.exact.memory_span import MemoryNeed, memory_need
from distmaze.world.exact.memoryless import Memoryless, best_memoryless
from distmaze.world.exact.observer import Bounds, ideal_observer
from distmaze.world.exact.references import References, exceeds, score
from distmaze.world.layout import Layout
from distmaze.world.model import Model

Names = tuple[tuple[Any, ...], ...]  # for each observation, its labels


class Policy(np.ndarray):
    """Chances [observations, actions] that know what their rows and columns stand for."""

    names: tuple[Names, tuple[str, ...]] | None = None

    def __array_finalize__(self, source: Any) -> None:
        self.names = getattr(source, "names", None) if np.shape(source) == self.shape else None

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]

    def __array_wrap__(self, result: np.ndarray, *_: Any) -> Any:
        return super().__array_wrap__(result) if result.shape == self.shape else np.asarray(result)[()]


@dataclass(frozen=True, repr=False)
class Task:
    """A finite task. Get one from `load_task` or `task_from_arrays`."""

    name: str
    model: Model
    actions: tuple[str, ...]
    layout: Layout | None = None
    description: str = ""
    text: str = ""  # the task file that gives it again
    params: dict[str, float | str] = field(default_factory=dict)  # those that replace the file's

    def __repr__(self) -> str:
        return f"<Task {self.name}: {self.states} states, {self.observations} observations>"

    @property
    def states(self) -> int:
        return self.model.states

    @property
    def observations(self) -> int:
        return self.model.observations

    @property
    def steps(self) -> int:
        """The episode's time limit."""
        return self.model.steps

    @property
    def is_exact(self) -> bool:
        """Where chances drift, the model holds only their middles, and rewards must be sampled."""
        return not len(self.model.drift)

    def _must_be_exact(self) -> None:
        if not self.is_exact:
            raise DistmazeError(f"{self.name}: its chances drift, so nothing about it is exact; simulate it")

    @cached_property
    def _solution(self) -> tuple[float, np.ndarray]:
        self._must_be_exact()
        return solver.optimum(self.model)

    @property
    def optimum(self) -> float:
        """Expected reward per episode of the best agent that sees the true state and the clock."""
        return self._solution[0]

    @cached_property
    def chance(self) -> float:
        """Expected reward per episode of the uniform policy."""
        return self.evaluate(self.model.uniform_policy())

    @cached_property
    def best_memoryless(self) -> Memoryless:
        """The best policy found that sees only the current observation."""
        found = best_memoryless(self.model, *self._solution)
        return replace(found, policy=self.labelled(self.model.on_offer(found.policy)))

    @property
    def hides_state(self) -> bool:
        return self.observations < self.states or not self.is_exact

    @cached_property
    def _observer(self) -> Bounds:
        if not self.hides_state:
            return Bounds(self.optimum, self.optimum)
        return ideal_observer(self.model, Bounds(min(self.best_memoryless.reward, self.optimum), self.optimum))

    @property
    def ceiling(self) -> float:
        """The most that an agent can earn from what it is shown, with perfect memory; on a hard task, a bound."""
        return self._observer.high

    @cached_property
    def floor(self) -> float:
        """The higher of chance and what doing nothing earns, unless doing nothing is best."""
        idle = solver.idle_value(self.model) if self.chance < 0 else -np.inf
        return max(self.chance, idle) if exceeds(self.ceiling, idle) else self.chance

    @cached_property
    def demands(self) -> Demands:
        return Demands(self.model, self.floor if self.is_exact else np.inf)

    @cached_property
    def memory_need(self) -> MemoryNeed:
        if self.observations == self.states:
            return MemoryNeed(0, False)
        need = memory_need(self.model, self.demands.action_values(self.demands.discount))
        if need.fetched and not self.references.needs_memory:  # only a wanderer has anything to remember
            return MemoryNeed(0, False)
        return need

    @property
    def memory_span(self) -> int:
        """For how many steps the best agent must remember something; 0 if what it is shown is always enough."""
        return self.memory_need.span

    @cached_property
    def references(self) -> References:
        if not self.is_exact:
            return References(hides_state=True)
        length = solver.shortest_optimum(self.model)[1] if self.model.ends.any() else np.nan
        memoryless, (low, high) = self.best_memoryless, self._observer
        cut_short = memoryless.cut_short and exceeds(high, memoryless.reward)
        rewards = (self.optimum, high, low, memoryless.reward, self.floor, self.chance)
        return References(*rewards, length, bool(cut_short), self.hides_state)

    def evaluate(self, policy: np.ndarray) -> float:
        """The exact expected reward per episode of a policy [observations, actions]."""
        self._must_be_exact()
        return solver.follow(self.model, self.checked_policy(policy))[0]

    def labelled(self, chances: np.ndarray) -> Policy:
        policy = chances.view(Policy)
        policy.names = self.observation_names, self.actions
        return policy

    def checked_policy(self, policy: np.ndarray) -> np.ndarray:
        """One that knows its names is matched by them."""
        if isinstance(policy, Policy) and policy.names and policy.names != (self.observation_names, self.actions):
            rows = matching(self.observation_names, policy.names[0])
            for missing in np.flatnonzero(rows < 0)[:1]:
                raise DistmazeError(
                    f"this policy has no row for {' '.join(map(str, self.observation_names[missing]))} of "
                    f"{self.name}; use agent.evaluate(task), which lets the agent meet new places"
                )
            policy = policy[rows][:, action_order(self, policy.names[1])]
        try:
            policy, shape = np.asarray(policy, np.float64), (self.observations, len(self.actions))
        except TypeError, ValueError:
            raise DistmazeError("a policy is an array of chances, [observations, actions]") from None
        if policy.shape != shape:
            raise DistmazeError(f"a policy for {self.name} has shape {shape}, not {policy.shape}")
        totals = policy.sum(axis=1, keepdims=True)
        if not (policy.min() >= 0 and np.abs(totals - 1).max() < 1e-4):
            raise DistmazeError("each row of a policy must hold chances that sum to 1")
        return policy / totals

    def score(self, reward: float) -> float:
        """0 at the floor and 1 at the ceiling; NaN where every policy earns the same."""
        return score(reward, self.floor, self.ceiling) if self.is_exact else np.nan

    @cached_property
    def observation_names(self) -> Names:
        return tuple(zip(*(column.tolist() for column in self.observation_labels().values()), strict=True))

    def observation_labels(self) -> dict[str, np.ndarray]:
        """Columns that name each observation."""
        if self.layout is None:
            return {"observation": np.arange(self.observations)}
        return self.layout.observation_labels()

    def state_labels(self) -> dict[str, np.ndarray]:
        """Columns that name each true state."""
        if self.layout is None:
            return {"state": np.arange(self.states)}
        return self.layout.state_labels()

    def as_settings(self) -> dict[str, Any]:
        """The settings under which `text` gives this task again."""
        revealed = bool(self.layout and self.layout.reveals_memory)
        return {"task.steps": self.model.steps, "task.reveal_memory": revealed, "task.params": self.params}

    def with_actions(self, actions: tuple[str, ...]) -> Task:
        """The same task, with its actions numbered in this order."""
        if actions == self.actions:
            return self
        model, order = self.model.reordered(action_order(self, actions))
        if layout := self.layout:
            notes = {name: note._replace(value=note.value[order]) for name, note in layout.notes.items()}
            layout = replace(layout, arrival=layout.arrival[order], into=layout.into[order], notes=notes)
        return replace(self, model=model, actions=actions, layout=layout)


def matching(names: Sequence[Hashable], known: Sequence[Hashable]) -> np.ndarray:
    """Each name's place among the known ones, or -1."""
    place = {name: number for number, name in enumerate(known)}
    return np.array([place.get(name, -1) for name in names], int)


def action_order(task: Any, actions: tuple[str, ...]) -> np.ndarray:
    """The place of each of the task's actions among an agent's."""
    if sorted(task.actions) != sorted(actions):
        raise DistmazeError(
            f"the agent does not fit {task.name}, whose actions are {', '.join(task.actions)}; give the task "
            f"the agent's: {', '.join(actions)}"
        )
    return matching(task.actions, actions)
