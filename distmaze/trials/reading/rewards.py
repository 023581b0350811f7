"""Checks that a log's rewards are each on the row of the choice that earned them."""

import polars as pl
from polars import col

from distmaze.trials.places import refuse
from distmaze.trials.table import has_acted, is_marked

_MOST_REWARD_SIZES = 6  # that may follow each other, and never fall, without being taken for a running total
_MOST_FREE_REWARDS = 4  # on rows with no choice, that raise no doubt even if they are a session's only rewards


def check_rewards_are_used(log: pl.DataFrame, is_used: pl.Expr) -> None:
    """Refuse a log that has rewards, but none on the rows that are used. With no rewards, punishments stand in."""
    rewarded = log.filter(col("reward") > 0)
    if rewarded.is_empty():
        rewarded = log.filter(col("reward") < 0)
    if rewarded.filter(is_used).is_empty():
        refuse(
            rewarded,
            "this reward is on a row that cannot be used (it has no choice, an empty cell or a mark to skip), and so "
            "is every other reward; put each reward on the row of the choice that earned it",
        )


def check_not_a_log_of_events(log: pl.DataFrame) -> None:
    """Refuse rewards that have rows of their own: all of a session's rewards, or most of the log's."""
    session = ("animal", "session")
    log = log.filter(~is_marked(log, "skip"))
    log = log.with_columns(chose=has_acted(log), rewarded=(col("reward") > 0).fill_null(False))
    is_unearned = col("rewarded") & ~col("chose")
    is_unrewarded_choice = col("chose") & ~col("rewarded")
    # Where they outnumber the choices that could have earned them, they are free rewards for an idle animal.
    could_be_earned = (is_unearned.sum() <= is_unrewarded_choice.sum()).over(session)
    rewards = log.with_columns(on_own_row=is_unearned & could_be_earned).filter("rewarded")

    on_own_row = col("on_own_row")
    are_several = on_own_row.sum() > _MOST_FREE_REWARDS
    all_of_a_session = (are_several & on_own_row.all()).over(session)
    most_of_the_log = are_several & (on_own_row.mean() > 0.5)
    refuse(
        rewards.filter(on_own_row, all_of_a_session | most_of_the_log),
        "this reward is on a row with no choice, as are all of its session's or most of the log's; put each reward on "
        "the row of the choice that earned it. If they were given free, mark their rows in a column 'skip'",
    )


def check_not_a_running_total(trials: pl.DataFrame) -> None:
    """Refuse rewards that never fall and have many sizes, as a feeder's count of pellets does. `trials` are sorted."""
    change = col("reward").diff().over("session_index").round(9)
    changes = trials.select("source", "line", change=change).filter(col("change") != 0)
    sizes = min(trials["reward"].n_unique(), 1 + len(changes))
    if sizes > _MOST_REWARD_SIZES and (changes["change"] > 0).all():
        refuse(
            changes.head(1),
            "the reward only ever rises, by {change:g} here, as a running total does; give each trial its own reward. "
            "If these are the trials' own rewards, list the values under [codes.reward]",
        )
