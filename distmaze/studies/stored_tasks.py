"""A study's copies of its tasks. Rewards, scores and figures are worked out from them, so they must be unedited."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from distmaze.errors import DistmazeError
from distmaze.studies.keys import task_digest
from distmaze.world.loading import read_task

type Record = Mapping[str, Any]  # a group or a phase, as study.json has it


def task_files(task_file: str, phases: Sequence[Record]) -> list[str]:
    """The copy that a group uses in each phase; with no phases, its one copy."""
    return [phase.get("task", task_file) for phase in phases] or [task_file]


def read_tasks(folder: Path, groups: Sequence[Record], phases: Sequence[Record]) -> dict[str, str]:
    """The text of each copy that these groups ran on, by file name. Refuses one that has been edited since."""
    names = {name for group in groups for name in task_files(group["task_file"], phases)}
    texts = {name: read_task(folder / name) for name in names if (folder / name).is_file()}
    digests = {name: task_digest(text) for name, text in texts.items()}
    for group in groups:
        edited = list(group.get("edited", ()))
        for name, digest in group["task_digests"].items():
            if name in digests and digests[name] != digest:
                edited.append(name)
        if edited:
            raise DistmazeError(
                f"{folder / ' or '.join(edited)}: was edited after the study ran, so it no longer describes the "
                "results. Undo the edit, or copy the original over it; to try another task, run it into a new --out"
            )
    return texts
