"""Parameters that change from one trial to the next."""

import dis
from collections.abc import Mapping
from types import FunctionType

import numpy as np
from numpy.typing import ArrayLike

from distmaze.agents.configuring import checked_value
from distmaze.agents.control import ControlRule
from distmaze.agents.parameters import Parameter
from distmaze.agents.prediction import PredictionRule
from distmaze.agents.rule import Rule
from distmaze.agents.running.record import is_own
from distmaze.agents.tabular import STEP_SIZE
from distmaze.errors import DistmazeError, at, suggest


def rows_by_trial(rule: Rule, present: Mapping[str, float], changes: Mapping[str, ArrayLike]) -> np.ndarray:
    """[trials, parameters] each of `changes` in its parameter's column, and NaN in the other columns.

    A change is a list with a value for each trial, or one number. A shorter list keeps its last value.
    """
    family = type(rule)
    declared = family.parameters_in(rule.task_view.action_names)
    spellings = {name.lower(): name for name in declared if family.uses(name.lower())}
    columns = {}
    with at("vary"):
        for key, given in changes.items():
            if key.lower() not in spellings:
                raise DistmazeError(f"the rule does not use '{key}'; {suggest(key, spellings)}")
            name = spellings[key.lower()]
            _check_can_change(family, name, declared[name])
            columns[name] = _checked_values(name, declared[name], given)
        if isinstance(rule, ControlRule | PredictionRule):
            _check_takes_effect(rule, declared, present, columns)

    trials = max(map(len, columns.values()))
    rows = np.full((trials, len(present)), np.nan)
    for number, name in enumerate(present):
        if name in columns:
            rows[:, number] = np.pad(columns[name], (0, trials - len(columns[name])), mode="edge")
    return rows


def _check_can_change(family: type[Rule], name: str, parameter: Parameter) -> None:
    readers, writers = _methods_that_use(family, name) if is_own(family) else (set(), set())
    if writers:
        raise DistmazeError(f"the rule's `{min(writers)}` sets self.{name} itself; keep that value under another name")
    if parameter.constant or readers == {"start"}:
        raise DistmazeError(
            f"{name} is read when the rule starts, so it cannot change between trials; give it when the agent is made"
        )


def _methods_that_use(family: type[Rule], attribute: str) -> tuple[set[str], set[str]]:
    """The names of a rule's methods that read an attribute, and of those that assign to it."""
    readers = set()
    writers = set()
    inherited_and_own = [item for ancestor in family.__mro__ for item in vars(ancestor).items()]
    for name, method in inherited_and_own:
        if isinstance(method, FunctionType):
            operations = {step.opname for step in dis.get_instructions(method) if step.argval == attribute}
            if "LOAD_ATTR" in operations:
                readers.add(name)
            if "STORE_ATTR" in operations:
                writers.add(name)
    return readers, writers


def _checked_values(name: str, parameter: Parameter, given: ArrayLike) -> np.ndarray:
    try:
        values = np.atleast_1d(np.asarray(given, float))
    except TypeError, ValueError:
        values = np.zeros(0)
    if values.ndim != 1 or not len(values) or not np.isfinite(values).all():
        raise DistmazeError(f"{name} must be a finite number, or a list with one for each trial")
    for value in np.unique(values).tolist():
        checked_value(name, parameter, value)
    if parameter is STEP_SIZE and values.min() == 0:
        raise DistmazeError(f"{name} must be above 0")
    return values


def _check_takes_effect(
    rule: Rule, declared: Mapping[str, Parameter], present: Mapping[str, float], columns: Mapping[str, np.ndarray]
) -> None:
    """Refuse values that the parameters which are not being changed would hide, in whole or in part."""
    chosen = {name: value for name, value in present.items() if not declared[name].is_off(value)}
    chosen |= {name: float(np.abs(values).max()) for name, values in columns.items()}
    for name, cause in rule.switched_off(chosen).items():
        if name in columns:
            raise DistmazeError(f"{name} changes nothing {cause}")

    # When an agent is made, giving the first of each pair turns off the default of the second.
    companions = [("step_size", "step_decay"), ("epsilon", "epsilon_decay")]
    if present.get("beta") == np.inf:
        companions.append(("beta", "epsilon"))
    for name, companion in companions:
        if name in columns and companion not in columns and present.get(companion):
            raise DistmazeError(
                f"{name} would act beside the agent's {companion} of {present[companion]:g}; "
                f"give {companion} too, as that or as 0"
            )
