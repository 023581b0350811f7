"""Bringing work of formats 1 and 2 up to date when it is read. No other module knows about those formats.

Upgraded settings are ordinary settings of the present format. Whatever the old rules derived is explicit in them, so
the present rules find nothing left to derive. Where an old algorithm differed in a way that no ordinary setting
expresses, a setting of the `legacy` section asks for it by name.

The tables and rules below record what releases 0.1 (format 1) and 0.2 (format 2) did. They must never change.

The parts, in order: settings, A3C, tabular methods, studies, runs, fits and reports.
"""

import hashlib
import math
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from distmaze.documents import read_text
from distmaze.errors import DistmazeError, at
from distmaze.settings import FORMAT, Settings, concerns, flatten, rule_file
from distmaze.world.exact.demands import rounded
from distmaze.world.exact.references import References
from distmaze.world.gym.tasks import GymTask, NotImportedError
from distmaze.world.loading import AnyTask, finite, read_task
from distmaze.world.task import Task

type Record = Mapping[str, Any]  # a table as a JSON or TOML file holds it

# ---------------------------------------------------------------------------------------------------------- Settings

_DEFAULTS_OF_FORMAT_1 = flatten(
    {
        "task": {"source": "cued", "reveal_memory": False},
        "run": {"seed": 0, "steps_per_worker": 500_000, "serial": False, "points": 50, "episodes": 1000},
        "input": {
            "code": "place",
            "texture_units": 10,
            "tuning": "sigmoid",
            "noise": "none",
            "noise_sd": 0.1,
            "peak_spikes": 10.0,
        },
        "network": {"hidden": [64, 64], "memory": 0},
        "learning": {
            "environments": 128,
            "t_max": 20,
            "discount": 0.9,
            "gae_lambda": 1.0,
            "entropy": 0.01,
            "value_weight": 0.25,
            "reward_scale": 1.0,
        },
        "optimiser": {"rate": 0.01, "decay": 0.99, "epsilon": 1e-7, "clip": 0.0, "average": True, "step_limit": 2.0},
        "tabular": {
            "discount": 0.9,
            "target_epsilon": 0.02,
            "n": 4,
            "trace_decay": 0.7,
            "initial_value": 0.0,
            "offline": False,
        },
    }
)
# Settings that came after format 1, at the values that leave its results unchanged.
_LATER_DEFAULTS = flatten(
    {
        "input": {"normalise": False},
        "network": {"silence": [], "timescale": 1.0},
        "learning": {"balance": 0.0, "split": False},
        "exploration": {"tries": 0, "bonus": 0.0, "entropy": 0.0, "reward_weight": 1.0},
    }
)
_EXPLORING_SHARE = 0.6


def check_format(found: int, path: Path) -> None:
    """Refuse a file that a later release wrote."""
    if found > FORMAT:
        raise DistmazeError(f"{path}: written by a newer distmaze; upgrade to open it")


def with_old_behaviour(settings: Settings) -> Settings:
    """Add the `legacy` settings that `run.format` implies. Do this before loading the task that the settings name.

    `run.format` stays as it is, because the rest of the upgrade depends on the task.
    """
    if settings.run.format == FORMAT:
        return settings
    return settings.filled(_old_behaviour(settings.run.format))


def _old_behaviour(old_format: int) -> dict[str, Any]:
    behaviour = {
        "legacy.unchecked_task": True,
        "legacy.exploring_share": _EXPLORING_SHARE,
        "legacy.shaped_critic": True,
        "legacy.finish_rollout": True,
        "legacy.draw_at_limit": True,
        "legacy.take_every_phase": True,
        "legacy.until_as_noted": True,
    }
    if old_format == 1:
        behaviour |= {"legacy.fixed_time_limit": True, "learning.split": False}
    return behaviour


def _without_tabular(values: Record) -> dict[str, Any]:
    return {key: value for key, value in values.items() if not key.startswith("tabular.")}


# --------------------------------------------------------------------------------------------------------------- A3C

_RECURRENT = {"learning.environments": 32, "learning.t_max": 20, "learning.gae_lambda": 0.9, "optimiser.rate": 0.004}


def a3c_settings(settings: Settings, task: AnyTask) -> Settings:
    """A3C's settings in the present format, with what their own format derived for this task made explicit."""
    if settings.run.format == FORMAT:
        return settings
    return _present_a3c_settings(_derive_for_a3c(settings, task))


def _present_a3c_settings(derived: Settings) -> Settings:
    values = _DEFAULTS_OF_FORMAT_1 | _LATER_DEFAULTS | with_old_behaviour(derived).given
    return Settings().changed(_without_tabular(values) | {"run.format": FORMAT})


