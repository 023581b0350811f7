"""Fitting a model and scoring it, fold by fold and on all the choices. It is the same for every kind of model.

A job depends only on its arguments, and gives plain data for the journal.
"""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from distmaze.fitting.choices import Animal, FullChoices
from distmaze.fitting.extended_model import ExtendedModel, Interval, State, log_probability_of_chosen
from distmaze.world.task import Task

_MOST_ACTION_COLUMNS = 12
_ROUNDING = 1e-12  # in log probability


class SavedFit(NamedTuple):
    """A model, with the state that one of its fits ended in."""

    model: ExtendedModel
    state: State


class FoldScore(NamedTuple):
    """One animal's figures under the fit that held out one fold. The lists have a sum for each of its phases."""

    state: State
    training_log_likelihood: float
    held_out: list[float]  # the log likelihood of the fold's choices
    # Only a benchmark has the rest.
    gain: list[float]  # in that log likelihood, over the benchmark's base
    gain_squared: list[float]  # summed choice by choice
    columns: dict[str, str]  # for trials.csv, packed, at the fold's steps


class WholeFit(NamedTuple):
    """One animal's figures under the fit to all the choices."""

    state: State
    log_likelihood: float
    monte_carlo_error: float
    parameter_count: int | None
    parameters: dict[str, Sequence[float | None]]  # the fields of each one's Interval
    flags: dict[str, str]
    converged: bool | None
    folds_converged: bool | None
    columns: dict[str, str]  # for trials.csv, packed, at every step

    @property
    def intervals(self) -> dict[str, Interval]:
        """Each fitted parameter's estimate and interval."""
        return as_intervals(self.parameters)


def as_intervals(stored: Mapping[str, Sequence[Any]]) -> dict[str, Interval]:
    """Intervals as they were before the journal made lists of them."""
    return {name: Interval(*fields) for name, fields in stored.items()}


def packed(array: np.ndarray) -> str:
    """An array as text for the journal. It is exact, and several times quicker than a list of numbers."""
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return base64.b64encode(buffer.getvalue()).decode()


def unpacked(text: str) -> np.ndarray:
    """The array that was `packed`."""
    return np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False)


def cross_validate(
    model: ExtendedModel,
    animals: Sequence[Animal],
    tasks: Sequence[Task],
    folds: Sequence[int],
    fits_whole: bool,
    seed: int,
    bases: Sequence[SavedFit] = (),
) -> dict[str, Any]:
    """Fit the model without each of `folds` in turn, and then, if `fits_whole`, to all the choices.

    `bases` are for a benchmark, which does one fold in each job: each animal's best other model without that fold.
    The result has a `FoldScore` for each fold and animal under "folds", and a `WholeFit` for each under "whole".
    """
    choices = FullChoices.of(animals, tasks)
    fold_fits: list[ExtendedModel] = []
    fold_scores = []
    for fold in folds:
        training = choices.holding_out(fold)
        fitted = model.new(seed, restored_bases(bases, training, seed)).fit(training)
        if not fold_fits:
            fitted.check(choices)
        fold_fits.append(fitted)
        fold_scores.append([score._asdict() for score in _fold_scores(fitted, choices, fold)])

    whole_fits = []
    if fits_whole:
        fitted = model.new(seed).fit(choices)
        fitted.refine(choices, fold_fits)
        fitted.check(choices)
        whole_fits = [fit._asdict() for fit in _whole_fits(fitted, choices)]
    return {"folds": fold_scores, "whole": whole_fits}


def restored_bases(bases: Sequence[SavedFit], choices: FullChoices, seed: int) -> list[ExtendedModel]:
    """Each animal's base model, as it was fitted to these choices."""
    return [model.new(seed).restore(choices.of_animal(number), state) for number, (model, state) in enumerate(bases)]


