"""From finished jobs to a fit's tables."""

import math
from typing import Any

import numpy as np
import polars as pl
from polars import col

from distmaze.fitting.cross_validation import WholeFit, as_intervals, unpacked
from distmaze.fitting.extended_model import ExtendedModel
from distmaze.fitting.jobs import AnimalFit, FitJobs
from distmaze.fitting.plan import Plan
from distmaze.fitting.predictive import behaviour_table
from distmaze.fitting.rankings import Rankings
from distmaze.fitting.results import measures_of
from distmaze.fitting.subjects import Subject
from distmaze.fitting.tasks import is_of_a_study
from distmaze.trials.summary import Measures

Frames = dict[str, pl.DataFrame]
Row = dict[str, Any]

_NAMES = (
    "fits", "models", "rankings", "parameters", "fixed", "differences", "trials", "behaviour", "recovered", "recovery",
    "confusion",
)  # fmt: skip
_FITS = {
    "animal": pl.String,
    "group": pl.String,
    "model": pl.String,
    "parameters": pl.Int64,
    "choices": pl.Int64,
    "chance": pl.Float64,
    "log_likelihood": pl.Float64,
    "held_out_log_likelihood": pl.Float64,
    "aic": pl.Float64,
    "bic": pl.Float64,
    "monte_carlo_error": pl.Float64,
    "starts_agreed": pl.Int8,
    "fold_starts_agreed": pl.Int8,
}
_PARAMETERS = {
    "animal": pl.String,
    "group": pl.String,
    "model": pl.String,
    "parameter": pl.String,
    "estimate": pl.Float64,
    "low": pl.Float64,
    "high": pl.Float64,
    "flag": pl.String,
    "hierarchical": pl.Float64,
    "hierarchical_low": pl.Float64,
    "hierarchical_high": pl.Float64,
}
_FIXED = {"model": pl.String, "parameter": pl.String, "value": pl.Float64}
_RECOVERED = {
    "model": pl.String,
    "parameter": pl.String,
    "true": pl.Float64,
    "estimate": pl.Float64,
    "low": pl.Float64,
    "high": pl.Float64,
}
_CONFUSION = {"simulated": pl.String, "best": pl.String, "share": pl.Float64}


def all_tables(jobs: FitJobs) -> Frames:
    """Every table of a fit whose jobs are done, by the name of its file. Those that it does not have are empty."""
    frames = dict.fromkeys(_NAMES, pl.DataFrame())
    frames["fixed"] = _fixed(jobs.plan)
    if jobs.plan.log is not None:
        frames |= _of_fits(jobs)
    if jobs.plan.file.recover:
        frames |= _of_recovery(jobs)
    return frames


def _of_fits(jobs: FitJobs) -> Frames:
    fits = _fits(jobs)
    rankings = Rankings(jobs, fits)
    parameters = _parameters(jobs)
    return {
        "fits": fits,
        "models": rankings.over_all(),
        "rankings": rankings.by_group(),
        "parameters": parameters,
        "differences": _differences(parameters, is_of_a_study(jobs.plan.tasks)),
        "trials": _trials(jobs),
        "behaviour": Measures(behaviour_table(jobs)).each,
    }


def _fixed(plan: Plan) -> pl.DataFrame:
    """Each model's parameters that are not fitted, whether they were set or derived."""
    rows = []
    for model in plan.models:
        for name, value in model.fixed_values().items():
            rows.append({"model": model.label, "parameter": name, "value": value})
    return pl.DataFrame(rows, _FIXED)


def _fits(jobs: FitJobs) -> pl.DataFrame:
    """A row for each animal and model, with a column for each parameter."""
    subjects = jobs.plan.subjects
    all_choices = sum(int(subject.scored.sum()) for subject in subjects)
    rows = []
    parameter_columns: dict[str, Any] = {}
    for number, subject in enumerate(subjects):
        choices = int(subject.scored.sum())
        chance = -np.log(subject.offers[subject.scored]).sum()
        for model in jobs.plan.models:
            fit = jobs.fits(model)[number]
            row = {
                "animal": subject.name,
                "group": subject.group,
                "model": model.label,
                "choices": choices,
                "chance": chance,
                "held_out_log_likelihood": fit.held_out_log_likelihood,
            }
            if fit.whole:
                values = _parameter_values(model, fit.whole)
                parameter_columns |= dict.fromkeys(values, pl.Float64)
                row |= values
                row |= _at_maximum(fit.whole, choices, all_choices if model.pooled else choices)
            rows.append(row)
    return pl.DataFrame(rows, _FITS | parameter_columns)


def _at_maximum(fit: WholeFit, own_choices: int, fitted_choices: int) -> Row:
    """A pooled model's penalty is divided among the animals by their choices, so that their AICs and BICs add up."""
    row: Row = {
        "parameters": fit.parameter_count,
        "log_likelihood": fit.log_likelihood,
        "monte_carlo_error": fit.monte_carlo_error,
        "starts_agreed": None if fit.converged is None else int(fit.converged),
        "fold_starts_agreed": None if fit.folds_converged is None else int(fit.folds_converged),
    }
    if fit.parameter_count is not None:
        own_parameters = fit.parameter_count * own_choices / fitted_choices
        row["aic"] = 2 * own_parameters - 2 * fit.log_likelihood
        row["bic"] = own_parameters * math.log(fitted_choices) - 2 * fit.log_likelihood
    return row