def _derive_for_a3c(settings: Settings, task: AnyTask) -> Settings:
    if settings.run.format == 1:
        return settings
    if isinstance(task, GymTask):
        return _derive_for_gymnasium(settings, task)
    if task.demands.easy and not (task.hides_state or settings.network.memory):
        settings = settings.filled({"learning.discount": task.demands.discount})
        return settings.filled({"learning.reward_scale": task.demands.reward_scale(settings.learning.discount, 3.26)})
    return _derive_for_search(settings, task)


def _derive_for_gymnasium(settings: Settings, task: GymTask) -> Settings:
    usual = _RECURRENT | {
        "learning.discount": 0.99,
        "learning.entropy": 0.001,
        "optimiser.rate": 0.004 if settings.network.memory else 0.01,
        "optimiser.step_limit": 1.0,
        "input.normalise": True,
        "run.steps_per_worker": 200_000,
        "run.episodes": 100,
    }
    if task.limit_is_ours:
        usual["task.steps"] = task.steps
    settings = settings.filled(usual)
    if "learning.reward_scale" in settings.given:
        return settings

    horizon = min(1 / max(1 - settings.learning.discount, 1e-4), task.steps)
    if len(task.probe.lengths):
        horizon = min(horizon, 5 * task.probe.lengths.mean())
    sizes = np.abs(task.probe.rewards)
    largest = float(sizes.max()) or 1.0
    scale = rounded((1 + horizon * sizes.mean() / largest) ** -0.5) / largest
    return settings.filled({"learning.reward_scale": scale})


def _derive_for_search(settings: Settings, task: Task) -> Settings:
    demands, found = task.demands, task.references
    usual: dict[str, Any] = {
        "learning.discount": demands.discount,
        "learning.environments": 256,
        "learning.t_max": 32,
        "learning.balance": 0.5,
        "optimiser.rate": 0.003,
        "optimiser.step_limit": 1.0,
        "optimiser.epsilon": 1e-10,
    }
    faintness = 1.0
    if settings.network.memory:
        usual |= _RECURRENT
        if found.floor > 0:
            skill = max(found.ceiling - found.floor, 1e-9 * found.ceiling)
            faintness = float(np.clip(0.6 * found.ceiling / skill, 1, 4))
        if faintness > 3:
            usual |= {"learning.environments": 64, "learning.gae_lambda": 0.5}
    elif task.hides_state and found.score(found.best_memoryless) < 0.99:
        usual["learning.discount"] = max(demands.discount, 1 - 1 / max(2 * task.steps, 10))
        usual |= {"learning.t_max": min(task.steps, 200), "learning.value_weight": 0.05, "optimiser.rate": 0.002}
    settings = settings.filled(usual)

    learning = settings.learning
    step_worth = max(1 - learning.discount, 1 / (32 * task.steps))
    size = max(1, demands.distance / 30) * max(1, task.observations * len(task.actions) / 1500) ** 0.5
    updates = min(4000 * (size * faintness), 40_000)
    batch = min(learning.environments * learning.t_max, usual["learning.environments"] * usual["learning.t_max"])
    return settings.filled(
        {
            "run.steps_per_worker": int(rounded(updates * batch / 2)),
            "learning.reward_scale": demands.reward_scale(learning.discount, 2.0),
            "learning.entropy": rounded(0.003 * step_worth),
            "exploration.bonus": rounded(step_worth),
            "exploration.entropy": 0.0 if "learning.entropy" in settings.given else rounded(0.2 * step_worth),
            "exploration.reward_weight": 0.01,
        }
    )


def _with_schedule(settings: Settings, steps: int) -> Settings:
    """Add the length of exploration, for a serial run of this many steps."""
    if not settings.exploration.alters_learning:
        return settings.filled({"exploration.steps": 0})
    usual_steps = settings.run.steps_per_worker * max(settings.serial_workers, 2)
    return settings.filled({"exploration.steps": math.ceil(_EXPLORING_SHARE * min(steps, usual_steps))})


def _derive_for_a3c_member(settings: Settings, task: AnyTask) -> Settings:
    if settings.run.format == 1:
        return settings
    settings = _derive_for_a3c(settings, task)
    steps = settings.budget(settings.serial_workers)
    return _with_schedule(settings, steps).filled({"run.steps": steps})


def _derive_for_a3c_animal(settings: Settings, phase: Record, task: Task) -> Settings:
    """Everything came from one phase, whose length also set the length of exploration."""
    settings = _derive_for_a3c(settings.filled({"run.workers": 1}), task)
    steps_of_episodes = (phase.get("episodes") or math.inf) * round(task.demands.length)
    length = min(phase.get("steps") or math.inf, steps_of_episodes)
    steps = int(length) * settings.serial_workers * settings.learning.environments
    return _with_schedule(settings, steps).without({"run.steps"})


