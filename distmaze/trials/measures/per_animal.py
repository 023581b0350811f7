"""Each animal's value of each measure, from a table of trials alone. docs/measures.md defines them."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl
from polars import col

from distmaze.trials.criterion import Criterion
from distmaze.trials.frames import starts
from distmaze.trials.measures import names
from distmaze.trials.measures.averaging import mean, rows, shares
from distmaze.trials.measures.names import BY_SESSION, KEYS
from distmaze.trials.measures.reversals import reversals_and_errors
from distmaze.trials.measures.scoring import NOTE_PREFIX, scored
from distmaze.trials.measures.staying import staying
from distmaze.trials.measures.to_criterion import trials_to_criterion
from distmaze.trials.table import TrialTable, is_probe
from distmaze.world.trials import ZONE_PREFIX

UNDERSTOOD = {"choice", "correct", "target", "outcome", "error", "skip"}  # notes that are not simply tallied
_MOST_CURVES = 3  # with more choices than this, they are not followed by session


def of_each_animal(
    table: TrialTable,
    criteria: Mapping[str, Criterion],
    tallied: Sequence[str] = (),
    averaged: Sequence[str] = (),
    options: Sequence[str] | None = None,
) -> pl.DataFrame:
    """Rows of group, animal, phase, measure, level, value, and the number of trials that the value rests on.

    Args:
        table: the trials, as `table.validated` returns them.
        criteria: the `until` of each phase that has one.
        tallied: further columns, whose levels are counted.
        averaged: those among them that hold numbers, and so have a mean too.
        options: all that can be chosen; by default, all that was chosen.
    """
    all_trials = scored(table, tallied, options or ())
    if options is None:
        options = all_trials["choice"].drop_nulls().unique().sort().to_list()
    trials = all_trials.filter("counts")
    free_trials = trials.filter("free")
    parts = [
        *_overall_and_by_session(free_trials, names.CORRECT, 100.0 * col("correct")),
        *_overall_and_by_session(free_trials, names.REWARDED, 100.0 * col("rewarded")),
        *_per_trial(trials),
        *_totals(all_trials),
        *trials_to_criterion(free_trials, criteria),
        *_occupancy(trials),
        *_choices(free_trials, options),
        *_notes(trials, tallied, averaged),
        *staying(trials),
        *reversals_and_errors(trials),
    ]

    values = pl.concat(part.with_columns(order=number) for number, part in enumerate(parts))
    values = values.sort("phase_index", "order", col("level").cast(pl.Float64, strict=False), "level")
    phases = all_trials.filter(starts("phase_index")).select("phase_index", *KEYS)
    values = values.join(phases, "phase_index", maintain_order="left")
    return values.select(*KEYS, "measure", "level", "value", "trials")


def _overall_and_by_session(trials: pl.DataFrame, measure: str, value: pl.Expr) -> Iterator[pl.DataFrame]:
    """The mean over all of the phase's trials, and the mean in each session."""
    by_session = mean(trials, measure + BY_SESSION, value, col("session_in_phase"))
    sums = by_session.group_by("phase_index").agg(col("trials").sum(), total=(col("value") * col("trials")).sum())
    yield rows(sums, measure, col("total") / col("trials"), col("trials"))
    yield by_session


def _per_trial(trials: pl.DataFrame) -> Iterator[pl.DataFrame]:
    if "steps" in trials.columns:
        yield from _overall_and_by_session(trials, names.LATENCY, col("steps"))
    yield from _overall_and_by_session(trials, "reward per trial", col("reward"))


def _totals(trials: pl.DataFrame) -> Iterator[pl.DataFrame]:
    for name in ("reward", "steps", "updates"):
        if name in trials.columns:
            values = trials.select("phase_index", name).drop_nulls()
            sums = values.group_by("phase_index").agg(col(name).sum(), trials=pl.len())
            yield rows(sums, names.TOTAL + name, col(name), col("trials"))


def _choices(trials: pl.DataFrame, options: Sequence[str]) -> Iterator[pl.DataFrame]:
    """The share of each choice and of omissions; and, if there are few choices, the curve of each."""
    level = col("choice").replace(names.NO_LEVEL, names.CHOICE_CALLED_NONE).fill_null(names.NO_LEVEL)
    yield shares(trials, names.SHARES + "choice", level)
    if len(options) <= _MOST_CURVES:
        for option in options:
            is_chosen = col("choice").eq_missing(option)
            yield mean(trials, names.CHOOSING + option + BY_SESSION, 100.0 * is_chosen, col("session_in_phase"))


def _notes(trials: pl.DataFrame, tallied: Sequence[str], averaged: Sequence[str]) -> Iterator[pl.DataFrame]:
    for name in tallied:
        if NOTE_PREFIX + name not in trials.columns:
            continue
        note = col(NOTE_PREFIX + name)
        if name in averaged:
            yield from _overall_and_by_session(trials, names.MEAN + name, note.cast(pl.Float64))
        yield shares(trials, names.SHARES + name, note.fill_null(names.NO_LEVEL))


def _occupancy(trials: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The percent of a probe's steps that were spent in each zone, and in each chamber."""
    if "steps" not in trials.columns:
        return
    probes = trials.filter(is_probe(trials))
    for name in probes.columns:
        if name.startswith(ZONE_PREFIX):
            sums = probes.drop_nulls(name).group_by("phase_index").agg(col(name, "steps").sum())
            zone = pl.lit(name.removeprefix(ZONE_PREFIX))
            yield rows(sums, names.BY_ZONE, 100 * col(name) / col("steps"), col("steps"), zone)
    if "path" in probes.columns and len(probes):
        chambers = col("path").cast(pl.String).str.extract_all(r"(?:^| )[^ /:]+")  # what each step's word begins with
        visits = probes.select("phase_index", chamber=chambers).explode("chamber").drop_nulls()
        yield shares(visits, names.BY_CHAMBER, col("chamber").str.strip_chars())
