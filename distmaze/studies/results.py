"""A study's folder, read back: its members' results and how its groups compare."""

import json
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib import import_module
from itertools import permutations
from pathlib import Path
from types import ModuleType
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from distmaze.errors import as_path
from distmaze.settings import Settings
from distmaze.storage.records import DamagedError, check_format, read_entries
from distmaze.storage.tables import Table, from_rows
from distmaze.studies import statistics
from distmaze.studies.member import Member
from distmaze.studies.stored_tasks import read_tasks
from distmaze.world.exact.references import References
from distmaze.world.loading import finite, stored_references, task_for
from distmaze.world.task import Task

if TYPE_CHECKING:
    from distmaze.trials.summary import Measures

MANIFEST, JOURNAL, EXAMPLES, STEPS = "study.json", "members.jsonl", "examples", "steps.bin"
_NOTED = ("key", "task", "task_file", "agent", "method", "predicts", "point", "settings", "budget")
_FACTS = {"name", "description", "seeds", "criterion", "versions", "groups"}
_MOST_COMPARED = 12
_FROZEN, _ONLINE = "reward_per_episode", "reward_while_learning"


@dataclass(frozen=True)
class GroupResult:
    """The finished members of one agent on one task at one point of the grid."""

    key: str
    task: str
    task_file: str
    agent: str
    method: str | None
    predicts: bool
    point: dict[str, Any]
    settings: dict[str, Any]
    budget: int
    references: References
    members: list[Member]
    failed: list[Member]
    phases: list[dict[str, Any]]  # the task's settings in each, skipped or not
    skipped: list[str] = field(default_factory=list)  # the names of the phases that its animals do not go through

    @property
    def label(self) -> str:
        short = [key if key.endswith(".steps") else key.rpartition(".")[2] for key in self.point]  # two have `steps`
        return ", ".join([self.agent, *map("{}={}".format, short, self.point.values(), strict=True)])

    @property
    def names(self) -> dict[str, Any]:
        point = {key: str(value) if isinstance(value, list) else value for key, value in self.point.items()}
        return {"task": self.task, "agent": self.agent} | point

    @property
    def variant(self) -> list[tuple[str, Any]]:
        """How the settings alter the task."""
        return sorted(item for item in self.settings.items() if item[0].startswith("task."))

    def settings_of(self, seed: int) -> Settings:
        return Settings().changed(self.settings).changed({"run.seed": seed})

    def score(self, reward: np.ndarray) -> np.ndarray:
        return self.references.score(reward)

    def final(self, column: str) -> np.ndarray:
        return np.array([member["result"].get(column, np.nan) for member in self.members], float)

    @cached_property
    def curves(self) -> dict[str, np.ndarray]:
        """[members, points] for each column; `reward` is exact where there is one, else sampled."""
        curves = [member["curve"] for member in self.members]
        names = dict.fromkeys(name for curve in curves for name in curve)
        blank = [np.nan] * len(curves[0]["steps"])  # a member of an earlier release has no losses
        columns = {name: np.array([curve.get(name, blank) for curve in curves]) for name in names}
        if not self.predicts:
            columns["reward"] = columns["exact_reward" if "exact_reward" in columns else "sampled_reward"]
            columns["score"] = self.score(columns["reward"])
        return columns

    def band(self, column: str) -> np.ndarray:
        """[4, points] mean steps; then the interquartile mean, and its interval's two ends."""
        estimates = [statistics.interquartile_mean(point) for point in self.curves[column].T]
        return np.vstack([self.curves["steps"].mean(axis=0), np.array(estimates).T])

    def steps_to(self, criterion: float) -> np.ndarray:
        if not self.has_score:
            return np.full(len(self.members), np.nan)
        return statistics.steps_to_reach(self.curves["steps"], self.curves["score"], criterion)

    @cached_property
    def judged_by(self) -> str:
        """Where the task has a hidden state, going on learning may be the strategy that follows it."""
        online, frozen = (statistics.interquartile_mean(self.final(key)) for key in (_ONLINE, _FROZEN))
        return _ONLINE if self.references.hides_state and online.value > frozen.value and self.method else _FROZEN

    @property
    def merit(self) -> np.ndarray:
        """What members are ranked by; more is better. Scores, as rewards differ with the time limit."""
        reward = self.final(self.judged_by)
        return -self.final("rms_error") if self.predicts else self.score(reward) if self.has_score else reward

    @property
    def outcome(self) -> tuple[str, np.ndarray]:
        """The measure that members end with, by name."""
        reward = self.final("reward_per_episode")
        if self.predicts:
            return "RMS error", self.final("rms_error")
        return ("Score", self.score(reward)) if self.has_score else ("Reward per episode", reward)

    @property
    def has_score(self) -> bool:
        return not (self.predicts or np.isnan(self.score(np.zeros(()))))


