"""Choices around a reversal, and the kinds of error."""

from collections.abc import Iterator

import polars as pl
from polars import col

from distmaze.trials.measures.averaging import mean, rows
from distmaze.trials.measures.names import AROUND, ERRORS
from distmaze.trials.measures.scoring import first_of_run, starts

_BEFORE, _AFTER = 10, 20  # trials around a reversal


def reversals_and_errors(trials: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """A block lasts while the `target` column keeps its value or, with no such column, for a phase."""
    has_target = "target" in trials.columns
    if has_target:  # a trial that notes no target, such as an omission, belongs to the block around it
        trials = trials.with_columns(col("target").forward_fill().backward_fill().over("sitting"))
        trials = trials.with_columns(col("target").forward_fill().over("subject"))
    block = pl.struct("subject", "target" if has_target else "phase").rle_id()
    trials = trials.with_columns(row=pl.int_range(pl.len()), block=block)
    blocks = _blocks(trials)

    reversals = blocks.filter(col("before").is_not_null() if has_target else col("follows_another"))
    yield _around(trials, reversals, col("choice") == col("target") if has_target else col("success"))
    if "error" not in trials.columns:
        trials = _with_error_kinds(trials, blocks)
    yield _errors(trials)


def _blocks(trials: pl.DataFrame) -> pl.DataFrame:
    """Each block's first trial. `before` is the choice that was right until then, if it is so no longer."""
    blocks = trials.filter(starts("block"))
    if "target" in trials.columns:
        blocks = blocks.with_columns(right="target")
    else:
        hits = trials.select("block", "choice", "success").filter(col("success") == 1).group_by("block", "choice").len()
        usual = hits.filter(col("len") >= 0.9 * col("len").sum().over("block"))
        blocks = blocks.join(usual.select("block", right="choice"), "block", "left", maintain_order="left")
    follows_another = ~starts("subject") & (starts("unit") | (col("trial") > 1))  # a new session's draw is no reversal
    before = pl.when(follows_another & starts("right")).then(col("right").shift())
    return blocks.with_columns(follows_another=follows_another, before=before)


def _around(trials: pl.DataFrame, reversals: pl.DataFrame, is_hit: pl.Expr) -> pl.DataFrame:
    """`is_hit` may use the reversal's `target`, and the `choice` and `success` of a trial near it."""
    lags = pl.DataFrame({"lag": range(-_BEFORE, _AFTER)})
    kept = [name for name in ("unit", "subject", "row", "target") if name in reversals.columns]
    around = reversals.select(kept).join(lags, how="cross").with_columns(col("row") + col("lag"))
    around = around.filter(col("row").is_between(0, len(trials) - 1))
    near = trials.select("choice", "success", "free", whose="subject")[around["row"]]
    around = around.hstack(near).filter(col("whose") == col("subject"), "free")
    return mean(around, AROUND, 100.0 * is_hit, col("lag"))


def _with_error_kinds(trials: pl.DataFrame, blocks: pl.DataFrame) -> pl.DataFrame:
    chosen_before = ~pl.struct("sitting", "choice").is_first_distinct()
    hits = trials.select("subject", "sitting", "choice", "success").filter(col("success") == 1)
    paid_twice = hits.filter(chosen_before)["subject"].unique()
    re_entry = pl.lit(False)
    if len(paid_twice) < trials["subject"].n_unique():  # else the costly search for repeats is spared
        pays_once = ~col("subject").is_in(paid_twice.implode())
        re_entry = pays_once & chosen_before & col("choice").is_not_null()

    free_hit = (col("free") & col("success").eq_missing(1)).cast(pl.Int64)
    trials = trials.with_columns(earlier_hits=free_hit.cum_sum() - free_hit)
    no_hit_yet = col("earlier_hits") == first_of_run("earlier_hits", "block")
    old_choice = col("choice") == blocks["before"].gather(trials["block"])
    kind = (
        pl.when(re_entry)
        .then(pl.lit("re-entry"))
        .when(old_choice & no_hit_yet)
        .then(pl.lit("perseverative"))
        .when(old_choice)
        .then(pl.lit("regressive"))
    )
    return trials.with_columns(error=pl.when(col("success") == 0).then(kind))


def _errors(trials: pl.DataFrame) -> pl.DataFrame:
    unnamed = pl.when(col("choice").is_null()).then(pl.lit("no choice")).otherwise(pl.lit("other"))
    named = pl.when(col("error") != "0").then("error")  # a task's note that is false
    kind = pl.coalesce(named, pl.when(col("success") == 0).then(unnamed))
    counts = trials.select("unit", kind=pl.when("free").then(kind)).group_by("unit", "kind").len()
    counts = counts.with_columns(trials=col("len").sum().over("unit")).drop_nulls("kind")
    return rows(counts, ERRORS, col("len"), col("trials"), col("kind"))
