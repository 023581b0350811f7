"""Choices around a reversal, and the kinds of error.

A *block* lasts while the `target` column keeps its value or, with no such column, for a phase.
"""

from collections.abc import Iterator

import polars as pl
from polars import col

from distmaze.trials.frames import first_of_run, starts
from distmaze.trials.measures.averaging import mean, rows
from distmaze.trials.measures.names import AROUND, ERRORS

_TRIALS_BEFORE = 10
_TRIALS_AFTER = 20
_CLEAR_MAJORITY = 0.9  # of a block's successes, for one choice to be the block's right one


def reversals_and_errors(trials: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The curve around a reversal, and the count of each kind of error."""
    has_target = "target" in trials.columns
    trials = _with_blocks(trials)
    blocks = _blocks(trials)

    if has_target:
        reversals = blocks.filter(col("previously_right").is_not_null())
        yield _around(trials, reversals, is_hit=col("choice") == col("target"))
    else:
        yield _around(trials, blocks.filter("follows_another"), is_hit=col("success"))

    if "error" not in trials.columns:
        trials = _with_error_kinds(trials, blocks)
    yield _error_counts(trials)


def _with_blocks(trials: pl.DataFrame) -> pl.DataFrame:
    """Add `block` and `row`, which number the blocks and the trials through the whole table."""
    defining_column = "phase"
    if "target" in trials.columns:
        defining_column = "target"
        # A trial that notes no target, such as an omission, belongs to the block around it.
        trials = trials.with_columns(col("target").forward_fill().backward_fill().over("session_index"))
        trials = trials.with_columns(col("target").forward_fill().over("animal_index"))
    return trials.with_columns(row=pl.int_range(pl.len()), block=pl.struct("animal_index", defining_column).rle_id())


def _blocks(trials: pl.DataFrame) -> pl.DataFrame:
    """Each block's first trial. `previously_right` is the choice that was right until then, if it no longer is."""
    blocks = trials.filter(starts("block"))
    if "target" in trials.columns:
        blocks = blocks.with_columns(right="target")
    else:
        hits = trials.select("block", "choice", "success").filter(col("success") == 1)
        counts = hits.group_by("block", "choice").agg(hits=pl.len())
        usual = counts.filter(col("hits") >= _CLEAR_MAJORITY * col("hits").sum().over("block"))
        blocks = blocks.join(usual.select("block", right="choice"), "block", "left", maintain_order="left")

    # A target that is drawn anew at a session's start is no reversal.
    follows_another = ~starts("animal_index") & (starts("phase_index") | (col("trial") > 1))
    previously_right = pl.when(follows_another & starts("right")).then(col("right").shift())
    return blocks.with_columns(follows_another=follows_another, previously_right=previously_right)


def _around(trials: pl.DataFrame, reversals: pl.DataFrame, is_hit: pl.Expr) -> pl.DataFrame:
    """`is_hit` may use the reversal's `target`, and the `choice` and `success` of a trial near it."""
    lags = pl.DataFrame({"lag": range(-_TRIALS_BEFORE, _TRIALS_AFTER)})
    kept = [name for name in ("phase_index", "animal_index", "row", "target") if name in reversals.columns]
    around = reversals.select(kept).join(lags, how="cross").with_columns(col("row") + col("lag"))
    around = around.filter(col("row").is_between(0, len(trials) - 1))
    nearby_trials = trials.select("choice", "success", "free", its_animal="animal_index")[around["row"]]
    around = around.hstack(nearby_trials).filter(col("its_animal") == col("animal_index"), "free")
    return mean(around, AROUND, 100.0 * is_hit, col("lag"))


def _with_error_kinds(trials: pl.DataFrame, blocks: pl.DataFrame) -> pl.DataFrame:
    """Add `error`: re-entry, perseverative, regressive, or null."""
    is_free_hit = (col("free") & col("success").eq_missing(1)).cast(pl.Int64)
    trials = trials.with_columns(earlier_hits=is_free_hit.cum_sum() - is_free_hit)
    no_hit_in_block_yet = col("earlier_hits") == first_of_run("earlier_hits", "block")
    is_old_choice = col("choice") == blocks["previously_right"].gather(trials["block"])
    kind = (
        pl.when(_is_re_entry(trials))
        .then(pl.lit("re-entry"))
        .when(is_old_choice & no_hit_in_block_yet)
        .then(pl.lit("perseverative"))
        .when(is_old_choice)
        .then(pl.lit("regressive"))
    )
    return trials.with_columns(error=pl.when(col("success") == 0).then(kind))


def _is_re_entry(trials: pl.DataFrame) -> pl.Expr:
    """A choice that was made before in the session, by an animal for which none was ever right twice in a session."""
    chosen_before = ~pl.struct("session_index", "choice").is_first_distinct()
    hits = trials.select("animal_index", "session_index", "choice", "success").filter(col("success") == 1)
    animals_right_twice = hits.filter(chosen_before)["animal_index"].unique()
    if len(animals_right_twice) == trials["animal_index"].n_unique():
        return pl.lit(False)  # which saves the slow search for repeats
    is_right_only_once = ~col("animal_index").is_in(animals_right_twice.implode())
    return is_right_only_once & chosen_before & col("choice").is_not_null()


def _error_counts(trials: pl.DataFrame) -> pl.DataFrame:
    named_kind = pl.when(col("error") != "0").then("error")  # "0" is a task's note that is false
    other_kind = pl.when(col("choice").is_null()).then(pl.lit("no choice")).otherwise(pl.lit("other"))
    kind = pl.coalesce(named_kind, pl.when(col("success") == 0).then(other_kind))
    kinds = trials.select("phase_index", kind=pl.when("free").then(kind))
    counts = kinds.group_by("phase_index", "kind").agg(count=pl.len())
    counts = counts.with_columns(trials=col("count").sum().over("phase_index")).drop_nulls("kind")
    return rows(counts, ERRORS, col("count"), col("trials"), col("kind"))
