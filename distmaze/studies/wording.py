"""A study's ranking as text, for the terminal and the report."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from distmaze.studies import tables
from distmaze.studies.group_result import REWARD_WHILE_LEARNING, GroupResult
from distmaze.studies.results import Study
from distmaze.studies.statistics import FEW_SEEDS, FEWEST_SEEDS_TO_JUDGE, interquartile_mean, is_ahead


def ranking_in_words(study: Study) -> dict[str, list[dict[str, str]]]:
    """For each task, a row of text for each group, under the headings. An empty column is left out."""
    rows_of_task: dict[str, list[dict[str, str]]] = {}
    for row in tables.ranking(study.ranked, study.criterion).fill_nan(None).iter_rows(named=True):
        rows_of_task.setdefault(row["task"], []).append(_row_in_words(row, study.criterion))
    return {task: _without_empty_columns(rows) for task, rows in rows_of_task.items()}


def legend(study: Study) -> list[str]:
    """How to read the ranking, and what limits its scores."""
    spread = "95% bootstrap intervals" if len(study.seeds) >= FEW_SEEDS else "the lowest and the highest seed"
    notes = [f"Values are interquartile means over seeds, with {spread} in brackets."]
    if not all(group.predicts for group in study.groups):
        notes.append(
            'Score and reward are measured with learning stopped. "While learning" is the reward over the last fifth '
            "of training."
        )
    if any(group.has_score for group in study.groups):
        notes.append(
            f'"Steps to {study.criterion:g}" is the median number of steps to that score, then how many seeds '
            "reached it."
        )
    for group in study.groups:
        notes += [f"{group.task}: {note}" for note in group.references.notes()]
        if group.members and group.judged_by == REWARD_WHILE_LEARNING:
            notes.append(
                f"{group.task}: the state is hidden, so a tabular agent that earns more while it is learning is "
                "ranked by that reward."
            )
    return list(dict.fromkeys(notes))


def verdicts(study: Study) -> list[str]:
    """For each task with both kinds of agent, whether a tabular method beats A3C on the same observations."""
    sentences = []
    for task, ranked in study.ranked.items():
        acting = [group for group in ranked if not group.predicts]
        tabular = next((group for group in acting if group.is_tabular), None)
        if tabular is None:
            continue
        rivals = [group for group in acting if group.task_settings == tabular.task_settings]
        a3c = next((group for group in rivals if not group.is_tabular), None)
        if a3c is None:
            continue
        sentence = f"On {task}, {_winner(tabular, a3c, rivals)}."
        median_steps = [np.median(group.steps_to(study.criterion)) for group in rivals]
        fastest = int(np.argmin(median_steps))
        if np.isfinite(median_steps[fastest]):
            sentence += f" The fastest to a score of {study.criterion:g} is {rivals[fastest].label}."
        sentences.append(sentence)
    return sentences


def _row_in_words(row: Mapping[str, Any], criterion: float) -> dict[str, str]:
    """A group that predicts has no rewards, and one that acts has no error. Those cells are empty."""
    worst = _with_interval(row, "worst_score", ".3f")
    if row.get("ended_short"):
        worst += f" ({row['ended_short']} under {criterion:g})"

    length = ""
    if row.get("optimal_length") is not None and row.get("episode_length") is not None:
        length = f"{row['episode_length']:.1f} ({row['optimal_length']:.1f})"

    steps_to_criterion = ""
    if (steps := row.get("steps_to_criterion")) is not None:
        median = "not reached" if math.isinf(steps) else _with_prefix(steps)
        steps_to_criterion = f"{median} ({row['reached']}/{row['seeds']})"

    seeds = str(row["seeds"])
    if row["failed"]:
        seeds += f" (+{row['failed']} failed)"

    return {
        "Agent": row["label"],
        "Score": _with_interval(row, "score", ".3f"),
        "Reward": _with_interval(row, "reward", ".4g"),
        "Worst seed": worst,
        "While learning": _with_interval(row, REWARD_WHILE_LEARNING, ".4g"),
        "Episode length (optimal)": length,
        "RMS error": _with_interval(row, "rms_error", ".4f"),
        f"Steps to {criterion:g}": steps_to_criterion,
        "Budget": _with_prefix(row["steps"]),
        "Seeds": seeds,
    }


def _without_empty_columns(rows: list[dict[str, str]]) -> list[dict[str, str]]:
    used = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    return [{heading: row[heading] for heading in used} for row in rows]


def _with_interval(row: Mapping[str, Any], column: str, spec: str) -> str:
    """Such as "0.982 [0.980, 0.984]", as far as the row has the value and its interval."""
    value = row.get(column)
    low = row.get(f"{column}_low")
    if value is None:
        return ""
    if low is None:
        return f"{value:{spec}}"
    high = row[f"{column}_high"]
    return f"{value:{spec}} [{low:{spec}}, {high:{spec}}]"


def _with_prefix(number: float) -> str:
    """Such as "1.6 k", to three significant figures."""
    for size, prefix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= 0.9995 * size:  # would round to 1000 of the next smaller unit
            return f"{number / size:.3g} {prefix}"
    return f"{number:.0f}"


def _winner(tabular: GroupResult, a3c: GroupResult, rivals: list[GroupResult]) -> str:
    """`tabular` and `a3c` are each the best of their kind among `rivals`."""
    _, in_tabular, in_a3c = np.intersect1d(tabular.seeds, a3c.seeds, return_indices=True)
    tabular_merit = tabular.merit[in_tabular]
    a3c_merit = a3c.merit[in_a3c]
    tabular_candidates = sum(1 for group in rivals if group.is_tabular)
    a3c_candidates = len(rivals) - tabular_candidates

    tabular_reward = _reward_in_words(tabular)
    a3c_reward = _reward_in_words(a3c)
    if is_ahead(tabular_merit, a3c_merit, tabular_candidates):
        return f"a tabular method wins: {tabular_reward} against {a3c_reward}"
    if is_ahead(a3c_merit, tabular_merit, a3c_candidates):
        return f"A3C wins: {a3c_reward} against {tabular_reward}"
    if len(tabular_merit) < FEWEST_SEEDS_TO_JUDGE:
        return f"there are too few seeds to name a winner: {tabular_reward} and {a3c_reward}"
    return f"these seeds show no significant difference: {tabular_reward} and {a3c_reward}"


def _reward_in_words(group: GroupResult) -> str:
    reward = interquartile_mean(group.final(group.judged_by)).value
    text = f"{reward:.4g} for {group.label}"
    return f"{text} while learning" if group.judged_by == REWARD_WHILE_LEARNING else text
