"""The file of a saved agent: numpy's .npz, holding plain arrays and a description in JSON. Nothing is pickled."""

import json
import os
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np

from distmaze.errors import DistmazeError
from distmaze.settings import Settings
from distmaze.world.loading import AnyTask, task_for
from distmaze.world.task import Task

FILE_VERSION = 1
_DESCRIPTION = "distmaze_agent"  # the entry that holds the JSON, and marks the file as a saved agent
_UNREADABLE = (OSError, ValueError, TypeError, LookupError, AttributeError, EOFError, BadZipFile, zlib.error)


class SavedAgent(NamedTuple):
    """What an agent's file holds."""

    kind: str  # "learner" or "network"
    task: AnyTask
    settings: Settings
    details: dict[str, Any]  # whatever else this kind of agent needs, as JSON
    arrays: dict[str, np.ndarray]


def write_agent_file(path: str | Path, saved: SavedAgent) -> Path:
    """Write the file whole or not at all. The only file that it ever replaces is a saved agent."""
    path = _as_file(path)
    if os.path.lexists(path) and not _is_agent_file(path):
        raise DistmazeError(f"{path}: exists, and is not a saved agent; choose another name, or move it away")
    description = {
        "version": FILE_VERSION,
        "kind": saved.kind,
        "task": _describe_task(saved.task),
        "settings": saved.settings.given,
        "details": saved.details,
    }
    encoded = np.frombuffer(json.dumps(description).encode(), np.uint8)
    unfinished = path.with_name(f".distmaze-{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with unfinished.open("xb") as file:
            np.savez_compressed(file, allow_pickle=False, **{_DESCRIPTION: encoded}, **saved.arrays)
        unfinished.replace(path)
    except OSError as error:
        raise DistmazeError(f"{path}: cannot be written ({error.strerror}); choose another place") from error
    finally:
        if os.path.lexists(unfinished):
            unfinished.unlink()
    return path


def read_agent_file(path: str | Path) -> SavedAgent:
    """Read the file. That runs none of its contents, and imports no module that it names."""
    path = _as_file(path)
    if not path.is_file():
        raise DistmazeError(f"{path}: no such file; give one that agent.save wrote")
    with reporting_damage(path), path.open("rb") as file:
        arrays = dict(np.load(file, allow_pickle=False))
        description = json.loads(arrays.pop(_DESCRIPTION).tobytes())
        if description["version"] > FILE_VERSION:
            raise DistmazeError(f"{path}: written by a newer distmaze; upgrade to open it")
        return SavedAgent(
            kind=description["kind"],
            task=_described_task(description["task"], path),
            settings=Settings().changed(description["settings"], path),
            details=description["details"],
            arrays=arrays,
        )


@contextmanager
def reporting_damage(path: str | Path) -> Iterator[None]:
    """Report a missing or unfit part of the file as damage."""
    try:
        yield
    except _UNREADABLE as error:
        raise DistmazeError(
            f"{path}: is damaged, or is not a saved agent; give a file that agent.save wrote"
        ) from error


def check_arrays(arrays: Mapping[str, np.ndarray], like: Mapping[str, np.ndarray]) -> None:
    """Raise ValueError unless the arrays have the expected names, shapes and types; compiled loops rely on those."""
    for name, expected in like.items():
        if arrays[name].shape != expected.shape or arrays[name].dtype != expected.dtype:
            raise ValueError(f"{name} does not fit the agent")


def _as_file(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise DistmazeError(f'give the path of a file, such as "rat1.npz", not {path!r:.60}')
    return Path(path).expanduser()


def _is_agent_file(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    try:
        with ZipFile(path) as archive:
            return f"{_DESCRIPTION}.npy" in archive.namelist()
    except _UNREADABLE:
        return False


def _describe_task(task: AnyTask) -> dict[str, Any]:
    settings = task.as_settings() if isinstance(task, Task) else {"task.steps": task.steps}
    return {"text": task.text, "settings": settings | {"task.name": task.name}, "actions": task.actions}


def _described_task(description: dict[str, Any], path: Path) -> AnyTask:
    if not description["text"]:  # or the settings would be taken to name a file
        raise ValueError("no task")
    settings = Settings().changed(description["settings"], path)
    task = task_for(settings, text=description["text"], may_import=False)
    if isinstance(task, Task):
        return task.with_actions(tuple(description["actions"]))
    return task
