"""What a fit says about how it read a log."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from polars import col

from distmaze.errors import some_of
from distmaze.fitting.subjects import Subject
from distmaze.trials.places import counted
from distmaze.trials.reading.rewards import check_rewards_are_used
from distmaze.trials.table import has_acted, is_marked


def how_it_was_read(log: pl.DataFrame, subjects: list[Subject], actions: Sequence[str]) -> list[str]:
    """Sentences that account for every row and reward. A log whose rewards all went unused is refused."""
    used_rows = np.unique(np.concatenate([subject.row for subject in subjects]))
    is_used = col("row").is_in(used_rows.tolist())
    check_rewards_are_used(log, is_used)
    log = log.with_columns(reason=_why_not_scored(log, is_used))

    animals = [subject.name for subject in subjects]
    sessions = log["session_index"].n_unique()
    scored = sum(int(subject.scored.sum()) for subject in subjects)
    return [
        f"Read {counted(len(log), 'row')}: {counted(len(animals), 'animal')} ({some_of(animals, 4)}), "
        f"{counted(sessions, 'session')}.",
        _sessions(log, animals[0]),
        _choices(log, subjects, actions),
        _rewards(log, is_used),
        f"Scored: {scored:,} choices. Rows not scored: {_by_reason(log) or 'none'}.",
    ]


def _why_not_scored(log: pl.DataFrame, is_used: pl.Expr) -> pl.Expr:
    """Null for a row that is scored."""
    return (
        pl.when(is_marked(log, "skip"))
        .then(pl.lit("marked to skip"))
        .when(~has_acted(log))
        .then(pl.lit("with no choice"))
        .when(~is_used)
        .then(pl.lit("with a needed cell empty"))
        .when(is_marked(log, "forced"))
        .then(pl.lit("forced (the models still learn from these)"))
    )


def _by_reason(rows: pl.DataFrame) -> str:
    counts = rows["reason"].drop_nulls().value_counts().sort("reason", descending=True)
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.iter_rows())


def _sessions(log: pl.DataFrame, animal: str) -> str:
    names = log.filter(col("animal") == animal)["session"].unique(maintain_order=True).to_list()
    shown = names if len(names) < 6 else [*names[:3], "...", names[-1]]
    return f"{animal}'s sessions, in order: {', '.join(shown)}."


def _choices(log: pl.DataFrame, subjects: list[Subject], actions: Sequence[str]) -> str:
    counts = log["choice"].drop_nulls().str.to_lowercase().value_counts().sort("choice")
    tallies = [f"{name} {count:,}" for name, count in counts.iter_rows()]
    sentence = f"Choices: {some_of(tallies, 24)}."
    taken = np.unique(np.concatenate([subject.steps.action for subject in subjects]))
    never = [name for number, name in enumerate(actions) if number not in taken]
    if never and "path" not in log.columns:
        sentence += f" Never chosen: {', '.join(never)}; check the coding."
    return sentence


def _rewards(log: pl.DataFrame, is_used: pl.Expr) -> str:
    sizes = log["reward"].drop_nulls().value_counts().sort("reward")
    paid = some_of([f"{size:g} on {counted(count, 'row')}" for size, count in sizes.head(6).iter_rows()], 5)
    sentence = f"Rewards: {paid}; {log['reward'].sum():,.6g} in all."
    unused = log.filter(~is_used, col("reward") != 0)
    if len(unused):
        sentence += f" Not used: {unused['reward'].sum():,.6g} of that, on these rows: {_by_reason(unused)}."
    return sentence
