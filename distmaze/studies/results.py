"""A study, read back from its folder."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from distmaze.errors import as_path
from distmaze.settings import Settings
from distmaze.storage import upgrade
from distmaze.storage.tables import Table, as_table
from distmaze.studies import tables
from distmaze.studies.experiment import Experiment
from distmaze.studies.group_result import GroupResult
from distmaze.studies.manifest import EXAMPLES, GROUP_KEYS, Journal, checked_tasks, read_journal, read_manifest
from distmaze.studies.study_file import DEFAULT_NAME
from distmaze.trials.summary import Measures
from distmaze.world.exact.references import References
from distmaze.world.loading import task_for


@dataclass(frozen=True, repr=False)
class Study:
    """A finished or running study, as `run_study`, `run_baselines` and `load_study` return it.

    A study has a group for each agent, task and point of the grid. A group has a member for each seed.
    Each table is a dict of numpy columns, which `pandas.DataFrame` accepts. A table with no rows is `{}`.

    Attributes:
        folder: where it is stored.
        name, description: from the study file.
        seeds: the seeds that every group runs.
        criterion: the score that `steps_to_criterion` refers to.
        versions: of distmaze and the libraries that it ran with.
        groups: each group's settings and members.
        experiment: the phases of a study that has them, with their tasks and the animals' trials.
    """

    folder: Path
    name: str
    description: str
    seeds: range
    criterion: float
    versions: dict[str, str]
    groups: list[GroupResult]
    experiment: Experiment

    def __repr__(self) -> str:
        return f"<Study {self.folder}: {self.finished_members} members>"

    @property
    def title(self) -> str:
        """The heading of its report: its name or, if it was given none, its kind and its folder's name."""
        if self.name != DEFAULT_NAME:
            return self.name
        kind = "Experiment" if self.phases else "Study"
        return f"{kind} {self.folder.resolve().name}"

    @property
    def finished_members(self) -> int:
        """How many members have finished, in all groups."""
        return sum(len(group.members) for group in self.groups)

    @property
    def phases(self) -> list[dict[str, Any]]:
        """The `[[phase]]` entries of the study file. A study that has any is an experiment."""
        return self.experiment.phases

    def example_file(self, group: GroupResult) -> Path:
        """Where the arrays that a group's first seed learned are kept, once it has finished."""
        return self.folder / EXAMPLES / f"{group.key}-{self.seeds[0]}.npz"

    @property
    def results(self) -> Table:
        """A row for each finished member, with its final reward, score and steps to criterion (`results.csv`)."""
        return as_table(tables.results(self.groups, self.criterion))

    @property
    def failures(self) -> Table:
        """A row for each member that ended in an error, with the message (`failures.csv`)."""
        return as_table(tables.failures(self.groups))

    @property
    def curves(self) -> Table:
        """A row for each point of each member's learning curve (`curves.csv`)."""
        return as_table(tables.curves(self.groups))

    @cached_property
    def ranked(self) -> dict[str, list[GroupResult]]:
        """For each task, the groups that have a finished member, best first."""
        return tables.rank(self.groups, self.criterion)

    @cached_property
    def ranking(self) -> Table:
        """A row for each group, best first within each task: interquartile means with 95% intervals (`ranking.csv`)."""
        return as_table(tables.ranking(self.ranked, self.criterion))

    @cached_property
    def improvement(self) -> Table:
        """The probability that a member of `agent` ends better than one of `over`, for each task's best 12 groups."""
        return as_table(tables.improvement(self.ranked))

    @property
    def trials(self) -> Table:
        """In an experiment, a row for each trial of each animal (`trials.csv`)."""
        return as_table(self.experiment.trials())

    @property
    def measures(self) -> Measures:
        """In an experiment, the behavioural measures of each animal and group, and their comparisons."""
        return self.experiment.measures()


def load_study(folder: str | Path) -> Study:
    """Open a stored study, finished or not. None of the user's code is run.

    Args:
        folder: one that `run_study`, `run_baselines` or their commands wrote.

    Returns:
        The study, with the members that have finished so far.

    Raises:
        DistmazeError: if the folder is not a study's, or its copy of a task has been edited.
    """
    path = as_path(folder)
    manifest = read_manifest(path)
    journal = read_journal(path)
    task_texts = checked_tasks(path, manifest, journal)
    references = _references_of_groups(path, manifest["groups"])
    groups = [
        _group_result(entry, its_references, manifest["seeds"], journal)
        for entry, its_references in zip(manifest["groups"], references, strict=True)
    ]
    return Study(
        folder=path,
        name=manifest["name"],
        description=manifest["description"],
        seeds=manifest["seeds"],
        criterion=manifest["criterion"],
        versions=manifest["versions"],
        groups=groups,
        experiment=Experiment(path, manifest.get("phases", []), groups, task_texts),
    )


def _group_result(entry: dict[str, Any], references: References, seeds: range, journal: Journal) -> GroupResult:
    """`entry` is the group's part of the manifest."""
    recorded = [journal[entry["key"], seed] for seed in seeds if (entry["key"], seed) in journal]
    return GroupResult(
        **{key: entry[key] for key in GROUP_KEYS},
        references=references,
        members=[member for member in recorded if "error" not in member],
        failed=[member for member in recorded if "error" in member],
        phases=entry.get("phases", []),
        skipped=entry.get("skipped", []),
    )


def _references_of_groups(path: Path, entries: list[dict[str, Any]]) -> list[References]:
    """Groups that share a task share its references, which may have to be computed."""
    known: dict[str, References] = {}
    references = []
    for entry in entries:
        task_file = path / entry["task_file"]
        changes = {key: value for key, value in entry["settings"].items() if key.startswith("task.")}
        changes["task.source"] = str(task_file)
        key = repr(changes)
        if key not in known:
            settings = Settings().changed(entry["settings"] | changes)
            known[key] = upgrade.references(entry, partial(task_for, settings, may_import=False), task_file)
        references.append(known[key])
    return references
