"""An experiment's behavioural measures as text, for the terminal and the report."""

import math
from typing import Any

from distmaze.trials.measures import names
from distmaze.trials.pooling import with_rare_levels_pooled
from distmaze.trials.summary import Measures

_MOST_GROUPS = 8  # in a table
_MOST_GROUP_DIFFERENCES = 5
_MOST_PHASE_DIFFERENCES = 3
_SIGNIFICANCE_LEVEL = 0.05

Row = dict[str, Any]


def measures_in_words(measures: Measures) -> dict[str, list[dict[str, str]]]:
    """For each phase, a table with a row for each measure and a column for each group.

    Curves are left out, as is a measure that has the same value in every animal.
    """
    all_rows = with_rare_levels_pooled(measures).means.to_dicts()
    rows = [row for row in all_rows if not names.is_curve(row["measure"])]
    groups = list(dict.fromkeys(row["group"] for row in rows))[:_MOST_GROUPS]
    distinct_means: dict[str, set[float | None]] = {}
    for row in rows:
        distinct_means.setdefault(row["measure"], set()).add(row["mean"])

    tables: dict[str, dict[str, dict[str, str]]] = {}  # by phase, then by the heading of a row, then by column
    for row in rows:
        is_constant = row["sem"] == 0 and len(distinct_means[row["measure"]]) == 1
        if is_constant or row["group"] not in groups:
            continue
        if row["measure"] == names.TO_CRITERION:
            heading = f"{names.TO_CRITERION}, median"
            text = _median_in_words(row)
        else:
            heading = f"{row['measure']}: {row['level']}" if row["level"] else row["measure"]
            text = _mean_in_words(row)
        table = tables.setdefault(row["phase"], {})
        cells = table.setdefault(heading, {"Measure": heading} | dict.fromkeys(groups, ""))
        cells[row["group"]] = text
    return {phase: list(table.values()) for phase, table in tables.items()}


def differences_in_words(measures: Measures) -> list[str]:
    """How to read the tables; then the clearest significant differences between groups and between phases."""
    legend = (
        "Values are means over animals, with 95% intervals. Trials to criterion are medians, followed by how many "
        "animals met the criterion."
    )
    if measures.means["group"].n_unique() > _MOST_GROUPS:
        legend += f" The tables show the first {_MOST_GROUPS} groups; measures.csv has all."
    sentences = [legend]

    if tested := measures.differences.drop_nulls("p").to_dicts():
        significant = _significant_after_holm(tested)
        sentences.append(_count_in_words(significant, tested, "groups", "comparisons.csv"))
        for row in _first_of_each_measure(significant)[:_MOST_GROUP_DIFFERENCES]:
            sentences.append(f"In {row['phase']}, {_difference_in_words(row, 'for', row['group'])}.")

    if tested := measures.phase_differences.drop_nulls("p").to_dicts():
        significant = _significant_after_holm(tested)
        sentences.append(_count_in_words(significant, tested, "phases", "phase_comparisons.csv"))
        # Sums and counts mostly reflect how long the phases were.
        rates = [row for row in significant if not row["measure"].startswith(("total ", names.ERRORS, names.REACHED))]
        for row in _first_of_each_measure(rates)[:_MOST_PHASE_DIFFERENCES]:
            sentences.append(f"For {row['group']}, {_difference_in_words(row, 'in', row['phase'])}.")
    return sentences


def _subject_of_sentence(measure: str, level: str | None) -> str:
    """A measure at one of its levels, such as "the percentage of trials whose choice is left"."""
    if measure.startswith(names.SHARES):
        return f"the percentage of trials whose {measure.removeprefix(names.SHARES)} is {level}"
    if measure == names.ERRORS:
        return f"the number of errors ({level})"
    if measure == names.BY_ZONE:
        return f"the percentage of steps in zone {level}"
    if measure == names.TO_CRITERION:
        return "the number of trials to criterion"
    if measure == names.REACHED:
        return "the share of animals that reached the criterion"
    return f"{measure} ({level})" if level else measure


def _mean_in_words(row: Row) -> str:
    def rounded(value: float) -> str:
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"

    if row["low"] is None:
        return rounded(row["mean"])
    return f"{rounded(row['mean'])} [{rounded(row['low'])}, {rounded(row['high'])}]"


def _median_in_words(row: Row) -> str:
    reached = f"({row['reached']}/{row['animals']})"
    if math.isinf(row["median"]):
        return f"not reached {reached}"
    if row["median_low"] == 0:  # too few animals for an interval
        return f"{row['median']:g} {reached}"
    return f"{row['median']:g} [{row['median_low']:g}, {row['median_high']:g}] {reached}"


def _significant_after_holm(rows: list[Row]) -> list[Row]:
    """Holm's step-down procedure: the comparisons that are significant, with the smallest p first."""
    significant: list[Row] = []
    for row in sorted(rows, key=lambda row: row["p"]):
        remaining = len(rows) - len(significant)
        if row["p"] * remaining >= _SIGNIFICANCE_LEVEL:
            break
        significant.append(row)
    return significant


def _first_of_each_measure(rows: list[Row]) -> list[Row]:
    by_measure: dict[str, Row] = {}
    for row in rows:
        by_measure.setdefault(row["measure"], row)
    return list(by_measure.values())


def _count_in_words(significant: list[Row], tested: list[Row], between: str, file: str) -> str:
    counts = f"{len(significant)} of {len(tested)}"
    return f"Differences between {between} that are significant after Holm's correction: {counts}. See {file}."


def _difference_in_words(row: Row, preposition: str, side: str) -> str:
    """`side` is the group or phase that is compared with the row's `other`."""
    measure = _subject_of_sentence(row["measure"], row["level"])
    if row["difference"] == 0:  # a log-rank test can distinguish curves whose restricted means are equal
        return f"{measure} differs between {side} and {row['other']}"
    direction = "higher" if row["difference"] > 0 else "lower"
    size = f"{row['difference']:+.3g}"
    if row["low"] is not None:
        size += f" [{row['low']:.3g}, {row['high']:.3g}]"
    return f"{measure} is {direction} {preposition} {side} than {preposition} {row['other']}: {size}"