# --------------------------------------------------------------------------------------------------- Tabular methods


class _Search(NamedTuple):
    """A control method's defaults on a task that is not easy."""

    step_size: float
    step_decay: float
    first_epsilon: float
    last_epsilon: float


class _Method(NamedTuple):
    """The defaults of a shipped method, and the settings that it ignored."""

    kind: str  # "prediction", "control", or "model" for the agents whose parameters are constant
    step: tuple[float, float] = (0.2, 0.001)  # size and decay
    epsilon: tuple[float, float] = (1.0, 0.005)  # first value and decay
    search: _Search = _Search(0.05, 0.0005, 0.1, 0.01)
    parameters: Record = MappingProxyType({})  # the defaults of its own parameters
    speed_up: int = 1  # its default budget is this many times smaller
    softmax: bool = False
    unused: tuple[str, ...] = ()


def _prediction(step: tuple[float, float] = (0.2, 0.005), epsilon: float = 0.0, **facts: Any) -> _Method:
    return _Method("prediction", step, (epsilon, 0.0), **facts)


def _model(parameters: Record, softmax: bool = True, **facts: Any) -> _Method:
    return _Method("model", (0.3, 0.0), (0.1, 0.0), parameters=parameters, softmax=softmax, **facts)


def _successor(parameters: Record) -> _Method:
    return _model({**_WORLD_MODEL, **parameters}, softmax=False, speed_up=50, unused=("initial_value",))


_ONE_OVER_K = (1.0, 1.0)
_ON_POLICY = _Search(0.03, 0.0004, 0.02, 0.002)
_TRACES = {"trace_decay": 0.7}
_WORLD_MODEL = {"known_model": 0, "model_rate": 0.1}
_PLANNER = {"by_trial": 1, "known_model": 0, "model_rate": 0.02, "planning": 100}
_OF_VALUES = ("step_size", "step_decay", "discount", "initial_value")
_METHODS = {
    "td0": _prediction(),
    "n_step_td": _prediction(parameters={"n": 4}),
    "td_lambda_forward": _prediction(parameters=_TRACES),
    "td_lambda_accumulating": _prediction(parameters=_TRACES),
    "td_lambda_replacing": _prediction(parameters=_TRACES),
    "td_lambda_true_online": _prediction(parameters=_TRACES),
    "mc_first_visit": _prediction(_ONE_OVER_K, unused=("offline",)),
    "mc_every_visit": _prediction(_ONE_OVER_K),
    "mc_ordinary": _prediction(_ONE_OVER_K, 0.02, unused=("offline",)),
    "mc_weighted": _prediction(_ONE_OVER_K, 0.02, unused=("offline",)),
    "batch_td": _prediction(_ONE_OVER_K, unused=("step_size", "step_decay", "offline")),
    "batch_mc": _prediction(_ONE_OVER_K, unused=("step_size", "step_decay", "offline")),
    "q_learning": _Method("control"),
    "general_q": _Method("control", parameters={"target_epsilon": 0.02}),
    "double_q": _Method("control", search=_Search(0.1, 0.0002, 1.0, 0.2)),
    "sarsa": _Method("control", search=_ON_POLICY),
    "expected_sarsa": _Method("control", search=_ON_POLICY),
    "n_step_sarsa": _Method("control", search=_ON_POLICY, parameters={"n": 4}),
    "sarsa_lambda": _Method("control", search=_ON_POLICY, parameters=_TRACES),
    "watkins_q_lambda": _Method("control", parameters=_TRACES),
    "mc_exploring_starts": _Method("control", (0.2, 0.01), (0.0, 0.0), _Search(0.05, 0.0005, 0.0, 0.0)),
    "mc_on_policy": _Method("control", (0.1, 0.01), search=_Search(0.05, 0.001, 1.0, 0.05)),
    "mc_off_policy": _Method("control", (1.0, 0.1), (0.5, 0.0), _Search(0.05, 0.0002, 0.1, 0.02)),
    "dyna_q": _Method("control", parameters=_WORLD_MODEL | {"planning": 10}, speed_up=5),
    "dyna_q_plus": _Method("control", parameters=_WORLD_MODEL | {"planning": 10, "kappa": 1e-4}, speed_up=5),
    "prioritized_sweeping": _Method("control", parameters=_WORLD_MODEL | {"planning": 10}, speed_up=10),
    "model_free": _model({"by_trial": 1, "trace_decay": 0.9}),
    "model_based": _model(_PLANNER, speed_up=50),
    "hybrid": _model(_PLANNER | {"trace_decay": 0.9, "weight": 0.5}, speed_up=50),
    "actor_critic": _model({"actor_step": 0.1}),
    "sr_td": _successor({"successor_rate": 0.3}),
    "sr_mb": _successor({"successor_rate": 0.1}),
    "sr_dyna": _successor({"successor_rate": 0.3, "planning": 10}),
    "win_stay_lose_shift": _model({"by_trial": 1}, softmax=False, unused=_OF_VALUES),
    "choice_kernel": _model(
        {"kernel_rate": 0.3, "perseveration": 2}, unused=(*_OF_VALUES, "beta", "history", "by_trial")
    ),
    "arm_habits": _model(
        dict.fromkeys(("distance", "onward", "familiarity", "payoff"), 0)
        | {"history": 2, "familiarity_rate": 0.1, "payoff_rate": 0.3}
    ),
}
_WEIGHTED = ("mc_weighted", "mc_off_policy")
_IGNORED_STEP_DECAY = ("actor_critic", "model_based", "prioritized_sweeping", "sr_td", "sr_mb", "sr_dyna")
_UNUSED_WITH_KNOWN_MODEL = {
    "prioritized_sweeping": ("initial_value",),
    "model_based": ("initial_value", "model_rate"),
    "hybrid": ("model_rate",),
    "sr_dyna": ("model_rate",),
}


