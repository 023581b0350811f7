"""Each animal's trials from first to last, in a table whose rows may be sorted by anything."""

from collections.abc import Collection

import polars as pl
from polars import col

from distmaze.errors import DistmazeError, some_of
from distmaze.trials.measures.scoring import by_animal, starts
from distmaze.trials.reading.order import sessions

_SESSION = ("subject", "session")
_SESSION_IN_PHASE = ("subject", "phase", "session")
_FEWEST_PASTED = 10  # fewer trials may repeat earlier ones by chance


def refuse(table: pl.DataFrame, faulty: pl.Expr, message: str) -> None:
    """Name the first faulty row, if there is one. The column `row` numbers the rows as they were given."""
    rows = table.select("row", faulty=faulty).filter("faulty")
    if len(rows):
        raise DistmazeError(f"row {rows.item(0, 'row')} of the table: {message}")


def in_order(table: pl.DataFrame) -> pl.DataFrame:
    """Sessions are ordered as a fit orders them, and trials by their numbers where they are not listed in order.

    These columns are added along the way:
        phase_run: numbers each unbroken stretch of an animal's rows in one phase
        sitting: the same for one phase and one session
        is_scrambled: the animal's sessions are interleaved or its trials go backwards, so its listing tells nothing
        series: numbers the stretches within which sessions are ordered
    """
    table = by_animal(table).with_columns(col("session", "phase").cast(pl.String))
    new_phase = starts("subject") | starts("phase")
    table = table.with_columns(phase_run=new_phase.cum_sum(), sitting=(new_phase | starts("session")).cum_sum())
    scrambled = {*_with_interleaved_sessions(table), *_with_trials_backwards(table)}
    table = table.with_columns(is_scrambled=col("subject").is_in(scrambled))
    _check_sortable(table.filter("is_scrambled"))
    _check_not_sorted_by_phase(table)
    _check_not_pasted_twice(table)

    reuses_names = col("subject").is_in(set(_recurring_sessions(table)["subject"]))
    counts_afresh = reuses_names & ~col("is_scrambled")
    table = table.with_columns(series=(starts("subject") | (counts_afresh & new_phase)).cum_sum())
    table = table.join(_session_ranks(table), ["series", "session"], maintain_order="left")
    if not scrambled:
        return table.sort("rank", maintain_order=True)
    return table.sort("rank", pl.when("is_scrambled").then("trial").otherwise("row"))


def _firsts_of_sessions(table: pl.DataFrame) -> pl.DataFrame:
    return table.filter(starts("subject") | starts("session"))


def _recurring_sessions(table: pl.DataFrame) -> pl.DataFrame:
    """The first rows of sessions whose name comes again after another, as where each phase counts its own."""
    return _firsts_of_sessions(table).filter(pl.struct(_SESSION).is_duplicated())


def _with_interleaved_sessions(table: pl.DataFrame) -> set[int]:
    """The animals that take a session up again after another. A later phase may use its name again, unless a date."""
    sittings = table.filter(starts("sitting"))
    found = set(sittings.filter(pl.struct("phase_run", "session").is_duplicated())["subject"])
    recurring = _recurring_sessions(table)
    dates = list(filter(sessions.is_written_as_date, recurring["session"].unique()))
    found.update(recurring.filter(col("session").is_in(dates))["subject"])

    if "trial" in table.columns and sittings.select(_SESSION_IN_PHASE).is_duplicated().any():
        found.update(table.filter(_takes_up_again(_SESSION_IN_PHASE))["subject"])
    return found


def _takes_up_again(session: tuple[str, ...]) -> pl.Expr:
    """Whether a row comes back to a session for trials that it lacked, as after a sort by trial or by phase.

    `session` has the columns that name one. A new one of the same name would count its trials afresh, or count on
    from the row above.
    """
    comes_back = starts("sitting") & ~pl.struct(session).is_first_distinct()
    sitting_of_next_repeat = pl.when(~pl.struct(*session, "trial").is_first_distinct()).then("sitting").backward_fill()
    only_new_trials = sitting_of_next_repeat.ne_missing(col("sitting"))
    counts_on = col("trial") > col("trial").shift()
    return comes_back & only_new_trials & ~counts_on


def _check_not_sorted_by_phase(table: pl.DataFrame) -> None:
    """Such a sort parts a session in which the phase changes. But a phase may also count its own trials."""
    if "trial" not in table.columns or not table.filter(starts("sitting")).select(_SESSION).is_duplicated().any():
        return
    trial = col("trial")
    counts_on_in_phase = (trial > trial.shift().over("subject", "phase")).fill_null(False)
    has_one_count = trial.is_unique().all().over("subject")  # which runs through all its sessions and phases
    falls_at_phase = starts("phase") & ~starts("subject") & (trial.diff() < 0)
    parts_a_session = _takes_up_again(_SESSION) & ~counts_on_in_phase
    breaks_the_count = has_one_count & falls_at_phase
    refuse(
        table,
        (parts_a_session | breaks_the_count) & ~col("is_scrambled"),
        "a phase above it has later trials; list each animal's trials from first to last. "
        "If they are so already, drop the column 'trial'",
    )


