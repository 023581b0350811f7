"""Whether an animal repeats its choice, depending on what followed that choice."""

from collections.abc import Iterator

import polars as pl
from polars import col

from distmaze.trials.measures import names
from distmaze.trials.measures.averaging import mean, rows
from distmaze.trials.measures.transitions import common_and_rare


def staying(trials: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Win-stay and lose-shift, and the two-step measures if there is an `outcome`.

    Staying is read from the next trial of the session, and only if that one is free.
    """
    same_session = col("session_index").shift(-1) == col("session_index")
    is_adjacent = col("trial").shift(-1) == col("trial") + 1
    next_is_free = col("free").shift(-1)
    repeats_choice = col("choice").shift(-1) == col("choice")
    trials = trials.with_columns(
        stays=pl.when(same_session & is_adjacent & next_is_free).then(repeats_choice), won=col("reward") > 0
    )
    yield mean(trials, names.WIN_STAY, pl.when("won").then("stays"))
    yield mean(trials, names.LOSE_SHIFT, pl.when(~col("won")).then(~col("stays")))
    if "outcome" in trials.columns:
        yield from _by_transition(trials.select("phase_index", "choice", "outcome", "won", "stays"))


def _by_transition(trials: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Staying by reward and by transition, and the two effects that tell model-free from model-based choice."""
    transitions = common_and_rare(trials)
    trials = trials.drop_nulls().join(transitions, ["phase_index", "choice", "outcome"])
    conditions = trials.group_by("phase_index", "won", "common").agg(col("stays").mean(), trials=pl.len())

    reward = pl.when("won").then(pl.lit("rewarded")).otherwise(pl.lit("unrewarded"))
    transition = pl.when("common").then(pl.lit("common")).otherwise(pl.lit("rare"))
    yield rows(conditions, names.STAYING, col("stays"), col("trials"), pl.format("{}, {}", reward, transition))

    has_all_four = pl.len().over("phase_index") == 4
    complete = conditions.filter(has_all_four).sort("phase_index", "won", "common")
    reward_sign = pl.when("won").then(1).otherwise(-1)
    transition_sign = pl.when("common").then(1).otherwise(-1)
    contrasts = {"reward effect": reward_sign, "reward x transition": reward_sign * transition_sign}
    for measure, sign in contrasts.items():
        effects = complete.group_by("phase_index").agg(col("trials").sum(), effect=(sign * col("stays")).sum() / 2)
        yield rows(effects, measure, col("effect"), col("trials"))
