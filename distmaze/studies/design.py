"""The agents and the groups of members that a study asks for, checked against each other."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from distmaze.agents.methods import Method, method_named, shipped
from distmaze.errors import DistmazeError, suggest
from distmaze.settings import Settings, flatten, load_settings
from distmaze.storage import upgrade
from distmaze.studies.kinds.base import AgentKind
from distmaze.studies.kinds.network import NetworkKind
from distmaze.studies.kinds.tabular import TabularKind
from distmaze.studies.phases import PhaseEntry
from distmaze.studies.study_file import (
    AgentEntry,
    Derived,
    StudyFile,
    TaskEntry,
    read_study_file,
    with_flags,
    with_stored_tasks,
)
from distmaze.world.loading import parameter_names

MAX_MEMBERS = 1_000_000
MAX_GROUPS = 10_000
_FIXED_FOR_LIFE = (
    "input.code",
    "input.place_cells",
    "input.texture_units",
    "input.tuning",
    "input.seed",
    "network.hidden",
    "network.memory",
    "network.timescale",
    "tabular.history",
)
_SET_BY_THE_STUDY = {  # with the remedy for each
    "run.seed": "use `seed` and `seeds`",
    "task.source": "list it under `tasks`",
    "task.name": "name it under `tasks`",
    "run.start_from": "a study's members start afresh",
}


class StudyAgent(NamedTuple):
    """One `[[agent]]`, with its kind and its settings."""

    entry: AgentEntry
    kind: AgentKind
    settings: Settings  # before the grid

    @property
    def method(self) -> Method | None:
        """Its learning rule; None for a network."""
        return self.kind.method

    def takes(self, key: str) -> bool:
        """Whether a setting, such as "learning.t_max", applies to it."""
        return self.kind.takes(key, self.settings)


class GroupEntry(NamedTuple):
    """Members that differ only in their seed, as the file asks for them."""

    task: TaskEntry
    agent: StudyAgent
    point: dict[str, Any]  # its place in the grid
    settings: Settings


@dataclass(frozen=True)
class Design:
    """A study as it is asked for: no task has been loaded yet, and no setting derived."""

    file: StudyFile
    source: str  # for messages
    base: Path  # what the file's paths are relative to
    agents: list[StudyAgent]
    groups: list[GroupEntry]

    @property
    def seeds(self) -> range:
        """The seeds of each group's members."""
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
    """Read a study, apply the command line to it, and list its groups.

    Args:
        study: A shipped name, a file, or a dict in the file's form.
        changes: Settings for every agent that they apply to, as from --set.
        task: Replaces the study's tasks.
        config: Serves the agents that name none.
        flags: Replace the file's `seeds`, `seed`, `steps` and `serial`, where they are not None.
        stored: On a resume, the settings that were derived when the study began.
        copies: On a resume, the folder's copy of each task, by the task's name.
    """
    file, source, base = read_study_file(study)
    file = with_flags(file, flags, task)
    if copies:
        file = with_stored_tasks(file, copies)
    changes = flatten(changes)
    steps_flag = flags.get("steps")
    _check_grid_is_free(file, [*changes, "run.steps"] if steps_flag else list(changes), source)

    agents = []
    for number, entry in enumerate(file.agent, 1):
        place = f"{source}: agent {number}"
        earlier = [flatten(group.set) for group in stored or () if group.agent == entry.label]
        kind = _kind_of(entry, base)
        configured = load_settings(entry.config, base) if entry.config else load_settings(config or "default")
        configured = upgrade.inherit_format(configured, file.format, earlier)
        agent = _with_own_settings(StudyAgent(entry, kind, configured), place)
        _check_params_are_free(entry, flatten(file.grid) | changes, place)

        # The first of these that is given counts.
        steps = steps_flag or changes.get("run.steps") or entry.steps or flatten(entry.set).get("run.steps")
        steps = steps or file.steps or configured.run.steps
        settings = agent.settings.changed(changes, "--set").changed({"run.steps": steps})
        settings = upgrade.with_old_behaviour(settings)
        unused = {key for key in settings.given if key in _SET_BY_THE_STUDY or not agent.takes(key)}
        agents.append(agent._replace(settings=settings.without(unused)))

    _check_keys(changes, agents, "--set")
    _check_phases(file, agents, source, base)
    _check_keys(file.grid, agents, f"{source}: grid")
    _check_size(file, source)
    _check_tasks_of_agents(file, source)
    if stored is None:
        is_changed = changes or task or steps_flag
        stored = [] if is_changed else file.derived  # what was derived no longer holds if the study is changed
    return Design(file, source, base, agents, list(_groups(file, agents, stored, source)))