def fit_population(
    model: ExtendedModel, animals: Sequence[Animal], tasks: Sequence[Task], states: Sequence[State], seed: int
) -> dict[str, Any]:
    """Under "animals", each one's hierarchical estimates by name."""
    return {"animals": model.new(seed).fit_population(FullChoices.of(animals, tasks), states)}


def _sums_by_phase(by_row: np.ndarray, choices: FullChoices, animal: int) -> list[float]:
    """For each of one animal's phases, the sum over its rows."""
    own = choices.animal == animal
    phases = len(choices.animals[animal].subject.phase_names)
    return np.bincount(choices.phase[own], by_row[own], phases).tolist()


def _fold_scores(fitted: ExtendedModel, choices: FullChoices, fold: int) -> list[FoldScore]:
    is_held_out = choices.scored & (choices.fold == fold)
    is_training = choices.scored & ~is_held_out
    gains = np.zeros(len(choices))
    columns: list[dict[str, np.ndarray]] = [{} for _ in choices.animals]
    if fitted.role == "benchmark":
        log_probabilities = fitted.log_probabilities(choices)
        logs = log_probability_of_chosen(log_probabilities, choices)
        gains = np.where(is_held_out, logs - _base_log_likelihoods(fitted, choices), 0.0)
        gains[np.abs(gains) < _ROUNDING] = 0  # one that only repeats its base has gained nothing
        columns = _step_columns(fitted, log_probabilities, choices)
    else:
        logs = fitted.log_likelihoods(choices)
    held_out_logs = np.where(is_held_out, logs, 0.0)

    scores = []
    for number, animal in enumerate(choices.animals):
        subject = animal.subject
        own = choices.animal == number
        score = FoldScore(
            state=fitted.state(),
            training_log_likelihood=float(logs[own & is_training].sum()),
            held_out=_sums_by_phase(held_out_logs, choices, number),
            gain=_sums_by_phase(gains, choices, number),
            gain_squared=_sums_by_phase(gains**2, choices, number),
            columns={name: packed(values[subject.fold == fold]) for name, values in columns[number].items()},
        )
        scores.append(score)
    return scores


def _base_log_likelihoods(benchmark: ExtendedModel, choices: FullChoices) -> np.ndarray:
    by_animal = [base.log_probabilities(choices.of_animal(number)) for number, base in enumerate(benchmark.bases)]
    return log_probability_of_chosen(np.vstack(by_animal), choices)


def _whole_fits(fitted: ExtendedModel, choices: FullChoices) -> list[WholeFit]:
    logs = fitted.log_likelihoods(choices)
    error = fitted.monte_carlo_error(choices)
    columns = _step_columns(fitted, fitted.log_probabilities(choices), choices)
    return [
        WholeFit(
            state=fitted.state(),
            log_likelihood=float(logs[choices.scored & (choices.animal == number)].sum()),
            monte_carlo_error=error,
            parameter_count=fitted.parameter_count,
            parameters=dict(fitted.intervals()),
            flags=fitted.flags(),
            converged=fitted.converged,
            folds_converged=fitted.folds_converged,
            columns={name: packed(values) for name, values in columns[number].items()},
        )
        for number in range(len(choices.animals))
    ]


def _step_columns(
    fitted: ExtendedModel, log_probabilities: np.ndarray, choices: FullChoices
) -> list[dict[str, np.ndarray]]:
    """For each animal, at each step: the probability of the action taken, those of the actions, and the signals."""
    taken = [animal.subject.steps.action for animal in choices.animals]
    probabilities = choices.at_every_step(np.exp(log_probabilities))
    columns = {"chance": probabilities[np.arange(len(probabilities)), np.concatenate(taken)]}
    for number, action in enumerate(choices.tasks[0].actions[:_MOST_ACTION_COLUMNS]):
        columns[f"chance_{action}"] = probabilities[:, number]
    columns.update(fitted.step_signals(choices))

    by_animal = []
    start = 0
    for own in taken:
        by_animal.append({name: values[start : start + len(own)] for name, values in columns.items()})
        start += len(own)
    return by_animal