def accepts_unused(settings: Settings, method: str, name: str) -> bool:
    """Whether the format of these settings let a method be given `tabular.<name>`, which it does not use."""
    if settings.run.format == FORMAT or method not in _METHODS:
        return False
    if method == "choice_kernel":
        return name in ("beta", "history", "by_trial")
    old = _METHODS[method]
    is_baseline = old.kind != "model" and "known_model" not in old.parameters  # these took each other's settings
    return is_baseline and name in _unused_names(method)


def _unused_names(method: str) -> set[str]:
    if method not in _METHODS:
        return set()
    old = _METHODS[method]
    unused = {"n", "trace_decay", "target_epsilon", *old.unused} - old.parameters.keys()
    if old.kind != "prediction":
        return unused | {"offline"}
    is_off_policy = method in ("mc_ordinary", "mc_weighted")
    return unused | ({"epsilon_decay"} if is_off_policy else {"epsilon", "epsilon_decay"})


def _tabular_of(settings: Settings) -> dict[str, Any]:
    """The tabular settings that were given, by their names within the section."""
    given = settings.given
    return {key.removeprefix("tabular."): given[key] for key in given if key.startswith("tabular.")}


def _in_tabular(values: Record) -> dict[str, Any]:
    return {f"tabular.{name}": value for name, value in values.items()}


def _derive_for_method(settings: Settings, method: str, task: Task | None) -> Settings:
    """Fill in a tabular method's defaults; with no task, only those that do not depend on one."""
    if method not in _METHODS:  # a user's rule has the defaults that it declares, as it does today
        return settings
    old, given = _METHODS[method], _tabular_of(settings)
    usual = {"discount": 0.9, "initial_value": 0.0, **old.parameters}
    usual["step_size"], usual["step_decay"] = old.step
    usual["epsilon"], usual["epsilon_decay"] = old.epsilon
    if task:
        usual |= _defaults_from_task(settings, method, task)

    if method == "prioritized_sweeping":
        usual |= {"step_size": 1.0, "step_decay": 0.0}
    if "step_size" in given and method not in _WEIGHTED:
        usual["step_decay"] = 0.0
    if given.get("step_size") == "1/k":
        usual["step_decay"] = 1.0
    if "epsilon" in given:
        usual["epsilon_decay"] = 0.0
    if old.softmax or "beta" in given:
        usual |= {"epsilon": 0.0, "epsilon_decay": 0.0}

    defaults = _in_tabular(usual)
    if task and settings.run.format == 2 and old.kind != "prediction":
        defaults["run.steps"] = _tabular_budget(settings, old, task)
    return settings.filled(defaults)


def _defaults_from_task(settings: Settings, method: str, task: Task) -> dict[str, float]:
    old, demands = _METHODS[method], task.demands
    usual = {}
    if old.kind == "model":
        usual["discount"] = min(demands.discount, 0.9999)
    elif old.kind == "control" and settings.run.format == 2:
        usual["discount"] = demands.discount
        if method == "mc_off_policy" or not demands.easy:
            usual |= _defaults_for_search(settings, old, task)

    if old.softmax and "tabular.epsilon" not in settings.given:
        is_plain_choice = task.layout and (task.layout.maze.is_graph or len(task.layout.maze.chambers) == 1)
        usual["beta"] = 5 * (1 if is_plain_choice else demands.horizon) / demands.unit
    if method == "prioritized_sweeping":
        usual["threshold"] = 1e-4 * demands.unit
    if method in ("model_based", "hybrid"):
        usual["threshold"] = 1e-12 * demands.unit
    return usual


