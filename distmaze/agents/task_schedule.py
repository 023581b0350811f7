"""A task whose parameters change from one session to the next."""

from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from distmaze.errors import DistmazeError, at
from distmaze.settings import Settings, flatten, in_words
from distmaze.world.loading import AnyTask, finite, task_for
from distmaze.world.task import Task

UNLIMITED = 2**62  # a count of steps or episodes that is never reached
COLUMN_PREFIX = "params."

Params = dict[str, Any]


class Block(NamedTuple):
    """Consecutive episodes in which the task has the same parameters."""

    params: Params
    episodes: int

    def columns(self, rows: int) -> dict[str, np.ndarray]:
        """The columns that record the parameters in a table of steps."""
        columns = {}
        for name, value in self.params.items():
            column_type = object if isinstance(value, str) else float
            columns[COLUMN_PREFIX + name] = np.full(rows, value, column_type)
        return columns


class TableBlock(NamedTuple):
    """Consecutive rows of a table of steps in which the task has the same parameters."""

    params: Params
    first_row: int
    steps: dict[str, np.ndarray]  # the other columns


def blocks_of_schedule(params: Mapping[str, Any], episodes: int) -> list[Block]:
    """Divide a schedule into blocks. Each parameter has one value, or a list with a value for each episode."""
    if not isinstance(params, Mapping):
        raise DistmazeError(f'params is a dict, such as {{"good": [0.8, 0.2]}}, not {params!r:.60}')
    given = flatten(params)
    lists = {name: list(values) for name, values in given.items() if isinstance(values, list | range)}
    if not lists:
        return [Block(given, episodes)] if given else []

    if episodes == UNLIMITED:
        episodes = max(len(values) for values in lists.values())
    for name, values in lists.items():
        if not values:
            raise DistmazeError(f"params: '{name}' has no values; give one for each episode")
        if len(values) != episodes:
            raise DistmazeError(
                f"params: '{name}' needs a value for each of {episodes:,} episodes, but has {len(values):,}"
            )
    by_episode = [given | {name: values[episode] for name, values in lists.items()} for episode in range(episodes)]
    return [Block(values, len(list(alike))) for values, alike in groupby(by_episode)]


def blocks_of_table(table: Mapping[str, Any]) -> list[TableBlock]:
    """Divide a table of steps by its `params.NAME` columns. A table without any has no blocks."""
    names = list(table) if isinstance(table, Mapping) else []  # what is no table is refused when it is replayed
    param_columns = [name for name in names if str(name).startswith(COLUMN_PREFIX)]
    if not param_columns or "episode" not in names:
        return []
    columns = {name: np.asarray(table[name]) for name in names}
    episode = columns["episode"]
    if episode.ndim != 1 or any(column.shape != episode.shape for column in columns.values()):
        raise DistmazeError("the table's columns differ in length; give each a value for every step")
    if not len(episode):
        return []

    starts_episode = episode[1:] != episode[:-1]
    starts_block = np.zeros_like(starts_episode)
    for name in param_columns:
        changes = columns[name][1:] != columns[name][:-1]
        if (changes & ~starts_episode).any():
            raise DistmazeError(f"the table's {name} changes within an episode; give each episode one value")
        starts_block |= changes

    first_rows = [0, *(np.flatnonzero(starts_block) + 1).tolist()]
    blocks = []
    for start, stop in pairwise([*first_rows, len(episode)]):
        params = {name.removeprefix(COLUMN_PREFIX): columns[name][start] for name in param_columns}
        steps = {name: column[start:stop] for name, column in columns.items() if name not in param_columns}
        blocks.append(TableBlock(params, start, steps))
    return blocks


def joined(tables: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Tables with the same columns, end to end."""
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


class TaskVariants:
    """Builds a task with other values of its parameters, once for each set of values."""

    def __init__(self, task: AnyTask) -> None:
        if not isinstance(task, Task) or task.layout is None:
            raise DistmazeError(f"{task.name}: has no parameters; they are listed under [params] in a task file")
        self._text = task.text
        self._built: dict[str, Task] = {}
        settings = Settings().changed(task.as_settings()).changed({"task.name": task.name, "task.source": task.name})

        # The file's time limit may depend on a parameter, so the task's is kept only if it replaced the file's.
        self._settings = settings.without({"task.steps"})
        if self.with_params({}).steps != task.steps:
            self._settings = settings
            self._built.clear()

    def with_params(self, params: Params) -> Task:
        """The task with these values in place of its own."""
        key = repr(params)
        if key not in self._built:
            settings = self._settings.changed({"task.params": params}, "params")
            with at(f"with {in_words(params)}" if params else "params"):
                self._built[key] = finite(task_for(settings, text=self._text))
        return self._built[key]
