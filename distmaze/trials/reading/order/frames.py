"""The order of the rows of a user's data frame, which may have been sorted by anything.

`measure` has no config that could settle a doubt, so it accepts more than a fit does (see `logs.py`), in three steps:

1. Find the animals whose rows are *shuffled*: their sessions are interleaved, or their trials go backwards.
2. Refuse what cannot be put right: shuffled rows that lack the numbers to sort by, a sort by phase, and pasted copies.
3. Order each animal's sessions by their names. Trials stay as listed or, if shuffled, go by their numbers.
"""

from collections.abc import Collection

import polars as pl
from polars import col

from distmaze.errors import DistmazeError, some_of
from distmaze.trials.frames import starts
from distmaze.trials.places import refuse
from distmaze.trials.reading.order import sessions
from distmaze.trials.reading.order.session_names import is_alphabetical
from distmaze.trials.table import animal_index, by_animal

_SESSION = ("animal_index", "session")
_SESSION_IN_PHASE = ("animal_index", "phase", "session")
_FEWEST_PASTED = 10  # fewer trials may repeat earlier ones by chance
_LIST_IN_ORDER = "list each animal's trials from first to last"


def frame_in_order(frame: pl.DataFrame) -> pl.DataFrame:
    """Each animal's trials from first to last. The frame has all of `table.NAMES`, and `source` and `line`."""
    columns = frame.columns
    frame = _with_runs(by_animal(frame))
    shuffled_animals = _with_interleaved_sessions(frame) | _with_trials_backwards(frame)
    frame = frame.with_columns(is_shuffled=col("animal_index").is_in(shuffled_animals))

    if "trial" in columns:
        _check_trials_are_sortable(frame.filter("is_shuffled"))
        _check_not_sorted_by_phase(frame)
        _check_not_pasted_twice(frame)
    else:
        _check_sessions_are_whole(frame.filter("is_shuffled"))

    frame = _with_session_ranks(frame)
    keys = [col("session_rank")]
    if shuffled_animals:
        keys.append(pl.when("is_shuffled").then("trial").otherwise("line"))
    return frame.sort(keys, maintain_order=True).select(columns)


def _with_runs(frame: pl.DataFrame) -> pl.DataFrame:
    """Number the animals, and the unbroken runs of an animal's rows: in one phase, and in one phase and session."""
    frame = frame.with_columns(col("session", "phase").cast(pl.String), animal_index=animal_index())
    starts_phase = starts("animal_index") | starts("phase")
    return frame.with_columns(
        phase_run=starts_phase.cum_sum(), session_run=(starts_phase | starts("session")).cum_sum()
    )


