"""The ranking as people read it, for the terminal and the page."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from distmaze.studies.group_result import GroupResult
from distmaze.studies.results import Study
from distmaze.studies.statistics import FEW_SEEDS, interquartile_mean, is_ahead
from distmaze.trials.measures import names

if TYPE_CHECKING:
    from distmaze.trials.summary import Measures

_MOST_COLUMNS, _MOST_SENTENCES, _MOST_PHASE_SENTENCES = 8, 5, 3


def count(number: float) -> str:
    for size, suffix in ((1e9, " G"), (1e6, " M"), (1e3, " k")):
        if number >= 0.9995 * size:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.0f}"


def _with_interval(row: dict[str, Any], key: str, form: str) -> str:
    value, low, high = (row.get(name, math.nan) for name in (key, f"{key}_low", f"{key}_high"))
    if math.isnan(value):
        return ""
    return format(value, form) + ("" if math.isnan(low) else f" [{low:{form}}, {high:{form}}]")


def ranking_in_words(study: Study) -> dict[str, list[dict[str, str]]]:
    """For each task, rows of text under their headings; a column with nothing in it is left out."""
    tasks: dict[str, list[dict[str, str]]] = {}
    for cells in zip(*study.ranking.values(), strict=True):
        row = dict(zip(study.ranking, cells, strict=True))
        steps = row.get("steps_to_criterion", math.nan)
        median = "not reached" if math.isinf(steps) else count(steps)
        tasks.setdefault(row["task"], []).append(
            {
                "Agent": row["label"],
                "Score": _with_interval(row, "score", ".3f"),
                "Reward": _with_interval(row, "reward", ".4g"),
                "Worst seed": _with_interval(row, "worst_score", ".3f")
                + f" ({row.get('ended_short', 0):.0f} under {study.criterion:g})" * bool(row.get("ended_short", 0) > 0),
                "While learning": _with_interval(row, "reward_while_learning", ".4g"),
                "Length (best)": ""
                if math.isnan(row.get("optimal_length", math.nan) + row.get("episode_length", 0))
                else f"{row['episode_length']:.1f} ({row['optimal_length']:.1f})",
                "RMS error": _with_interval(row, "rms_error", ".4f"),
                f"Steps to {study.criterion:g}": ""
                if math.isnan(steps)
                else f"{median} ({row['reached']:.0f}/{row['seeds']})",
                "Budget": count(row["steps"]),
                "Seeds": f"{row['seeds']}" + (f" (+{row['failed']} failed)" if row["failed"] else ""),
            }
        )
    for task, rows in tasks.items():
        used = [key for key in rows[0] if any(row[key] for row in rows)]
        tasks[task] = [{key: row[key] for key in used} for row in rows]
    return tasks


def measures_in_words(measures: Measures) -> dict[str, list[dict[str, str]]]:
    """For each phase, a row a measure and a column a group. A measure that is the same everywhere is left out."""
    from distmaze.trials.pooling import with_rare_levels_pooled  # polars, which a study with no phases need not load

    rows = [row for row in with_rare_levels_pooled(measures).means.to_dicts() if not names.is_curve(row["measure"])]
    groups = list(dict.fromkeys(row["group"] for row in rows))[:_MOST_COLUMNS]
    means: dict[str, set[float | None]] = {}
    for row in rows:
        means.setdefault(row["measure"], set()).add(row["mean"])
    phases: dict[str, dict[str, dict[str, str]]] = {}
    for row in rows:
        is_constant = row["sem"] == 0 and len(means[row["measure"]]) == 1
        if is_constant or row["group"] not in groups:
            continue
        if row["measure"] == names.TO_CRITERION:
            name, text = f"{names.TO_CRITERION}, median", _median_in_words(row)
        else:
            name, text = ": ".join(filter(None, (row["measure"], row["level"]))), _mean_in_words(row)
        cells = phases.setdefault(row["phase"], {}).setdefault(name, {"Measure": name} | dict.fromkeys(groups, ""))
        cells[row["group"]] = text
    return {phase: list(named.values()) for phase, named in phases.items()}


def _mean_in_words(row: dict[str, Any]) -> str:
    def number(value: float) -> str:
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"

    if row["low"] is None:
        return number(row["mean"])
    return f"{number(row['mean'])} [{number(row['low'])}, {number(row['high'])}]"


def _median_in_words(row: dict[str, Any]) -> str:
    reached = f"({row['reached']}/{row['animals']})"
    if math.isinf(row["median"]):
        return f"not reached {reached}"
    if row["median_low"] == 0:  # too few animals for an interval
        return f"{row['median']:g} {reached}"
    return f"{row['median']:g} [{row['median_low']:g}, {row['median_high']:g}] {reached}"


def differences_in_words(measures: Measures) -> list[str]:
    """The clearest differences between groups and between phases, of those that stand after Holm's correction."""
    sentences = [
        "Means over animals, with 95% intervals. Trials to criterion are medians, with how many animals met it."
    ]
    if measures.means["group"].n_unique() > _MOST_COLUMNS:
        sentences[0] += f" Tables show the first {_MOST_COLUMNS} groups; measures.csv has all."

    if tested := measures.differences.drop_nulls("p").to_dicts():
        standing = _after_holm(tested)
        sentences.append(
            f"{len(standing)} of {len(tested)} differences between groups stand after Holm's correction; "
            "see comparisons.csv."
        )
        for row in _clearest(standing, _MOST_SENTENCES):
            sentences.append(f"In {row['phase']}, {_contrast(row, 'for', row['group'])}.")

    if tested := measures.phase_differences.drop_nulls("p").to_dicts():
        standing = _after_holm(tested)
        sentences.append(
            f"{len(standing)} of {len(tested)} differences between phases stand after Holm's correction; "
            "see phase_comparisons.csv."
        )
        # Sums and counts mostly tell how long the phases were.
        rates = [row for row in standing if not row["measure"].startswith(("total ", names.ERRORS, names.REACHED))]
        for row in _clearest(rates, _MOST_PHASE_SENTENCES):
            sentences.append(f"For {row['group']}, {_contrast(row, 'in', row['phase'])}.")
    return sentences


