"""A model to fit: a rule, what is fixed in it, and its free parameters with their ranges."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from distmaze.agents.compiling import is_own
from distmaze.agents.control import ActionValues
from distmaze.agents.learner import Learner, derive
from distmaze.agents.methods import Method, method_named
from distmaze.agents.rule import Option, Rule, checked_parameters
from distmaze.errors import DistmazeError, suggest
from distmaze.fitting.config import BIAS, DRAW, ModelEntry
from distmaze.settings import Settings, flatten
from distmaze.world.task import Task

# Narrower than what a simulation may use. Chances of 0 would make a likelihood of 0.
_RANGES = {
    "step_size": (1e-4, 1.0),
    "epsilon": (1e-4, 1.0),
    "beta": (0.0, 50.0),
    "perseveration": (-10.0, 10.0),
    "bias": (-10.0, 10.0),
}
_WHOLE_NUMBERS = ("history", "planning", "n", "known_model", "by_trial", "drop_blocked")  # of the shipped rules
BIAS_ONLY = ModelEntry(name=BIAS, method="choice_kernel", set={"perseveration": 0}, free=["bias"])


class FreeParameter(NamedTuple):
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
    fixed: dict[str, float]  # beside the settings, which a user's parameters need not suit
    free: tuple[str, ...]
    low: np.ndarray
    high: np.ndarray
    usual: np.ndarray
    draws: dict[str, str]  # how recovery draws some parameters
    seed: int  # of the random numbers that its rule may use
    inert: tuple[str, ...] = ()  # were to be free, but can change nothing in this log, and so are fixed

    def named(self, values: np.ndarray) -> dict[str, float]:
        """The parameters to give its template, for these values of the free ones."""
        return self.fixed | dict(zip(self.free, values.tolist(), strict=True))

    def template(self, task: Task) -> Learner:
        """A learner to restart with other values of the parameters."""
        return Learner(task, self.method.family, settings=self.settings).restarted(self.named(self.usual), 0)

    def learner(self, task: Task, values: np.ndarray, seed: int = 0) -> Learner:
        """One with no experience, and these values of the free parameters."""
        return self.template(task).restarted(self.named(values), seed)

    def fixed_values(self) -> dict[str, float]:
        """Every parameter that is not free, whether it was set or derived. Options that are off are left out."""
        family = self.method.family
        values = family._values_of(self.settings) | self.fixed
        off = {name for name, one in family.parameters().items() if type(one) is Option and values[name] == one.default}
        left_out = {*self.free, *off}
        return {name: float(value) for name, value in values.items() if name not in left_out and _uses(family, name)}

    def drawn(self, random: np.random.Generator, otherwise: np.ndarray) -> np.ndarray:
        """Values for a simulated animal: as `draws` says, and for the other parameters those given."""
        values = otherwise.copy()
        for number, name in enumerate(self.free):
            if found := DRAW.fullmatch(self.draws.get(name.lower(), "")):
                values[number] = float(found[1] or 0) + getattr(random, found[2])()
        return values.clip(self.low, self.high)


def _uses(family: type[Rule], name: str) -> bool:
    if issubclass(family, ActionValues):
        return family.uses(name.lower())
    return name.lower() in map(str.lower, family.parameters())


def make_model(entry: ModelEntry, tasks: Sequence[Task], task: Task, unit: float, seed: int) -> Model:
    """Settings are derived from `task`, which is one of `tasks`.

    `unit` is the size of the log's larger rewards, of which beta's range is the inverse.
    """
    if entry.method.strip().lower() == BIAS:
        free = BIAS_ONLY.free if entry.free is None else entry.free
        changes = {"name": entry.label, "method": BIAS_ONLY.method, "set": BIAS_ONLY.set | entry.set, "free": free}
        entry = entry.model_copy(update=changes)
    method = method_named(entry.method, False)
    family = method.family
    fixed = {key.removeprefix("tabular."): value for key, value in flatten(entry.set).items()}

    names = _free_names(entry, family, fixed, tasks)
    for name in entry.draw:
        if name not in names:
            raise DistmazeError(f"draw.{name}: that is not one of its free parameters; {suggest(name, names)}")
    parameters = [_free_parameter(name, entry, family, unit) for name in names]
    free_names = tuple(one.name for one in parameters)
    low, high, usual = np.array([one[1:] for one in parameters], float).reshape(-1, 3).T

    if issubclass(family, ActionValues):
        settings, own_fixed = _settings(family, fixed | dict(zip(free_names, usual.tolist(), strict=True)), task), {}
        for edge in (low, high):
            at_edge = dict(zip(free_names, edge.tolist(), strict=True))
            family._values_of(settings.changed({"tabular": at_edge}, "ranges"))
    else:
        settings, own_fixed = derive(family, Settings(), task), checked_parameters(family, fixed, "set")
    return Model(entry.label, method, settings, own_fixed, free_names, low, high, usual, entry.draw, seed)


def _free_names(entry: ModelEntry, family: type[Rule], fixed: dict[str, Any], tasks: Sequence[Task]) -> list[str]:
    """In lower case."""
    declared = {name.lower(): one for name, one in family.parameters().items()}
    if entry.free is not None:
        names = [name.lower() for name in entry.free]
    else:
        bounded = [name for name, one in declared.items() if np.isfinite([one.low, one.high]).all()]
        names = [name.lower() for name in family.fitted or bounded if name.lower() not in fixed]

    names += entry.ranges
    if issubclass(family, ActionValues):  # there, `bias` stands for several
        biases = [name for name in _biases(tasks) if name not in fixed]
        names = [one for name in names for one in (biases if name == "bias" else [name])]
    names = list(dict.fromkeys(names))
    for name in names:
        if name in fixed:
            raise DistmazeError(f"'{name}' cannot be free; it is set, too; leave one out")
        if not _uses(family, name):
            raise DistmazeError(
                f"'{name}' cannot be free; {suggest(name, (one for one in declared if _uses(family, one)))}"
            )
    return names


def _biases(tasks: Sequence[Task]) -> list[str]:
    """One for each action that is ever an alternative, but for the last: only their differences count."""
    offered = np.vstack([task.model.offered for task in tasks])
    rivals = np.flatnonzero(offered[offered.sum(axis=1) > 1].any(axis=0))
    return [f"bias_{tasks[0].actions[action].lower()}" for action in rivals[:-1]]


def _free_parameter(name: str, entry: ModelEntry, family: type[Rule], unit: float) -> FreeParameter:
    declared = {spelt.lower(): (spelt, one) for spelt, one in family.parameters().items()}
    spelt, (usual, low, high) = declared.get(name, (name, (0.0, 0.0, 0.0)))
    asked = entry.ranges.get(name)
    if issubclass(family, ActionValues):
        kind = "bias" if name.startswith("bias_") else name
        low, high = asked or entry.ranges.get(kind) or _RANGES.get(kind, (low, high))
        if name == "beta" and not asked:
            high /= unit
        usual = {"beta": 3 / unit, "step_size_bad": 0.3, "kernel_rate": 0.3}.get(name, usual)
    elif asked:
        if asked[0] < low or asked[1] > high:
            raise DistmazeError(f"ranges.{name}: its rule allows {low:g} to {high:g}; keep within that")
        low, high = asked

    if name in _WHOLE_NUMBERS and not is_own(family):
        raise DistmazeError(f"'{name}' is a whole number, so it cannot be free; set it, with a model for each value")
    if not -np.inf < low < high < np.inf:
        raise DistmazeError(f"'{name}' needs a range over which it varies; give ranges.{name} = [low, high], or set it")
    return FreeParameter(spelt, low, high, float(np.clip(usual, low, high)))


def _settings(family: type[ActionValues], given: dict[str, Any], task: Task) -> Settings:
    """Those of a shipped rule. Unless told otherwise, it starts from 0 and its parameters stay constant."""
    constant = {"epsilon_decay": 0.0, "initial_value": 0.0}
    if str(given.get("step_size")).strip().lower() != "1/k" and not family.weighted:  # its weights need the decay
        constant["step_decay"] = 0.0
    if "beta" in given:
        constant["epsilon"] = 0.0
    usual = {key: value for key, value in constant.items() if _uses(family, key)}
    return derive(family, Settings().changed({"tabular": usual | given}, "set"), task)
