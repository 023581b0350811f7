"""Which trials count, and how each went: the columns that all measures share."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from polars import col

from distmaze.trials.correct import are_named_as_choices, correctness, success
from distmaze.trials.frames import first_of_run, starts
from distmaze.trials.table import NAMES, NUMBERS, TEXTS, TrialTable, animal_index, as_text, is_marked
from distmaze.world.trials import ZONE_PREFIX

NOTE_PREFIX = "note "  # keeps the names of a task's notes apart from those of the columns below
_STALL_SHARE = 0.1  # the share of a session beyond which an unfinished trial is no accident of timing


def scored(table: TrialTable, notes: Sequence[str] = (), options: Sequence[str] = ()) -> pl.DataFrame:
    """The table's own columns, without the rows that are marked to skip, and with these added:

        animal_index        numbers the animals
        phase_index         numbers each animal's each phase, through the whole table; a measure has a value for each
        session_index       likewise numbers each session of each phase
        session_in_phase    counts the sessions of a phase, from 1
        free                the trial was not forced
        unfinished          the session's end cut it short
        counts              it was finished, or the animal had stalled in it
        correct             1 or 0; null where no right answer is known
        rewarded            1 or 0
        success             `correct` or, throughout a phase that has no right answers, whether the trial paid

    Args:
        table: the trials.
        notes: further columns to keep, each under `NOTE_PREFIX` and its name.
        options: all that can be chosen, if that is known.
    """
    ours = [
        name for name in table.columns if name in (*NAMES, *TEXTS, *NUMBERS, "path") or name.startswith(ZONE_PREFIX)
    ]
    kept_notes = [as_text(table[name]).alias(NOTE_PREFIX + name) for name in notes if name in table.columns]
    trials = _with_indices(table.select(*ours, *kept_notes))
    if "skip" in trials.columns:
        trials = trials.filter(~is_marked(trials, "skip"))
    trials = trials.with_columns(free=~is_marked(trials, "forced"))
    trials = _with_unfinished(trials)
    return _with_results(trials, options)


def _with_indices(trials: pl.DataFrame) -> pl.DataFrame:
    trials = trials.with_columns(animal_index=animal_index())
    trials = trials.with_columns(phase_index=pl.struct("animal_index", "phase").rle_id())
    trials = trials.with_columns(session_index=pl.struct("phase_index", "session").rle_id())
    first_session = first_of_run("session_index", "phase_index")
    trials = trials.with_columns(session_in_phase=1 + col("session_index") - first_session)

    # A phase that comes again is another phase: A, B, A (2).
    occurrence = col("phase_index").cum_count().over("animal_index", "phase")
    name = pl.when(occurrence > 1).then(pl.format("{} ({})", "phase", occurrence)).otherwise("phase")
    phase_names = trials.filter(starts("phase_index")).select(name).to_series()
    return trials.with_columns(phase=phase_names.gather(trials["phase_index"]))


def _with_unfinished(trials: pl.DataFrame) -> pl.DataFrame:
    """A session's end often falls in the middle of a trial, which then says nothing about the animal.

    But if it took much of the session, and longer than the animal has shown that it needs, the animal had stalled.
    """
    if not {"correct", "steps"} <= set(trials.columns):
        return trials.with_columns(unfinished=False, counts=True)
    steps = col("steps")
    ends_session = col("session_index").ne_missing(col("session_index").shift(-1))
    trials = trials.with_columns(
        unfinished=ends_session & col("correct").is_null() & steps.is_not_null(),
        session_steps=steps.sum().over("session_index"),
    )

    quickest_trial = pl.when(~col("unfinished")).then(steps).min().over("phase_index").fill_null(0)
    longest_session = col("session_steps").max().over("phase_index")
    whole_phase = steps.sum().over("phase_index")
    # A trial that takes a whole session is judged. So if one is alone and unfinished, the phase's end cut its session.
    is_alone_in_session = starts("session_index")
    time_available = pl.when(is_alone_in_session).then(whole_phase).otherwise(longest_session)
    has_stalled = (steps > quickest_trial) & (steps > _STALL_SHARE * time_available)
    return trials.with_columns(counts=~col("unfinished") | has_stalled)


def _with_results(trials: pl.DataFrame, options: Sequence[str]) -> pl.DataFrame:
    """Gather from the table what `correctness` and `success` need, and add their results."""
    unknown = pl.lit(None, pl.Float64)
    given = col("correct") if "correct" in trials.columns else unknown
    marked = given
    declares_answers = pl.lit(False)
    if "correct_known" in trials.columns:
        declares_answers = col("correct_known").fill_null(1) != 0
        marked = pl.when(declares_answers).then(given)

    on_target = unknown
    has_answer = marked.is_not_null()
    if "target" in trials.columns and targets_are_choices(trials, options):
        on_target = pl.when(~col("unfinished")).then(col("choice") == col("target"))
        has_answer |= col("target").is_not_null() & ~col("unfinished")  # even if the animal never chose

    failed = col("unfinished") | col("choice").is_null()
    rewarded = (col("reward") > 0).fill_null(pl.when(failed).then(False)).cast(pl.Int8)
    trials = trials.with_columns(rewarded=rewarded, has_answer=has_answer)
    facts = trials.select(
        "phase_index",
        marked=marked,
        on_target=on_target.cast(pl.Float64),
        failed=failed,
        paid=pl.coalesce(given, "rewarded").cast(pl.Float64),  # where there is no right answer, `correct` means paid
        has_answers=declares_answers | col("has_answer").any().over("phase_index"),
    )

    has_answers = facts["has_answers"].to_numpy()
    correct = correctness(
        facts["marked"].to_numpy(), facts["on_target"].to_numpy(), facts["failed"].to_numpy(), has_answers
    )
    successes = success(correct, facts["paid"].to_numpy(), has_answers)
    return trials.with_columns(correct=_as_flags(correct), success=_as_flags(successes))


def _as_flags(values: np.ndarray) -> pl.Series:
    return pl.Series(values, nan_to_null=True).cast(pl.Int8)


def targets_are_choices(trials: pl.DataFrame, options: Sequence[str] = ()) -> bool:
    """Whether the column `target` tells the right choice. `options` are choices that the table may not show."""
    targets = set(trials["target"].drop_nulls().unique())
    choices = {*options, *trials["choice"].drop_nulls().unique()}
    return are_named_as_choices(targets, choices)