def _kind_of(entry: AgentEntry, base: Path) -> AgentKind:
    """The one place at which a study chooses between the kinds of agent."""
    if entry.method:
        return TabularKind(method_named(entry.method, bool(entry.predict), base))
    return NetworkKind()


def _with_own_settings(agent: StudyAgent, place: str) -> StudyAgent:
    """Apply the `set` and the `silence` of the agent's entry."""
    entry = agent.entry
    lesion = {"network.silence": entry.silence} if entry.silence else {}
    agent = agent._replace(settings=agent.settings.changed(entry.set, place).changed(lesion, place))
    _check_keys(entry.set | lesion, [agent], place)
    return agent


def _groups(file: StudyFile, agents: list[StudyAgent], stored: list[Derived], source: str) -> Iterator[GroupEntry]:
    """A group for each task, each agent that runs on it, and each point of the grid that applies to that agent."""
    grid = flatten(file.grid)
    derived = {_group_name(group.task, group.agent, group.point): flatten(group.set) for group in stored}
    for task, agent in product(file.tasks, agents):
        if not agent.entry.runs_on(task):
            continue
        keys = [key for key in grid if agent.takes(key)]
        for values in product(*(grid[key] for key in keys)):
            point = dict(zip(keys, values, strict=True))
            earlier = derived.get(_group_name(task.label, agent.entry.label, point), {})
            settings = agent.settings.changed(point, f"{source}: grid")
            settings = settings.filled({key: value for key, value in earlier.items() if agent.takes(key)})
            yield GroupEntry(task, agent, point, settings)


def _group_name(task: str, agent: str, point: Mapping[str, Any]) -> str:
    return repr((task, agent, sorted(flatten(point).items())))


def _check_grid_is_free(file: StudyFile, set_by_flags: Sequence[str], source: str) -> None:
    for key in flatten(file.grid):
        if key in set_by_flags:
            raise DistmazeError(f"{source}: the grid varies {key}, so the command line cannot set it; leave one out")


def _check_params_are_free(entry: AgentEntry, for_all_agents: Mapping[str, Any], place: str) -> None:
    """Agents that differ only in a task's parameter would otherwise be one group under two names."""
    for key, value in flatten(entry.set).items():
        if key.startswith("task.params.") and for_all_agents.get(key, value) != value:
            raise DistmazeError(f"{place}: sets {key}, so the grid and --set cannot; leave one out")


def _check_keys(changes: Mapping[str, Any], agents: list[StudyAgent], place: str) -> None:
    """Refuse a setting that none of these agents would use."""
    for key in flatten(changes):
        if key in _SET_BY_THE_STUDY:
            raise DistmazeError(f"{place}: {key} cannot be set here; {_SET_BY_THE_STUDY[key]}")
        if not any(agent.takes(key) for agent in agents):
            raise DistmazeError(f"{place}: {_why_unused(key, agents)}")


def _why_unused(key: str, agents: list[StudyAgent]) -> str:
    section, _, name = key.partition(".")
    if section != "tabular":
        return f"{key} would change nothing, as tabular methods take only tabular.*; remove it"
    rules = [agent.method.family for agent in agents if agent.method]
    if not rules:
        return f"{key} would change nothing, as tabular.* is not for A3C; remove it"

    parameters = dict.fromkeys(parameter for rule in rules for parameter in rule.parameters())
    if not parameters or any(rule.uses(name) for rule in shipped().values()):
        labels = dict.fromkeys(agent.entry.label for agent in agents)
        return f"{key} changes nothing for {', '.join(labels)}; leave it out"
    return f"tabular: unknown key '{name[:60]}'; {suggest(name, parameters)}"


