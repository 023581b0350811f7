"""From labs' tables to one log, in our columns and in order.

Every row is used or reported, and what could be read in two ways is refused. The stages are in `logs/`.
"""

from collections.abc import Sequence
from typing import Any

import polars as pl
from polars import col

from distmaze.errors import DistmazeError, at, some_of
from distmaze.trials.reading import cells, evidence, lookalikes, rows
from distmaze.trials.reading.config import FILE_NAME_FIELD, LogFormat
from distmaze.trials.reading.files import naming
from distmaze.trials.reading.files.sheets import Sheet, read_sheets
from distmaze.trials.reading.order import sessions
from distmaze.trials.reading.places import left_out, place_of, refuse
from distmaze.trials.reading.raw_table import NAMES, NUMBERS, VERBATIM, RawTable, Sources, find_columns
from distmaze.world.task import Task

__all__ = ["check_rewards", "in_order", "is_trial", "place_of", "read_log", "refuse"]
_MOST_REWARD_SIZES = 6  # that may follow each other, and never fall, without being taken for a running total
_MOST_FREE_REWARDS = 4  # on rows with no choice, that raise no doubt even if they are a session's only rewards


def read_log(sources: Sequence[Any], file: LogFormat, tasks: Sequence[Task]) -> tuple[pl.DataFrame, list[str]]:
    """The log, and remarks on what was left unused. `sources` are paths or data frames.

    The log is sorted by animal, session and trial. `row` counts its rows as they were given, `source` and `line` say
    where, and `session_index` numbers the sessions of all animals.
    """
    remarks: list[str] = []
    values = evidence.task_values(tasks)
    ours = list(dict.fromkeys([*NAMES, "choice", *NUMBERS, *VERBATIM, "target", "error", *values]))
    sheets = read_sheets(sources, file, remarks)
    columns = find_columns(sheets, file, ours)
    table = rows.without_other_rows(RawTable.of(sheets), columns, file, values["choice"], remarks)
    unrelated = evidence.unrelated_columns(table, columns, file, tasks, values)
    for name in unrelated:
        title = table.titles[columns.pop(name)[0]]
        remarks.append(f"Not used: the column '{title}', as it holds no {name} that this fit can use.")

    log = rows.name_columns(table, columns, file)
    log = log.with_columns(**_text_columns(table, columns, file, values))
    log = _with_names_from_files(log, sheets, columns, file, remarks)
    is_stray = _strays(log, table, columns)
    remarks += left_out(log.filter(is_stray), "with no choice, and no animal, session or trial number")
    log, table = log.filter(~is_stray), table.keeping(~is_stray)
    if log.is_empty():
        raise DistmazeError(f"{sheets[0].source}: has no trials; check the file")
    log = _with_checked_names(log)
    log = log.with_columns(**_number_columns(log, table, columns, file))

    used = {key for keys in columns.values() for key in keys}
    unused = [key for key in table.titles if key not in used]
    # A task's variable explains a column of its name, unless that may be the session which the log lacks.
    variables = evidence.variables_of(tasks) if "session" in columns else ()
    unexplained = [key for key in unused if key not in variables]
    open_questions = set(ours) - _settled(sheets, columns, file)
    lookalikes.check_unnamed(log, table, unexplained, open_questions)
    lookalikes.check_side_by_side(log, table, columns)
    if "session" in open_questions:
        lookalikes.check_breaks(log, table, [*unexplained, *columns.get("trial", ())])
    if others := [table.titles[key] for key in unused if key not in unrelated]:
        remarks.append(f"Other columns, which are not used: {some_of(others, 8)}.")

    evidence.check_values(log.filter(is_trial(log)), values)
    check_rewards(log, is_trial(log))
    _check_not_events(log)
    log = log.select("source", "line", *(name for name in ours if name in log.columns)).with_row_index("row")
    log = in_order(log, file.session_order)
    if "reward" not in file.codes:
        _check_not_a_total(log.filter(is_trial(log)))
    return log, remarks


def _check_not_a_total(trials: pl.DataFrame) -> None:
    """Refuse rewards that are a running count, as a feeder logs its pellets: it never falls, and has many levels."""
    rises = trials.select("source", "line", rise=col("reward").diff().over("session_index").round(9)).filter(
        col("rise") != 0
    )
    has_many_levels = min(trials["reward"].n_unique(), 1 + len(rises)) > _MOST_REWARD_SIZES
    if has_many_levels and (rises["rise"] > 0).all():
        refuse(
            rises.head(1),
            "the reward only ever rises, by {rise:g} here, as a running total does; give each trial its own reward. "
            "If these are its own, list the values under [codes.reward]",
        )


