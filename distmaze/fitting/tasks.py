"""The tasks of a fit: the config's one, or those of the study that wrote the log."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from distmaze.errors import DistmazeError
from distmaze.fitting.config import FitFile
from distmaze.settings import Settings
from distmaze.studies.manifest import MANIFEST
from distmaze.studies.phases import Until
from distmaze.studies.results import load_study
from distmaze.world.loading import finite, task_for, wording_of
from distmaze.world.task import Task


class Use(NamedTuple):
    """The rows of a log that a task is for. An empty name stands for all."""

    group: str = ""
    phase: str = ""


Tasks = dict[Use, Task]


def is_of_a_study(tasks: Tasks) -> bool:
    """Whether these are a study's, with one for each phase."""
    return Use() not in tasks


def facts_of(task: Task) -> tuple[Any, ...]:
    """Equal for tasks that are the same."""
    return wording_of(task.text), task.as_settings(), task.actions


def tasks_of(file: FitFile, sources: Sequence[Any]) -> Tasks:
    """With none in the config, those that it has stored and those of the studies that wrote `sources`."""
    if file.task:
        return {Use(): _load({"source": file.task, "params": file.params})}
    if file.params and "" not in file.phases:
        raise DistmazeError("`params` are those of the config's `task`, and it has none; name one, or leave them out")

    # A stored task was checked when it was stored, by the checks of that time.
    tasks = {}
    for key, entry in file.phases.items():
        params = entry.get("params", {}) | file.params
        tasks[_stored_use(key, entry)] = _load(entry | {"params": params}, is_stored=True)
    if is_of_a_study(tasks):
        for folder in _study_folders(sources):
            tasks = _joined(tasks, _of_study(folder), folder)
    if not tasks:
        raise DistmazeError("the fit has no task; give --config or --task. Only a study's own trials.csv needs neither")
    actions = next(iter(tasks.values())).actions
    return {use: task.with_actions(actions) for use, task in tasks.items()}


def _stored_use(key: str, entry: dict[str, Any]) -> Use:
    return Use(entry.get("group", ""), entry.get("phase", key))


def _load(entry: dict[str, Any], is_stored: bool = False) -> Task:
    settings = {key: value for key, value in entry.items() if key not in Use._fields}
    return finite(task_for(Settings().changed({"task": settings, "legacy.unchecked_task": is_stored}, "phases")))


def as_stored(use: Use, task: Task, file_name: str) -> tuple[str, dict[str, Any]]:
    """Its key and entry under `phases` in a stored config."""
    entry = {key.removeprefix("task."): value for key, value in task.as_settings().items()}
    entry = {"source": file_name, "name": task.name} | entry
    if use.group:
        return f"{use.group}: {use.phase}", entry | use._asdict()
    return use.phase, entry


def _study_folders(sources: Sequence[Any]) -> list[Path]:
    folders = [Path(source).expanduser().parent for source in sources if isinstance(source, str | Path)]
    return [folder for folder in dict.fromkeys(folders) if (folder / MANIFEST).is_file()]


def with_criteria(file: FitFile, sources: Sequence[Any]) -> tuple[FitFile, list[str]]:
    """The config, with the criteria of the studies that wrote `sources` where it has none; and remarks on the others.

    A phase has one criterion, so that groups can be compared. It is the first that was given.
    """
    if file.task:
        return file, []
    until = dict(file.until)
    remarks = []
    for folder in _study_folders(sources):
        own = {phase["name"]: Until(**phase["until"]) for phase in load_study(folder).phases if "until" in phase}
        for name, criterion in own.items():
            if until.setdefault(name, criterion) != criterion:
                remarks.append(f"Not used: the criterion of phase '{name}' in {folder}, as the fit has another.")
    return file.model_copy(update={"until": until}), remarks


def _of_study(folder: Path) -> Tasks:
    """Those of its first group stand for all, and a group whose task differs in some phase has its own there."""
    study = load_study(folder)
    if not study.phases:
        return {}
    if len({group.task for group in study.groups}) > 1:
        raise DistmazeError(f"{folder}: has several tasks; save the rows of one as a file, and give its --task")
    _check_distinct([phase["name"] for phase in study.phases], "phases", folder)
    _check_distinct([group.label for group in study.groups], "groups", folder)
    tasks: Tasks = {}
    for group in study.groups:
        for phase, task in zip(study.phases, study.experiment.phase_tasks(group), strict=True):
            usual = tasks.setdefault(Use(phase=phase["name"]), task)
            if facts_of(task) != facts_of(usual):
                tasks[Use(group.label, phase["name"])] = task
    return tasks


def _check_distinct(names: Sequence[str], kind: str, folder: Path) -> None:
    """A log's names are read without regard to letter case."""
    if len({name.lower() for name in names}) < len(set(names)):
        raise DistmazeError(f"{folder}: two of its {kind} differ only in letter case, which a log ignores; rename one")


def _joined(tasks: Tasks, others: Tasks, folder: Path) -> Tasks:

    def in_phase(among: Tasks, phase: str) -> dict[Use, tuple[Any, ...]]:
        return {use: facts_of(task) for use, task in among.items() if use.phase == phase}

    shared_phases = {use.phase for use in tasks} & {use.phase for use in others}
    for phase in shared_phases:
        if in_phase(tasks, phase) != in_phase(others, phase):
            raise DistmazeError(f"{folder}: its phase '{phase}' has another task than the fit's; fit it separately")
    return tasks | others


def task_numbers(log: pl.DataFrame, tasks: Tasks) -> pl.Series:
    """For each row, its task's place among `tasks`; null if it has none."""
    numbers = {Use(use.group.lower(), use.phase.lower()): number for number, use in enumerate(tasks)}
    pairs = log.select("group", "phase").unique()
    found = []
    for group, phase in pairs.select(pl.all().str.to_lowercase()).iter_rows():
        uses = (Use(group, phase), Use(phase=phase), Use())
        found.append(next((numbers[use] for use in uses if use in numbers), None))
    pairs = pairs.with_columns(number=pl.Series(found, dtype=pl.Int64))
    return log.select("group", "phase").join(pairs, ["group", "phase"], "left", maintain_order="left")["number"]


def in_units(tasks: Tasks, unit: float) -> Tasks:
    """Simulations must pay in the log's units, which are those of the fitted parameters."""
    sizes = np.abs(np.concatenate([task.model.reward for task in tasks.values()]))
    if np.isclose(sizes, unit).any() or not sizes.any():
        return tasks
    scale = unit / sizes.max()
    return {
        use: replace(task, model=task.model._replace(reward=task.model.reward * scale)) for use, task in tasks.items()
    }
