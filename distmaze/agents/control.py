"""Action values, and acting on them. Ties are always broken at random."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from distmaze.agents.rule import option, parameter
from distmaze.agents.table import ValueTable
from distmaze.errors import DistmazeError, suggest
from distmaze.jit import Index, portable
from distmaze.settings import Settings
from distmaze.world.exact.demands import rounded
from distmaze.world.sampling import below, random_bits, unit_interval
from distmaze.world.task import Task

_VISITS, _EASY_STEPS, _LEAST_STEPS, _MOST_STEPS = 500, 10**6, 5e6, 2e8


@portable
def decayed(value: float, keep: float) -> float:
    """The share `keep` of a value, or 0 on its way to the subnormal numbers, which are slow."""
    return keep * value if abs(value) > 1e-100 else 0.0


class Search(NamedTuple):
    """The defaults for a task whose reward must be sought. docs/baselines.md gives the reasons."""

    step: tuple[float, float]
    first_epsilon: float
    last_epsilon: float


class ActionValues(ValueTable):
    epsilon = parameter(0.1, 0, 1)
    epsilon_decay = parameter(0, 0)

    # Setting any of these brings in options.py.
    beta = option(np.inf, 0, np.inf)
    perseveration = option(0, -50, 50)
    kernel_rate = option(1, 0, 1)
    forgetting = option(0, 0, 1)
    forgetting_unchosen = option(0, 0, 1)
    step_size_bad = option(-1, 0, 1)
    history = option(-1, 0, 20)
    by_trial = option(0, 0, 1)  # whether a trial's end counts as an ending

    plain = True  # whether it can do without the options
    thrift = 1  # how many times fewer steps it needs than a one-step method
    fitted: ClassVar[tuple[str, ...]] = ("step_size", "beta")
    usual_step, usual_epsilon = (0.2, 0.001), (1.0, 0.005)
    search = Search((0.05, 0.0005), 0.1, 0.01)
    always_searches = False

    def start(self) -> None:
        self.make_table(self.actions)
        self.best = np.zeros(self.observations, np.uint32)  # the first best action, as of the last `rank`
        self.ties = np.zeros(self.observations, np.uint32)  # how many share its value
        self.runner_up = np.zeros(self.observations)  # no other action's value is above this
        self.episodes = 0
        self.prepare()

    def prepare(self) -> None:
        """Make what else the family keeps."""

    def _placed(self) -> None:
        values = np.where(self.offered, self.values, -np.inf)
        self.exploring = 1.0 if self.starts_anywhere else self.faded_epsilon()
        self.best[:], self.ties[:] = values.argmax(axis=1), (values == values.max(axis=1, keepdims=True)).sum(axis=1)
        self.runner_up[:] = values.max(axis=1)

    def _offers_changed(self, seen: Index) -> None:
        self.rank(seen)

    def _estimates(self) -> np.ndarray:
        return np.where(self.offered, self.values, -np.inf)

    def find_best(self, row: np.ndarray, seen: Index) -> tuple[np.uint64, int, float]:
        """The first best action, how many share its value, and the highest value among the others."""
        best = np.uint64(self._options[seen, 0])
        top, runner_up, ties = row[best], -np.inf, 1
        for choice in range(np.uint64(1), np.uint64(self._choices[seen])):
            action = np.uint64(self._options[seen, choice])
            value = row[action]
            beaten = top if value > top else value
            runner_up = beaten if beaten > runner_up else runner_up
            ties = 1 if value > top else ties + (value == top)
            best = action if value > top else best
            top = value if value > top else top
        return best, ties, runner_up

    def rank(self, seen: Index) -> None:
        """Note a row's best action, so that acting and bootstrapping need not search for it."""
        self.best[seen], self.ties[seen], self.runner_up[seen] = self.find_best(self.values[seen], seen)

    def changed(self, seen: Index, column: Index) -> None:
        """Most changes leave the best action ahead, which takes no search to see."""
        if column != self.best[seen] and self.values[seen, column] > self.runner_up[seen]:
            self.runner_up[seen] = self.values[seen, column]
        if self.ties[seen] > 1 or not self.highest(seen) > self.runner_up[seen]:
            self.rank(seen)

    def highest(self, seen: Index) -> float:
        return self.values[seen, self.best[seen]]

    def any_equal(self, row: np.ndarray, seen: Index, best: Index, ties: Index, bits: np.uint64) -> np.uint64:
        """One of the `ties` actions whose value is that of `best`, the first of them."""
        action, to_pass = np.uint64(best), np.int64(below(ties, bits))
        while to_pass > 0:
            action += np.uint64(1)
            to_pass -= (row[action] == row[best]) & self.offered[seen, action]
        return action

    def epsilon_greedy(self, seen: Index, epsilon: float, bits: np.uint64) -> np.uint64:
        if unit_interval(bits) < epsilon:
            return np.uint64(self._options[seen, below(self._choices[seen], bits)])
        if self.ties[seen] > 1:
            return self.any_equal(self.values[seen], seen, self.best[seen], self.ties[seen], bits)
        return np.uint64(self.best[seen])

    def greedy_chance(self, seen: Index, action: Index) -> float:
        return 1 / self.ties[seen] if self.values[seen, action] == self.highest(seen) else 0.0

    def chance_of(self, seen: Index, action: Index) -> float:
        return self.exploring / self._choices[seen] + (1 - self.exploring) * self.greedy_chance(seen, action)

    def refresh(self, seen: Index) -> None:
        """A family that changes values without `changed` ranks the row here."""

    def chances(self, seen: Index) -> np.ndarray:
        self.refresh(seen)
        for action in range(self.actions):
            self._row[action] = self.chance_of(seen, action) * self.offered[seen, action]
        return self._row

    def _choose(self, seen: Index, bits: np.uint64) -> np.uint64:
        self.refresh(seen)
        return self.epsilon_greedy(seen, self.exploring, bits)

    def last_future(self, following: Index) -> float:
        """No log holds a drawn action, so only an agent that takes the mean can be replayed exactly."""
        if self.draws_at_limit:
            next_action = self.choose_next(following, random_bits(self._acting))
            return self.future(following, next_action)
        self.refresh(following)
        return self.expected(following)

    def choose_next(self, following: Index, bits: np.uint64) -> np.uint64:
        return self._choose(following, bits)

    def expected(self, seen: Index) -> float:
        """The mean value of what it would do."""
        best, total = self.highest(seen), 0.0
        for choice in range(self._choices[seen]):
            total += self.values[seen, self._options[seen, choice]]
        return best + self.exploring * (total / self._choices[seen] - best)

    def value_of(self, seen: Index, action: Index) -> float:
        return self.worth(seen, action)

    def outlook(self, seen: Index) -> float:
        self.refresh(seen)
        return self._best_worth(seen)

    def _signals(self, seen: Index, action: Index, following: Index) -> tuple[float, float]:
        return self.value_of(seen, action), self.outlook(following)

    def scale(self, table: np.ndarray, keep: float) -> None:
        flat = table.reshape(table.size)
        for cell in range(len(flat)):
            flat[cell] = decayed(flat[cell], keep)

    def forget(self, keep: float) -> None:
        self.scale(self.values, keep)
        self.scale(self.runner_up, keep)

    def forget_others(self, seen: Index, action: Index, keep: float) -> None:
        for other in range(self.actions):
            self.values[seen, other] *= 1.0 if other == np.int64(action) else keep
        self.rank(seen)

    def faded_epsilon(self) -> float:
        return self.epsilon / (1 + self.epsilon_decay * self.episodes)

    def end_episode(self) -> None:
        self.finish()
        self.episodes += 1
        self.exploring = 1.0 if self.starts_anywhere else self.faded_epsilon()

    @classmethod
    def _defaults(cls, settings: Settings, task: Task) -> dict[str, Any]:
        known = [f"bias_{action.lower()}" for action in task.actions]
        for name in settings.tabular.model_extra or ():
            if name.startswith("bias_") and name not in known:
                raise DistmazeError(f"tabular.{name}: {task.name} has no such action; {suggest(name, known)}")
        found: dict[str, Any] = {"run.steps": _budget(settings, task, cls.thrift)} if settings.run.format > 1 else {}
        return super()._defaults(settings, task) | found

    @classmethod
    def _switched_off(cls, chosen: Mapping[str, Any]) -> dict[str, str]:
        keys = super()._switched_off(chosen)
        if "perseveration" not in chosen:
            keys["kernel_rate"] = "with no perseveration; set tabular.perseveration too"
        if "beta" in chosen and not chosen["epsilon"]:
            keys["epsilon_decay"] = "in a softmax choice with an epsilon of 0; set tabular.epsilon too"
        return keys

    @classmethod
    def _takes(cls, key: str) -> bool:
        return key.startswith("bias_") or super()._takes(key)

    @classmethod
    def _values_of(cls, settings: Settings) -> dict[str, Any]:
        biases = {key: one for key, one in (settings.tabular.model_extra or {}).items() if key.startswith("bias_")}
        return super()._values_of(settings) | biases

    @classmethod
    def _for_animals(cls, settings: Settings) -> dict[str, Any]:
        """Constant, so that an animal can still learn in its last phase."""
        return {"tabular.step_size": 0.3, "tabular.epsilon": 0.0 if "tabular.beta" in settings.given else 0.1}

    @classmethod
    def _schedules(cls, settings: Settings, task: Task) -> dict[str, Any]:
        usual = super()._schedules(settings, task)
        if settings.run.format == 1:
            return usual
        if task.demands.easy and not cls.always_searches:
            return usual | {"discount": task.demands.discount}
        return cls._search_schedules(settings, task, cls.search)

    @classmethod
    def _search_schedules(cls, settings: Settings, task: Task, search: Search) -> dict[str, Any]:
        demands, given = task.demands, settings.given
        step, first, last = search
        discount = given.get("tabular.discount", demands.discount)
        usual = {"discount": discount}
        # An agent that is told how to explore starts from 0, as in textbooks.
        if not {"tabular.epsilon", "tabular.beta"} & given.keys():
            values = demands.values(discount)
            usual["initial_value"] = rounded(values.highest + values.size) * demands.unit
        if first and not demands.penalised:  # a stray step costs little
            first = max(first, 0.1)
        # So that a short run is the start of a longer one. Format 2 fitted the decay to the run.
        budget = usual_budget(task) // cls.thrift if settings.run.format >= 3 else _budget(settings, task, cls.thrift)
        decay = rounded((first / last - 1) * demands.length / budget) if first else 0.0
        return usual | {"step_size": step[0], "step_decay": step[1], "epsilon": first, "epsilon_decay": decay}


