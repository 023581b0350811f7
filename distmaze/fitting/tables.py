"""From finished jobs to a fit's tables."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from polars import col

from distmaze.fitting.likelihood import Likelihood
from distmaze.fitting.models import Model
from distmaze.fitting.plan import Done, Plan
from distmaze.fitting.predictive import behaviour_table
from distmaze.fitting.rankings import Rankings
from distmaze.fitting.replay import Replayed
from distmaze.fitting.results import measures_of
from distmaze.fitting.subjects import Subject
from distmaze.fitting.tasks import is_of_a_study
from distmaze.trials.summary import Measures

Frames = dict[str, pl.DataFrame]
NAMES = (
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
    **dict.fromkeys(("animal", "group", "model", "parameter"), pl.String),
    **dict.fromkeys(("estimate", "low", "high"), pl.Float64),
    "flag": pl.String,
    **dict.fromkeys(("hierarchical", "hierarchical_low", "hierarchical_high"), pl.Float64),
}
_RECOVERED = {"model": pl.String, "parameter": pl.String} | dict.fromkeys(
    ("true", "estimate", "low", "high"), pl.Float64
)
_MOST_CHANCE_COLUMNS = 12
_LOOSE = 0.6  # the share of its range past which an interval does not pin a parameter down


def of_fits(plan: Plan, done: Done) -> Frames:
    """The tables of a fit that has a log."""
    network, given = _network_chances(plan, done)
    network_logs = [_log_chances(*parts) for parts in zip(plan.subjects, network, given, strict=False)]
    fits = _fits(plan, done, network_logs)
    rankings = Rankings(plan, done, fits, network_logs)
    models = rankings.over_all()
    parameters = pl.DataFrame(list(_parameters(plan, done)), _PARAMETERS)
    return {
        "fits": fits,
        "models": models,
        "rankings": rankings.by_group(),
        "parameters": parameters,
        "differences": _differences(parameters, is_of_a_study(plan.tasks)),
        "trials": _trials(plan, done, network),
        "behaviour": Measures(behaviour_table(plan, done, models["model"].to_list())).each,
    }


def fixed_parameters(plan: Plan) -> pl.DataFrame:
    """Each model's parameters that are not fitted, whether they were set or derived."""
    rows = [(model.name, name, value) for model in plan.models for name, value in model.fixed_values().items()]
    return pl.DataFrame(rows, {"model": pl.String, "parameter": pl.String, "value": pl.Float64}, orient="row")


def _network_chances(plan: Plan, done: Done) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """For each animal: [steps, actions] the network's chances, and [steps] the chance of the action that it was given.

    Each step's are from the network that did not train on it.
    """
    if not plan.recurrent_name:
        return [], []
    folds = np.concatenate([subject.fold for subject in plan.subjects])
    chances, given = np.zeros((len(folds), len(plan.actions))), np.zeros(len(folds))
    for fold, key in enumerate(plan.recurrent_jobs(done)):
        chances[folds == fold] = np.reshape(done[key]["chances"], (-1, len(plan.actions)))
        given[folds == fold] = done[key]["given"]
    cuts = np.cumsum([len(subject.fold) for subject in plan.subjects])[:-1]
    return np.split(chances, cuts), np.split(given, cuts)


def _log_chances(subject: Subject, network: np.ndarray, given: np.ndarray) -> np.ndarray:
    """[2, scored choices] under the network, and under the readable model that it was given."""
    scored = subject.scored
    return np.log(np.array([network[scored, subject.steps.action[scored]], given[scored]]).clip(1e-300))


def _fits(plan: Plan, done: Done, network_logs: list[np.ndarray]) -> pl.DataFrame:
    rows, estimates = [], dict[str, Any]()
    for number, subject in enumerate(plan.subjects):
        choices = int(subject.scored.sum())
        chance = -np.log(subject.offers[subject.scored]).sum()
        animal = {"animal": subject.name, "group": subject.group, "choices": choices, "chance": chance}
        for model in plan.models:
            found, size = plan.fitted(done, model, number), len(model.free)
            row = animal | {
                "model": model.name,
                "parameters": size,
                "log_likelihood": found["log_likelihood"],
                "held_out_log_likelihood": sum(found["held_out"]),
                "aic": 2 * size - 2 * found["log_likelihood"],
                "bic": size * np.log(choices) - 2 * found["log_likelihood"],
                "monte_carlo_error": found["monte_carlo_error"],
                "starts_agreed": int(found["agreed"]),
                "fold_starts_agreed": int(found["folds_agreed"]),
            }
            values = model.named(np.array(found["values"]))
            for name in (*model.free, *model.inert):
                column = f"parameter_{name}" if name in _FITS else name
                row[column], estimates[column] = values[name], pl.Float64
            rows.append(row)
        if network_logs:
            rows.append(
                animal | {"model": plan.recurrent_name, "held_out_log_likelihood": network_logs[number][0].sum()}
            )
    return pl.DataFrame(rows, _FITS | estimates)