def is_trial(log: pl.DataFrame) -> pl.Expr:
    """The rows that have a choice or a path, and are not marked to skip."""
    acted = _has_choice(log)
    return acted & (col("skip").fill_null(0) == 0) if "skip" in log.columns else acted


def _has_choice(log: pl.DataFrame) -> pl.Expr:
    return pl.any_horizontal(col(name).is_not_null() for name in ("choice", "path") if name in log.columns)


def check_rewards(log: pl.DataFrame, used: pl.Expr) -> None:
    """Refuse a log that has rewards, but none on the rows that are `used`."""
    rewarded = log.filter(col("reward") > 0)
    if rewarded.is_empty():
        rewarded = log.filter(col("reward") < 0)
    if rewarded.filter(used).is_empty():
        refuse(
            rewarded,
            "this reward is on a row that cannot be used, having no choice, an empty cell or a mark to skip, and so is "
            "every other; put each reward on the row of the choice that earned it",
        )


def _check_not_events(log: pl.DataFrame) -> None:
    """Refuse rewards that have rows of their own, as in a log of events: all of a session's, or most of the log's."""
    if "skip" in log.columns:
        log = log.filter(col("skip").fill_null(0) == 0)
    session = ("animal", "session")
    log = log.with_columns(chose=_has_choice(log), rewarded=(col("reward") > 0).fill_null(False))
    unearned = col("rewarded") & ~col("chose")
    # Where they outnumber the choices that could have earned them, they are free rewards for an idle animal.
    could_be_earned = unearned.sum() <= (col("chose") & ~col("rewarded")).sum()
    rewards = log.with_columns(apart=unearned & could_be_earned.over(session)).filter("rewarded")
    apart = col("apart")
    are_several = apart.sum() > _MOST_FREE_REWARDS
    refuse(
        rewards.filter(apart, (are_several & apart.all()).over(session) | (are_several & (apart.mean() > 0.5))),
        "this reward is on a row with no choice, as are all of its session's or most of the log's; put each reward on "
        "the row of the choice that earned it. If they were given free, mark their rows in a column 'skip'",
    )


def _settled(sheets: Sequence[Sheet], columns: Sources, file: LogFormat) -> set[str]:
    """Our columns that the log has, that the config speaks of, or that all the files give themselves."""
    given_by_files = set.intersection(*(set(sheet.names) for sheet in sheets))
    return {*columns, *file.columns, *FILE_NAME_FIELD.findall(file.file_name or ""), *given_by_files}


def _text_columns(
    table: RawTable, columns: Sources, file: LogFormat, values: dict[str, list[str]]
) -> dict[str, pl.Series]:
    found = {}
    for name, keys in columns.items():
        if name in VERBATIM:
            found[name] = cells.verbatim(table.cells[keys[0]])
        elif name not in (*NAMES, *NUMBERS):
            found[name] = cells.text_of(table.column(keys[0]), name, file.codes.get(name, {}), values.get(name, ()))
    return found


def _number_columns(log: pl.DataFrame, table: RawTable, columns: Sources, file: LogFormat) -> dict[str, pl.Series]:
    found = {}
    for name, keys in columns.items():
        if name == "trial":
            sittings = log.select(pl.struct("animal", "session").rank("dense")).to_series()
            found[name] = cells.trial_column(table, keys, file, sittings)
        elif name in NUMBERS:
            found[name] = cells.number_column(table, name, keys, file)
    return found


def _with_names_from_files(
    log: pl.DataFrame, sheets: Sequence[Sheet], columns: Sources, file: LogFormat, remarks: list[str]
) -> pl.DataFrame:
    has = {
        sheet.source: {name for name in NAMES if name in columns and columns[name][0] in sheet.titles}
        for sheet in sheets
    }
    held: dict[str, list[str]] = {sheet.source: [] for sheet in sheets}
    if "session" in log.columns:
        held |= dict(log.group_by("source").agg(col("session").drop_nulls().unique()).iter_rows())
    names = naming.names_from_files(sheets, has, held, file.file_name)
    for name in NAMES:
        by_source = {source: own[name] for source, own in names.items() if name in own}
        if by_source:
            given = col("source").replace_strict(by_source, default=None, return_dtype=pl.String)
            log = log.with_columns((pl.coalesce(name, given) if name in log.columns else given).alias(name))
        elif f"{{{name}}}" in (file.file_name or ""):
            remarks.append(f"Not used: the {name} in file_name, as a column gives it; {name} = [] would prefer it.")
    return log


