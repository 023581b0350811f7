"""Which models a fit has: from the config's entries and `--models` to the models themselves."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from distmaze.agents import methods
from distmaze.agents.methods import Method
from distmaze.agents.rule import Rule
from distmaze.errors import DistmazeError, suggest
from distmaze.fitting.choice_model import ChoiceModel
from distmaze.fitting.choice_models.learning_rule import RuleModel
from distmaze.fitting.config import FitFile, ModelEntry, absolute_method
from distmaze.fitting.extended_model import ExtendedModel, FitContext
from distmaze.fitting.guarded_model import GuardedModel
from distmaze.settings import rule_file


@cache
def shipped_choice_models() -> dict[str, type[ChoiceModel]]:
    """Every class in choice_models/ that has a name, so a new model takes a new file and nothing else."""
    return methods.named_classes("distmaze.fitting.choice_models", ChoiceModel)


def baseline_entries() -> list[ModelEntry]:
    """The shipped baselines, which every fit to a log includes."""
    return [ModelEntry(method=name) for name, model in shipped_choice_models().items() if model.role == "baseline"]


def model_for(entry: ModelEntry, context: FitContext) -> ExtendedModel:
    """The model that an entry describes: a shipped choice model, a shipped rule, or either kind in a user's file."""
    if rule_file(entry.method):
        method = methods.read_method(entry.method)
        if issubclass(method.own_class(Rule, ChoiceModel), Rule):
            return RuleModel.from_entry(entry, method, context)
        return GuardedModel(entry, method)

    method = Method(methods.standard_name(entry.method))
    shipped = shipped_choice_models()
    if method.name in shipped:
        model_class = shipped[method.name]
        if issubclass(model_class, ExtendedModel):
            return model_class.from_entry(entry, method, context)
        return GuardedModel(entry, method, model_class)

    if method.name == "a3c":
        raise DistmazeError("A3C cannot be fitted to choices; choose a learning rule or a choice model")
    if method.name not in methods.shipped():
        rules = [name for name, rule in methods.shipped().items() if not rule.predicts]
        raise DistmazeError(f"no method is named '{entry.method}'; {suggest(method.name, [*shipped, *rules])}")
    return RuleModel.from_entry(entry, method, context)


def chosen_models(file: FitFile, wanted: str | Sequence[str] | None) -> list[ModelEntry]:
    """The config's models, or those `wanted`. Each of those is one of the config's, a method, or a user's file."""
    entries = list(file.model)
    if wanted:
        known = {entry.label.lower(): entry for entry in entries}
        entries = [_entry_for(name, known.get(name.lower())) for name in _listed_names(wanted)]
    labels = [entry.label for entry in entries]
    for label in labels:
        if labels.count(label) > 1:
            raise DistmazeError(f"two models are named '{label}'; give one another `name`")
    return entries


def _listed_names(wanted: str | Sequence[str]) -> list[str]:
    """Each name once, from one or more lists separated by commas."""
    text = wanted if isinstance(wanted, str) else ",".join(map(str, wanted))
    names = [name.strip() for name in text.split(",")]
    return list(dict.fromkeys(name for name in names if name))


def _entry_for(name: str, known: ModelEntry | None) -> ModelEntry:
    """A file that is named is read as it now is, even where the config's model of that name is a stored copy."""
    file = rule_file(name)
    if known is None:
        return ModelEntry(name=name, method=absolute_method(name) if file else name)
    if file and Path(file).expanduser().is_file():
        return known.model_copy(update={"method": absolute_method(name)})
    return known
