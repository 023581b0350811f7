"""A model to fit: a rule, what is fixed in it, and its free parameters with their ranges."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from distmaze.agents.configuring import derive, parameter_values
from distmaze.agents.control import BIAS, ControlRule, bias_names
from distmaze.agents.learner import Learner
from distmaze.agents.methods import Method, method_named
from distmaze.agents.rule import Rule
from distmaze.agents.tabular import ONE_OVER_K
from distmaze.errors import DistmazeError, at, suggest
from distmaze.fitting.choices import alternatives_of
from distmaze.fitting.config import DRAW, ModelEntry
from distmaze.settings import Settings, flatten
from distmaze.world.task import Task


class FreeParameter(NamedTuple):
    """A parameter that a fit estimates: the range that is searched, and where the search first looks."""

    name: str  # as its rule spells it
    low: float
    high: float
    usual: float


@dataclass(frozen=True)
class Model:
    """A rule with some parameters free. `low`, `high` and `usual` have an entry for each of those."""

    name: str
    method: Method
    settings: Settings
    free: tuple[str, ...]
    low: np.ndarray
    high: np.ndarray
    usual: np.ndarray
    draws: dict[str, str]  # how recovery draws some parameters
    seed: int  # of the random numbers that its rule may use
    inert: tuple[str, ...] = ()  # were to be free, but can change nothing in this log; they keep their usual values

    def named(self, values: np.ndarray) -> dict[str, float]:
        """The parameters to give its template, for these values of the free ones."""
        return dict(zip(self.free, values.tolist(), strict=True))

    def template(self, task: Task) -> Learner:
        """A learner to restart with other values of the parameters."""
        return Learner(task, self.method.family, settings=self.settings).restarted(self.named(self.usual), 0)

    def learner(self, task: Task, values: np.ndarray, seed: int = 0) -> Learner:
        """One with no experience, and these values of the free parameters."""
        return self.template(task).restarted(self.named(values), seed)

    def fixed_values(self) -> dict[str, float]:
        """Every parameter that is not free, whether it was set or derived. Options that are off are left out."""
        family = self.method.family
        declared = family.parameters()
        fixed = {}
        for name, value in parameter_values(family, self.settings.tabular).items():
            is_off = name in declared and declared[name].is_off(value)
            if family.uses(name.lower()) and name not in self.free and not is_off:
                fixed[name] = value
        return fixed

    def drawn(self, random: np.random.Generator, otherwise: np.ndarray) -> np.ndarray:
        """Values for a simulated animal: as `draws` says, and for the other parameters those given."""
        values = otherwise.copy()
        for number, name in enumerate(self.free):
            if found := DRAW.fullmatch(self.draws.get(name.lower(), "")):
                values[number] = float(found[1] or 0) + getattr(random, found[2])()
        return values.clip(self.low, self.high)


def make_model(entry: ModelEntry, tasks: Sequence[Task], task: Task, unit: float, seed: int) -> Model:
    """Settings are derived from `task`, which is one of `tasks`.

    `unit` is the size of the log's larger rewards, of which beta's range is the inverse.
    """
    method = method_named(entry.method, False)
    family = method.family
    fixed = {key.removeprefix("tabular."): value for key, value in flatten(entry.set).items()}

    names = _free_names(entry, family, fixed, tasks)
    for name in entry.draw:
        if name not in names:
            raise DistmazeError(f"draw.{name}: that is not one of its free parameters; {suggest(name, names)}")
    parameters = [_free_parameter(name, entry, family, unit) for name in names]
    spelt = tuple(parameter.name for parameter in parameters)
    low = np.array([parameter.low for parameter in parameters])
    high = np.array([parameter.high for parameter in parameters])
    usual = np.array([parameter.usual for parameter in parameters])

    settings = _settings(family, fixed | dict(zip(names, usual.tolist(), strict=True)), task)
    for edge in (low, high):
        with at("ranges"):
            parameter_values(family, settings.tabular | dict(zip(names, edge.tolist(), strict=True)))
    return Model(entry.label, method, settings, spelt, low, high, usual, entry.draw, seed)


def _free_names(entry: ModelEntry, family: type[Rule], fixed: dict[str, Any], tasks: Sequence[Task]) -> list[str]:
    """The names of the free parameters, in lower case."""
    declared = {name.lower(): one for name, one in family.parameters().items()}
    if entry.free is not None:
        asked = [name.lower() for name in entry.free]
    else:
        bounded = [name for name, one in declared.items() if np.isfinite([one.low, one.high]).all()]
        asked = [name.lower() for name in family.fitted or bounded if name.lower() not in fixed]

    names = []
    for name in [*asked, *entry.ranges]:
        if name == "bias" and issubclass(family, ControlRule):  # there, it stands for several
            names += [bias for bias in _biases(tasks) if bias not in fixed]
        else:
            names.append(name)
    for name in names:
        if name in fixed:
            raise DistmazeError(f"'{name}' cannot be free; it is set, too; leave one out")
        if not family.uses(name):
            raise DistmazeError(f"'{name}' cannot be free; {suggest(name, filter(family.uses, declared))}")
    return list(dict.fromkeys(names))


def _biases(tasks: Sequence[Task]) -> list[str]:
    """One for each action that is ever an alternative, but for the last: only their differences count."""
    names = bias_names(tasks[0].actions)
    return [names[action] for action in alternatives_of(tasks)[:-1]]


def _free_parameter(name: str, entry: ModelEntry, family: type[Rule], unit: float) -> FreeParameter:
    """The range that is searched is the config's if it gives one, and otherwise the one that the rule declares."""
    spellings = {spelt.lower(): spelt for spelt in family.parameters()}
    asked = entry.ranges.get(name)
    if name in spellings:
        parameter = family.parameters()[spellings[name]]
    else:
        parameter = BIAS
        asked = asked or entry.ranges.get("bias")
    if parameter.whole:
        raise DistmazeError(f"'{name}' is a whole number, so it cannot be free; set it, with a model for each value")

    scale = 1 / unit if parameter.per_reward else 1.0
    if asked:
        low, high = asked
        if low < parameter.low or high > parameter.high:
            raise DistmazeError(
                f"ranges.{name}: its rule allows {parameter.low:g} to {parameter.high:g}; keep within that"
            )
    elif parameter.fit_range:
        low, high = (scale * end for end in parameter.fit_range)
    else:
        low, high = parameter.low, parameter.high
    if not -np.inf < low < high < np.inf:
        raise DistmazeError(f"'{name}' needs a range over which it varies; give ranges.{name} = [low, high], or set it")

    usual = parameter.default if parameter.fit_start is None else scale * parameter.fit_start
    return FreeParameter(spellings.get(name, name), low, high, float(np.clip(usual, low, high)))


def _settings(family: type[Rule], given: dict[str, Any], task: Task) -> Settings:
    """Unless it is told otherwise, a fitted `ControlRule` starts from values of 0, and nothing in it decays."""
    settings = Settings().changed({"tabular": given}, "set")
    if issubclass(family, ControlRule):
        constant = {"epsilon_decay": 0.0, "initial_value": 0.0}
        if settings.tabular.get("step_size") != ONE_OVER_K and not family.defaults.keeps_step_decay:
            constant["step_decay"] = 0.0
        if "beta" in given:
            constant["epsilon"] = 0.0
        settings = settings.filled({f"tabular.{key}": value for key, value in constant.items() if family.uses(key)})
    return derive(family, settings, task)
