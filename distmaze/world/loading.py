"""From a name, a file or a Gymnasium id to a task."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from distmaze.documents import locate, parse_toml, read_text, validate
from distmaze.errors import DistmazeError, at
from distmaze.settings import Settings, TaskSettings, flatten, is_gym_id
from distmaze.world.arrays import STORED, stored_task
from distmaze.world.gym.tasks import DEFAULT_TIME_LIMIT, GymFile, GymTask, load_gym_task
from distmaze.world.language.compiling import compile_task
from distmaze.world.language.schema import TaskFile
from distmaze.world.task import Task

AnyTask = Task | GymTask
_MAP = re.compile(r"^[ \t]*map *= *(\"{3}|'{3})(.*?)\1", re.IGNORECASE | re.MULTILINE | re.DOTALL)


def task_for(settings: Settings, *, base: Path = Path(), text: str | None = None, may_import: bool = True) -> AnyTask:
    """The task that settings name, or the one in `text`. It may be a Gymnasium environment with no table."""
    task = _load(settings.task, base, text, may_import, not settings.legacy.unchecked_task)
    if settings.legacy.fixed_time_limit and isinstance(task, GymTask) and task.limit_is_ours:
        return replace(task, spec=replace(task.spec, max_episode_steps=DEFAULT_TIME_LIMIT))
    return task


def _load(settings: TaskSettings, base: Path, text: str | None, may_import: bool, checks_names: bool = True) -> AnyTask:
    source = settings.source
    if settings.params and text is None and is_gym_id(source):
        raise DistmazeError(f"{source}: has no parameters; give its `options` in a task file")
    if text is None and is_gym_id(source):
        task = load_gym_task(GymFile(gym=source[4:]), settings.steps, may_import)
        return replace(task, name=settings.name or task.name)
    path = Path(source) if text else locate(source, "tasks", base)
    text = text or read_task(path)
    if text.startswith(STORED):
        with at(str(path)):
            return replace(stored_task(text, settings.steps), name=settings.name or path.stem, text=text)
    table = parse_toml(text, path)
    file = validate(GymFile, table, path) if "gym" in map(str.lower, table) else validate(TaskFile, table, path)
    try:
        if isinstance(file, GymFile):
            task = load_gym_task(file, settings.steps, may_import)
        else:
            task = compile_task(file, settings, checks_names)
    except DistmazeError as error:
        raise type(error)(f"{path}: {error}") from None
    return replace(task, name=settings.name or path.stem, text=text)


def as_task(task: str | Path | AnyTask, may_import: bool = True, **settings: Any) -> AnyTask:
    """What a caller gave for a task. `settings` are those of the `task` section, for one that is not loaded yet."""
    if isinstance(task, AnyTask):
        return task
    if not isinstance(task, str | Path):
        raise DistmazeError(f"a task is a name, a file or what load_task gives, not {task!r:.60}")
    source = task if isinstance(task, str) else str(task.absolute())
    return _load(validate(TaskSettings, {"source": source} | settings, "load_task"), Path(), None, may_import)


def is_gym_file(path: Path) -> bool:
    return not (text := read_task(path)).startswith(STORED) and "gym" in map(str.lower, parse_toml(text, path))


def read_task(path: Path) -> str:
    """One that holds arrays may be far larger than one that is written by hand."""
    with suppress(OSError), path.open("rb") as file:
        if file.readline(100).rstrip() == STORED.rstrip().encode():
            return read_text(path, limit=2**31)
    return read_text(path)


def wording_of(text: str) -> list[list[str]]:
    """Equal for task files that differ only in spacing. Line breaks count: they part the map's rows.

    So do runs of spaces in a map of characters, where each space is a chamber.
    """
    wording = [words for line in text.splitlines() if (words := line.split())]
    drawing = _MAP.search(text)
    if drawing and re.search(r"\S#|#\S", drawing[2]):
        wording += [[row.strip()] for row in drawing[2].splitlines() if "  " in row.strip()]
    return wording


def finite(task: AnyTask) -> Task:
    if isinstance(task, GymTask):
        raise DistmazeError(
            f"{task.name} has no transition table that its steps obey, so no exact solution and no tabular "
            "methods; train it with A3C"
        )
    return task


def check_worth_learning(tasks: Sequence[AnyTask]) -> None:
    """Refuse work in which nothing can ever pay."""
    if all(
        isinstance(one, Task) and one.layout and (one.layout.unreached_reward or not one.model.reward.any())
        for one in tasks
    ):
        raise DistmazeError(
            f"{tasks[0].name}: no reward can be reached from the start; look at it with `python -m launch.task`. "
            "In a map with spaces and no #, a dot is no chamber, and + is floor"
        )


def load_task(
    source: str | Path = "cued",
    *,
    reveal_memory: bool = False,
    steps: int | None = None,
    params: Mapping[str, float | str] | None = None,
) -> Task:
    """Load a shipped task by name, a task file, or `gym:ID`.

    `reveal_memory` shows the agent the hidden state; `steps` replaces the episode's time limit, and `params`
    the file's parameters.
    """
    return finite(as_task(source, reveal_memory=reveal_memory, steps=steps, params=flatten(params or {})))
