"""Each animal's value of each measure, from a table of trials alone. docs/measures.md defines them."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl
from polars import col

from distmaze.trials.criterion import Criterion
from distmaze.trials.measures import names
from distmaze.trials.measures.averaging import mean, rows, shares
from distmaze.trials.measures.names import BY_SESSION, KEYS
from distmaze.trials.measures.reversals import reversals_and_errors
from distmaze.trials.measures.scoring import NOTE_PREFIX, first_of_run, prepared, starts
from distmaze.trials.measures.staying import staying
from distmaze.world.trials import ZONE_PREFIX

UNDERSTOOD = {"choice", "correct", "target", "outcome", "error", "skip"}  # notes that are not simply tallied
_MOST_CURVES = 3  # with more choices than this, they are not followed by session


def of_each_animal(
    table: pl.DataFrame,
    criteria: Mapping[str, Criterion],
    tallied: Sequence[str] = (),
    averaged: Sequence[str] = (),
    options: Sequence[str] | None = None,
) -> pl.DataFrame:
    """Rows of group, animal, phase, measure, level, value, and the number of trials that the value rests on.

    Args:
        table: has each animal's trials in order.
        criteria: the `until` of each phase that has one.
        tallied: further columns, whose levels are counted.
        averaged: those among them that hold numbers, and so have a mean too.
        options: all that can be chosen; by default, all that was.
    """
    table = prepared(table, tallied, options or ())
    if options is None:
        options = table["choice"].drop_nulls().unique().sort().to_list()
    trials = table.filter("counts")
    free_trials = trials.filter("free")
    parts = [
        *_with_sessions(free_trials, names.CORRECT, 100.0 * col("correct")),
        *_with_sessions(free_trials, names.REWARDED, 100.0 * col("rewarded")),
        *_per_trial(trials),
        *_totals(table),
        *_to_criterion(free_trials, criteria),
        *_occupancy(trials),
        *_choices(free_trials, options),
        *_notes(trials, tallied, averaged),
        *staying(trials),
        *reversals_and_errors(trials),
    ]
    found = pl.concat(part.with_columns(order=number) for number, part in enumerate(parts))
    found = found.sort("unit", "order", col("level").cast(pl.Float64, strict=False), "level")
    units = table.filter(starts("unit")).select("unit", *KEYS)
    return found.join(units, "unit", maintain_order="left").select(*KEYS, "measure", "level", "value", "trials")


def _with_sessions(trials: pl.DataFrame, measure: str, value: pl.Expr) -> Iterator[pl.DataFrame]:
    """The mean in each session, and over all the phase's trials."""
    by_session = mean(trials, measure + BY_SESSION, value, col("day"))
    sums = by_session.group_by("unit").agg(col("trials").sum(), total=(col("value") * col("trials")).sum())
    yield rows(sums, measure, col("total") / col("trials"), col("trials"))
    yield by_session


def _per_trial(trials: pl.DataFrame) -> Iterator[pl.DataFrame]:
    if "steps" in trials.columns:
        yield from _with_sessions(trials, "latency", col("steps"))
    yield from _with_sessions(trials, "reward per trial", col("reward"))


def _totals(table: pl.DataFrame) -> Iterator[pl.DataFrame]:
    for name in ("reward", "steps", "updates"):
        if name in table.columns:
            sums = table.select("unit", name).drop_nulls().group_by("unit").agg(col(name).sum(), pl.len())
            yield rows(sums, f"total {name}", col(name), col("len"))


def _choices(trials: pl.DataFrame, options: Sequence[str]) -> Iterator[pl.DataFrame]:
    yield shares(trials, names.SHARES + "choice", col("choice").fill_null(names.NO_LEVEL))
    if len(options) <= _MOST_CURVES:
        for option in options:
            chosen = col("choice").eq_missing(option)
            yield mean(trials, names.CHOOSING + option + BY_SESSION, 100.0 * chosen, col("day"))


def _notes(trials: pl.DataFrame, tallied: Sequence[str], averaged: Sequence[str]) -> Iterator[pl.DataFrame]:
    for name in tallied:
        if NOTE_PREFIX + name not in trials.columns:
            continue
        note = col(NOTE_PREFIX + name)
        if name in averaged:
            yield from _with_sessions(trials, names.MEAN + name, note.cast(pl.Float64))
        yield shares(trials, names.SHARES + name, note.fill_null(names.NO_LEVEL))


def _to_criterion(trials: pl.DataFrame, criteria: Mapping[str, Criterion]) -> Iterator[pl.DataFrame]:
    """An animal that never meets it has the number of its trials, at which survival statistics censor it."""
    if "learning" in trials.columns:
        trials = trials.filter(col("learning").fill_null(1) != 0)
    units = trials.filter(starts("unit")).select("unit")
    # These must be the trials on which an `until` ended the phase. It passes over all that are unfinished.
    has_until = col("phase").is_in(list(criteria))
    as_watched = pl.when(has_until).then("given_correct")
    trials = trials.filter(~(has_until & col("unfinished"))).with_columns(correct=pl.coalesce(as_watched, "success"))
    trials = trials.filter(col("correct").is_not_null()).with_row_index("row")
    trials = trials.with_columns(number=1 + col("row") - first_of_run("row", "unit"))

    met = pl.lit(False)
    for phase in trials["phase"].unique():
        column, level, over = criteria.get(phase, Criterion())
        recent = col(column).cast(pl.Float64).rolling_mean(over)
        margin = level - recent if column == "steps" else recent - level
        met = met | ((col("phase") == phase) & (col("number") >= over) & (margin > -1e-9))
    by_unit = trials.select("unit", "number", met=met).group_by("unit")
    firsts = by_unit.agg(first=col("number").filter("met").min(), last=col("number").max())
    firsts = units.join(firsts, "unit", "left").with_columns(col("last").fill_null(0))
    yield rows(firsts, names.TO_CRITERION, pl.coalesce("first", "last"), col("last"))
    yield rows(firsts, names.REACHED, col("first").is_not_null(), col("last"))


def _occupancy(trials: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The percent of a probe's steps."""
    if not {"learning", "steps"} <= set(trials.columns):
        return
    probes = trials.filter(col("learning") == 0)
    for name in probes.columns:
        if name.startswith(ZONE_PREFIX):
            sums = probes.drop_nulls(name).group_by("unit").agg(col(name, "steps").sum())
            zone = pl.lit(name.removeprefix(ZONE_PREFIX))
            yield rows(sums, names.BY_ZONE, 100 * col(name) / col("steps"), col("steps"), zone)
    if "path" in probes.columns and len(probes):
        chambers = col("path").cast(pl.String).str.extract_all(r"(?:^| )[^ /:]+")
        visits = probes.select("unit", chamber=chambers).explode("chamber").drop_nulls()
        yield shares(visits, names.BY_CHAMBER, col("chamber").str.strip_chars())
