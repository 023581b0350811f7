"""Every setting, its range and its fixed default; docs/settings.md explains them.

Settings remember which of them were given. Many of the others are then derived from the task. Stored work leaves out
what is at its fixed default, so a fixed default never changes, and that of a new setting leaves results as they were.
"""

import math
import re
import tomllib
from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from distmaze.documents import AnyCase, OneOrMore, Schema, locate, parse_toml, read_text, validate
from distmaze.errors import DistmazeError

VERSION = "0.3.0"
FORMAT = 3  # of configs and of everything in a run's folder
CONFIG = "config.toml"
MOST_TRIES = 10**7  # the server counts them in float32

_A3C_ONLY = (
    "input.",
    "network.",
    "learning.",
    "exploration.",
    "optimiser.",
    "run.workers",
    "run.episodes",
    "legacy.exploring_share",
    "legacy.shaped_critic",
    "legacy.finish_rollout",
)
_TABULAR_ONLY = ("tabular.", "legacy.draw_at_limit")


def _whole(given: Any) -> Any:
    """Lets users write 2e6."""
    return int(given) if isinstance(given, float) and given.is_integer() else given


def _number_or_name(given: Any) -> Any:
    if not isinstance(given, str | int | float) or (isinstance(given, float) and not math.isfinite(given)):
        raise ValueError(f"should be a finite number or a name, not {given!r:.60}")
    return given if isinstance(given, str) else float(given)


def _readable(given: int) -> int:
    if given > FORMAT:
        raise ValueError("written by a newer distmaze; upgrade to open it")
    return given