def _strays(log: pl.DataFrame, table: RawTable, columns: Sources) -> pl.Series:
    """Rows such as a note under the table, which have no choice and no place among the trials."""
    unplaced = log.select(pl.any_horizontal(col("animal", "session").is_null())).to_series()
    for key in columns.get("trial", ()):
        unplaced |= cells.verbatim(table.cells[key]).is_null()
    return unplaced & ~log.select(_has_choice(log)).to_series()


def _with_checked_names(log: pl.DataFrame) -> pl.DataFrame:
    """Every row has all four names, each in one spelling."""
    for name in NAMES:
        if name not in log.columns:
            log = log.with_columns(pl.lit("all").alias(name))
            continue
        remedy = "fill it in on every row"
        if name in ("group", "phase"):
            remedy += f". If the column means something else, write {name} = [] under [columns]"
        refuse(log.filter(col(name).is_null()), f"has no {name}; {remedy}")
        log = log.with_columns(col(name).first().over(col(name).str.to_lowercase()))

    animals = log.unique("animal", keep="first", maintain_order=True)
    bare = col("animal").str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s|[.,;:]$", "")
    bare = bare.str.replace(r"^(\D*)0+(\d+)$", "${1}${2}")  # R01 is R1
    refuse(
        animals.with_columns(other=col("animal").first().over(bare)).filter(col("animal") != col("other")),
        "'{animal}' may be the animal '{other}'; spell it one way, or name the two further apart",
    )
    refuse(
        log.filter(col("group") != col("group").first().over("animal")),
        '{animal} is in two groups; if it is two animals, write animal = ["group", "animal"] under [columns], with '
        "those columns' titles, and if it is one, write group = [] there",
    )
    return log


def in_order(log: pl.DataFrame, session_order: str | None = None) -> pl.DataFrame:
    """Sorted by animal, session and trial, with `session_index` and `trial` numbering those.

    Animals stay in the order given. `session_order` is the config's.
    """
    log = log.join(_sittings(log, session_order), ["animal", "session"], maintain_order="left")
    refuse(
        log.filter(col("source") != col("source").first().over("session_index")),
        "session {session} of {animal} is in two files; keep one. If they are two sessions, and the files' names say "
        'so, write file_name = "{{animal}}_{{session}}" or the like in the config, and session = [] under [columns]',
    )
    if "trial" in log.columns:
        refuse(
            log.filter(col("trial").is_null()), "has no trial number; fill it in, or write trial = [] under [columns]"
        )
        refuse(
            log.filter(~pl.struct("session_index", "trial").is_first_distinct()),
            "trial {trial:g} of session {session} comes twice; keep one. If a new session begins here, add a session "
            "column, or name it under [columns]. Only if the count starts again within a session, and the rows are in "
            "order, write trial = [] there",
        )
    else:
        begins_again = col("session").ne_missing(col("session").shift()) & ~col("session").is_first_distinct()
        refuse(
            log.filter(begins_again.over("animal", "source")),
            "session {session} of {animal} begins a second time; give each session a name of its own, or make one "
            'from several columns, as with session = ["stage", "day"] under [columns]',
        )
    log = log.sort("session_index", "trial" if "trial" in log.columns else "row")
    return log.with_columns(trial=1 + pl.int_range(pl.len()).over("session_index"))


def _sittings(log: pl.DataFrame, session_order: str | None) -> pl.DataFrame:
    """The number of each animal's each session."""
    listed = log.unique(["animal", "session"], keep="first", maintain_order=True)
    conventions = sessions.conventions_of(listed["session"].unique().to_list())
    ordered = []
    animals = listed.group_by("animal", maintain_order=True).agg("session", "phase", "source")
    for animal, names, phases, sources in animals.iter_rows():
        with at(f"{sources[0]}: {animal}"):
            order = sessions.session_order(names, session_order, conventions, len(set(sources)) > 1, phases)
        ordered += [(animal, name) for name in order]
    return pl.DataFrame(ordered, ["animal", "session"], orient="row").with_row_index("session_index")
