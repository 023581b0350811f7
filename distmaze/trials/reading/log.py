"""From a lab's files to the table of trials, for a fit. `read_log` calls the other modules of this package in turn.

Every row is used or reported, and what could be read in two ways is refused.
"""

from collections.abc import Collection, Sequence
from typing import Any

import polars as pl
from polars import col

from distmaze.errors import some_of
from distmaze.trials.places import left_out, refuse
from distmaze.trials.reading import cells, evidence, rewards, rows, trial_numbers
from distmaze.trials.reading.config import FILE_NAME_FIELD, LogFormat
from distmaze.trials.reading.files.file_names import names_from_files
from distmaze.trials.reading.files.sheets import Sheet, no_trials, read_sheets
from distmaze.trials.reading.lookalikes import checks as lookalikes
from distmaze.trials.reading.name_columns import name_columns
from distmaze.trials.reading.order.logs import log_in_order
from distmaze.trials.reading.raw_table import NUMBERS, VERBATIM, ColumnKeys, RawTable, find_columns
from distmaze.trials.table import NAMES, TrialTable, has_acted, is_trial, validated, with_names
from distmaze.world.task import Task


def read_log(sources: Sequence[Any], config: LogFormat, tasks: Sequence[Task]) -> tuple[TrialTable, list[str]]:
    """Read paths or data frames as one log.

    Returns:
        The table of trials, and remarks on what was left unused. The table has these columns too:
            source, line    where the row came from
            row             numbers the rows as they were given, from 0
            session_index   numbers the sessions of all animals, in order
    """
    remarks: list[str] = []
    task_values = evidence.task_values(tasks)
    our_columns = list(dict.fromkeys([*NAMES, "choice", *NUMBERS, *VERBATIM, "target", "error", *task_values]))

    # Which of the lab's rows are trials, and which of its columns are ours.
    sheets = read_sheets(sources, config, remarks)
    columns = find_columns(sheets, config, our_columns)
    raw = rows.without_other_rows(RawTable.of(sheets), columns, config, task_values["choice"], remarks)
    unrelated = evidence.unrelated_columns(raw, columns, config, tasks, task_values)
    for name in unrelated:
        title = raw.titles[columns.pop(name)[0]]
        remarks.append(f"Not used: the column '{title}', as it holds no {name} that this fit can use.")

    # What the cells mean. `log` and `raw` have the same rows throughout.
    log = name_columns(raw, columns, config)
    log = log.with_columns(**_text_columns(raw, columns, config, task_values))
    log = _with_names_from_files(log, sheets, columns, config, remarks)
    is_stray = _stray_rows(log, raw, columns)
    remarks += left_out(log.filter(is_stray), "with no choice, and no animal, session or trial number")
    log = log.filter(~is_stray)
    raw = raw.keeping(~is_stray)
    if log.is_empty():
        raise no_trials(sheets[0].source)
    log = _with_checked_names(log)
    log = log.with_columns(**_number_columns(log, raw, columns, config))

    # Whether anything suggests another reading.
    lacking = set(our_columns) - _accounted_for(sheets, columns, config)
    _check_unused_columns(log, raw, columns, lacking, tasks)
    other_titles = [raw.titles[key] for key in raw.unused_keys(columns) if key not in unrelated]
    if other_titles:
        remarks.append(f"Other columns, which are not used: {some_of(other_titles, 8)}.")
    evidence.check_values(log.filter(is_trial(log)), task_values)
    rewards.check_rewards_are_used(log, is_trial(log))
    rewards.check_not_a_log_of_events(log)

    log = log.select("source", "line", *(name for name in our_columns if name in log.columns))
    table = in_order(log.with_row_index("row"), config.session_order)
    if "reward" not in config.codes:
        rewards.check_not_a_running_total(table.filter(is_trial(table)))
    return table, remarks


def in_order(log: pl.DataFrame, session_order: str | None = None) -> TrialTable:
    """The last step of `read_log`, which a stored log takes again: sort the rows, and validate them."""
    return validated(log_in_order(log, session_order), has_config=True)


def _text_columns(
    raw: RawTable, columns: ColumnKeys, config: LogFormat, task_values: dict[str, list[str]]
) -> dict[str, pl.Series]:
    found = {}
    for name, keys in columns.items():
        if name in VERBATIM:
            found[name] = cells.verbatim(raw.cells[keys[0]])
        elif name not in (*NAMES, *NUMBERS):
            found[name] = cells.text_of(raw.column(keys[0]), name, config.codes.get(name), task_values.get(name, ()))
    return found


