"""What a fit says about how it read a log."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from polars import col

from distmaze.errors import some_of
from distmaze.fitting.subjects import Subject
from distmaze.trials.places import counted
from distmaze.trials.reading.rewards import check_rewards_are_used
from distmaze.trials.table import is_trial

_FORCED = "forced, which teach"


def how_it_was_read(log: pl.DataFrame, subjects: list[Subject], actions: Sequence[str]) -> list[str]:
    """Sentences that account for every row and reward. A log whose rewards all went unused is refused."""
    used = col("row").is_in(np.unique(np.concatenate([subject.row for subject in subjects])).tolist())
    check_rewards_are_used(log, used)
    log = log.with_columns(reason=_why_not_scored(log, used))
    animals = [subject.name for subject in subjects]
    return [
        f"Read {counted(len(log), 'row')}: {counted(len(animals), 'animal')} ({some_of(animals, 4)}), "
        f"{counted(log['session_index'].n_unique(), 'session')}.",
        _sessions(log, animals[0]),
        _choices(log, subjects, actions),
        _rewards(log, used),
        f"Scored: {sum(int(subject.scored.sum()) for subject in subjects):,} choices. "
        f"Rows not scored: {_by_reason(log) or 'none'}.",
    ]


def _why_not_scored(log: pl.DataFrame, used: pl.Expr) -> pl.Expr:
    """Null for a row that is scored."""

    def marked(name: str) -> pl.Expr:
        return col(name).fill_null(0) != 0 if name in log.columns else pl.lit(False)

    return (
        pl.when(marked("skip"))
        .then(pl.lit("marked to skip"))
        .when(~is_trial(log))
        .then(pl.lit("with no choice"))
        .when(~used)
        .then(pl.lit("with a needed cell empty"))
        .when(marked("forced"))
        .then(pl.lit(_FORCED))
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
    sentence = f"Choices: {some_of([f'{name} {count:,}' for name, count in counts.iter_rows()], 24)}."
    taken = np.unique(np.concatenate([subject.steps.action for subject in subjects]))
    never = [name for number, name in enumerate(actions) if number not in taken]
    if never and "path" not in log.columns:
        sentence += f" Never chosen: {', '.join(never)}; check the coding."
    return sentence


def _rewards(log: pl.DataFrame, used: pl.Expr) -> str:
    sizes = log["reward"].drop_nulls().value_counts().sort("reward")
    paid = some_of([f"{size:g} on {counted(count, 'row')}" for size, count in sizes.head(6).iter_rows()], 5)
    sentence = f"Rewards: {paid}; {log['reward'].sum():,.6g} in all."
    unused = log.filter(~used, col("reward") != 0)
    if len(unused):
        sentence += f" Not used: {unused['reward'].sum():,.6g} of that, on these rows: {_by_reason(unused)}."
    return sentence
