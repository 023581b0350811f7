"""A study file, and the groups of members that it asks for."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from distmaze.agents.methods import Method, method_named, shipped
from distmaze.agents.table import ValueTable
from distmaze.documents import OneOrMore, Schema, locate, parse_toml, read_text, shipped_names, validate
from distmaze.errors import DistmazeError, suggest
from distmaze.settings import FORMAT, Count, Format, Seed, Settings, concerns, flatten, is_gym_id, load_settings
from distmaze.storage import upgrade
from distmaze.studies.phases import PhaseEntry
from distmaze.world.loading import finite, task_for
from distmaze.world.task import Task

STUDY = "study.toml"
MAX_MEMBERS, MAX_GROUPS = 1_000_000, 10_000
_OF_AN_ANIMAL = (
    "input.code",
    "input.place_cells",
    "input.texture_units",
    "input.tuning",
    "input.seed",
    "network.timescale",
    "tabular.history",
)
_SET_BY_THE_STUDY = {
    "run.seed": "use `seed` and `seeds`",
    "task.source": "list it under `tasks`",
    "task.name": "name it under `tasks`",
    "run.start_from": "a study's members start afresh",
}


class TaskEntry(Schema):
    source: str
    name: str | None = None
    text: str | None = None  # the file's content, for a task that Python has loaded already

    @property
    def label(self) -> str:
        return self.name or (self.source if is_gym_id(self.source) or self.text else Path(self.source).stem)


class AgentEntry(Schema):
    name: str | None = None
    config: str | None = None
    method: str | None = None
    predict: str | None = None
    steps: Count | None = None
    tasks: OneOrMore[str] | None = None
    silence: OneOrMore[str] | None = None
    set: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _predicts_with_a_method(self) -> Self:
        if self.predict and not self.method:
            raise ValueError("`predict` needs a tabular `method`; add one")
        return self

    @property
    def label(self) -> str:
        return self.name or self.method or f"a3c {Path(self.config or '').stem}".strip()


class Derived(Schema):
    """What was derived for a group. It stands where the study sets nothing."""

    task: str
    agent: str
    point: dict[str, Any] = Field(default_factory=dict)
    set: dict[str, Any]


class StudyFile(Schema):
    format: Format = FORMAT
    name: str = "study"
    description: str = ""
    tasks: OneOrMore[
        Annotated[TaskEntry, BeforeValidator(lambda given: {"source": given} if isinstance(given, str) else given)]
    ] = Field(default_factory=lambda: [TaskEntry(source="cued")], min_length=1)
    agent: OneOrMore[AgentEntry] = Field(min_length=1)
    phase: OneOrMore[PhaseEntry] = Field(default_factory=list)
    grid: dict[str, Any] = Field(default_factory=dict)
    seeds: Count = 20
    seed: Seed = 0
    steps: Count | None = None
    criterion: float = 0.9
    serial: bool = False
    derived: list[Derived] = Field(default_factory=list)


class StudyAgent(NamedTuple):
    entry: AgentEntry
    method: Method | None
    settings: Settings  # before the grid

    def takes(self, key: str) -> bool:
        section, _, name = key.partition(".")
        if self.method and section == "tabular":
            family = self.method.family
            if issubclass(family, ValueTable):
                return family.uses(name) or upgrade.accepts_unused(self.settings, self.method.name, name)
            return family._takes(name)
        return concerns(key, tabular=bool(self.method))


class GroupEntry(NamedTuple):
    """Members that differ only in their seed, as the file asks for them."""

    task: TaskEntry
    agent: StudyAgent
    point: dict[str, Any]  # its place in the grid
    settings: Settings


@dataclass(frozen=True)
class Design:
    file: StudyFile
    source: str  # for messages
    base: Path  # what the file's paths are relative to
    agents: list[StudyAgent]
    groups: list[GroupEntry]

    @property
    def seeds(self) -> range:
        return range(self.file.seed, self.file.seed + self.file.seeds)


def read_design(
    study: str | Path | Mapping[str, Any],
    changes: Mapping[str, Any],
    task: str | Path | None,
    config: str | Path | Settings | None,
    flags: Mapping[str, float | None],
    stored: list[Derived] | None = None,
    copies: Mapping[str, str] | None = None,
) -> Design:
    if isinstance(study, Mapping):
        source, listed = str(study.get("name", "study")), study.get("tasks", "cued")
        entries = [_entry(one) for one in (listed if isinstance(listed, list | tuple) else [listed])]
        study = {**study, "tasks": entries}
        base, file = Path(), validate(StudyFile, dict(study), source)
    else:
        path = locate(study, "studies")
        source, base, file = str(path), path.parent, validate(StudyFile, parse_toml(read_text(path), path), path)
    table = file.model_dump() | {key: value for key, value in flags.items() if value is not None}
    if task is not None:
        chosen = TaskEntry(source=str(task) if is_gym_id(str(task)) else _from_here(task))
        table["tasks"] = [chosen.model_dump()]
        # Of the entries that share a name, the one for this task serves; else the first.
        kept: dict[str, AgentEntry] = {}
        for entry in file.agent:
            kept.setdefault(entry.label, entry)
        kept |= {one.label: one for one in file.agent if chosen.label.casefold() in map(str.casefold, one.tasks or ())}
        table["agent"] = [agent.model_dump() | {"tasks": None} for agent in kept.values()]
    file = validate(StudyFile, table, "flags")
    if copies:  # a shipped task may have been reworded since the study began
        names = shipped_names("tasks")
        kept_copy = [copies.get(one.label) if one.source.lower() in names else None for one in file.tasks]
        tasks = [
            TaskEntry(source=copy, name=one.label) if copy else one
            for one, copy in zip(file.tasks, kept_copy, strict=True)
        ]
        file = file.model_copy(update={"tasks": tasks})

    for key in flatten(file.grid).keys() & {*flatten(changes), *(["run.steps"] if flags.get("steps") else [])}:
        raise DistmazeError(f"{source}: the grid varies {key}, so the command line cannot set it; leave one out")

    agents = []
    for number, entry in enumerate(file.agent, 1):
        place = f"{source}: agent {number}"
        method = method_named(entry.method, bool(entry.predict), base) if entry.method else None
        own = load_settings(entry.config, base) if entry.config else load_settings(config or "default")
        earlier = [flatten(group.set) for group in stored or () if group.agent == entry.label]
        own = upgrade.inherit_format(own, file.format, earlier)
        lesion = {"network.silence": entry.silence} if entry.silence else {}
        agent = StudyAgent(entry, method, own.changed(entry.set, place).changed(lesion, place))
        _check_keys(entry.set | lesion, [agent], place)
        for key, value in flatten(entry.set).items():  # else groups that it parts would be alike under two names
            if key.startswith("task.params.") and (flatten(file.grid) | flatten(changes)).get(key, value) != value:
                raise DistmazeError(f"{place}: sets {key}, so the grid and --set cannot; leave one out")
        steps = flags.get("steps") or flatten(changes).get("run.steps") or entry.steps
        steps = steps or flatten(entry.set).get("run.steps") or file.steps or own.run.steps
        own = upgrade.with_old_behaviour(agent.settings.changed(changes, "--set").changed({"run.steps": steps}))
        unused = {key for key in own.given if not agent.takes(key)}
        agents.append(agent._replace(settings=own.without(unused | _SET_BY_THE_STUDY.keys())))
    _check_keys(changes, agents, "--set")
    _check_phases(file, agents, source)
    if stored is None:  # what was derived no longer holds if the study is changed
        stored = [] if changes or task or flags.get("steps") else file.derived
    return Design(file, source, base, agents, list(_groups(file, agents, stored, source)))


def _entry(task: Any) -> Any:
    """A task that Python has loaded goes as its text."""
    if not isinstance(task, Task):
        return str(task) if isinstance(task, Path) else task
    again = task_for(Settings(), text=task.text)
    if task.as_settings() != finite(again).as_settings():
        raise DistmazeError(f"{task.name}: in a study, give its file, and its options as task.* settings")
    return {"source": task.name, "text": task.text}


def _from_here(task: str | Path) -> str:
    return str(Path(task).absolute()) if Path(task).suffix or len(Path(task).parts) > 1 else str(task)


def _check_keys(changes: Mapping[str, Any], agents: list[StudyAgent], place: str) -> None:
    """A setting that would be passed over is a fault."""
    for key in flatten(changes):
        if key in _SET_BY_THE_STUDY:
            raise DistmazeError(f"{place}: {key} cannot be set here; {_SET_BY_THE_STUDY[key]}")
        if not any(agent.takes(key) for agent in agents):
            known = {name: None for one in agents if one.method for name in one.method.family.parameters()}
            if known and key.startswith("tabular."):
                if any(family._takes(key.removeprefix("tabular.")) for family in shipped().values()):
                    names = ", ".join(dict.fromkeys(agent.entry.label for agent in agents))
                    raise DistmazeError(f"{place}: {key} changes nothing for {names}; leave it out")
                raise DistmazeError(f"{place}: tabular: unknown key '{key[8:68]}'; {suggest(key[8:], known)}")
            kind = "tabular methods take only tabular.*" if agents[0].method else "tabular.* is not for A3C"
            raise DistmazeError(f"{place}: {key} would change nothing, as {kind}; remove it")


def _check_phases(file: StudyFile, agents: list[StudyAgent], source: str) -> None:
    if file.phase and (file.steps or any(one.entry.steps or one.entry.predict for one in agents)):
        raise DistmazeError(f"{source}: with phases, each phase gives its length; leave out `steps` and `predict`")
    named = [(one.entry.label, one) for one in agents]
    for number, phase in enumerate(file.phase, 1):
        place, labels = f"{source}: phase {number}", [one.entry.label.casefold() for one in agents]
        if phase.name in (earlier.name for earlier in file.phase[: number - 1]):
            raise DistmazeError(f"{place}: a second phase is named '{phase.name}'; rename it")
        for name in {name.casefold() for name in phase.only or ()} - set(labels):
            raise DistmazeError(f"{place}.only: the study has no agent '{name}'; {suggest(name, labels)}")
        if not any(phase.applies_to(label) or phase.is_taken_by(label, one.settings) for label, one in named):
            raise DistmazeError(f"{place}.only: is empty, so no agent would go through it; name one, or remove it")
        changes = phase.set | ({"network.silence": phase.silence} if phase.silence else {})
        Settings().changed(changes, place)
        _check_keys(changes, [one for one in agents if phase.applies_to(one.entry.label)], place)
        for key in flatten(phase.set):
            if key.startswith(("run.", "legacy.", "network.hidden", "network.memory")) or key in _OF_AN_ANIMAL:
                raise DistmazeError(f"{place}: {key} cannot change during an animal's life; set it on the agent")
    for label, agent in named:
        if file.phase and not any(phase.is_taken_by(label, agent.settings) for phase in file.phase):
            raise DistmazeError(f"{source}: agent '{label}' is left out of every phase; add it to a phase's `only`")


def _groups(file: StudyFile, agents: list[StudyAgent], stored: list[Derived], source: str) -> Iterator[GroupEntry]:
    _check_keys(file.grid, agents, f"{source}: grid")
    derived = {repr((one.task, one.agent, sorted(flatten(one.point).items()))): flatten(one.set) for one in stored}
    grid = flatten(file.grid)
    for key, values in grid.items():
        if not isinstance(values, list) or not values or len(set(map(repr, values))) < len(values):
            raise DistmazeError(f"{source}: grid: {key} needs a list of different values, such as [0.003, 0.01]")
    most = len(file.tasks) * len(file.agent) * math.prod(map(len, grid.values()))
    if most > MAX_GROUPS or most * file.seeds > MAX_MEMBERS:
        raise DistmazeError(
            f"{source}: {most:,} groups of {file.seeds:,} seeds is past the limit of {MAX_GROUPS:,} groups or "
            f"{MAX_MEMBERS:,} members; split the study"
        )
    labels = [task.label.casefold() for task in file.tasks]
    if len(set(labels)) < len(labels):
        raise DistmazeError(f'{source}: two tasks have one name; write {{ source = "...", name = "..." }} for one')
    taken = set()
    for task, (number, whole) in product(file.tasks, enumerate(agents, 1)):
        agent = whole.entry
        only = [name.casefold() for name in agent.tasks or labels]
        for name in set(only) - set(labels):
            raise DistmazeError(f"{source}: agent {number}.tasks: the study has no '{name}'; {suggest(name, labels)}")
        if task.label.casefold() not in only:
            continue
        if (task.label, agent.label) in taken:
            raise DistmazeError(
                f"{source}: agent {number}: '{agent.label}' runs twice on {task.label}; give it a `name`"
            )
        taken.add((task.label, agent.label))
        keys = [key for key in grid if whole.takes(key)]
        for values in product(*(grid[key] for key in keys)):
            point = dict(zip(keys, values, strict=True))
            earlier = derived.get(repr((task.label, agent.label, sorted(point.items()))), {})
            settings = whole.settings.changed(point, f"{source}: grid")
            yield GroupEntry(task, whole, point, settings.filled({k: v for k, v in earlier.items() if whole.takes(k)}))
