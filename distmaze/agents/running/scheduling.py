"""Parameters that change from one trial to the next."""

from collections.abc import Mapping
from types import FunctionType

import numpy as np
from numpy.typing import ArrayLike

from distmaze.agents.configuring import checked_value
from distmaze.agents.parameters import Parameter
from distmaze.agents.rule import Rule
from distmaze.agents.running.record import is_own
from distmaze.agents.tabular import STEP_SIZE
from distmaze.errors import DistmazeError, suggest


def rows_by_trial(rule: Rule, usual: Mapping[str, float], changes: Mapping[str, ArrayLike]) -> np.ndarray:
    """[trials, parameters] the `usual` values, with each of `changes` in its parameter's column.

    A change is a list with a value for each trial, or one number. A shorter list keeps its last value.
    """
    family = type(rule)
    declared = family.parameters_in(rule.task_view.action_names)
    spelling = {name.lower(): name for name in declared if family.uses(name.lower())}
    columns = {}
    for key, given in changes.items():
        name = spelling.get(str(key).lower())
        if name is None:
            raise DistmazeError(f"vary: the rule does not use '{key}'; {suggest(str(key), spelling)}")
        _check_can_change(rule, name, declared[name])
        columns[name] = _checked_values(name, declared[name], given)

    trials = max(map(len, columns.values()))
    rows = np.tile(list(usual.values()), (trials, 1))
    for number, name in enumerate(usual):
        if name in columns:
            rows[:, number] = np.pad(columns[name], (0, trials - len(columns[name])), mode="edge")

    chosen = {name.lower(): rows[:, number].max() for number, name in enumerate(usual)}
    for name, parameter in declared.items():
        if parameter.optional and name not in columns and usual[name] == parameter.default:
            del chosen[name.lower()]
    for key, cause in family.switched_off(chosen).items():
        if key in map(str.lower, columns):
            raise DistmazeError(f"vary: {key} changes nothing {cause}")
    return rows


def _check_can_change(rule: Rule, name: str, parameter: Parameter) -> None:
    is_changed_by_start = not isinstance(getattr(rule, name, 0.0), float)
    if parameter.constant or is_changed_by_start or _is_read_only_by_start(type(rule), name):
        raise DistmazeError(
            f"vary: {name} is read when the rule starts, so it cannot change between trials; "
            "give it when the agent is made"
        )


def _is_read_only_by_start(family: type[Rule], name: str) -> bool:
    if not is_own(family):
        return False
    methods = {key: getattr(family, key) for key in dir(family)}
    readers = [key for key, one in methods.items() if isinstance(one, FunctionType) and name in one.__code__.co_names]
    return readers == ["start"]


def _checked_values(name: str, parameter: Parameter, given: ArrayLike) -> np.ndarray:
    try:
        values = np.atleast_1d(np.asarray(given, float))
    except TypeError, ValueError:
        values = np.zeros(0)
    if values.ndim != 1 or not len(values) or not np.isfinite(values).all():
        raise DistmazeError(f"vary: {name} must be a finite number, or a list with one for each trial")
    for value in (values.min(), values.max(), *values[values % 1 != 0][:1]):
        checked_value(f"vary: {name}", parameter, float(value))
    if parameter is STEP_SIZE and values.min() == 0:
        raise DistmazeError(f"vary: {name} must be above 0")
    return values
