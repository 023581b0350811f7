"""Columns that tell what the animal met, and columns that only share a name with them."""

from collections.abc import Sequence

import polars as pl
from polars import col

from distmaze.errors import some_of
from distmaze.trials.places import literal, refuse
from distmaze.trials.reading.cells import AMBIGUOUS_NUMBERS, SPREADSHEET_ERROR, may_be_values_of, verbatim
from distmaze.trials.reading.config import LogFormat
from distmaze.trials.reading.decimals import any_number
from distmaze.trials.reading.raw_table import NUMBERS, ColumnKeys, RawTable
from distmaze.trials.spelling import cell_key
from distmaze.trials.table import NAMES
from distmaze.world.task import Task
from distmaze.world.trials import TrialReader

# Labs use these titles for other things too.
_COMMON_WORDS = ("chamber", "texture", "target", "error", "path", *AMBIGUOUS_NUMBERS)


def task_values(tasks: Sequence[Task]) -> dict[str, list[str]]:
    """What each column of text can hold in these tasks: the choice, their notes, and what they show."""
    values: dict[str, dict[str, None]] = {}
    for task in tasks:
        noted = {name: note.names for name, note in TrialReader(task).notes.items() if name not in NUMBERS}
        shown = {name: list(map(str, dict.fromkeys(labels))) for name, labels in task.observation_labels().items()}
        for name, names in (*noted.items(), *shown.items()):
            values.setdefault(name, {}).update(dict.fromkeys(names))
    return {name: list(names) for name, names in values.items()}


def unrelated_columns(
    raw: RawTable, columns: ColumnKeys, config: LogFormat, tasks: Sequence[Task], values: dict[str, list[str]]
) -> list[str]:
    """The columns that have one of our names, which the config does not mention, and hold nothing of that kind."""
    unrelated = []
    for name, keys in columns.items():
        if name in config.columns or name in config.codes:
            continue
        if name in (*NAMES, "trial") and (raw.cells[keys[0]] == "").all():
            unrelated.append(name)
        elif name in _COMMON_WORDS:
            cells = verbatim(raw.cells[keys[0]].unique()).drop_nulls()
            if len(cells) and not _holds_any(name, cells, tasks, values):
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
    else:
        known = values.get(name, values["choice"] if name == "target" else [])
    return name in variables_of(tasks) or not keys.isdisjoint(map(cell_key, known))


def _holds_steps(cells: pl.Series, tasks: Sequence[Task]) -> bool:
    actions = [action.lower() for task in tasks for action in task.actions]
    return cells.str.extract(r"^[^\s:]+:([^\s:]+)").str.to_lowercase().is_in(actions).any()


def _first_chambers(tasks: Sequence[Task]) -> list[str]:
    """Where a session can start. A column of the task's chambers holds one of these; one of boxes seldom does."""
    chambers = []
    for task in tasks:
        model = task.model
        starts = model.observation[model.state[model.first[-2] :]]
        labels = task.observation_labels()
        chambers += list(map(str, labels["chamber"][starts])) if "chamber" in labels else []
    return chambers


def check_values(trials: pl.DataFrame, values: dict[str, list[str]]) -> None:
    """Refuse a cell that is not among its column's values. `trials` are the rows that will be used."""
    if "path" in trials.columns:  # a path tells everything
        trials = trials.filter(col("path").is_null())
    for name, known in values.items():
        if name != "choice" and name in trials.columns:  # a choice is checked where it is made
            refuse(
                trials.filter(~col(name).is_in(known)).with_columns(cell=col(name)),
                f"the task has no {name} '{{cell}}', only {literal(some_of(known, 8))}; mend it, or translate it under "
                f"[codes.{name}]. If the column means something else, write {name} = [] under [columns]",
            )