def _defaults_for_search(settings: Settings, old: _Method, task: Task) -> dict[str, float]:
    demands, given, search = task.demands, _tabular_of(settings), old.search
    usual = {"step_size": search.step_size, "step_decay": search.step_decay, "epsilon": 0.0, "epsilon_decay": 0.0}
    if "epsilon" not in given and "beta" not in given:
        values = demands.values(given.get("discount", demands.discount))
        usual["initial_value"] = rounded(values.highest + values.size) * demands.unit
    if search.first_epsilon:
        first = search.first_epsilon if demands.penalised else max(search.first_epsilon, 0.1)
        budget = _tabular_budget(settings, old, task)
        usual["epsilon"] = first
        usual["epsilon_decay"] = rounded((first / search.last_epsilon - 1) * demands.length / budget)
    return usual


def _tabular_budget(settings: Settings, old: _Method, task: Task) -> int:
    if {"run.steps", "run.steps_per_worker"} & settings.given.keys():
        return settings.budget()
    if task.demands.easy:
        return 10**6 // old.speed_up
    needed = 500 * task.observations * len(task.actions) * task.demands.horizon
    return int(rounded(np.clip(needed, 5e6, 2e8))) // old.speed_up


def _derive_for_tabular_animal(settings: Settings, method: str, task: Task) -> Settings:
    if method in _METHODS and _METHODS[method].kind == "control":
        epsilon = 0.0 if "tabular.beta" in settings.given else 0.1
        settings = settings.filled({"tabular.step_size": 0.3, "tabular.epsilon": epsilon})
    return _derive_for_method(settings, method, task)


def _with_steps_as_numbers(values: Record, method: str) -> dict[str, Any]:
    """The step size and decay that were used. "1/k" stood for a size of 1, beside whatever decay was set."""
    numbers = dict(values)
    if numbers.get("step_size") == "1/k":
        numbers["step_size"] = 1.0
    if method in _WEIGHTED and not numbers["step_decay"]:
        numbers["step_decay"] = _METHODS[method].step[1]
    return numbers


def _present_tabular_values(derived: Settings, method: str) -> dict[str, Any]:
    """The tabular settings under which today's method does what the old one did under `derived`."""
    if method not in _METHODS:
        return _tabular_of(derived)
    values = _with_steps_as_numbers(_tabular_of(derived), method)
    if method in _IGNORED_STEP_DECAY:
        values["step_decay"] = 0.0
    if method == "actor_critic":  # the preferences started there, and a softmax ignores what they all share
        values["initial_value"] = 0.0
    if "beta" in values and not values["epsilon"]:
        values["epsilon_decay"] = 0.0
    for count in values.keys() & {"planning", "history"}:
        values[count] = math.floor(values[count])
    for switch in values.keys() & {"by_trial", "known_model"}:
        values[switch] = math.ceil(values[switch])

    unused = _unused_names(method)
    if "perseveration" not in values:
        unused.add("kernel_rate")
    if values.get("known_model"):
        unused.update(_UNUSED_WITH_KNOWN_MODEL.get(method, ()))
    return {name: value for name, value in values.items() if name not in unused}


def _present_tabular_settings(derived: Settings, method: str) -> Settings:
    given = with_old_behaviour(derived).given
    values = {key: value for key, value in _without_tabular(given).items() if concerns(key, tabular=True)}
    values |= _in_tabular(_present_tabular_values(derived, method))
    return Settings().changed(values | {"run.format": FORMAT, "run.steps": derived.budget()})


def _lost_behaviour(derived: Settings, method: str, chosen: Container[str]) -> list[str]:
    """What the old method did under these settings that no present settings reproduce; usually nothing.

    Each entry gives any value that the present settings drop, so that groups which differ in it stay distinct.
    """
    values = _tabular_of(derived)
    if method == "hybrid" and values["step_decay"]:
        return ["hybrid applied tabular.step_decay to its model-free values only"]
    if method == "choice_kernel" and "tabular.epsilon" in chosen and "tabular.beta" not in chosen:
        return ["choice_kernel chose greedily when tabular.epsilon was set"]
    if method == "actor_critic" and values["initial_value"] and values.get("forgetting_unchosen"):
        return [f"actor_critic started its preferences at tabular.initial_value = {values['initial_value']}"]
    return []


