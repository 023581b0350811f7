"""Whether an animal repeats its choice, by what followed it."""

from collections.abc import Iterator

import polars as pl
from polars import col

from distmaze.trials.measures.averaging import mean, rows
from distmaze.trials.measures.names import STAYING
from distmaze.trials.measures.transitions import common_and_rare


def staying(trials: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Staying is read from the next trial of the session, and only if that one is free."""
    same_session = col("sitting").shift(-1) == col("sitting")
    adjacent = col("trial").shift(-1) == col("trial") + 1
    repeats = col("choice").shift(-1) == col("choice")
    trials = trials.with_columns(
        stays=pl.when(same_session & adjacent & col("free").shift(-1)).then(repeats), won=col("reward") > 0
    )
    yield mean(trials, "win-stay", pl.when("won").then("stays"))
    yield mean(trials, "lose-shift", pl.when(~col("won")).then(~col("stays")))
    if "outcome" in trials.columns:
        yield from _by_transition(trials.select("unit", "choice", "outcome", "won", "stays"))


def _by_transition(trials: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Staying by reward and by transition, and the two effects that tell model-free from model-based choice."""
    transitions = common_and_rare(trials)
    trials = trials.drop_nulls().join(transitions, ["unit", "choice", "outcome"])
    cells = trials.group_by("unit", "won", "common").agg(col("stays").mean(), trials=pl.len())

    reward = pl.when("won").then(pl.lit("rewarded")).otherwise(pl.lit("unrewarded"))
    transition = pl.when("common").then(pl.lit("common")).otherwise(pl.lit("rare"))
    yield rows(cells, STAYING, col("stays"), col("trials"), pl.format("{}, {}", reward, transition))

    complete = cells.filter(pl.len().over("unit") == 4).sort("unit", "won", "common")
    reward_sign = pl.when("won").then(1).otherwise(-1)
    transition_sign = pl.when("common").then(1).otherwise(-1)
    for measure, sign in (("reward effect", reward_sign), ("reward x transition", reward_sign * transition_sign)):
        effects = complete.group_by("unit").agg(col("trials").sum(), effect=(sign * col("stays")).sum() / 2)
        yield rows(effects, measure, col("effect"), col("trials"))