@dataclass(frozen=True, repr=False)
class Study:
    """A finished or running study. Each table is a dict of columns, for `pandas.DataFrame`."""

    folder: Path
    name: str
    description: str
    seeds: range
    criterion: float
    versions: dict[str, str]
    groups: list[GroupResult]
    phases: list[dict[str, Any]] = field(default_factory=list)
    _texts: dict[str, str] = field(default_factory=dict)  # of the task files, as they were checked
    _tasks: dict[str, Task] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Study {self.folder}: {sum(len(group.members) for group in self.groups)} members>"

    def phase_tasks(self, group: GroupResult) -> list[Task]:
        """The group's task in each of the study's phases, skipped or not, with actions in its animals' order."""
        if not self.phases:
            return []
        first = next(number for number, phase in enumerate(self.phases) if phase["name"] not in group.skipped)
        actions = self._phase_task(group, first, None).actions
        return [self._phase_task(group, number, actions) for number in range(len(self.phases))]

    def phases_taken(self, group: GroupResult) -> list[tuple[dict[str, Any], Task]]:
        """The phases that the group's animals went through, each with its task."""
        phases = zip(self.phases, self.phase_tasks(group), strict=True)
        return [(phase, task) for phase, task in phases if phase["name"] not in group.skipped]

    def _phase_task(self, group: GroupResult, number: int, actions: tuple[str, ...] | None) -> Task:
        file = self.phases[number].get("task", group.task_file)
        changes = group.phases[number] | {"source": str(self.folder / file)}
        key = repr((changes, actions))
        if key not in self._tasks and actions:
            self._tasks[key] = self._phase_task(group, number, None).with_actions(actions)
        elif key not in self._tasks:
            settings = Settings().changed({"task": changes, "run.format": group.settings["run.format"]})
            self._tasks[key] = finite(task_for(settings, text=self._texts.get(file), may_import=False))
        return self._tasks[key]

    @property
    def trials(self) -> Table:
        """A row a trial of every animal, in a study with phases."""
        return _experiment().trials_of(self)

    def measure(self, file: IO[bytes] | None = None) -> "Measures":  # noqa: UP037 - so that inspect.signature works
        vars(self)["measures"] = measures = _experiment().measures_of(self, file)
        return measures

    @cached_property
    def measures(self) -> Measures:
        return self.measure()

    @cached_property
    def ranked(self) -> dict[str, list[GroupResult]]:
        """Each task's groups, best first; equals are ordered by how soon they reach the criterion."""

        def order(group: GroupResult) -> tuple[float, ...]:
            merit = float(f"{statistics.interquartile_mean(group.merit).value:.9g}")
            return group.predicts, -merit, np.nan_to_num(np.median(group.steps_to(self.criterion)))

        tasks: dict[str, list[GroupResult]] = {}
        for group in self.groups:
            if group.members:
                tasks.setdefault(group.task, []).append(group)
        return {task: sorted(groups, key=order) for task, groups in tasks.items()}

    @property
    def results(self) -> Table:
        """A row a member."""
        rows = []
        for group in self.groups:
            if group.members:
                scores = group.score(group.final("reward_per_episode"))
                for member, one, steps in zip(group.members, scores, group.steps_to(self.criterion), strict=True):
                    extra = {"score": one, "steps_to_criterion": steps}
                    rows.append(group.names | {"seed": member["seed"]} | member["result"] | extra)
        return from_rows(rows)

    @property
    def failures(self) -> Table:
        rows = [
            {"task": group.task, "agent": group.label, "seed": member["seed"], "error": member["error"]}
            for group in self.groups
            for member in group.failed
        ]
        return from_rows(rows)

    @property
    def curves(self) -> Table:
        """A row for each point of each member's curve."""
        parts = []
        for group in (group for group in self.groups if group.members):
            points = group.curves["steps"].shape[1]
            seeds = np.repeat([member["seed"] for member in group.members], points)
            names = {key: np.full(len(seeds), value, object) for key, value in group.names.items()}
            parts.append(
                names | {"seed": seeds} | {key: rows.ravel() for key, rows in group.curves.items() if key != "reward"}
            )
        keys = {key: None for part in parts for key in part}
        return {
            key: np.concatenate([part.get(key, np.full(len(part["seed"]), np.nan)) for part in parts]) for key in keys
        }

    @cached_property
    def ranking(self) -> Table:
        """A row a group, best first within each task: interquartile means with 95% intervals."""
        rows = []
        for group in (group for groups in self.ranked.values() for group in groups):
            row = group.names | {"label": group.label, "kind": "tabular" if group.method else "a3c"}
            row |= {"seeds": len(group.members), "failed": len(group.failed), "budget": group.budget}
            row["steps"] = float(group.final("steps").mean())
            reward = group.final("reward_per_episode")
            measures = (
                {"rms_error": group.final("rms_error")}
                if group.predicts
                else {"reward": reward, "score": group.score(reward)}
            )
            for name, values in measures.items():
                row |= zip((name, f"{name}_low", f"{name}_high"), statistics.interquartile_mean(values), strict=True)
            if not group.predicts:
                steps = group.steps_to(self.criterion)
                for key in ("behaviour_reward", _ONLINE, "episode_length"):
                    row[key] = statistics.interquartile_mean(group.final(key)).value
                row |= {key: getattr(group.references, key) for key in ("optimal_length", "floor", "ceiling")}
                row |= {
                    "worst_score": measures["score"].min(),
                    "ended_short": int((measures["score"] < self.criterion).sum()),
                }
                row |= {"reached": int(np.isfinite(steps).sum()), "steps_to_criterion": float(np.median(steps))}
            rows.append(row)
        return from_rows(rows)

    @cached_property
    def improvement(self) -> Table:
        """The chance that a member of `agent` ends better than one of `over`, among each task's best twelve."""
        rows = []
        for task, groups in self.ranked.items():
            for ours, theirs in permutations(groups[:_MOST_COMPARED], 2):
                if ours.predicts == theirs.predicts:
                    chance, low, high = statistics.probability_of_improvement(ours.merit, theirs.merit)
                    names = {"task": task, "agent": ours.label, "over": theirs.label}
                    rows.append(names | {"probability": chance, "low": low, "high": high})
        return from_rows(rows)


