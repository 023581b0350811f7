"""The tables that are made from the groups of a study: results, failures, curves and the ranking."""

from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import Any

import numpy as np
import polars as pl

from distmaze.studies.group_result import REWARD_AFTER_LEARNING, REWARD_WHILE_LEARNING, GroupResult
from distmaze.studies.statistics import interquartile_mean, probability_of_improvement

_MOST_COMPARED = 12

Ranked = Mapping[str, Sequence[GroupResult]]  # each task's groups, best first


def results(groups: Sequence[GroupResult], criterion: float) -> pl.DataFrame:
    """A row for each finished member."""
    rows = []
    for group in _with_members(groups):
        scores = group.score(group.final(REWARD_AFTER_LEARNING))
        for member, score, steps in zip(group.members, scores, group.steps_to(criterion), strict=True):
            derived = {"score": score, "steps_to_criterion": steps}
            rows.append(group.names | {"seed": member["seed"]} | member["result"] | derived)
    return from_rows(rows)


def failures(groups: Sequence[GroupResult]) -> pl.DataFrame:
    """A row for each member that ended in an error."""
    rows = [
        {"task": group.task, "agent": group.label, "seed": member["seed"], "error": member["error"]}
        for group in groups
        for member in group.failed
    ]
    return from_rows(rows)


def curves(groups: Sequence[GroupResult]) -> pl.DataFrame:
    """A row for each point of each member's learning curve."""
    groups = _with_members(groups)
    if not groups:
        return pl.DataFrame()
    parts = []
    for group in groups:
        points = group.curves["steps"].shape[1]
        seeds = np.repeat(group.seeds, points)
        values = {name: array.ravel() for name, array in group.curves.items() if name != "reward"}
        parts.append(pl.DataFrame({"seed": seeds} | values))
    numbers = pl.concat(parts, how="diagonal_relaxed")

    group_of_row = np.repeat(np.arange(len(groups)), [len(part) for part in parts])
    names = from_rows([group.names for group in groups])[group_of_row]
    return names.hstack(numbers)


def rank(groups: Sequence[GroupResult], criterion: float) -> dict[str, list[GroupResult]]:
    """Each task's groups, best first. Groups that predict come last, and a tie goes to the quickest learner."""

    def order(group: GroupResult) -> tuple[float, ...]:
        merit = interquartile_mean(group.merit).value
        rounded_merit = float(f"{merit:.9g}")  # so that rounding error breaks no tie
        steps = np.nan_to_num(np.median(group.steps_to(criterion)))
        return group.predicts, -rounded_merit, steps

    by_task: dict[str, list[GroupResult]] = {}
    for group in _with_members(groups):
        by_task.setdefault(group.task, []).append(group)
    return {task: sorted(of_task, key=order) for task, of_task in by_task.items()}


def ranking(ranked: Ranked, criterion: float) -> pl.DataFrame:
    """A row for each group, with interquartile means over its members and their 95% intervals."""
    return from_rows([_ranking_row(group, criterion) for groups in ranked.values() for group in groups])


def improvement(ranked: Ranked) -> pl.DataFrame:
    """For each ordered pair of a task's best groups, the probability that a member of the first ends better."""
    rows = []
    for task, groups in ranked.items():
        for ours, theirs in permutations(groups[:_MOST_COMPARED], 2):
            if ours.predicts != theirs.predicts:
                continue
            estimate = probability_of_improvement(ours.merit, theirs.merit)
            names = {"task": task, "agent": ours.label, "over": theirs.label}
            rows.append(names | {"probability": estimate.value, "low": estimate.low, "high": estimate.high})
    return from_rows(rows)


def _ranking_row(group: GroupResult, criterion: float) -> dict[str, Any]:
    row = group.names | {
        "label": group.label,
        "kind": "tabular" if group.is_tabular else "a3c",
        "seeds": len(group.members),
        "failed": len(group.failed),
        "budget": group.budget,
        "steps": float(group.final("steps").mean()),
    }
    if group.predicts:
        return row | _mean_and_interval("rms_error", group.final("rms_error"))

    rewards = group.final(REWARD_AFTER_LEARNING)
    scores = group.score(rewards)
    steps = group.steps_to(criterion)
    row |= _mean_and_interval("reward", rewards)
    row |= _mean_and_interval("score", scores)
    for column in ("behaviour_reward", REWARD_WHILE_LEARNING, "episode_length"):
        row[column] = interquartile_mean(group.final(column)).value
    return row | {
        "optimal_length": group.references.optimal_length,
        "floor": group.references.floor,
        "ceiling": group.references.ceiling,
        "worst_score": float(scores.min()),
        "ended_short": int((scores < criterion).sum()),
        "reached": int(np.isfinite(steps).sum()),
        "steps_to_criterion": float(np.median(steps)),
    }


def _mean_and_interval(name: str, values: np.ndarray) -> dict[str, float]:
    estimate = interquartile_mean(values)
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def _with_members(groups: Sequence[GroupResult]) -> list[GroupResult]:
    return [group for group in groups if group.members]


def from_rows(rows: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """A frame with a column for every key that any row has. Each value stays a number, a truth value or text."""
    names = dict.fromkeys(name for row in rows for name in row)
    return pl.DataFrame([_column(name, [row.get(name) for row in rows]) for name in names])


def _column(name: str, values: list[Any]) -> pl.Series:
    """A grid may mix kinds of value, as in [0.1, "1/k"]. Polars would convert them all to one kind."""
    kinds = {type(value) if isinstance(value, str | bool) else float for value in values if value is not None}
    if len(kinds) > 1:
        return pl.Series(name, values, pl.Object)
    return pl.Series(name, values, strict=False)