def _after_holm(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Those that stand at 0.05, with the least p first."""
    standing: list[dict[str, Any]] = []
    for row in sorted(rows, key=lambda row: row["p"]):
        if row["p"] * (len(rows) - len(standing)) >= 0.05:
            break
        standing.append(row)
    return standing


def _clearest(rows: list[dict[str, Any]], most: int) -> list[dict[str, Any]]:
    """The first row of each measure."""
    by_measure: dict[str, dict[str, Any]] = {}
    for row in rows:
        by_measure.setdefault(row["measure"], row)
    return list(by_measure.values())[:most]


def _contrast(row: dict[str, Any], preposition: str, side: str) -> str:
    what = " ".join(filter(None, (row["measure"], row["level"])))
    if row["difference"] == 0:  # a log-rank test can tell curves apart whose restricted means are equal
        return f"{what} differs between {side} and {row['other']}"
    direction = "higher" if row["difference"] > 0 else "lower"
    size = f"{row['difference']:+.3g}"
    if row["low"] is not None:
        size += f" [{row['low']:.3g}, {row['high']:.3g}]"
    return f"{what} is {direction} {preposition} {side} than {preposition} {row['other']}: {size}"


def legend(study: Study) -> list[str]:
    """How to read the ranking, and what limits its scores."""
    spread = "95% bootstrap intervals" if len(study.seeds) >= FEW_SEEDS else "the lowest and the highest seed"
    notes = [f"Interquartile means over seeds, with {spread}. Score and reward are with learning stopped."]
    for group in study.groups:
        notes += [f"{group.task}: {note}" for note in group.references.notes()]
        if group.members and group.judged_by == "reward_while_learning":
            notes.append(
                f"{group.task}: the state is hidden, so an agent that earns more while learning is ranked by that."
            )
    return list(dict.fromkeys(notes))


def verdicts(study: Study) -> list[str]:
    """For each task with both kinds of agent: whether a tabular method beats A3C that is shown the same."""
    sentences = []
    for task, groups in study.ranked.items():
        tabular = next((one for one in groups if one.method and not one.predicts), None)
        if not tabular:
            continue
        rivals = [one for one in groups if one.task_settings == tabular.task_settings and not one.predicts]
        if a3c := next((one for one in rivals if not one.method), None):
            sentence = f"On {task}, {_winner(tabular, a3c, rivals)}."
            first = min(rivals, key=lambda one: np.median(one.steps_to(study.criterion)))
            if np.isfinite(np.median(first.steps_to(study.criterion))):
                sentence += f" Quickest to a score of {study.criterion:g}: {first.label}."
            sentences.append(sentence)
    return sentences


def _winner(tabular: GroupResult, a3c: GroupResult, rivals: list[GroupResult]) -> str:
    """Each is the best of its kind among `rivals`."""
    table, network = _reward_in_words(tabular), _reward_in_words(a3c)
    seeds = [[member["seed"] for member in group.members] for group in (tabular, a3c)]
    _, in_tabular, in_a3c = np.intersect1d(seeds[0], seeds[1], return_indices=True)
    tabular_merit, a3c_merit = tabular.merit[in_tabular], a3c.merit[in_a3c]
    tabular_groups = sum(1 for group in rivals if group.method)
    if is_ahead(tabular_merit, a3c_merit, tabular_groups):
        return f"a tabular method wins: {table} against {network}"
    if is_ahead(a3c_merit, tabular_merit, len(rivals) - tabular_groups):
        return f"A3C wins: {network} against {table}"
    return f"these seeds name no winner: {table} and {network}"


def _reward_in_words(group: GroupResult) -> str:
    text = f"{interquartile_mean(group.final(group.judged_by)).value:.4g} for {group.label}"
    return f"{text} while learning" if group.judged_by == "reward_while_learning" else text