# ----------------------------------------------------------------------------------------------------------- Studies

OLD_BOARD_FILES = "[1-9]*-*/events.out.tfevents.*"  # within a study's TensorBoard folder, whose runs were numbered


class OldAgent(NamedTuple):
    """What the upgrade needs to know about one of a study's agents."""

    label: str
    method: str | None  # a shipped method's name, or the `:CLASS` after a user's file; None for A3C
    source: str  # the text of a user's rule
    takes: Callable[[str], bool]  # whether it can be given a setting
    chosen: Container[str] = ()  # the keys that the study sets for it, as opposed to those that were derived


class UpgradedGroup(NamedTuple):
    """One agent on one task at one point of a study's grid, in the present format."""

    settings: Settings
    phases: list[dict[str, Any]]  # the study's `[[phase]]` tables, as they apply to this agent
    # Gives the key under which an old folder holds the group's members, from the policy that it predicts, if any.
    former_key: Callable[[np.ndarray | None], str]
    lost_behaviour: list[str]  # what its members did that this version cannot reproduce; if any, none may be run


def inherit_format(settings: Settings, file_format: int, stored: Iterable[Record]) -> Settings:
    """An agent's settings under the format of its study file, or else that of its groups in a resumed folder."""
    if file_format == 2:  # a file of format 1 states each agent's format
        return settings.filled({"run.format": 2})
    formats = {group.get("run.format") for group in stored}
    if len(formats) == 1:
        return settings.filled({"run.format": formats.pop() or FORMAT})
    return settings


def study_group(
    asked: Settings, agent: OldAgent, phases: Sequence[Record], load: Callable[[str | None, Settings], AnyTask]
) -> UpgradedGroup | None:
    """Upgrade the settings and phases of a group; None if they are of the present format already.

    `load(source, settings)` gives a phase's own task, or with no source the group's task.
    """
    if asked.run.format == FORMAT:
        return None
    asked = with_old_behaviour(asked)
    if phases:
        return _group_of_animals(asked, agent, phases, load)

    task = load(None, asked)
    lost_behaviour = []
    if agent.method is None:
        derived = _derive_for_a3c_member(asked, task)
        settings = _present_a3c_settings(derived)
    else:
        derived = _derive_for_method(asked, agent.method, finite(task))
        lost_behaviour = _lost_behaviour(derived, agent.method, agent.chosen)
        settings = _present_tabular_settings(derived, agent.method)

    def former_key(policy: np.ndarray | None) -> str:
        return _key_of_members(task.text, asked, derived, agent, policy)

    return UpgradedGroup(settings, [], former_key, lost_behaviour)


def _group_of_animals(
    asked: Settings, agent: OldAgent, phases: Sequence[Record], load: Callable[[str | None, Settings], AnyTask]
) -> UpgradedGroup:
    """Settings were derived once, from the first phase in which an animal learns and can be paid."""
    changes = _changes_by_phase(phases, agent, asked)
    tasks = []
    for phase, change in zip(phases, changes, strict=True):
        with at(f"phase {phase['name']}"):
            tasks.append(finite(load(phase.get("task"), asked.changed(change))))
    paying = [number for number, task in enumerate(tasks) if phases[number]["learn"] and task.model.reward.any()]
    first = paying[0] if paying else 0

    present_phases = [dict(phase) for phase in phases]
    lost_behaviour = []
    if agent.method is None:
        derived = _derive_for_a3c_animal(asked, phases[first], tasks[first])
        settings = _present_a3c_settings(derived)
    else:
        derived = _derive_for_tabular_animal(asked, agent.method, tasks[first])
        settings = _present_tabular_settings(derived, agent.method)
        usual = _tabular_of(settings)
        for phase, change in zip(present_phases, changes, strict=True):
            lost_behaviour += _lost_behaviour(derived.changed(change), agent.method, agent.chosen)
            if _applies(phase, agent):
                in_phase = _present_tabular_values(derived.changed(change), agent.method)
                differing = {name: value for name, value in in_phase.items() if usual.get(name) != value}
                phase["set"] = _without_tabular(flatten(phase["set"])) | _in_tabular(differing)

    key = _key_of_animals([task.text for task in tasks], derived, agent, phases)
    return UpgradedGroup(settings, present_phases, lambda _: key, lost_behaviour)


def _applies(phase: Record, agent: OldAgent) -> bool:
    only = phase.get("only")
    return only is None or agent.label.casefold() in map(str.casefold, only)