class Steady(ActionValues):
    """The agents that modellers compare. Their parameters are constant, and they are run only when asked for."""

    baseline, softmax = False, True

    @classmethod
    def _for_animals(cls, settings: Settings) -> dict[str, Any]:
        return {}

    @classmethod
    def _schedules(cls, settings: Settings, task: Task) -> dict[str, Any]:
        """In a maze, actions differ by only 1 - discount of a reward, so beta must be that much larger."""
        demands, usual = task.demands, dict[str, Any]()
        if cls.softmax and "tabular.epsilon" not in settings.given:
            choices = task.layout and (task.layout.maze.is_graph or len(task.layout.maze.chambers) == 1)
            usual = {"epsilon": 0.0, "beta": 5 * (1 if choices else demands.horizon) / demands.unit}
        return usual | {"discount": min(demands.discount, 0.9999)}


def _budget(settings: Settings, task: Task, thrift: int) -> int:
    if {"run.steps", "run.steps_per_worker"} & settings.given.keys():
        return settings.budget()
    return usual_budget(task) // thrift


def usual_budget(task: Task) -> int:
    """The steps that a one-step method gets by default."""
    if task.demands.easy:
        return _EASY_STEPS
    needed = _VISITS * task.observations * len(task.actions) * task.demands.horizon
    return int(rounded(np.clip(needed, _LEAST_STEPS, _MOST_STEPS)))
