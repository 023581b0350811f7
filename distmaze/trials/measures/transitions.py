"""Which transitions from a choice to an outcome are common, and which are rare."""

from collections import Counter, defaultdict
from itertools import permutations

import polars as pl

from distmaze.trials.statistics.inference import sign_test

_MOST_PAIRED = 5  # outcomes; all their orders are tried
_CLEAR = 0.01  # the p-value at which a choice's own counts overrule the pairing
Counts = Counter[tuple[str, str]]  # of trials, by choice and outcome
Usual = dict[str, set[str]]  # each choice's usual outcome; several, if the evidence is tied


def common_and_rare(trials: pl.DataFrame) -> pl.DataFrame:
    """Rows of phase_index, choice, outcome and `common`, leaving out the transitions on which the evidence is tied.

    Each animal's phase is read alone, since transitions may be counterbalanced over animals, or reversed in a phase.
    """
    tallies = trials.drop_nulls(["choice", "outcome"]).group_by("phase_index", "choice", "outcome").len()
    by_phase: dict[int, Counts] = defaultdict(Counter)
    for phase, choice, outcome, count in tallies.iter_rows():
        by_phase[phase][choice, outcome] = count

    rows = []
    for phase, counts in by_phase.items():
        usual = _usual_outcomes(counts)
        for choice, outcome in counts:
            is_common = outcome in usual[choice]
            is_tied = is_common and len(usual[choice]) > 1
            if not is_tied:
                rows.append((phase, choice, outcome, is_common))
    schema = {**tallies.drop("len").schema, "common": pl.Boolean()}
    return pl.DataFrame(rows, schema, orient="row")


def _usual_outcomes(counts: Counts) -> Usual:
    """Where each choice can have an outcome of its own, one that is often made tells about one that seldom is."""
    choices = sorted({choice for choice, _ in counts})
    outcomes = sorted({outcome for _, outcome in counts})
    most = {choice: max(counts[choice, outcome] for outcome in outcomes) for choice in choices}
    most_frequent = {
        choice: {outcome for outcome in outcomes if counts[choice, outcome] == most[choice]} for choice in choices
    }
    if not len(choices) <= len(outcomes) <= _MOST_PAIRED:
        return most_frequent

    paired = _best_pairing(counts, choices, outcomes)
    for choice in choices:
        fewest = min(counts[choice, outcome] for outcome in paired[choice])
        if fewest < most[choice] and sign_test(most[choice], fewest) < _CLEAR:  # two choices share their usual outcome
            return most_frequent
    return paired


def _best_pairing(counts: Counts, choices: list[str], outcomes: list[str]) -> Usual:
    """The pairing of choices with different outcomes that makes the most trials common."""
    pairings = [tuple(zip(choices, order, strict=True)) for order in permutations(outcomes, len(choices))]
    totals = [sum(counts[pair] for pair in pairing) for pairing in pairings]
    best = max(totals)
    usual: Usual = {choice: set() for choice in choices}
    for pairing, total in zip(pairings, totals, strict=True):
        if total == best:
            for choice, outcome in pairing:
                usual[choice].add(outcome)
    return usual