def _changes_by_phase(phases: Sequence[Record], agent: OldAgent, settings: Settings) -> list[dict[str, Any]]:
    lesions = list(settings.network.silence)
    by_phase = []
    for phase in phases:
        changes = flatten(phase["set"])
        if _applies(phase, agent):
            lesions += phase["silence"]
        else:
            changes = {key: value for key, value in changes.items() if key.startswith("task.")}
        changes["network.silence"] = lesions + settings.changed(changes).network.silence
        by_phase.append({key: value for key, value in changes.items() if agent.takes(key)})
    return by_phase


def _key_of_members(text: str, asked: Settings, derived: Settings, agent: OldAgent, policy: np.ndarray | None) -> str:
    """Format 1 made its keys from the settings as they were asked for, and from a method's four schedule values."""
    if agent.method is None:
        return _key(text, derived, None)
    keyed = derived
    method_facts: list[Any] = [agent.method, agent.source.strip()]
    if asked.run.format == 1:
        keyed = asked
        used = _with_steps_as_numbers(_tabular_of(derived), agent.method)
        method_facts = [agent.method, *map(used.get, ("step_size", "step_decay", "epsilon", "epsilon_decay"))]
    if policy is not None:
        method_facts.append(policy.round(6).tobytes())
    return _key(text, keyed, method_facts)


def _key_of_animals(texts: Sequence[str], derived: Settings, agent: OldAgent, phases: Sequence[Record]) -> str:
    method_facts = None if agent.method is None else [agent.method, agent.source.strip()]
    changes = _changes_by_phase(phases, agent, derived)
    facts = [_key(text, derived.changed(change), method_facts) for text, change in zip(texts, changes, strict=True)]
    for phase in phases:
        length = {name: phase.get(name) for name in ("episodes", "steps", "until", "learn")}
        if until := phase.get("until"):
            length["until"] = {name: until.get(name) for name in ("correct", "reward", "steps", "over")}
        facts.append(repr(length))
    return _digest(facts)[:20]


def _key(text: str, settings: Settings, method_facts: object) -> str:
    """A key covered the settings of format 1 always, and any other only where it was not at its default."""
    left_out = _LATER_DEFAULTS | _old_behaviour(settings.run.format) | {"exploration.steps": 0}
    covered = []
    for key, value in sorted((_DEFAULTS_OF_FORMAT_1 | settings.given).items()):
        if concerns(key, tabular=method_facts is not None) and value != left_out.get(key):
            covered.append((key, _with_old_type(key, value)))
    return _digest([_wording(text), covered, method_facts])[:20]


def _with_old_type(key: str, value: Any) -> Any:
    """Keys were made from `repr`, under which 4 and 4.0 differ."""
    if not key.startswith("tabular.") or isinstance(value, str):
        return value
    old_type = {"tabular.n": int, "tabular.offline": bool}.get(key, float)
    return old_type(value)


def _wording(text: str) -> list[list[str]]:
    return [line.split() for line in text.splitlines() if line.split()]


def _digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def study_manifest(manifest: Record, folder: Path) -> dict[str, Any]:
    """The contents of a `study.json` in the present format, without its format number.

    An old group keeps its key until the study is resumed. It gains `derived`, the settings to resume it with, and
    `edited`, the files among which one has been edited since it ran.
    """
    present = dict(manifest)
    stored_format = present.pop("format")
    check_format(stored_format, folder)
    if stored_format < FORMAT:
        phases = manifest.get("phases", [])
        present["groups"] = [_present_group(group, phases, folder) for group in manifest["groups"]]
    return present


def _present_group(group: Record, phases: Sequence[Record], folder: Path) -> dict[str, Any]:
    stored = Settings().changed(group["settings"])
    if group["method"]:
        derived = _derive_for_method(stored, group["method"], None)
        settings = _present_tabular_settings(derived, group["method"])
    else:
        settings = _present_a3c_settings(stored)
    return {
        **group,
        "settings": flatten(settings.as_table()),
        "given": group["settings"],
        "derived": group["settings"],
        "task_digests": {},
        "edited": _edited_files(group, stored, phases, folder),
    }


def _edited_files(group: Record, stored: Settings, phases: Sequence[Record], folder: Path) -> list[str]:
    """Old folders noted no digests of their tasks. But a group's key covers its tasks, so it is made again."""
    files = [phase.get("task", group["task_file"]) for phase in phases] or [group["task_file"]]
    is_own_rule = bool(rule_file(group["method"] or ""))
    if group["predicts"] or (is_own_rule and stored.run.format == 1):
        return []  # the key covers more than the folder notes
    if not all((folder / name).is_file() for name in files):
        return []
    texts = [read_task(folder / name) for name in files]
    keys = [_key_of_stored(texts, stored, agent, phases) for agent in _possible_agents(group, phases, folder)]
    if not keys or group["key"] in keys:
        return []
    suspects = list(dict.fromkeys(files))
    return [*suspects, "rule-*.py"] if is_own_rule else suspects


