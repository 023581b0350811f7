"""A fit's config: the task, how the log is written, and the models."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import tomli_w
from pydantic import AfterValidator, BeforeValidator, Field

from distmaze.documents import OneOrMore, Schema, locate, lower_keys, parse_toml, read_text, validate
from distmaze.settings import FORMAT, Format, Seed, is_gym_id, rule_file
from distmaze.studies.phases import Until
from distmaze.trials.reading.config import LogFormat

USUAL_MODELS = ("model_free", "model_based", "win_stay_lose_shift", "choice_kernel", "recurrent")
DRAW = re.compile(r"\s*(?:(-?[\d.]+)\s*\+\s*)?(uniform|exponential|logistic)\s*")
Range = Annotated[list[float], Field(min_length=2, max_length=2)]
Lowered = AfterValidator(lower_keys)


def _drawable(given: str) -> str:
    if not DRAW.fullmatch(given):
        raise ValueError('should be "uniform", "exponential" or "logistic", perhaps shifted as in "1 + exponential"')
    return given


def _storable(table: dict[str, Any]) -> dict[str, Any]:
    """A config that is given as a dict may hold anything, but the fit's folder keeps it as TOML."""
    for key, value in table.items():
        try:
            tomli_w.dumps({key: value})
        except TypeError:
            raise ValueError(
                f"should hold only numbers, text, booleans, and lists or tables of those, but '{key}' does not. Leave "
                "out a None, and convert a numpy value with .tolist()"
            ) from None
    return table


StorableTable = Annotated[dict[str, Any], AfterValidator(_storable)]


class ModelEntry(Schema):
    """One `[[model]]` of a config. docs/fitting.md describes the keys."""

    name: str | None = None
    method: str
    set: StorableTable = Field(default_factory=dict)
    free: OneOrMore[str] | None = None
    ranges: Annotated[dict[str, Range], Lowered] = Field(default_factory=dict)
    draw: Annotated[dict[str, Annotated[str, AfterValidator(_drawable)]], Lowered] = Field(default_factory=dict)
    simulate: bool | None = None  # by default, if it is among the best candidates

    @property
    def label(self) -> str:
        """The model's name in the tables."""
        return self.name or self.method


def _as_table(given: Any) -> Any:
    """A model may be given as just its method's name."""
    return {"method": given} if isinstance(given, str) else given


def _usual_entries() -> list[ModelEntry]:
    return [ModelEntry(method=name) for name in USUAL_MODELS]


class FitFile(LogFormat):
    """A fit's config, with the keys of `LogFormat` for how its log is read. docs/fitting.md describes them."""

    format: Format = FORMAT
    description: str = ""
    task: str | None = None
    params: Annotated[dict[str, float | str], Lowered] = Field(default_factory=dict)
    phases: dict[str, StorableTable] = Field(default_factory=dict)  # each one's task settings, in a stored config
    model: OneOrMore[Annotated[ModelEntry, BeforeValidator(_as_table)]] = Field(
        default_factory=_usual_entries, min_length=1
    )
    until: dict[str, Until] = Field(default_factory=dict)  # each phase's criterion, for the measures
    folds: int = Field(default=5, ge=2, le=100)
    starts: int = Field(default=3, ge=1, le=1000)
    recoveries: int = Field(default=40, ge=2, le=100_000)
    recover: bool = False
    seed: Seed = 0
    serial: bool = False


def read_config(config: str | Path | Mapping[str, Any] | None, flags: Mapping[str, Any]) -> FitFile:
    """With the `flags` that are not None in place of its keys, and with every path absolute."""
    table: dict[str, Any] = {}
    base = Path()  # the folder that its paths are relative to
    source = "config"
    if isinstance(config, Mapping):
        table = dict(config)
    elif config is not None:
        path = locate(config, "fits")
        table = parse_toml(read_text(path), path)
        base = path.parent
        source = str(path)
    table = validate(FitFile, table, source).model_dump(exclude_unset=True)

    if table.get("task") and not flags.get("task"):
        table["task"] = _task_source(table["task"], base)
    for entry in table.get("phases", {}).values():
        entry["source"] = _task_source(str(entry.get("source")), base)
    for entry in table.get("model", ()):
        if rule_file(entry["method"]):
            entry["name"] = entry.get("name") or entry["method"]
            entry["method"] = absolute_method(entry["method"], base)

    given = {key: value for key, value in flags.items() if value is not None}
    if "task" in given:
        given["task"] = _task_source(given["task"], Path())
    return validate(FitFile, table | given, "flags")


def _task_source(task: str | Path, base: Path) -> str:
    return str(task) if is_gym_id(str(task)) else str(locate(task, "tasks", base).absolute())


def absolute_method(method: str, base: Path = Path()) -> str:
    """`my_rule.py:MyAgent`, with its file's whole path."""
    return str((base / Path(method.strip()).expanduser()).absolute())
