"""A study's folder: recognising one that is to be resumed, and writing its inputs, members and results."""

import io
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomli_w

from distmaze.errors import DistmazeError
from distmaze.runs.curve_file import CURVES
from distmaze.runs.run import TASK
from distmaze.settings import FORMAT, flatten
from distmaze.storage import upgrade
from distmaze.storage.folder import Folder
from distmaze.storage.journal import Entry
from distmaze.storage.records import DamagedError, as_json, versions, write_arrays
from distmaze.storage.tables import write_table
from distmaze.studies import tables
from distmaze.studies.boards import BOARDS, write_boards
from distmaze.studies.design import Design, GroupEntry
from distmaze.studies.groups import NAMED_POLICIES, Group, policy_file
from distmaze.studies.keys import task_digest
from distmaze.studies.manifest import (
    EXAMPLES,
    JOURNAL,
    MANIFEST,
    STEPS,
    checked_tasks,
    finished_keys,
    read_journal,
    read_manifest,
)
from distmaze.studies.member import Member
from distmaze.studies.results import Study
from distmaze.studies.stored_rules import store_rules
from distmaze.studies.stored_tasks import task_files
from distmaze.studies.study_file import STUDY, Derived
from distmaze.world.exact.references import References

_FAILURES = "failures.csv"


class Earlier(NamedTuple):
    """What a study's folder holds from before it is resumed."""

    files: list[str]  # those that the study wrote
    derived: list[Derived] | None  # the settings that each group keeps; None if the manifest is damaged
    tasks: dict[str, str]  # the path of each task's copy, by the task's name


def recognise(path: Path) -> Earlier:
    """Read the folder of a study that is to be resumed, and refuse any other folder.

    A folder is a study's only if it holds a record that distmaze wrote: a study file alone may be anyone's.
    """
    members = read_journal(path)
    groups = []
    with suppress(DamagedError):
        groups = read_manifest(path)["groups"]
    if not (groups or members or STUDY in Folder(path).own):
        remedy = f"to run the file there, give it as {path / STUDY}" if (path / STUDY).is_file() else "give that folder"
        raise DistmazeError(f"{path}: is not a folder that a study or baselines wrote; {remedy}")

    finished = finished_keys(members)
    derived = [_settings_to_keep(group, has_results=group["key"] in finished) for group in groups]
    tasks = {group["task"]: str(path.resolve() / group["task_file"]) for group in groups}
    return Earlier(_files_of_study(path, groups, members), derived or None, tasks)


def _settings_to_keep(group: dict[str, Any], has_results: bool) -> Derived:
    """The settings that a group of the manifest is resumed with, wherever the study file sets nothing."""
    set_by_user = group["given"]
    of_earlier_format = group.get("derived")  # only `upgrade.study_manifest` adds this
    if not has_results:  # the rest are derived again, as its task or its rule may have been fixed
        kept = set_by_user
    elif of_earlier_format:
        kept = of_earlier_format
    else:
        as_it_ran = group["settings"]
        kept = as_it_ran | set_by_user  # the user's include an old `run.format`, which the upgrade replaced
    return Derived(task=group["task"], agent=group["agent"], point=group["point"], set=kept)


def _files_of_study(path: Path, groups: list[dict[str, Any]], members: Mapping[tuple[str, int], Member]) -> list[str]:
    """The files that a study with these groups and members wrote, for a folder that has no list of them."""
    files = [STUDY, MANIFEST, JOURNAL, "results.csv", "ranking.csv", CURVES]
    if any("error" in member for member in members.values()):
        files.append(_FAILURES)
    task_copies = {group["task_file"] for group in groups} or {TASK}
    files += [name for name in task_copies if Path(name).name == name]  # never a path that leads elsewhere

    patterns = [f"{BOARDS}/* on */events.out.tfevents.*", f"{BOARDS}/{upgrade.OLD_BOARD_FILES}"]
    patterns += {f"{EXAMPLES}/{key}-*.npz" for key, _ in members}
    if any(group["predicts"] for group in groups):
        patterns.append("policy-[1-9]*.csv")
    for pattern in patterns:
        files += [found.relative_to(path).as_posix() for found in path.glob(pattern)]
    return files


def check_tasks(path: Path) -> None:
    """Refuse to go on from a copy of a task that was edited. With a damaged manifest, the members' keys do that."""
    with suppress(DamagedError):
        checked_tasks(path, read_manifest(path), read_journal(path))


def write_design(folder: Folder, design: Design, groups: list[Group]) -> None:
    """Write the manifest and copies of all inputs, so that the folder alone can be resumed or run again."""
    copies: dict[str, str | bytes] = {}
    task_copies = _copy_tasks(groups, copies)
    phases = _copy_phases(design, groups[0], copies)
    digests = {name: task_digest(text) for name, text in copies.items() if isinstance(text, str)}
    agents = _copy_agents(design, copies)

    records, derived = [], []
    for entry, group in zip(design.groups, groups, strict=True):
        names = {"task": group.task.name, "agent": entry.agent.entry.label, "point": entry.point}
        task_file = task_copies[group.task.name]
        files = {
            "task_file": task_file,
            "task_digests": {name: digests[name] for name in task_files(task_file, phases)},
        }
        records.append(names | files | _record_of(design, entry, group))
        derived.append(names | {"set": _derived_settings(entry, group)})

    manifest = design.file.model_dump(include={"name", "description", "criterion"}) | {
        "format": FORMAT,
        "seeds": [design.seeds.start, design.seeds.stop],
        "versions": versions(),
        "phases": phases,
        "groups": records,
    }
    study_file = design.file.model_dump(exclude_none=True, exclude={"steps"}) | {
        "format": FORMAT,
        "tasks": [{"source": file, "name": name} for name, file in task_copies.items()],
        "agent": agents,
        "phase": phases,
        "derived": derived,
    }

    for name in (*copies, MANIFEST, STUDY):  # a name that is taken stops it before anything is changed
        folder.reserve(name)
    rule_copies = store_rules(folder, [agent.method for agent in design.agents])
    for table, rule_copy in zip(agents, rule_copies, strict=True):
        if rule_copy:
            table["method"] = rule_copy
    folder.write_all(copies | {MANIFEST: as_json(manifest), STUDY: tomli_w.dumps(study_file)})


