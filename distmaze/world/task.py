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
    """Probabilities [observations, actions] that know what their rows and columns stand for.

    That lets another task match them by name. The names survive only those operations that keep the shape.
    """

    names: tuple[Names, tuple[str, ...]] | None = None

    def __array_finalize__(self, source: Any) -> None:
        self.names = getattr(source, "names", None) if np.shape(source) == self.shape else None

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]

    def __array_wrap__(self, result: np.ndarray, *_: Any) -> Any:
        return super().__array_wrap__(result) if result.shape == self.shape else np.asarray(result)[()]


@dataclass(frozen=True, repr=False)
class Task:
    """A finite task, with its exact reference values. Get one from `load_task` or `task_from_arrays`.

    The reference values (`optimum`, `ceiling`, `best_memoryless`, `floor`, `chance`) are expected rewards per
    episode, and each is computed when first used. `evaluate` gives that of any policy, and `score` scales it.

    Attributes:
        name: Its name in messages and results.
        model: Its dynamics, as arrays.
        actions: The names of its actions, in the order of a policy's columns.
        layout: Its maze and variables; None unless it was written in the task language.
        description: The task file's own description.
        text: The task file that gives it again.
        params: The values that replace those of the file's parameters.
    """

    name: str
    model: Model
    actions: tuple[str, ...]
    layout: Layout | None = None
    description: str = ""
    text: str = ""
    params: dict[str, float | str] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Task {self.name}: {self.states} states, {self.observations} observations>"

    @property
    def states(self) -> int:
        """The number of true states, hidden variables included."""
        return self.model.states

    @property
    def observations(self) -> int:
        """The number of different things that the agent can be shown."""
        return self.model.observations

    @property
    def steps(self) -> int:
        """The episode's time limit."""
        return self.model.steps

    @property
    def is_exact(self) -> bool:
        """Whether it can be solved exactly. If its probabilities drift, rewards must be sampled."""
        return not len(self.model.drift)

    def _must_be_exact(self) -> None:
        if not self.is_exact:
            raise DistmazeError(f"{self.name}: its probabilities drift, so it has no exact values; simulate it")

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
        """The best policy found that sees only the current observation: its `policy` and its `reward`."""
        found = best_memoryless(self.model, *self._solution)
        return replace(found, policy=self.labelled(self.model.on_offer(found.policy)))

    @property
    def hides_state(self) -> bool:
        """Whether the observation leaves out some of the true state."""
        return self.observations < self.states or not self.is_exact

    @cached_property
    def _observer(self) -> Bounds:
        if not self.hides_state:
            return Bounds(self.optimum, self.optimum)
        known = Bounds(low=min(self.best_memoryless.reward, self.optimum), high=self.optimum)
        return ideal_observer(self.model, known)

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
        """What the task demands of a learner, from which default settings are derived."""
        return Demands(self.model, self.floor if self.is_exact else np.inf)

    @cached_property
    def memory_need(self) -> MemoryNeed:
        """How long something must be remembered, and whether it takes a detour to see it."""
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
        """All the reference values together. They are NaN if the task is not exact."""
        if not self.is_exact:
            return References(hides_state=True)
        memoryless = self.best_memoryless
        return References(
            optimum=self.optimum,
            ceiling=self.ceiling,
            ceiling_low=self._observer.low,
            best_memoryless=memoryless.reward,
            floor=self.floor,
            chance=self.chance,
            optimal_length=solver.shortest_optimum(self.model).length if self.model.ends.any() else np.nan,
            search_cut_short=bool(memoryless.cut_short and exceeds(self.ceiling, memoryless.reward)),
            hides_state=self.hides_state,
        )

    def evaluate(self, policy: np.ndarray) -> float:
        """The exact expected reward per episode of a `policy`, given as probabilities [observations, actions]."""
        self._must_be_exact()
        return solver.follow(self.model, self.checked_policy(policy))[0]

    def labelled(self, chances: np.ndarray) -> Policy:
        """Probabilities [observations, actions] as a `Policy` that knows this task's names."""
        policy = chances.view(Policy)
        policy.names = self.observation_names, self.actions
        return policy

    def checked_policy(self, policy: np.ndarray) -> np.ndarray:
        """A caller's policy as probabilities [observations, actions]. One from another task is matched by name."""
        if isinstance(policy, Policy) and policy.names and policy.names != (self.observation_names, self.actions):
            policy = self._matched_by_name(policy, *policy.names)
        try:
            policy = np.asarray(policy, np.float64)
        except TypeError, ValueError:
            raise DistmazeError("a policy is an array of probabilities, [observations, actions]") from None
        shape = (self.observations, len(self.actions))
        if policy.shape != shape:
            raise DistmazeError(f"a policy for {self.name} has shape {shape}, not {policy.shape}")
        totals = policy.sum(axis=1, keepdims=True)
        if not (policy.min() >= 0 and np.abs(totals - 1).max() < 1e-4):
            raise DistmazeError("each row of a policy must hold probabilities that sum to 1")
        return policy / totals

    def _matched_by_name(self, policy: np.ndarray, observations: Names, actions: tuple[str, ...]) -> np.ndarray:
        rows = matching(self.observation_names, observations)
        if (rows < 0).any():
            missing = " ".join(map(str, self.observation_names[rows.argmin()]))
            raise DistmazeError(
                f"this policy has no row for {missing} of {self.name}; "
                "use agent.evaluate(task), which lets the agent meet new places"
            )
        return policy[rows][:, action_order(self, actions)]

    def score(self, reward: float) -> float:
        """A `reward` per episode, scaled to 0 at the floor and 1 at the ceiling; NaN if all policies earn the same."""
        return score(reward, self.floor, self.ceiling) if self.is_exact else np.nan

    @cached_property
    def observation_names(self) -> Names:
        """For each observation, a tuple of its labels, such as its chamber and texture."""
        columns = [column.tolist() for column in self.observation_labels().values()]
        return tuple(zip(*columns, strict=True))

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
            f"the agent does not fit {task.name}: the task's actions are {', '.join(task.actions)}, but the agent's "
            f"are {', '.join(actions)}; use a task that has the same actions as the agent"
        )
    return matching(task.actions, actions)