def _parameters(plan: Plan, done: Done) -> Iterator[dict[str, Any]]:
    for model in plan.models:
        pooled = plan.hierarchical(done, model)
        for number, subject in enumerate(plan.subjects):
            found = plan.fitted(done, model, number)
            for place, name in enumerate(model.free):
                low, high = found["intervals"][place]
                row: dict[str, Any] = {"animal": subject.name, "group": subject.group, "model": model.name}
                row |= {"parameter": name, "estimate": found["values"][place], "low": low, "high": high}
                row["flag"] = _flag(model, found, place)
                if pooled:
                    row |= zip(
                        ("hierarchical", "hierarchical_low", "hierarchical_high"), pooled[number][place], strict=True
                    )
                yield row


def _flag(model: Model, found: dict[str, Any], place: int) -> str:
    value, (low, high) = found["values"][place], found["intervals"][place]
    least, most = model.low[place], model.high[place]
    if not found["agreed"]:
        return "starts disagree"
    if high - low > _LOOSE * (most - least):
        return "not pinned down"
    if min(value - least, most - value) < 1e-6 * (most - least):
        return "at its bound"
    return ""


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


def _trials(plan: Plan, done: Done, network: list[np.ndarray]) -> pl.DataFrame:
    """Row for row with the log."""
    assert plan.log is not None
    parts = []
    for number, subject in enumerate(plan.subjects):
        replays = {}
        for model in plan.models:
            values = np.array(plan.fitted(done, model, number)["values"])
            replays[model.name] = Likelihood(model, plan.task_list, subject).replay(values)
        if plan.recurrent_name:
            replays[plan.recurrent_name] = Replayed(network[number], {})
        parts.append(_by_trial(subject, replays, plan.actions))
    given = plan.log.select("row", "source", "line", "animal", "session", "choice", "reward")
    trials = given.join(pl.concat(parts, how="diagonal"), "row", "left")
    return trials.with_columns(col("scored").fill_null(0)).sort("row").drop("row")


def _by_trial(subject: Subject, replays: dict[str, Replayed], actions: tuple[str, ...]) -> pl.DataFrame:
    """Chances and value are at the trial's first free choice; the prediction error is at its last step."""
    steps = np.arange(len(subject.row))
    first = np.flatnonzero(np.diff(subject.row.astype(int), prepend=-1))
    last = np.append(first[1:], len(steps)) - 1
    first_free = np.minimum.reduceat(np.where(subject.free, steps, len(steps)), first)
    at_choice = np.where(first_free < len(steps), first_free, first)

    columns = {"row": subject.row[first], "scored": np.logical_or.reduceat(subject.scored, first).astype(int)}
    for name, (chances, signals) in replays.items():
        columns[f"{name}_chance"] = np.multiply.reduceat(chances[steps, subject.steps.action], first)
        for number, action in enumerate(actions[:_MOST_CHANCE_COLUMNS]):
            columns[f"{name}_chance_{action}"] = chances[at_choice, number]
        for signal, values in signals.items():
            if not np.isnan(values).all():
                columns[f"{name}_{signal}"] = values[at_choice if signal == "value" else last]
    return pl.DataFrame(columns)


def of_recovery(plan: Plan, done: Done) -> Frames:
    """The tables of parameter and model recovery."""
    results, rows, confusion = [done[key] for key in plan.recovery_jobs(done)], [], []
    for number, model in enumerate(plan.models):
        own = results[number * plan.file.recoveries :][: plan.file.recoveries]
        shares = np.bincount([one["best"] for one in own], minlength=len(plan.models)) / len(own)
        confusion += [(model.name, other.name, share) for other, share in zip(plan.models, shares, strict=True)]
        rows += [
            (model.name, name, one["true"][place], one["values"][place], *one["intervals"][place])
            for place, name in enumerate(model.free)
            for one in own
        ]
    recovered = pl.DataFrame(rows, _RECOVERED, orient="row")
    recovery = recovered.group_by("model", "parameter", maintain_order=True).agg(
        correlation=pl.corr("true", "estimate", method="spearman"),
        error=(col("estimate") - col("true")).abs().median(),
        coverage=col("true").is_between(col("low") - 1e-9, col("high") + 1e-9).mean(),
    )
    return {
        "recovered": recovered,
        "recovery": recovery,
        "confusion": pl.DataFrame(confusion, ["simulated", "best", "share"], orient="row"),
    }
