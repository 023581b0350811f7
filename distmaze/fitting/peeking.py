"""Detecting a model that looks at the choice that it predicts, or at later ones.

At each of several rows, all that was not yet known is changed. The probabilities up to that row must not move.
The changed rows are made of the animal's own trials, so that they keep the form that a model may rely on.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from distmaze.errors import DistmazeError, at
from distmaze.fitting.choices import Choices, differs_from_previous

_PROBES = 24
_TOLERANCE = 1e-5  # in probability; single precision moves them by less
_IDENTITY = ("animal", "group", "phase", "session", "trial")  # columns that a probe leaves as they are in every row
_KNOWN_BEFOREHAND = (*_IDENTITY, "forced", "learning")  # the columns that a model may read in the present trial
_IN_PROBE = "only in the check for peeking, which replaces the animal's later trials with others of its own"


def check_for_peeking(log_probabilities: Callable[[Choices], np.ndarray], choices: Choices, seed: int) -> None:
    """Raise an error if the probabilities at some row depend on its own result or on a later row."""
    original = np.exp(log_probabilities(choices))

    def first_moved(other: Choices, last_row: int) -> int | None:
        change = np.abs(np.exp(log_probabilities(other)[: last_row + 1]) - original[: last_row + 1])
        moved = np.flatnonzero(change.max(axis=1) > _TOLERANCE)
        return int(moved[0]) if len(moved) else None

    if first_moved(choices, len(choices)) is not None:
        raise DistmazeError(
            "`log_probabilities` gives different results for the same choices. It must not change the model, and "
            "must draw any random numbers from a new generator, seeded with self.seed"
        )

    random = np.random.default_rng(seed)
    for row in random.permutation(np.flatnonzero(choices.scored))[:_PROBES].tolist():
        altered = _with_other_future(choices, row, random)
        with at(_IN_PROBE):
            moved = first_moved(altered, row)
        if moved is not None:
            raise DistmazeError(
                f"its probabilities at {describe_row(choices, moved)} depend on that choice, its result or later "
                "trials, which the animal could not know. In `log_probabilities`, use only earlier rows, as "
                "choices.history(lags) does, and compute any means or scales in `fit`. In choices.table, use only "
                f"earlier trials, except for the columns {', '.join(_KNOWN_BEFOREHAND)}"
            )


def describe_row(choices: Choices, row: int) -> str:
    """The trial of a decision, for messages."""
    cells = choices.table.row(row, named=True)
    return f"trial {cells['trial']} of session {cells['session']} of {cells['animal']}"


def _with_other_future(choices: Choices, row: int, random: np.random.Generator) -> Choices:
    """The same choices up to `row`. There another action is chosen, and the trial ends as one with that action did.

    Each of the animal's later trials is replaced by a random one. The number of rows changes only if trials differ
    in theirs.
    """
    trial = choices.starts_trial.cumsum() - 1
    first_rows = np.flatnonzero(choices.starts_trial)
    row_counts = np.bincount(trial)
    is_own = choices.animal[first_rows] == choices.animal[row]
    is_whole = ~np.roll(choices.starts_session[first_rows], -1)  # a session's last trial may have been cut short

    on_offer = np.flatnonzero(choices.offered[row])
    action = random.choice(on_offer[on_offer != choices.action[row]])
    is_same_observation = choices.observation == choices.observation[row]
    donor = random.choice(_best_matches(is_own[trial], is_same_observation, choices.action == action, is_whole[trial]))
    rest_of_trial = np.flatnonzero(trial == trial[donor])
    rest_of_trial = rest_of_trial[rest_of_trial > donor]

    later_trials = np.arange(trial[row] + 1, len(first_rows))
    drawn = random.choice(_best_matches(is_own, is_whole), len(later_trials))
    replacements = np.where(is_own[later_trials], drawn, later_trials)
    counts = row_counts[replacements]
    place_in_trial = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    later_rows = np.repeat(first_rows[replacements], counts) + place_in_trial

    # For each new row: the row that it copies, and the trial in whose place it stands.
    source = np.concatenate([np.arange(row + 1), rest_of_trial, later_rows])
    new_trial = np.concatenate([trial[: row + 1], np.full(len(rest_of_trial), trial[row]), later_trials.repeat(counts)])
    replaced = first_rows[new_trial]

    # Every row of a trial holds that whole trial in `table`, so the probed trial's earlier rows change too.
    is_probed_trial = new_trial == trial[row]
    table = choices.table[np.where(is_probed_trial, donor, source)]
    table = _with_columns_from(table, choices.table[np.where(is_probed_trial, row, source)], _KNOWN_BEFOREHAND)
    table = _with_columns_from(table, choices.table[replaced], _IDENTITY)

    starts_trial = differs_from_previous(new_trial)
    starts_session = starts_trial & choices.starts_session[replaced]
    altered = replace(choices.take(source), table=table, starts_trial=starts_trial, starts_session=starts_session)
    altered.action[row] = action
    altered.reward[row] = choices.reward[donor]
    return altered


def _best_matches(required: np.ndarray, *preferred: np.ndarray) -> np.ndarray:
    """The indices that meet `required`, and each of the `preferred` conditions in turn if any of them do."""
    matches = required
    for condition in preferred:
        if (matches & condition).any():
            matches = matches & condition
    return np.flatnonzero(matches)


def _with_columns_from(table: pl.DataFrame, other: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    return table.with_columns(other[name] for name in names if name in other.columns)