Format = Annotated[int, Field(ge=1), AfterValidator(_readable)]
Count = Annotated[int, BeforeValidator(_whole), Field(ge=1, le=10**15)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Units = Annotated[int, Field(ge=1, le=4096)]
ParameterValue = Annotated[float | str, BeforeValidator(_number_or_name), AnyCase]


class TaskSettings(Schema):
    """Which task to load, and changes to it."""

    source: str = "cued"
    name: str | None = None
    reveal_memory: bool = False
    steps: Annotated[Count, Field(le=10**6)] | None = None
    params: dict[str, Annotated[float | str, BeforeValidator(_number_or_name)]] = Field(default_factory=dict)


class RunSettings(Schema):
    """A run's seed, length and workers, and how often it is scored."""

    format: Format = FORMAT
    seed: Seed = 0
    steps: Count | None = None
    steps_per_worker: Count = 500_000
    workers: Annotated[int, Field(ge=1, le=10_000)] | None = None
    serial: bool = False
    start_from: str | None = None
    points: int = Field(default=50, ge=1, le=10_000)
    episodes: int = Field(default=1000, ge=2, le=1_000_000)


class InputSettings(Schema):
    """How an observation becomes the network's input."""

    code: Annotated[Literal["place", "one_hot"], AnyCase] = "place"
    place_cells: Units | None = None
    texture_units: Units = 10
    tuning: Annotated[Literal["sigmoid", "gaussian"], AnyCase] = "sigmoid"
    noise: Annotated[Literal["none", "gaussian", "poisson"], AnyCase] = "none"
    noise_sd: float = Field(default=0.1, ge=0, le=100)
    peak_spikes: float = Field(default=10.0, gt=0, le=500)
    seed: Seed | None = None
    normalise: bool = False


class NetworkSettings(Schema):
    """The network's layers, memory and lesions."""

    hidden: Annotated[OneOrMore[Units], Field(max_length=16)] = Field(default_factory=lambda: [64, 64])
    memory: int = Field(default=0, ge=0, le=1024)
    timescale: float = Field(default=1.0, ge=1, le=1e6)
    silence: OneOrMore[str] = Field(default_factory=list)


class LearningSettings(Schema):
    """A3C's rollouts, returns and loss."""

    environments: int = Field(default=128, ge=1, le=1_000_000)
    t_max: int = Field(default=20, ge=1, le=100_000)
    discount: Fraction = 0.9
    gae_lambda: Fraction = 1.0
    entropy: float = Field(default=0.01, ge=0, le=1e6)
    value_weight: float = Field(default=0.25, ge=0, le=1e6)
    reward_scale: float = Field(default=1.0, gt=0)
    balance: Fraction = 0.0
    split: bool = False


class ExplorationSettings(Schema):
    """How, and for how long, A3C seeks out what it has seldom tried."""

    tries: Annotated[int, BeforeValidator(_whole), Field(ge=0, le=MOST_TRIES)] = 0
    steps: Annotated[int, BeforeValidator(_whole), Field(ge=0, le=10**15)] | None = None
    bonus: float = Field(default=0.0, ge=0, le=1e6)
    entropy: float = Field(default=0.0, ge=0, le=1e6)
    reward_weight: float = Field(default=1.0, gt=0, le=1)
    penalty_weight: Annotated[float, Field(gt=0, le=1)] | None = None

    @property
    def alters_learning(self) -> bool:
        """Whether a level of exploration above 0 would change anything."""
        lowest_weight = min(self.reward_weight, self.penalty_weight or 1)
        return self.bonus > 0 or self.entropy > 0 or lowest_weight < 1


class OptimiserSettings(Schema):
    """The server's RMSProp, and how it combines the workers' gradients."""

    rate: float = Field(default=0.01, gt=0, le=100)
    decay: float = Field(default=0.99, ge=0, lt=1)
    epsilon: float = Field(default=1e-7, ge=1e-20, le=1e6)
    clip: float = Field(default=0.0, ge=0)
    average: bool = True
    step_limit: float = Field(default=2.0, ge=0)


class LegacySettings(Schema):
    """Behaviour of earlier releases. `storage/upgrade.py` sets these, so that stored work runs as it first did."""

    unchecked_task: bool = False  # accept a task that compares with an impossible name, or that can never pay
    fixed_time_limit: bool = False  # 200 steps for any Gymnasium environment that has no time limit
    exploring_share: Fraction = 0.0  # of the budget: if above 0, the default `exploration.steps`
    shaped_critic: bool = False  # A3C's critic learns the shaped return, and the bonus averages over untried pairs too
    finish_rollout: bool = False  # an A3C animal also learns from the rest of the rollout in which a phase ends
    draw_at_limit: bool = False  # at a time limit, a tabular animal bootstraps from a drawn action
    take_every_phase: bool = False  # a phase's `only` makes no agent skip it
    until_as_noted: bool = False  # a phase's `until` takes each trial as the task marks or pays it, and skips none


class Settings(Schema):
    """All settings, by section. They are immutable: `changed`, `filled` and `without` give copies."""

    task: TaskSettings = Field(default_factory=TaskSettings)
    run: RunSettings = Field(default_factory=RunSettings)
    input: InputSettings = Field(default_factory=InputSettings)
    network: NetworkSettings = Field(default_factory=NetworkSettings)
    learning: LearningSettings = Field(default_factory=LearningSettings)
    exploration: ExplorationSettings = Field(default_factory=ExplorationSettings)
    optimiser: OptimiserSettings = Field(default_factory=OptimiserSettings)
    tabular: dict[str, ParameterValue] = Field(default_factory=dict)  # each rule declares and checks its own
    legacy: LegacySettings = Field(default_factory=LegacySettings)

    def changed(self, changes: Mapping[str, Any], source: object = "settings") -> Settings:
        """A copy with changes such as {"learning.t_max": 5} or {"learning": {"t_max": 5}}."""
        table = self.model_dump(exclude_unset=True)
        for path, value in flatten(changes).items():
            section, dot, key = path.partition(".")
            if not dot:
                raise DistmazeError(f"{source}: '{path}' needs a section, as in {self._with_section(path)}")
            if path.startswith("task.params."):
                table.setdefault(section, {}).setdefault("params", {})[key.removeprefix("params.")] = value
            else:
                table.setdefault(section, {})[key] = value
        return validate(Settings, table, source)

    def _with_section(self, name: str) -> str:
        """What a setting that was written with no section may have meant."""
        for section, keys in self.model_dump().items():
            if name in keys:
                return f"{section}.{name}"
            if name == section:
                return "learning.t_max"
        return f"task.params.{name} for a parameter of the task, or tabular.{name} for one of a learning rule"

    @property
    def given(self) -> dict[str, Any]:
        """The settings that were set explicitly, by dotted key."""
        return flatten(self.model_dump(exclude_unset=True, exclude_none=True))

    def filled(self, defaults: Mapping[str, Any]) -> Settings:
        """A copy in which `defaults` stand wherever nothing was given."""
        given = self.given
        return self.changed({key: value for key, value in defaults.items() if key not in given})

    def without(self, keys: Container[str]) -> Settings:
        """A copy in which these dotted keys are no longer given."""
        return Settings().changed({key: value for key, value in self.given.items() if key not in keys})

    @property
    def code_seed(self) -> int:
        """The seed from which the input code is drawn."""
        return self.run.seed if self.input.seed is None else self.input.seed

    @property
    def serial_workers(self) -> int:
        """The number of workers that take turns when there is no Ray."""
        return self.run.workers or 2

    def budget(self, workers: int = 2) -> int:
        """Steps to train for. More workers mean more pushes averaged into each update, so more steps."""
        return self.run.steps or self.run.steps_per_worker * max(workers, 2)

    def as_table(self) -> dict[str, Any]:
        """Every setting that has a value, given or not, in the form of a config file."""
        return self.model_dump(exclude_none=True)

    def derived_since(self, asked: Settings) -> dict[str, Any]:
        """The settings that are explicit here and were not in `asked`."""
        given = asked.given
        return {key: value for key, value in self.given.items() if key not in given}


def concerns(key: str, tabular: bool) -> bool:
    """Whether a setting changes anything for this kind of agent."""
    return not key.startswith(_A3C_ONLY if tabular else _TABULAR_ONLY)


def flatten(changes: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as lower-case dotted keys, with numpy's numbers and arrays as Python's."""
    flat: dict[str, Any] = {}
    for key, value in changes.items():
        path = f"{prefix}{key}".lower()
        if isinstance(value, Mapping):
            entries = flatten(value, f"{path}.")
        else:
            plain = value.tolist() if hasattr(value, "tolist") else value
            entries = {path: list(plain) if isinstance(plain, tuple) else plain}
        if repeated := entries.keys() & flat.keys():
            raise DistmazeError(f"the setting {min(repeated)} is given twice; keep one")
        flat |= entries
    return flat


def load_settings(config: str | Path | Settings = "default", base: Path = Path()) -> Settings:
    """A shipped config by name, or a file. A task file that it names is looked for beside it."""
    if isinstance(config, Settings):
        return config
    path = locate(config, "agents", base)
    table = parse_toml(read_text(path), path)
    try:
        changes = flatten(table)
    except DistmazeError as error:
        raise DistmazeError(f"{path}: {error}") from None
    settings = Settings().changed(changes, path)
    if settings.task.source.lower().endswith(".toml"):
        return settings.changed({"task.source": str(path.parent / settings.task.source)})
    return settings


def is_gym_id(source: str) -> bool:
    """Whether a task's source names a Gymnasium environment, as `gym:CartPole-v1` does."""
    return source.lower().startswith("gym:")


def rule_file(method: str) -> str | None:
    """The file in `my_rule.py:MyAgent`; None for the name of a shipped method."""
    found = re.fullmatch(r"(?is)(.*\.py)(:\w*)?", method.strip())
    return found[1] if found else None


def serial_flag(serial: bool, address: str | None) -> bool | None:
    """What --serial and --address say together; None leaves it to the config."""
    if serial and address:
        raise DistmazeError("--serial uses no Ray, so it takes no --address; leave one out")
    if serial:
        return True
    return False if address else None


def folder_flag(out: str | Path | None, resume: str | Path | None) -> str | Path | None:
    """The folder that --out and --resume name together."""
    if resume and out and Path(out).resolve() != Path(resume).resolve():
        raise DistmazeError("--resume goes on in the work's own folder; leave out --out")
    return resume or out


def resolve_settings(
    config: str | Path | Settings | None,
    task: str | Path | None,
    changes: Mapping[str, Any] | None,
    run: Mapping[str, Any],
    serial: bool = False,
    address: str | None = None,
) -> Settings:
    """The config, then --set's changes, then the flags that are given."""
    given = {**run, "serial": serial_flag(serial, address)}
    flags = {f"run.{key}": value for key, value in given.items() if value is not None}
    if task is not None:
        flags |= {"task.source": task if isinstance(task, str) else str(task.absolute()), "task.name": None}
    return load_settings(config or "default").changed(changes or {}, "--set").changed(flags, "flags")


def in_words(changes: Mapping[str, Any]) -> str:
    """Settings as they would be typed after --set."""
    return " ".join(
        f"{key}={value:.6g}" if type(value) is float else f"{key}={value}" for key, value in changes.items()
    )


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`section.key=value` as typed in a shell, where words need no quotes."""
    changes = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise DistmazeError(f"--set {assignment}: write section.key=value, such as learning.t_max=5")
        changes[key.lower()] = _typed_value(text)
    return changes


def _typed_value(text: str) -> Any:
    """A TOML value if the text is one, allowing `True` and `.5`; otherwise the text itself."""
    as_toml = text
    if text.lower() in ("true", "false"):
        as_toml = text.lower()
    elif text.startswith("."):
        as_toml = f"0{text}"
    try:
        return tomllib.loads(f"value = {as_toml}")["value"]
    except ValueError, RecursionError:
        return text