def _session_starts(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.filter(starts("animal_index") | starts("session"))


def _recurring_sessions(frame: pl.DataFrame) -> pl.DataFrame:
    """The first rows of sessions whose name comes again after another, as where each phase counts its own."""
    return _session_starts(frame).filter(pl.struct(_SESSION).is_duplicated())


def _has_split_session(frame: pl.DataFrame, session: tuple[str, ...]) -> bool:
    """Whether any session is in several runs. It is a quick test, which mostly saves the slow `_resumes`."""
    return frame.filter(starts("session_run")).select(session).is_duplicated().any()


def _resumes(session: tuple[str, ...]) -> pl.Expr:
    """Whether a row comes back to a session with trials that it lacked, as after a sort by trial or by phase.

    `session` has the columns that name one. A new session of the same name would count its trials from the start,
    or count on from the row above.
    """
    comes_back = starts("session_run") & ~pl.struct(session).is_first_distinct()
    repeats_a_trial = ~pl.struct(*session, "trial").is_first_distinct()
    run_of_next_repeat = pl.when(repeats_a_trial).then("session_run").backward_fill()
    has_only_new_trials = run_of_next_repeat.ne_missing(col("session_run"))
    counts_on = col("trial") > col("trial").shift()
    return comes_back & has_only_new_trials & ~counts_on


# Step 1: whose rows are shuffled


def _with_interleaved_sessions(frame: pl.DataFrame) -> set[int]:
    """The animals that return to a session after another. A later phase may use a name again, unless it is a date."""
    runs = frame.filter(starts("session_run"))
    twice_in_a_phase = runs.filter(pl.struct("phase_run", "session").is_duplicated())

    recurring = _recurring_sessions(frame)
    dates = [name for name in recurring["session"].unique() if sessions.is_written_as_date(name)]
    recurring_dates = recurring.filter(col("session").is_in(dates))

    animals = {*twice_in_a_phase["animal_index"], *recurring_dates["animal_index"]}
    if "trial" in frame.columns and _has_split_session(frame, _SESSION_IN_PHASE):
        animals.update(frame.filter(_resumes(_SESSION_IN_PHASE))["animal_index"])
    return animals


def _with_trials_backwards(frame: pl.DataFrame) -> set[int]:
    """A number may come again, on a correction trial or in a new block. One that is new must be higher."""
    goes_back = ~starts("session_run") & (col("trial").diff() < 0)
    if "trial" not in frame.columns or not frame.select(goes_back.any()).item():
        return set()
    is_new_number = pl.struct("session_run", "trial").is_first_distinct()
    return set(frame.filter(goes_back, is_new_number)["animal_index"])


# Step 2: what cannot be put right


def _check_sessions_are_whole(shuffled: pl.DataFrame) -> None:
    """With no trial numbers, the pieces of a session cannot be joined."""
    refuse(
        _session_starts(shuffled).filter(~pl.struct(_SESSION).is_first_distinct()),
        "its session begins a second time; give each session a number of its own",
    )


def _check_trials_are_sortable(shuffled: pl.DataFrame) -> None:
    """Each row needs a session and a trial number that no other has."""
    refuse(shuffled.filter(col("trial").is_null()), "has no trial number; fill it in")
    refuse(
        shuffled.filter(~pl.struct(*_SESSION, "trial").is_first_distinct()),
        f"its trial comes twice in that session, and the rows are out of order; {_LIST_IN_ORDER}",
    )
    changes_phase_midway = starts("phase") & ~starts("animal_index") & ~starts("session")
    refuse(
        shuffled.sort(*_SESSION, "trial").filter(changes_phase_midway & (col("trial").diff() > 1)),
        f"its session's name is in another phase too, and the rows are out of order; {_LIST_IN_ORDER}",
    )


def _check_not_sorted_by_phase(frame: pl.DataFrame) -> None:
    """Such a sort splits a session in which the phase changes. But a phase may also count its own trials."""
    if not _has_split_session(frame, _SESSION):
        return
    trial = col("trial")
    counts_on_in_phase = (trial > trial.shift().over("animal_index", "phase")).fill_null(False)
    splits_a_session = _resumes(_SESSION) & ~counts_on_in_phase

    has_one_count = trial.is_unique().all().over("animal_index")  # which runs through all its sessions and phases
    falls_at_new_phase = starts("phase") & ~starts("animal_index") & (trial.diff() < 0)
    breaks_the_count = has_one_count & falls_at_new_phase
    refuse(
        frame.filter((splits_a_session | breaks_the_count) & ~col("is_shuffled")),
        f"a phase above it has later trials; {_LIST_IN_ORDER}. If they are so already, drop the column 'trial'",
    )


def _check_not_pasted_twice(frame: pl.DataFrame) -> None:
    """A new block may count its trials from the start, but then it has other choices or rewards."""
    trial_name = pl.struct(*_SESSION_IN_PHASE, "trial")
    namesakes = frame.filter(trial_name.is_duplicated(), col("trial").is_not_null())
    contents = pl.struct(pl.exclude("line", "phase_run", "session_run"))
    namesakes = namesakes.with_columns(
        is_copy=~contents.is_first_distinct(), repeats_in_run=~pl.struct("session_run", "trial").is_first_distinct()
    )
    repeats = namesakes.filter(~trial_name.is_first_distinct())

    are_pasted = col("is_copy").all() & (pl.len() >= _FEWEST_PASTED)
    pasted_within_a_run = col("repeats_in_run") & are_pasted.over("session_run", "repeats_in_run")
    # Two sessions of one name may be alike by chance, so those are judged over all of the animal's.
    pasted_elsewhere = are_pasted.over("animal_index")
    refuse(
        repeats.filter(pasted_within_a_run | pasted_elsewhere),
        "it and later rows repeat earlier trials of that session; keep one copy. "
        "If they are a new block, drop the column 'trial'",
    )


# Step 3: the order of the sessions


def _with_session_ranks(frame: pl.DataFrame) -> pl.DataFrame:
    """Add `session_rank`, which rises through the whole table.

    Sessions are ordered within a *series*: all of an animal's or, where its phases count their own, those of a phase.
    """
    reuses_names = col("animal_index").is_in(set(_recurring_sessions(frame)["animal_index"]))
    phases_count_their_own = reuses_names & ~col("is_shuffled")
    starts_series = starts("animal_index") | (phases_count_their_own & starts("phase_run"))
    frame = frame.with_columns(series=starts_series.cum_sum())

    listed = frame.filter(starts("series") | starts("session"))
    listed = listed.unique(["series", "session"], keep="first", maintain_order=True)
    conventions = sessions.conventions_of(listed["session"].unique().to_list())
    all_series = listed.group_by("series", maintain_order=True).agg(
        "session", "phase", col("is_shuffled", "animal").first()
    )

    orders = []
    for series in all_series.iter_rows(named=True):
        order = _session_order(series["session"], series["phase"], conventions, series["is_shuffled"])
        if order is None:
            raise DistmazeError(
                f"{series['animal']}'s sessions {some_of(series['session'], 4)} may be out of order, and their names "
                "tell no order; number the sessions 1, 2, 3, ... from first to last"
            )
        orders.append(order)
    ordered = all_series.select("series", session=pl.Series(orders, dtype=pl.List(pl.String)))
    ranks = ordered.explode("session").with_row_index("session_rank")
    return frame.join(ranks, ["series", "session"], maintain_order="left")


def _session_order(
    names: list[str], phases: list[str], conventions: Collection[str], is_shuffled: bool
) -> list[str] | None:
    """One series from first to last, or None if that cannot be told.

    Where a fit would ask which of several orders is meant, the listing stands, unless a sort may have made it.
    """
    if is_shuffled:  # the listing means nothing, so the names alone must tell
        orders = sessions.possible_orders(names, (), conventions, from_files=False)
        return None if sessions.AS_LISTED in orders else sessions.sole_order(orders)

    orders = sessions.possible_orders(names, phases, conventions, from_files=False)
    if order := sessions.sole_order(orders):
        return order
    if names in orders.values() and not _may_have_been_sorted(names, phases, conventions):
        return names
    return None


def _may_have_been_sorted(names: list[str], phases: list[str], conventions: Collection[str]) -> bool:
    by_name = is_alphabetical(names) or (len(names) > 2 and is_alphabetical(names[::-1]))
    by_phase = len(set(phases)) > 1 and is_alphabetical(phases)
    orders_without_phases = sessions.possible_orders(names, (), conventions, from_files=False)
    only_phases_leave_doubt = sessions.sole_order(orders_without_phases) is not None
    return by_name or by_phase or only_phases_leave_doubt
