"""From `tabular` settings to the values of a rule's parameters. The rule's own declarations are the only check."""

import math

from distmaze.agents.control import BIAS, ControlRule, bias_names
from distmaze.agents.methods import shipped
from distmaze.agents.parameters import Parameter
from distmaze.agents.prediction import PredictionRule
from distmaze.agents.rule import Given, Rule
from distmaze.agents.tabular import ONE_OVER_K
from distmaze.errors import DistmazeError, suggest
from distmaze.settings import Settings
from distmaze.world.task import Task


def derive(family: type[Rule], settings: Settings, task: Task) -> Settings:
    """Check the `tabular` settings that were given, and fill in the others with defaults that suit the task."""
    given = settings.tabular
    for key in given:
        _check_is_used(family, key)
    parameters_in_task(family, given, task.actions)

    defaults = {}
    for name, parameter in family.parameters().items():
        if not parameter.optional and math.isfinite(parameter.default):
            defaults[name.lower()] = parameter.default
    defaults |= family.defaults_in(task, given)

    switched_off = family.switched_off(defaults | given)
    for key, cause in switched_off.items():
        if key in given and given[key] != family.parameters()[key].default:
            raise DistmazeError(f"tabular.{key} changes nothing {cause}")

    filled = {
        f"tabular.{key}": value for key, value in defaults.items() if family.uses(key) and key not in switched_off
    }
    if issubclass(family, ControlRule):
        is_given = "run.steps_per_worker" in settings.given
        filled["run.steps"] = settings.budget() if is_given else family.defaults.steps(task)
    return settings.filled(filled)


def experiment_defaults(family: type[Rule], settings: Settings) -> dict[str, float]:
    """The settings that a model animal has before `derive` fills in the rest."""
    if not issubclass(family, ControlRule):
        return {}
    values = family.defaults.in_experiment(settings.tabular)
    return {f"tabular.{key}": value for key, value in values.items() if family.uses(key)}


def parameter_values(family: type[Rule], given: Given) -> dict[str, float]:
    """The checked value of every declared parameter, named as the rule spells it, and of each bias that is given."""
    has_step_size = issubclass(family, ControlRule | PredictionRule)
    if has_step_size and given.get("step_size") == ONE_OVER_K:
        given = {**given, "step_size": 1.0, "step_decay": 1.0}
    if has_step_size and "step_size" in given and not _is_positive(given["step_size"]):
        wrong = given["step_size"]
        raise DistmazeError(f'tabular.step_size must be a number above 0 or "{ONE_OVER_K}", not {wrong!r:.60}')

    parameters = family.parameters()
    if issubclass(family, ControlRule):
        parameters |= {key: BIAS for key in given if key.startswith("bias_")}
    values = {}
    for name, parameter in parameters.items():
        value = given.get(name.lower(), parameter.default)
        values[name] = checked_value(f"tabular.{name}", parameter, value)
    return values


def parameters_in_task(family: type[Rule], given: Given, actions: tuple[str, ...]) -> dict[str, float]:
    """The same for all that a rule has in a task, in the order that `Rule.apply_parameters` expects."""
    for key in given:
        _check_bias(family, key, actions)
    values = parameter_values(family, given)
    return {name: values.get(name, float(one.default)) for name, one in family.parameters_in(actions).items()}


def checked_value(name: str, parameter: Parameter, value: object) -> float:
    """A parameter's value, if its declaration allows it."""
    if not isinstance(value, int | float):
        raise DistmazeError(f"{name} must be a number, not {value!r:.60}")
    if not parameter.accepts(value):
        raise DistmazeError(f"{name} must be from {parameter.low:g} to {parameter.high:g}, not {value:g}")
    if parameter.whole and value % 1:
        raise DistmazeError(f"{name} must be a whole number, not {value:g}")
    return float(value)


def _is_positive(value: object) -> bool:
    return isinstance(value, int | float) and value > 0


def _check_bias(family: type[Rule], key: str, actions: tuple[str, ...]) -> None:
    is_bias = issubclass(family, ControlRule) and key.startswith("bias_")
    if is_bias and key not in bias_names(actions):
        raise DistmazeError(f"tabular.{key}: the task has no such action; {suggest(key, bias_names(actions))}")


def _check_is_used(family: type[Rule], key: str) -> None:
    if family.uses(key):
        return
    rules = shipped().values()
    if family in rules and any(other.uses(key) for other in rules):
        raise DistmazeError(f"tabular.{key} changes nothing for {family.name}; leave it out")
    known = [name.lower() for name in family.parameters() if family.uses(name.lower())]
    raise DistmazeError(f"tabular: unknown key '{key[:60]}'; {suggest(key, known)}")