def _possible_agents(group: Record, phases: Sequence[Record], folder: Path) -> Iterator[OldAgent]:
    """Only a rule's code could say which of the phases' tabular settings it takes, so each subset is tried."""
    method, sources = group["method"], [""]
    if file := rule_file(method or ""):
        method = method.removeprefix(file)
        sources = [read_text(copy) for copy in folder.glob("rule-*.py")]
    tabular = {key for phase in phases for key in flatten(phase["set"]) if key.startswith("tabular.")}
    for count in range(len(tabular) + 1):
        for ignored in combinations(tabular, count):
            for source in sources:
                yield OldAgent(group["agent"], method, source, _all_but(ignored))


def _all_but(ignored: Sequence[str]) -> Callable[[str], bool]:
    return lambda key: key not in ignored


def _key_of_stored(texts: Sequence[str], stored: Settings, agent: OldAgent, phases: Sequence[Record]) -> str:
    if phases:
        return _key_of_animals(texts, stored, agent, phases)
    derived = stored
    if agent.method is not None and stored.run.format == 1:
        derived = _derive_for_method(stored, agent.method, None)
    return _key_of_members(texts[0], stored, derived, agent, None)


def references(stored: Record, load: Callable[[], AnyTask], file: Path) -> References:
    """The reference rewards that a run's summary or a study's group notes.

    Format 1 noted no floor or ceiling, so they are found again from the folder's copy of the task, unless loading it
    would import code. `load` loads that copy, which is `file`.
    """
    if "floor" in stored or stored.get("optimum", 0) is None:
        return References.read(stored)
    try:
        found = load().references
    except NotImportedError:
        return References.read(stored)
    for name in ("optimum", "chance"):
        noted = stored.get(name)
        if noted is not None and not math.isclose(noted, getattr(found, name), rel_tol=1e-5, abs_tol=1e-9):
            raise DistmazeError(f"{file}: was edited after the results were made with it; undo the edit")
    return found


# -------------------------------------------------------------------------------------------------------------- Runs


def run_settings(stored: Settings) -> Settings:
    """The settings in a run's `config.toml`, which are complete, in the present format."""
    return stored if stored.run.format == FORMAT else _present_a3c_settings(stored)


def checkpoint(
    arrays: dict[str, Any], path: Path, identity: str, text: str, facts: Sequence[Any], tries: np.ndarray
) -> dict[str, Any]:
    """The arrays of a checkpoint in the present format.

    An old checkpoint named its run by a digest of the task's `text` and of `facts`. If those match, it is given the
    run's present `identity`. `tries` is an empty table of tries, which old runs did not count.
    """
    stored_format = int(arrays["format"])
    check_format(stored_format, path)
    if stored_format == FORMAT:
        return arrays
    ledger = arrays["ledger"].tolist()
    if stored_format == 1:
        ledger.append(math.nan)  # rewarded steps were not counted
    ledger += [0, 0, 0]  # the totals of tries
    present = arrays | {"ledger": np.array(ledger), "tries": tries}
    if str(arrays["owner"]) == _digest([_wording(text), *facts]):
        present["owner"] = identity
    return present


# -------------------------------------------------------------------------------------------------- Fits and reports


def fit_config(config: Record) -> dict[str, Any]:
    """A fit's config in the present format. Format 2 let a model set or free parameters that its method ignored."""
    present = dict(config)
    if present.pop("format", FORMAT) < FORMAT and "model" in present:
        present["model"] = [_present_model(model) for model in present["model"]]
    return present


def _present_model(model: Record) -> dict[str, Any]:
    method = model["method"].strip().lower().replace("-", "_")
    if method == "recurrent":
        return {key: model[key] for key in ("name", "method") if key in model}
    unused = _unused_names(method)

    def is_kept(key: str) -> bool:
        return key.lower().removeprefix("tabular.") not in unused

    present = dict(model)
    if model.get("free"):
        present["free"] = list(filter(is_kept, model["free"]))
    if "set" in model:
        present["set"] = flatten(model["set"])
    for table in model.keys() & {"set", "ranges", "draw"}:
        present[table] = {key: value for key, value in present[table].items() if is_kept(key)}
    return present


def report_files(marker: str) -> list[str]:
    """The figures and tables of a report of format 1, whose marker file listed them. Later markers are empty."""
    return [name for name in marker.split() if re.fullmatch(r"\d{2,}-[\w-]*\.(svg|png|csv)", name)]
