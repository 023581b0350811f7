"""Writing a study's folder."""

import io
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
from distmaze.studies.design import Design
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
    files: list[str]
    derived: list[Derived] | None
    tasks: dict[str, str]  # the stored copies, by name


def recognise(path: Path) -> Earlier:
    """A folder is a study's only if it holds a record that distmaze wrote: a study file alone may be anyone's."""
    groups, members = [], read_journal(path)
    with suppress(DamagedError):
        groups = read_manifest(path)["groups"]
    if not (groups or members or STUDY in Folder(path).own):
        remedy = f"to run the file there, give it as {path / STUDY}" if (path / STUDY).is_file() else "give that folder"
        raise DistmazeError(f"{path}: is not a folder that a study or baselines wrote; {remedy}")
    files = [STUDY, MANIFEST, JOURNAL, "results.csv", "ranking.csv", CURVES]
    files += [_FAILURES] * any("error" in member for member in members.values())
    files += [name for name in {group["task_file"] for group in groups} or [TASK] if Path(name).name == name]
    patterns = [
        f"{BOARDS}/{upgrade.OLD_BOARD_FILES}",
        f"{BOARDS}/* on */events.out.tfevents.*",
        *(f"{EXAMPLES}/{key}-*.npz" for key in dict(members.keys())),
    ]
    patterns += ["policy-[1-9]*.csv"] * any(group["predicts"] for group in groups)
    files += [found.relative_to(path).as_posix() for pattern in patterns for found in path.glob(pattern)]
    derived, finished = [], finished_keys(members)
    for group in groups:
        # A group with no results yet derives its settings again, as its task or its rule may have been mended.
        kept = group["given"]
        if group["key"] in finished:
            kept = group.get("derived") or group["settings"] | group["given"]
        derived.append(Derived(task=group["task"], agent=group["agent"], point=group["point"], set=kept))
    return Earlier(files, derived or None, {one["task"]: str(path.resolve() / one["task_file"]) for one in groups})


def check_tasks(path: Path) -> None:
    """Refuse to go on from a copy of a task that was edited. With a damaged manifest, the members' keys do that."""
    with suppress(DamagedError):
        checked_tasks(path, read_manifest(path), read_journal(path))


def write_design(folder: Folder, design: Design, groups: list[Group]) -> None:
    """Copies of all inputs, so that the folder alone can be resumed, or run again as a study file."""
    texts = {group.task.name: group.task.text for group in groups}
    files = {name: TASK if len(texts) == 1 else f"task-{number}.toml" for number, name in enumerate(texts, 1)}
    copies: dict[str, str | bytes] = {files[name]: text for name, text in texts.items()}

    table = design.file.model_dump(exclude_none=True, exclude={"steps"})
    table["format"] = FORMAT
    table["tasks"] = [{"source": file, "name": name} for name, file in files.items()]
    for number, (agent, _, settings) in enumerate(design.agents, 1):
        entry = agent.model_dump(exclude_none=True, exclude={"config", "steps", "silence"})
        table["agent"][number - 1] = entry = entry | {"name": agent.label, "set": settings.given}
        if agent.predict and agent.predict.lower() not in NAMED_POLICIES:
            entry["predict"] = f"policy-{number}.csv"
            copies[entry["predict"]] = policy_file(agent.predict, design.base).read_bytes()

    for number, phase in enumerate(groups[0].all_phases, 1):
        if phase.entry.task:
            table["phase"][number - 1]["task"], copies[f"phase-{number}.toml"] = f"phase-{number}.toml", phase.task.text

    digests = {name: task_digest(text) for name, text in copies.items() if isinstance(text, str)}
    table["derived"], noted = [], []
    for (_, asked, point, _), group in zip(design.groups, groups, strict=True):
        names = {"task": group.task.name, "agent": asked.entry.label, "point": point}
        fixed = flatten(asked.settings.changed(point).as_table())
        resolved = flatten(group.settings.as_table())
        table["derived"].append(names | {"set": {key: one for key, one in resolved.items() if fixed.get(key) != one}})
        facts: dict[str, Any] = {
            "key": group.key,
            "task_file": files[group.task.name],
            "method": group.method and group.method.name,
        }
        facts |= {"predicts": group.prediction is not None, "settings": resolved, "budget": group.budget}
        facts["given"] = asked.settings.given
        facts["phases"] = [phase.settings.task.model_dump(exclude={"source", "name"}) for phase in group.all_phases]
        taken = [phase.entry.name for phase in group.phases]
        facts["skipped"] = [phase.name for phase in design.file.phase if phase.name not in taken]
        facts["task_digests"] = {name: digests[name] for name in task_files(facts["task_file"], table["phase"])}
        noted.append(names | facts | (References() if group.phases else group.task.references)._asdict())
    study = design.file.model_dump(include={"name", "description", "criterion"})
    study |= {"format": FORMAT, "seeds": [design.seeds.start, design.seeds.stop], "versions": versions()}
    study["phases"] = table["phase"]
    for name in (*copies, MANIFEST, STUDY):  # a name that is taken stops it before anything is changed
        folder.reserve(name)
    for entry, copy in zip(table["agent"], store_rules(folder, [one.method for one in design.agents]), strict=True):
        if copy:
            entry["method"] = copy
    folder.write_all(copies | {MANIFEST: as_json(study | {"groups": noted}), STUDY: tomli_w.dumps(table)})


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
