"""The form of a study file, and reading one together with the command line's flags."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from distmaze.documents import OneOrMore, Schema, locate, parse_toml, read_text, shipped_names, validate
from distmaze.errors import DistmazeError
from distmaze.settings import FORMAT, Count, Format, Seed, Settings, is_gym_id
from distmaze.studies.phases import PhaseEntry
from distmaze.world.loading import finite, task_for
from distmaze.world.task import Task

STUDY = "study.toml"
DEFAULT_NAME = "study"


class TaskEntry(Schema):
    """One of a study's `tasks`."""

    source: str
    name: str | None = None
    text: str | None = None  # the file's content, for a task that Python has loaded already

    @property
    def label(self) -> str:
        """Its name in tables and figures."""
        if self.name:
            return self.name
        if is_gym_id(self.source) or self.text:
            return self.source
        return Path(self.source).stem


class AgentEntry(Schema):
    """One `[[agent]]`: a tabular `method`, or else A3C."""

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
        """Its name in tables and figures."""
        return self.name or self.method or f"a3c {Path(self.config or '').stem}".strip()

    def names_task(self, task: TaskEntry) -> bool:
        """Whether its `tasks` lists this one."""
        return task.label.casefold() in map(str.casefold, self.tasks or ())

    def runs_on(self, task: TaskEntry) -> bool:
        """With no `tasks` of its own, it runs on all the study's."""
        return not self.tasks or self.names_task(task)


class Derived(Schema):
    """The settings that were derived for a group. They apply wherever the study sets nothing."""

    task: str
    agent: str
    point: dict[str, Any] = Field(default_factory=dict)
    set: dict[str, Any]


def _source_as_entry(given: Any) -> Any:
    return {"source": given} if isinstance(given, str) else given


class StudyFile(Schema):
    """A whole study file; docs/studies.md explains its keys."""

    format: Format = FORMAT
    name: str = DEFAULT_NAME
    description: str = ""
    tasks: OneOrMore[Annotated[TaskEntry, BeforeValidator(_source_as_entry)]] = Field(
        default_factory=lambda: [TaskEntry(source="cued")], min_length=1
    )
    agent: OneOrMore[AgentEntry] = Field(min_length=1)
    phase: OneOrMore[PhaseEntry] = Field(default_factory=list)
    grid: dict[str, Any] = Field(default_factory=dict)
    seeds: Count = 20
    seed: Seed = 0
    steps: Count | None = None
    criterion: float = 0.9
    serial: bool = False
    derived: list[Derived] = Field(default_factory=list)


class LocatedStudy(NamedTuple):
    """A study file, and where it came from."""

    file: StudyFile
    source: str  # for messages
    base: Path  # what the file's paths are relative to


def read_study_file(study: str | Path | Mapping[str, Any]) -> LocatedStudy:
    """Read a shipped study by its name, a file, or a dict in the file's form."""
    if not isinstance(study, Mapping):
        path = locate(study, "studies")
        return LocatedStudy(validate(StudyFile, parse_toml(read_text(path), path), path), str(path), path.parent)

    source = str(study.get("name", DEFAULT_NAME))
    tasks = study.get("tasks", "cued")
    if not isinstance(tasks, list | tuple):
        tasks = [tasks]
    table = {**study, "tasks": [_as_written(task) for task in tasks]}
    return LocatedStudy(validate(StudyFile, table, source), source, Path())


def with_flags(file: StudyFile, flags: Mapping[str, float | None], task: str | Path | None) -> StudyFile:
    """The study with the flags that are given in place of its own keys, and with `task` in place of its tasks."""
    table = file.model_dump() | {key: value for key, value in flags.items() if value is not None}
    if task is not None:
        chosen = TaskEntry(source=_independent_of_study(task))
        table["tasks"] = [chosen.model_dump()]
        table["agent"] = [agent.model_dump() | {"tasks": None} for agent in _agents_for(chosen, file)]
    return validate(StudyFile, table, "flags")


def with_stored_tasks(file: StudyFile, copies: Mapping[str, str]) -> StudyFile:
    """The study with a folder's copies in place of shipped tasks, which may have been reworded since it began."""
    shipped = shipped_names("tasks")
    tasks = []
    for task in file.tasks:
        if task.source.lower() in shipped and task.label in copies:
            tasks.append(TaskEntry(source=copies[task.label], name=task.label))
        else:
            tasks.append(task)
    return file.model_copy(update={"tasks": tasks})


def _as_written(task: Any) -> Any:
    """A task that Python gives, as a file would give it. One that is loaded already goes as its text."""
    if isinstance(task, Path):
        return str(task)
    if not isinstance(task, Task):
        return task
    from_text = finite(task_for(Settings(), text=task.text))
    if task.as_settings() != from_text.as_settings():
        raise DistmazeError(f"{task.name}: in a study, give its file, and its options as task.* settings")
    return {"source": task.name, "text": task.text}


def _independent_of_study(task: str | Path) -> str:
    """A path on the command line is relative to the current folder, and not to the study file."""
    path = Path(task)
    is_file = bool(path.suffix) or len(path.parts) > 1
    if is_file and not is_gym_id(str(task)):
        return str(path.absolute())
    return str(task)


def _agents_for(task: TaskEntry, file: StudyFile) -> list[AgentEntry]:
    """One agent of each name: the entry that names this task, or else the first."""
    by_label: dict[str, AgentEntry] = {}
    for agent in file.agent:
        if agent.label not in by_label or agent.names_task(task):
            by_label[agent.label] = agent
    return list(by_label.values())
