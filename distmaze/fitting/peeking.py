"""Detecting a model that looks at the choice that it predicts, or at later ones.

At each of several rows, that choice and all later ones are changed. The probabilities up to that row must not move.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from distmaze.errors import DistmazeError
from distmaze.fitting.choices import Choices

_PROBES = 24
_TOLERANCE = 1e-5  # in probability; single precision moves them by less
_IDENTITY = ("animal", "group", "phase", "session", "trial")  # columns that a probe leaves as they are
_RESULTS = ("choice", "reward", "outcome", "correct", "error", "steps", "path", "stopped_at")  # known only afterwards


def check_for_peeking(log_probabilities: Callable[[Choices], np.ndarray], choices: Choices, seed: int) -> None:
    """Raise an error if the probabilities at some row depend on its own result or on a later row."""
    original = np.exp(log_probabilities(choices))

    def first_moved(other: Choices, last_row: int) -> int | None:
        change = np.abs(np.exp(log_probabilities(other)) - original)[: last_row + 1]
        moved = np.flatnonzero(change.max(axis=1) > _TOLERANCE)
        return int(moved[0]) if len(moved) else None

    if first_moved(choices, len(choices)) is not None:
        raise DistmazeError(
            "`log_probabilities` gives different results for the same choices. It must not change the model, and "
            "must draw any random numbers from a new generator, seeded with self.seed"
        )

    random = np.random.default_rng(seed)
    for row in random.permutation(np.flatnonzero(choices.scored))[:_PROBES].tolist():
        altered = _with_other_result(_with_later_rows_redrawn(choices, row, random), choices, row, random)
        moved = first_moved(altered, row)
        if moved is not None:
            raise DistmazeError(
                f"its probabilities at {describe_row(choices, moved)} depend on that choice, its result or later "
                "trials, which the animal could not know. In `log_probabilities`, use only earlier rows, as "
                "choices.history(lags) does, and compute any means or scales in `fit`"
            )


def describe_row(choices: Choices, row: int) -> str:
    """The trial of a decision, for messages."""
    cells = choices.table.row(row, named=True)
    return f"trial {cells['trial']} of session {cells['session']} of {cells['animal']}"


def _with_later_rows_redrawn(choices: Choices, row: int, random: np.random.Generator) -> Choices:
    """Each of the animal's later rows is replaced by a random one of its rows.

    Observations are replaced too, since the next one often shows what was chosen.
    """
    own_rows = np.flatnonzero(choices.animal == choices.animal[row])
    later = own_rows[own_rows > row]
    source = np.arange(len(choices))
    source[later] = random.choice(own_rows, len(later))
    redrawn = choices.take(source)
    table = redrawn.table.with_columns(choices.table[name] for name in _IDENTITY if name in choices.table.columns)
    return replace(redrawn, table=table, starts_session=choices.starts_session)


def _with_other_result(altered: Choices, choices: Choices, row: int, random: np.random.Generator) -> Choices:
    """At `row` another action is chosen, with the results of a trial on which the animal did choose it."""
    others = np.flatnonzero(choices.offered[row])
    action = random.choice(others[others != choices.action[row]])
    donors = np.flatnonzero(choices.action == action)
    donor = int(random.choice(donors) if len(donors) else random.integers(len(choices)))
    altered.action[row] = action
    altered.reward[row] = choices.reward[donor]

    # At a trial's later decisions, the log's choice and outcome are already in the past.
    trials = choices.table.select("animal", "session", "trial")
    if row > 0 and trials.row(row) == trials.row(row - 1):
        return altered
    is_probed = pl.int_range(pl.len()) == row
    results = [
        pl.when(is_probed).then(pl.lit(choices.table[name].gather([donor]))).otherwise(name).alias(name)
        for name in _RESULTS
        if name in choices.table.columns
    ]
    return replace(altered, table=altered.table.with_columns(results))