def _number_columns(log: pl.DataFrame, raw: RawTable, columns: ColumnKeys, config: LogFormat) -> dict[str, pl.Series]:
    found = {}
    for name, keys in columns.items():
        if name == "trial":
            sessions = log.select(pl.struct("animal", "session").rank("dense")).to_series()
            found[name] = trial_numbers.trial_column(raw, keys, config, sessions)
        elif name in NUMBERS:
            found[name] = cells.number_column(raw, name, keys, config)
    return found


def _with_names_from_files(
    log: pl.DataFrame, sheets: Sequence[Sheet], columns: ColumnKeys, config: LogFormat, remarks: list[str]
) -> pl.DataFrame:
    """Fill in the animal, session and group that a sheet has no column for."""
    named_by_columns = {}
    for sheet in sheets:
        named_by_columns[sheet.source] = {
            name for name in NAMES if name in columns and columns[name][0] in sheet.titles
        }
    sessions_held: dict[str, list[str]] = {sheet.source: [] for sheet in sheets}
    if "session" in log.columns:
        sessions_held.update(log.group_by("source").agg(col("session").drop_nulls().unique()).iter_rows())
    names = names_from_files(sheets, named_by_columns, sessions_held, config.file_name)

    for name in NAMES:
        by_source = {source: own[name] for source, own in names.items() if name in own}
        if by_source:
            value = col("source").replace_strict(by_source, default=None, return_dtype=pl.String)
            if name in log.columns:
                value = pl.coalesce(name, value)
            log = log.with_columns(value.alias(name))
        elif name in _named_by_file_name(config):
            remarks.append(f"Not used: the {name} in file_name, as a column gives it; {name} = [] would prefer it.")
    return log


def _named_by_file_name(config: LogFormat) -> list[str]:
    return FILE_NAME_FIELD.findall(config.file_name or "")


def _stray_rows(log: pl.DataFrame, raw: RawTable, columns: ColumnKeys) -> pl.Series:
    """Marks the rows, such as a note under the table, that have no choice and no place among the trials."""
    has_no_place = log.select(pl.any_horizontal(col("animal", "session").is_null())).to_series()
    for key in columns.get("trial", ()):
        has_no_place |= cells.verbatim(raw.cells[key]).is_null()
    return has_no_place & ~log.select(has_acted(log)).to_series()


def _with_checked_names(log: pl.DataFrame) -> pl.DataFrame:
    """Every row has all four names, each in one spelling, and each animal is in one group."""
    log = with_names(log, has_config=True)
    log = log.with_columns(cells.in_first_spelling(log[name]) for name in NAMES)

    bare_name = col("animal").str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s|[.,;:]$", "")
    bare_name = bare_name.str.replace(r"^(\D*)0+(\d+)$", "${1}${2}")  # R01 is R1
    animals = log.unique("animal", keep="first", maintain_order=True)
    animals = animals.with_columns(other=col("animal").first().over(bare_name))
    refuse(
        animals.filter(col("animal") != col("other")),
        "'{animal}' may be the animal '{other}'; spell it one way, or give the two clearly different names",
    )
    refuse(
        log.filter(col("group") != col("group").first().over("animal")),
        '{animal} is in two groups; if it is two animals, write animal = ["group", "animal"] under [columns], with '
        "those columns' titles, and if it is one, write group = [] there",
    )
    return log


def _accounted_for(sheets: Sequence[Sheet], columns: ColumnKeys, config: LogFormat) -> set[str]:
    """Our columns that the log has, that the config mentions, or that all the files give themselves."""
    given_by_files = set.intersection(*(set(sheet.names) for sheet in sheets))
    return {*columns, *config.columns, *_named_by_file_name(config), *given_by_files}


def _check_unused_columns(
    log: pl.DataFrame, raw: RawTable, columns: ColumnKeys, lacking: Collection[str], tasks: Sequence[Task]
) -> None:
    """Refuse a log in which an unused column seems to be one of ours that is `lacking`, or to be a second table."""
    # A task's variable explains a column of its name, unless that column may be the session which the log lacks.
    explained = evidence.variables_of(tasks) if "session" in columns else set()
    unexplained = [key for key in raw.unused_keys(columns) if key not in explained]
    lookalikes.check_unnamed(log, raw, unexplained, lacking)
    lookalikes.check_no_second_table(log, raw, columns)
    if "session" in lacking:
        lookalikes.check_no_long_breaks(log, raw, [*unexplained, *columns.get("trial", ())])
