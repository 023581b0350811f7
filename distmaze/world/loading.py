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
    """The task that `settings` name, or the one in `text`. It may be a Gymnasium environment with no table.

    A relative path is taken from `base`. Unless `may_import`, no module that the task names is imported.
    """
    task = _load(settings.task, base, text, may_import, checks_names=not settings.legacy.unchecked_task)
    if settings.legacy.fixed_time_limit and isinstance(task, GymTask) and task.limit_is_ours:
        return replace(task, spec=replace(task.spec, max_episode_steps=DEFAULT_TIME_LIMIT))
    return task


def _load(settings: TaskSettings, base: Path, text: str | None, may_import: bool, checks_names: bool = True) -> AnyTask:
    source = settings.source
    if text is None and is_gym_id(source):
        if settings.params:
            raise DistmazeError(f"{source}: has no parameters; give its `options` in a task file")
        task = load_gym_task(GymFile(gym=source[len("gym:") :]), settings.steps, may_import)
        return replace(task, name=settings.name or task.name)

    path = Path(source) if text else locate(source, "tasks", base)
    text = text or read_task(path)
    if text.startswith(STORED):
        with at(str(path)):
            task = stored_task(text, settings.steps)
    else:
        task = _from_table(parse_toml(text, path), path, settings, may_import, checks_names)
    return replace(task, name=settings.name or path.stem, text=text)


def _from_table(
    table: dict[str, Any], path: Path, settings: TaskSettings, may_import: bool, checks_names: bool
) -> AnyTask:
    file = validate(GymFile, table, path) if _names_environment(table) else validate(TaskFile, table, path)
    try:
        if isinstance(file, GymFile):
            return load_gym_task(file, settings.steps, may_import)
        return compile_task(file, settings, checks_names)
    except DistmazeError as error:
        raise type(error)(f"{path}: {error}") from None  # callers tell the kinds of error apart


def _names_environment(table: dict[str, Any]) -> bool:
    return any(key.lower() == "gym" for key in table)


def as_task(task: str | Path | AnyTask, may_import: bool = True, **settings: Any) -> AnyTask:
    """What a caller gave for a task. `settings` are those of the `task` section, for one that is not loaded yet."""
    if isinstance(task, AnyTask):
        return task
    if not isinstance(task, str | Path):
        raise DistmazeError(f"a task is a name, a file or what load_task gives, not {task!r:.60}")
    source = task if isinstance(task, str) else str(task.absolute())
    checked = validate(TaskSettings, {"source": source} | settings, "load_task")
    return _load(checked, base=Path(), text=None, may_import=may_import)


def is_gym_file(path: Path) -> bool:
    """Whether a task file names a Gymnasium environment."""
    text = read_task(path)
    return not text.startswith(STORED) and _names_environment(parse_toml(text, path))


def parameter_names(source: str, base: Path, text: str | None = None) -> list[str]:
    """The parameters that a task declares, without compiling it. `text` is its file's, if that is read already."""
    if text is None and is_gym_id(source):
        return []
    text = text or read_task(locate(source, "tasks", base))
    if text.startswith(STORED):
        return []
    table = parse_toml(text, source)
    return [] if _names_environment(table) else list(validate(TaskFile, table, source).params)


def read_task(path: Path) -> str:
    """The text of a task file. One that holds arrays may be far larger than one that is written by hand."""
    with suppress(OSError), path.open("rb") as file:
        if file.readline(100).rstrip() == STORED.rstrip().encode():
            return read_text(path, limit=2**31)
    return read_text(path)


def wording_of(text: str) -> list[list[str]]:
    """A form of a task file that is equal for files that differ only in spacing.

    Line breaks count, as they separate the map's rows. So do runs of spaces in a map of characters, where each
    space is a chamber.
    """
    wording = [line.split() for line in text.splitlines() if line.strip()]
    found = _MAP.search(text)
    drawing = found[2] if found else ""
    is_character_map = re.search(r"\S#|#\S", drawing)
    if is_character_map:
        wording += [[row.strip()] for row in drawing.splitlines() if "  " in row.strip()]
    return wording


def finite(task: AnyTask) -> Task:
    """The same task, if it has a transition table. Any other is refused."""
    if isinstance(task, GymTask):
        raise DistmazeError(
            f"{task.name} has no transition table that its steps obey, so no exact solution and no tabular "
            "methods; train it with A3C"
        )
    return task


def _never_pays(task: AnyTask) -> bool:
    if not (isinstance(task, Task) and task.layout):
        return False
    return task.layout.unreached_reward or not task.model.reward.any()


def check_worth_learning(tasks: Sequence[AnyTask]) -> None:
    """Refuse work in which nothing can ever pay."""
    if all(map(_never_pays, tasks)):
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
    """Load a task.

    Args:
        source: A shipped task's name, the path of a task file, or `gym:ID` for a Gymnasium environment that has a
            transition table.
        reveal_memory: Whether to show the agent the hidden state.
        steps: Replaces the episode's time limit.
        params: Values that replace those of the file's parameters.

    Returns:
        The `Task`, with its model and its exact reference values.
    """
    return finite(as_task(source, reveal_memory=reveal_memory, steps=steps, params=flatten(params or {})))
