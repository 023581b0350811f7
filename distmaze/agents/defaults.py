"""The defaults that shipped rules derive from a task. docs/baselines.md gives the reasons for the numbers.

A rule names its kind of defaults in the class attribute `defaults`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distmaze.agents.rule import Given
from distmaze.world.exact.demands import rounded
from distmaze.world.task import Task

_EASY_STEPS = 10**6
_FEWEST_STEPS = 5e6
_MOST_STEPS = 2e8
_VISITS = 500  # of each state and action, for each step of the horizon

_BONUS = 3.0  # times what the largest reward is worth per step of the horizon
_BONUS_SHARE = 0.6  # of the steps; the rest are for the values to forget the bonus


class Decaying(NamedTuple):
    """A step size or an epsilon: where it starts, and its decay."""

    start: float
    decay: float = 0.0


SAMPLE_MEAN = Decaying(1.0, 1.0)


class Search(NamedTuple):
    """The defaults for a task whose reward is hard to find. Epsilon falls from first to last over the default run."""

    step: Decaying
    first_epsilon: float
    last_epsilon: float


OFF_POLICY_SEARCH = Search(Decaying(0.05, 0.0005), 0.1, 0.01)
ON_POLICY_SEARCH = Search(Decaying(0.03, 0.0004), 0.02, 0.002)  # it learns the values of its own stray steps


@dataclass(frozen=True, kw_only=True)
class Defaults:
    """How a control rule's defaults follow from a task."""

    sample_efficiency: int = 1  # how many times fewer steps it needs than a one-step method
    keeps_step_decay: bool = False  # even beside a step size that is given; importance weights need it

    def in_task(self, task: Task, given: Given) -> dict[str, float]:
        """Values for the parameters, beside those that the user has `given`."""
        raise NotImplementedError

    def in_experiment(self, given: Given) -> dict[str, float]:
        """Values that come before those of `in_task` when the rule is a model animal."""
        return {}

    def steps(self, task: Task) -> int:
        """The length of a run."""
        return one_step_budget(task) // self.sample_efficiency


@dataclass(frozen=True, kw_only=True)
class ConstantParameters(Defaults):
    """For the agents that modellers compare: nothing decays, and initial values are not optimistic."""

    softmax: bool = True  # otherwise choice is epsilon-greedy

    def in_task(self, task: Task, given: Given) -> dict[str, float]:
        """The task's discount, and a `beta` that suits its rewards."""
        demands = task.demands
        values = {"discount": min(demands.discount, 0.9999)}
        if self.softmax and "epsilon" not in given:
            layout = task.layout
            is_plain_choice = layout and (layout.maze.is_graph or len(layout.maze.chambers) == 1)
            # In a maze that is walked, actions differ by only (1 - discount) of a reward.
            scale = 1 if is_plain_choice else demands.horizon
            values["beta"] = 5 * scale / demands.unit
            values["epsilon"] = 0.0
        return respecting(given, values)


@dataclass(frozen=True, kw_only=True)
class DecayingSchedules(Defaults):
    """For the classic control methods: step size and epsilon decay, so that the policy converges."""

    easy_step: Decaying = Decaying(0.2, 0.001)  # noqa: RUF009
    easy_epsilon: Decaying = Decaying(1.0, 0.005)  # noqa: RUF009
    search: Search = OFF_POLICY_SEARCH  # on a task that is not easy
    search_with_bonus: Search | None = None  # for a method that takes the count bonus by default
    always_searches: bool = False

    def in_task(self, task: Task, given: Given) -> dict[str, float]:
        """The task's discount, and schedules that depend on how hard its reward is to find."""
        bonus = bonus_defaults(task, given) if self.search_with_bonus else {}
        if bonus and self.search_with_bonus:
            values = self._for_search(task, given, self.search_with_bonus) | bonus
        elif task.demands.easy and not self.always_searches:
            values = schedules(self.easy_step, self.easy_epsilon)
            values["discount"] = task.demands.discount
        else:
            values = self._for_search(task, given, self.search)
        return respecting(given, values, self.keeps_step_decay)

    def in_experiment(self, given: Given) -> dict[str, float]:
        """Constant, so that an animal can still learn in its last phase."""
        return {"step_size": 0.3, "epsilon": 0.0 if "beta" in given else 0.1}

    def _for_search(self, task: Task, given: Given, search: Search) -> dict[str, float]:
        demands = task.demands
        epsilon = Decaying(0.0)
        if search.first_epsilon:
            # With no penalties, a stray step costs little.
            first = search.first_epsilon if demands.penalised else max(search.first_epsilon, 0.1)
            # The decay follows the default length, so that a short run is the start of a longer one.
            decay = (first / search.last_epsilon - 1) * demands.length / self.steps(task)
            epsilon = Decaying(first, rounded(decay))

        values = schedules(search.step, epsilon)
        values["discount"] = given.get("discount", demands.discount)
        # An agent that is told how to explore starts from 0, as in textbooks. Any other is optimistic.
        if "epsilon" not in given and "beta" not in given:
            exact = demands.values(values["discount"])
            values["initial_value"] = rounded(exact.highest + exact.size) * demands.unit
        return values


def schedules(step: Decaying, epsilon: Decaying) -> dict[str, float]:
    """Two schedules as four parameters."""
    return {"step_size": step.start, "step_decay": step.decay, "epsilon": epsilon.start, "epsilon_decay": epsilon.decay}


def respecting(given: Given, values: dict[str, float], keeps_step_decay: bool = False) -> dict[str, float]:
    """Adjust defaults to what the user set: a given step size or epsilon is constant, and `beta` replaces epsilon."""
    values = dict(values)
    if "step_size" in given and not keeps_step_decay:
        values["step_decay"] = 0.0
    if "epsilon" in given or "beta" in given:
        values["epsilon_decay"] = 0.0
    if "beta" in given:
        values["epsilon"] = 0.0
    return values


def one_step_budget(task: Task) -> int:
    """The steps that a one-step method gets by default."""
    if task.demands.easy:
        return _EASY_STEPS
    needed = _VISITS * task.observations * len(task.actions) * task.demands.horizon
    return int(rounded(np.clip(needed, _FEWEST_STEPS, _MOST_STEPS)))


def bonus_defaults(task: Task, given: Given) -> dict[str, float]:
    """The parameters of parts/count_bonus.py. There are none for an agent that is told how to explore."""
    is_told = "epsilon" in given or "beta" in given or "initial_value" in given
    if is_told or given.get("bonus") == 0 or not _needs_bonus(task):
        return {}
    demands = task.demands
    discount = given.get("discount", demands.discount)
    worth_of_a_step = max(1 - discount, 1 / task.steps)
    return {
        "bonus": rounded(_BONUS * worth_of_a_step) * demands.unit,
        "bonus_steps": _BONUS_SHARE * one_step_budget(task),
    }


def _needs_bonus(task: Task) -> bool:
    """Even on an easy task, an early penalty or a run of bad luck can put these methods off the best action.

    Where state is hidden, counts of observations say little of what has been tried.
    """
    if task.hides_state:
        return False
    model = task.model
    same_state_and_action = np.diff(model.rows) == 0
    rewards_differ = np.diff(model.reward) != 0
    has_random_rewards = bool((same_state_and_action & rewards_differ).any())
    return not task.demands.easy or task.demands.penalised or has_random_rewards
