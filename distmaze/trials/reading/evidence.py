"""Columns that tell what the animal met, and columns that only share a name with them."""

from collections.abc import Sequence

import polars as pl
from polars import col

from distmaze.errors import some_of
from distmaze.trials.places import how_to_ignore, literal, refuse
from distmaze.trials.reading.cells import AMBIGUOUS_NUMBERS, SPREADSHEET_ERROR, may_be_values_of, verbatim
from distmaze.trials.reading.config import LogFormat
from distmaze.trials.reading.decimals import any_number
from distmaze.trials.reading.raw_table import NUMBERS, ColumnKeys, RawTable
from distmaze.trials.spelling import cell_key
from distmaze.trials.table import NAMES
from distmaze.world.task import Task
from distmaze.world.trials import TrialReader

# Labs use these titles for other things too.
_AMBIGUOUS_TITLES = ("chamber", "texture", "target", "error", "path", *AMBIGUOUS_NUMBERS)


def task_values(tasks: Sequence[Task]) -> dict[str, list[str]]:
    """What each column of text can hold in these tasks: the choice, their notes, and what they show."""
    values: dict[str, list[str]] = {}
    for task in tasks:
        for name, note in TrialReader(task).notes.items():
            if name not in NUMBERS:
                values.setdefault(name, []).extend(note.names)
        for name, labels in task.observation_labels().items():
            values.setdefault(name, []).extend(map(str, dict.fromkeys(labels)))
    return {name: list(dict.fromkeys(names)) for name, names in values.items()}


def unrelated_columns(
    raw: RawTable, columns: ColumnKeys, config: LogFormat, tasks: Sequence[Task], values: dict[str, list[str]]
) -> list[str]:
    """The columns that have one of our names, which the config does not mention, and hold nothing of that kind.

    `values` is what `task_values` gives.
    """
    unrelated = []
    for name, keys in columns.items():
        if name in config.columns or name in config.codes:
            continue
        cells = raw.cells[keys[0]]
        if name in (*NAMES, "trial") and (cells == "").all():
            unrelated.append(name)
        elif name in _AMBIGUOUS_TITLES:
            distinct = verbatim(cells.unique()).drop_nulls()
            if len(distinct) and not _holds_any(name, distinct, tasks, values):
                unrelated.append(name)
    return unrelated


def variables_of(tasks: Sequence[Task]) -> set[str]:
    """The names of the tasks' variables, each of which has a column in a study's table."""
    return {variable.name.lower() for task in tasks if task.layout for variable in task.layout.variables[1:]}


def _holds_any(name: str, cells: pl.Series, tasks: Sequence[Task], values: dict[str, list[str]]) -> bool:
    """Whether any of the cells is what our column of this name would hold."""
    if name == "path":
        return _holds_steps(cells, tasks)
    keys = set(map(cell_key, cells))
    if name in NUMBERS:
        numbers = set(any_number(cells).drop_nulls())
        return may_be_values_of(name, numbers) or any(map(SPREADSHEET_ERROR.fullmatch, keys))
    if name == "chamber":
        known = _first_chambers(tasks)
    elif name == "target":
        known = values.get(name, values["choice"])
    else:
        known = values.get(name, [])
    return name in variables_of(tasks) or not keys.isdisjoint(map(cell_key, known))


def _holds_steps(cells: pl.Series, tasks: Sequence[Task]) -> bool:
    actions = [action.lower() for task in tasks for action in task.actions]
    first_actions = cells.str.extract(r"^[^\s:]+:([^\s:]+)")
    return first_actions.str.to_lowercase().is_in(actions).any()


def _first_chambers(tasks: Sequence[Task]) -> list[str]:
    """Where a session can start. A column of the task's chambers holds one of these; one of boxes seldom does."""
    chambers: list[str] = []
    for task in tasks:
        labels = task.observation_labels()
        if "chamber" in labels:
            chambers += map(str, labels["chamber"][TrialReader(task).first_observations])
    return chambers


def check_values(trials: pl.DataFrame, values: dict[str, list[str]]) -> None:
    """Refuse a cell that is not among its column's values. `trials` are the rows that will be used."""
    if "path" in trials.columns:  # a path tells everything
        trials = trials.filter(col("path").is_null())
    for name, known in values.items():
        if name != "choice" and name in trials.columns:  # a choice is checked where it is made
            refuse(
                trials.filter(~col(name).is_in(known)).with_columns(cell=col(name)),
                f"the task has no {name} '{{cell}}', only {literal(some_of(known, 8))}; fix it, or translate it under "
                f"[codes.{name}]. {how_to_ignore(name)}",
            )