def _parameter_values(model: ExtendedModel, fit: WholeFit) -> Row:
    """By the name of their columns in fits.csv, where some names are taken."""
    values = {name: interval.estimate for name, interval in fit.intervals.items()} | dict(model.inert)
    return {f"parameter_{name}" if name in _FITS else name: value for name, value in values.items()}


def _parameters(jobs: FitJobs) -> pl.DataFrame:
    """A row for each animal, model and fitted parameter. A pooled model has no estimates of an animal's own."""
    rows = []
    for model in jobs.plan.competitors:
        if model.pooled:
            continue
        by_animal = zip(jobs.plan.subjects, jobs.fits(model), jobs.hierarchical(model), strict=True)
        for subject, fit, hierarchical in by_animal:
            assert fit.whole
            for name, interval in fit.whole.intervals.items():
                row: Row = {"animal": subject.name, "group": subject.group, "model": model.label, "parameter": name}
                row |= interval._asdict()
                row["flag"] = fit.whole.flags.get(name, "")
                if name in hierarchical:
                    row["hierarchical"] = hierarchical[name].estimate
                    row["hierarchical_low"] = hierarchical[name].low
                    row["hierarchical_high"] = hierarchical[name].high
                rows.append(row)
    return pl.DataFrame(rows, _PARAMETERS)


def _differences(parameters: pl.DataFrame, of_a_study: bool) -> pl.DataFrame:
    """Between groups, in each animal's own estimates."""
    if parameters["group"].n_unique() < 2:
        return pl.DataFrame()
    # The prefix keeps a parameter from being taken for a measure of the same name, which has rules of its own.
    measure = pl.format("parameter {}", "parameter")
    values = parameters.select("group", "animal", phase="model", measure=measure, level=pl.lit(""), value="estimate")
    differences = measures_of(values, of_a_study).differences
    differences = differences.drop("level").rename({"phase": "model", "measure": "parameter"})
    return differences.with_columns(col("parameter").str.strip_prefix("parameter "))


def _trials(jobs: FitJobs) -> pl.DataFrame:
    """Row for row with the log."""
    plan = jobs.plan
    assert plan.log is not None
    parts = []
    for number, subject in enumerate(plan.subjects):
        by_model = {model.label: _step_columns(subject, jobs.fits(model)[number]) for model in plan.models}
        parts.append(_by_trial(subject, by_model))
    given = plan.log.select("row", "source", "line", "animal", "session", "choice", "reward")
    trials = given.join(pl.concat(parts, how="diagonal"), "row", "left")
    return trials.with_columns(col("scored").fill_null(0)).sort("row").drop("row")


def _step_columns(subject: Subject, fit: AnimalFit) -> dict[str, np.ndarray]:
    """A model's probabilities and signals at each step. A benchmark's are from the fit that held that step out."""
    if fit.whole:
        return {name: unpacked(values) for name, values in fit.whole.columns.items()}
    columns: dict[str, np.ndarray] = {}
    for fold, score in enumerate(fit.folds):
        for name, values in score.columns.items():
            column = columns.setdefault(name, np.full(len(subject.fold), np.nan))
            column[subject.fold == fold] = unpacked(values)
    return columns


def _by_trial(subject: Subject, by_model: dict[str, dict[str, np.ndarray]]) -> pl.DataFrame:
    """A trial's `chance` is the product over its steps, and its `td_error` is the last that it has.

    Every other column is taken at the trial's first decision, or at its first step if it has none.
    """
    steps = np.arange(len(subject.row))
    first_step = np.flatnonzero(np.diff(subject.row.astype(int), prepend=-1))
    first_decision = np.minimum.reduceat(np.where(subject.free, steps, len(steps)), first_step)
    at_choice = np.where(first_decision < len(steps), first_decision, first_step)

    is_scored = np.logical_or.reduceat(subject.scored, first_step)
    columns = {"row": subject.row[first_step], "scored": is_scored.astype(int)}
    for model, step_columns in by_model.items():
        for name, values in step_columns.items():
            is_known = ~np.isnan(values)
            if not is_known.any():
                continue
            if name == "chance":
                by_trial = np.multiply.reduceat(values, first_step)
            elif name == "td_error":
                last_known = np.maximum.reduceat(np.where(is_known, steps, -1), first_step)
                by_trial = values[np.maximum(last_known, first_step)]
            else:
                by_trial = values[at_choice]
            columns[f"{model}_{name}"] = by_trial
    return pl.DataFrame(columns)


def _of_recovery(jobs: FitJobs) -> Frames:
    """The tables of parameter and model recovery."""
    models = jobs.recovered_models()
    recovered_rows = []
    confusion_rows = []
    for model in models:
        results = jobs.recoveries(model)
        wins = np.bincount([result.best for result in results], minlength=len(models))
        for other, count in zip(models, wins.tolist(), strict=True):
            confusion_rows.append({"simulated": model.label, "best": other.label, "share": count / len(results)})

        for name in results[0].true:
            for result in results:
                interval = as_intervals(result.estimates).get(name)
                if interval and name in result.true:
                    row = {"model": model.label, "parameter": name, "true": result.true[name]}
                    recovered_rows.append(row | interval._asdict())

    recovered = pl.DataFrame(recovered_rows, _RECOVERED)
    recovery = recovered.group_by("model", "parameter", maintain_order=True).agg(
        correlation=pl.corr("true", "estimate", method="spearman"),
        error=(col("estimate") - col("true")).abs().median(),
        coverage=col("true").is_between(col("low") - 1e-9, col("high") + 1e-9).mean(),
    )
    return {"recovered": recovered, "recovery": recovery, "confusion": pl.DataFrame(confusion_rows, _CONFUSION)}