def _with_trials_backwards(table: pl.DataFrame) -> set[int]:
    """A number may come again, on a correction trial or in a new block. One that is new must be higher."""
    goes_back = ~starts("sitting") & (col("trial").diff() < 0)
    if "trial" not in table.columns or not table.select(goes_back.any()).item():
        return set()
    return set(table.filter(goes_back, pl.struct("sitting", "trial").is_first_distinct())["subject"])


def _check_sortable(scrambled: pl.DataFrame) -> None:
    """Each row needs a session and a trial number that no other has."""
    if "trial" not in scrambled.columns:
        refuse(
            _firsts_of_sessions(scrambled),
            ~pl.struct("subject", "session").is_first_distinct(),
            "its session begins a second time; give each session a number of its own",
        )
        return
    refuse(scrambled, col("trial").is_null(), "has no trial number; fill it in")
    refuse(
        scrambled,
        ~pl.struct("subject", "session", "trial").is_first_distinct(),
        "its trial comes twice in that session, and the rows are out of order; "
        "list each animal's trials from first to last",
    )
    changes_phase_midway = starts("phase") & ~starts("subject") & ~starts("session")
    refuse(
        scrambled.sort(*_SESSION, "trial"),
        changes_phase_midway & (col("trial").diff() > 1),
        "its session's name is in another phase too, and the rows are out of order; "
        "list each animal's trials from first to last",
    )


def _check_not_pasted_twice(table: pl.DataFrame) -> None:
    """A new block may count its trials afresh, but then it has other choices or rewards."""
    if "trial" not in table.columns:
        return
    numbered = pl.struct(*_SESSION_IN_PHASE, "trial")
    repeats = table.filter(numbered.is_duplicated(), col("trial").is_not_null())
    cells = pl.struct(pl.exclude("row", "phase_run", "sitting"))
    repeats = repeats.with_columns(
        is_copy=~cells.is_first_distinct(), repeats_its_sitting=~pl.struct("sitting", "trial").is_first_distinct()
    )
    are_pasted = col("is_copy").all() & (pl.len() >= _FEWEST_PASTED)
    # Two sessions of one name may be alike by chance, so those are judged over all of the animal's.
    in_one_sitting = col("repeats_its_sitting") & are_pasted.over("sitting", "repeats_its_sitting")
    refuse(
        repeats.filter(~numbered.is_first_distinct()),
        in_one_sitting | are_pasted.over("subject"),
        "it and later rows repeat earlier trials of that session; keep one copy. "
        "If they are a new block, drop the column 'trial'",
    )


def _session_ranks(table: pl.DataFrame) -> pl.DataFrame:
    """The `rank` of each session of each series, rising through the whole table."""
    listed = table.filter(starts("series") | starts("session"))
    listed = listed.unique(["series", "session"], keep="first", maintain_order=True)
    conventions = sessions.conventions_of(listed["session"].unique().to_list())
    all_series = listed.group_by("series", maintain_order=True).agg(
        "session", "phase", col("is_scrambled", "animal").first()
    )
    orders = []
    for _, names, phases, is_scrambled, animal in all_series.iter_rows():
        if not (order := _order_of(names, phases, conventions, is_scrambled)):
            raise DistmazeError(
                f"{animal}'s sessions {some_of(names, 4)} may be out of order, and their names tell no order; "
                "number the sessions 1, 2, 3, ... from first to last"
            )
        orders.append(order)
    ordered = all_series.select("series", session=pl.Series(orders, dtype=pl.List(pl.String)))
    return ordered.explode("session").with_row_index("rank")


def _order_of(names: list[str], phases: list[str], conventions: Collection[str], is_scrambled: bool) -> list[str]:
    """Empty if it cannot be told.

    Where a fit would ask which of several orders is meant, the listing stands, unless a sort may have made it.
    """
    orders = sessions.possible_orders(names, () if is_scrambled else phases, conventions, from_files=False)
    if is_scrambled and sessions.AS_LISTED in orders:
        return []
    if sessions.agree(orders):
        return next(iter(orders.values()))
    sorted_by_name = sessions.is_alphabetical(names) or (len(names) > 2 and sessions.is_alphabetical(names[::-1]))
    only_phases_leave_doubt = sessions.agree(sessions.possible_orders(names, (), conventions, from_files=False))
    sorted_by_phase = only_phases_leave_doubt or (len(set(phases)) > 1 and sessions.is_alphabetical(phases))
    return names if names in orders.values() and not (is_scrambled or sorted_by_name or sorted_by_phase) else []