def _experiment() -> ModuleType:
    """It needs polars, whose 0.1 s a study with no phases need not wait."""
    return import_module("distmaze.studies.experiment")


def read_journal(folder: Path) -> dict[tuple[str, int], Member]:
    """The last entry of each member."""
    return {(entry["key"], entry["seed"]): entry for entry in read_entries(folder / JOURNAL) if "seed" in entry}


def finished_keys(journal: dict[tuple[str, int], Member]) -> set[str]:
    """Of the groups that have a finished member."""
    return {key for (key, _), member in journal.items() if "error" not in member}


def read_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
        check_format(manifest.pop("format"), path)
        manifest["seeds"] = range(*manifest["seeds"])
        if (
            not all(noted.keys() >= set(_NOTED) for noted in manifest["groups"])
            or manifest.keys() - {"phases"} != _FACTS
        ):
            raise ValueError("a key is missing")
        return manifest
    except FileNotFoundError, NotADirectoryError:
        raise DamagedError(f"{path}: has no {MANIFEST}; give the folder of a study or of baselines") from None
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedError(f"{path / MANIFEST}: damaged; --resume {path} writes it again") from error


def checked_tasks(path: Path, manifest: dict[str, Any], journal: dict[tuple[str, int], Member]) -> dict[str, str]:
    """The text of the task files that finished members ran on. Refuses one that has been edited since."""
    finished = finished_keys(journal)
    return read_tasks(path, [one for one in manifest["groups"] if one["key"] in finished], manifest.get("phases", []))


def load_study(folder: str | Path) -> Study:
    """Open the folder of a study or of baselines, finished or not. None of the user's code is run."""
    path = as_path(folder)
    manifest, journal, groups, known = read_manifest(path), read_journal(path), [], dict[str, References]()
    texts = checked_tasks(path, manifest, journal)
    for noted in manifest["groups"]:
        found = [journal[noted["key"], seed] for seed in manifest["seeds"] if (noted["key"], seed) in journal]
        members, failed = ([one for one in found if ("error" in one) == wanted] for wanted in (False, True))
        task = {key: value for key, value in noted["settings"].items() if key.startswith("task.")}
        task["task.source"] = str(path / noted["task_file"])
        if repr(task) not in known:
            settings = Settings().changed(task | {"run.format": noted["settings"]["run.format"]})
            load = partial(task_for, settings, may_import=False)
            known[repr(task)] = stored_references(noted, load, path / noted["task_file"])
        groups.append(
            GroupResult(
                **{key: noted[key] for key in _NOTED},
                references=known[repr(task)],
                members=members,
                failed=failed,
                phases=noted.get("phases", []),
                skipped=noted.get("skipped", []),
            )
        )
    manifest["groups"] = groups
    return Study(path, **manifest, _texts=texts)