def _copy_tasks(groups: list[Group], copies: dict[str, str | bytes]) -> dict[str, str]:
    """Add the study's tasks to `copies`, and give each one's file by the task's name."""
    texts = {group.task.name: group.task.text for group in groups}
    files = {}
    for number, (name, text) in enumerate(texts.items(), 1):
        files[name] = TASK if len(texts) == 1 else f"task-{number}.toml"
        copies[files[name]] = text
    return files


def _copy_phases(design: Design, group: Group, copies: dict[str, str | bytes]) -> list[dict[str, Any]]:
    """Add the phases' own tasks to `copies`, and give `[[phase]]` tables that name those copies."""
    written = []
    for number, (entry, phase) in enumerate(zip(design.file.phase, group.all_phases, strict=True), 1):
        table = entry.model_dump(exclude_none=True)
        if entry.task:
            table["task"] = f"phase-{number}.toml"
            copies[table["task"]] = phase.task.text
        written.append(table)
    return written


def _copy_agents(design: Design, copies: dict[str, str | bytes]) -> list[dict[str, Any]]:
    """Add the policies that agents predict to `copies`, and give `[[agent]]` tables that need no other config."""
    written = []
    for number, agent in enumerate(design.agents, 1):
        table = agent.entry.model_dump(exclude_none=True, exclude={"config", "steps", "silence"})
        table |= {"name": agent.entry.label, "set": agent.settings.given}
        predict = agent.entry.predict
        if predict and predict.lower() not in NAMED_POLICIES:
            table["predict"] = f"policy-{number}.csv"
            copies[table["predict"]] = policy_file(predict, design.base).read_bytes()
        written.append(table)
    return written


def _derived_settings(entry: GroupEntry, group: Group) -> dict[str, Any]:
    """The group's settings that differ from what the study file and the fixed defaults give."""
    asked = flatten(entry.agent.settings.changed(entry.point).as_table())
    return {key: value for key, value in flatten(group.settings.as_table()).items() if asked.get(key) != value}


def _record_of(design: Design, entry: GroupEntry, group: Group) -> dict[str, Any]:
    """What the manifest says about a group, apart from its names and files."""
    taken = [phase.entry.name for phase in group.phases]
    references = References() if group.phases else group.task.references
    return {
        "key": group.key,
        "method": group.method.name if group.method else None,
        "predicts": group.prediction is not None,
        "settings": flatten(group.settings.as_table()),
        "given": entry.agent.settings.given,
        "budget": group.budget,
        "phases": [phase.settings.task.model_dump(exclude={"source", "name"}) for phase in group.all_phases],
        "skipped": [phase.name for phase in design.file.phase if phase.name not in taken],
        **references._asdict(),
    }


def entry_of(folder: Folder, member: Member) -> Entry:
    """Write a member's arrays into the folder, and give the rest as its entry for the journal."""
    entry = dict(member)
    if example := entry.pop("example", None):
        write_arrays(folder, _example_file(entry["key"], entry["seed"]), example)
    if logs := entry.pop("logs", None):
        arrays = io.BytesIO()  # on a real file, np.save can miss a full disk
        for log in logs:
            for array in log:
                np.save(arrays, array)
        entry["offset"] = folder.append(STEPS, arrays.getvalue())
        entry["phase_steps"] = [len(log.outcomes) for log in logs]
    return entry


def _example_file(key: str, seed: int) -> str:
    return f"{EXAMPLES}/{key}-{seed}.npz"


def copy_example(folder: Folder, entry: Entry) -> None:
    """Give a member that has taken a new key a copy of its example's file, if it has one."""
    former = folder.path / _example_file(entry["former_key"], entry["seed"])
    if former.is_file():
        folder.write(_example_file(entry["key"], entry["seed"]), former.read_bytes())


def write_results(folder: Folder, study: Study) -> None:
    """Write the study's tables and its TensorBoard runs. A table with no rows has no file."""
    frames = {
        "results.csv": tables.results(study.groups, study.criterion),
        "ranking.csv": tables.ranking({} if study.phases else study.ranked, study.criterion),
        CURVES: tables.curves(study.groups),
        _FAILURES: tables.failures(study.groups),
    }
    for name, frame in frames.items():
        if frame.is_empty():
            folder.remove(name)
        else:
            write_table(folder, name, frame)
    write_boards(folder, study)
    if study.phases and study.finished_members:
        with folder.replacing("trials.csv") as file:
            study.experiment.write_trials(file)
        write_table(folder, "animals.csv", study.measures.each)
        write_table(folder, "measures.csv", study.measures.means)
        write_table(folder, "comparisons.csv", study.measures.differences)
        write_table(folder, "phase_comparisons.csv", study.measures.phase_differences)
