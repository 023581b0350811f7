"""The report on an experiment, which is a study with phases."""

from collections.abc import Sequence
from typing import Any

from distmaze.report import mazes, measures
from distmaze.report.exhibit import Exhibit
from distmaze.report.sections.section import Section
from distmaze.storage.records import reading_arrays
from distmaze.studies.group_result import GroupResult
from distmaze.studies.measure_wording import differences_in_words, measures_in_words
from distmaze.studies.results import Study
from distmaze.world.task import Task
from distmaze.world.trials import TrialReader


def of_experiment(study: Study, opening: list[str], everything: bool) -> list[Section]:
    """The `opening` paragraphs, the clearest differences and the figures; then a table of measures for each phase."""
    first_group = next(group for group in study.groups if group.members)
    tasks = study.experiment.phase_tasks(first_group)

    paragraphs = list(opening)
    if any(_learns_from_copies(group) for group in study.groups):
        paragraphs.append("An A3C animal learns from many copies of the task at once. Its trials are the first copy's.")
    paragraphs += differences_in_words(study.measures)

    has_target = any(TrialReader(task).targets for task in tasks)
    exhibits = measures.figures(
        study.measures,
        everything=everything,
        criterion_phases=[phase["name"] for phase in study.phases if "until" in phase],
        has_reversal=_has_reversal(tasks),
        has_target=has_target,
    )
    if probes := _probes_in_mazes(study.phases, tasks):
        exhibits.append(measures.occupancy_in_probes(study.measures, probes))
    if everything:
        for group in study.groups:
            exhibits += _learned_maps(study, group)

    tables = measures_in_words(study.measures)
    return [
        Section(study.title, paragraphs, exhibits=exhibits),
        *(Section(f"Measures: {phase}", table=rows, folded=True) for phase, rows in tables.items()),
    ]


def _learns_from_copies(group: GroupResult) -> bool:
    return not group.is_tabular and group.settings["learning.environments"] * group.settings["run.workers"] > 1


def _has_reversal(tasks: Sequence[Task]) -> bool:
    """Whether the correct choice may change: between phases, or within a task that has a target."""
    task_changes = any(task is not tasks[0] for task in tasks)
    return task_changes or any(task.layout and "target" in task.layout.notes for task in tasks)


def _probes_in_mazes(phases: Sequence[dict[str, Any]], tasks: Sequence[Task]) -> dict[str, Task]:
    """For each phase in a maze with learning switched off, the task to draw its occupancy on.

    A probe often has no reward. So that the figure marks where the reward used to be, this is the latest version of
    the same task that had one.
    """
    probes = {}
    for number, (phase, task) in enumerate(zip(phases, tasks, strict=True)):
        is_spatial = task.layout and len(task.layout.maze.chambers) > 1 and not task.layout.maze.is_graph
        if phase["learn"] or not is_spatial:
            continue
        so_far = tasks[: number + 1]
        rewarded = [version for version in so_far if version.text == task.text and (version.model.reward > 0).any()]
        probes[phase["name"]] = rewarded[-1] if rewarded else task
    return probes


def _learned_maps(study: Study, group: GroupResult) -> list[Exhibit]:
    """Those of the group's first animal, at the end of the experiment."""
    path = study.example_file(group)
    if not path.exists():
        return []
    last_task = study.experiment.phase_tasks(group)[-1]
    with reading_arrays(path) as maps:
        return list(mazes.learned_maps(f"{group.label}, seed {study.seeds[0]}", last_task, maps))