def _check_phases(file: StudyFile, agents: list[StudyAgent], source: str, base: Path) -> None:
    if not file.phase:
        return
    if file.steps or any(agent.entry.steps or agent.entry.predict for agent in agents):
        raise DistmazeError(f"{source}: with phases, each phase gives its length; leave out `steps` and `predict`")
    names = set()
    for number, phase in enumerate(file.phase, 1):
        place = f"{source}: phase {number}"
        if phase.name in names:
            raise DistmazeError(f"{place}: a second phase is named '{phase.name}'; rename it")
        names.add(phase.name)
        _check_only(phase, agents, place)
        _check_for_bare_parameters(phase, file, base, place)
        _check_changes_of_phase(phase, agents, place)
    for agent in agents:
        label = agent.entry.label
        if not any(phase.is_taken_by(label, agent.settings) for phase in file.phase):
            raise DistmazeError(f"{source}: agent '{label}' is left out of every phase; add it to a phase's `only`")


def _check_only(phase: PhaseEntry, agents: list[StudyAgent], place: str) -> None:
    labels = [agent.entry.label.casefold() for agent in agents]
    for name in map(str.casefold, phase.only or ()):
        if name not in labels:
            raise DistmazeError(f"{place}.only: the study has no agent '{name}'; {suggest(name, labels)}")
    if not any(phase.is_taken_by(agent.entry.label, agent.settings) for agent in agents):
        raise DistmazeError(f"{place}.only: is empty, so no agent would go through it; name one, or remove it")


def _check_for_bare_parameters(phase: PhaseEntry, file: StudyFile, base: Path, place: str) -> None:
    """A name with no section probably means the task's parameter, even if some setting has that name too."""
    tasks = [TaskEntry(source=phase.task)] if phase.task else file.tasks
    bare_names = [key for key in flatten(phase.set) if "." not in key]
    for name, task in product(bare_names, tasks):
        if name in parameter_names(task.source, base, task.text):
            raise DistmazeError(f"{place}: '{name}' is a parameter of the task; write set.task.params.{name}")


def _check_changes_of_phase(phase: PhaseEntry, agents: list[StudyAgent], place: str) -> None:
    lesion = {"network.silence": phase.silence} if phase.silence else {}
    changes = phase.set | lesion
    Settings().changed(changes, place)  # refuses a value that no agent could take
    changed_agents = [agent for agent in agents if phase.applies_to(agent.entry.label)]
    if changes and not changed_agents:
        raise DistmazeError(f"{place}.only: is empty, so the phase would change no agent; name one, or remove it")
    _check_keys(changes, changed_agents, place)
    for key in flatten(phase.set):
        if key.startswith(("run.", "legacy.")) or key in _FIXED_FOR_LIFE:
            raise DistmazeError(f"{place}: {key} cannot change during an animal's life; set it on the agent")


def _check_size(file: StudyFile, source: str) -> None:
    grid = flatten(file.grid)
    for key, values in grid.items():
        is_list = isinstance(values, list) and len(values) > 0
        if not is_list or len(set(map(repr, values))) < len(values):
            raise DistmazeError(f"{source}: grid: {key} needs a list of different values, such as [0.003, 0.01]")
    most_groups = len(file.tasks) * len(file.agent) * math.prod(map(len, grid.values()))
    if most_groups > MAX_GROUPS or most_groups * file.seeds > MAX_MEMBERS:
        raise DistmazeError(
            f"{source}: {most_groups:,} groups of {file.seeds:,} seeds is past the limit of {MAX_GROUPS:,} groups or "
            f"{MAX_MEMBERS:,} members; split the study"
        )


def _check_tasks_of_agents(file: StudyFile, source: str) -> None:
    """Each pair of a task and an agent must have a name of its own."""
    labels = [task.label.casefold() for task in file.tasks]
    if len(set(labels)) < len(labels):
        raise DistmazeError(f'{source}: two tasks have one name; write {{ source = "...", name = "..." }} for one')
    pairs = set()
    for number, agent in enumerate(file.agent, 1):
        place = f"{source}: agent {number}"
        for name in map(str.casefold, agent.tasks or ()):
            if name not in labels:
                raise DistmazeError(f"{place}.tasks: the study has no '{name}'; {suggest(name, labels)}")
        for task in file.tasks:
            if not agent.runs_on(task):
                continue
            if (task.label, agent.label) in pairs:
                raise DistmazeError(f"{place}: '{agent.label}' runs twice on {task.label}; give it a `name`")
            pairs.add((task.label, agent.label))
