"""The order of the rows of a fit's log. Wherever there is a doubt, the config must settle it."""

import polars as pl
from polars import col

from distmaze.errors import at
from distmaze.trials.frames import starts
from distmaze.trials.places import refuse
from distmaze.trials.reading.order import sessions
from distmaze.trials.table import counted_within


def log_in_order(log: pl.DataFrame, session_order: str | None) -> pl.DataFrame:
    """The log, sorted by animal, session and trial. Animals stay in the order given.

    `session_index` numbers the sessions of all animals, and `trial` counts from 1 in each. `session_order` is the
    config's.
    """
    log = log.join(_session_indices(log, session_order), ["animal", "session"], maintain_order="left")
    refuse(
        log.filter(col("source") != col("source").first().over("session_index")),
        "session {session} of {animal} is in two files; keep one. If they are two sessions, and the files' names say "
        'so, write file_name = "{{animal}}_{{session}}" or the like in the config, and session = [] under [columns]',
    )
    if "trial" in log.columns:
        _check_trial_numbers(log)
        log = log.sort("session_index", "trial")
    else:
        _check_sessions_are_whole(log)
        log = log.sort("session_index", "row")
    return log.with_columns(trial=counted_within("session_index"))


def _session_indices(log: pl.DataFrame, session_order: str | None) -> pl.DataFrame:
    """Rows of session_index, animal and session."""
    listed = log.unique(["animal", "session"], keep="first", maintain_order=True)
    conventions = sessions.conventions_of(listed["session"].unique().to_list())
    animals = listed.group_by("animal", maintain_order=True).agg("session", "phase", "source")
    ordered = []
    for animal, names, phases, sources in animals.iter_rows():
        from_files = len(set(sources)) > 1
        with at(f"{sources[0]}: {animal}"):
            order = sessions.session_order(names, session_order, conventions, from_files, phases)
        ordered += [(animal, name) for name in order]
    return pl.DataFrame(ordered, ["animal", "session"], orient="row").with_row_index("session_index")


def _check_trial_numbers(log: pl.DataFrame) -> None:
    refuse(log.filter(col("trial").is_null()), "has no trial number; fill it in, or write trial = [] under [columns]")
    refuse(
        log.filter(~pl.struct("session_index", "trial").is_first_distinct()),
        "trial {trial:g} of session {session} comes twice; keep one. If a new session begins here, add a session "
        "column, or name it under [columns]. Only if the count starts again within a session, and the rows are in "
        "order, write trial = [] there",
    )


def _check_sessions_are_whole(log: pl.DataFrame) -> None:
    begins_again = starts("session") & ~col("session").is_first_distinct()
    refuse(
        log.filter(begins_again.over("animal", "source")),
        "session {session} of {animal} begins a second time; give each session a name of its own, or make one "
        'from several columns, as with session = ["stage", "day"] under [columns]',
    )
