"""Trials to criterion, and whether the criterion was reached."""

from collections.abc import Iterator, Mapping

import polars as pl
from polars import col

from distmaze.trials.criterion import Criterion
from distmaze.trials.frames import first_of_run, starts
from distmaze.trials.measures import names
from distmaze.trials.measures.averaging import rows
from distmaze.trials.table import is_probe


def trials_to_criterion(free_trials: pl.DataFrame, criteria: Mapping[str, Criterion]) -> Iterator[pl.DataFrame]:
    """An animal that never meets the criterion gets the number of its trials, at which the statistics censor it.

    Probes have no such measure. A phase that is not among `criteria` has the default `Criterion`.
    """
    trials = free_trials.filter(~is_probe(free_trials))
    phases = trials.filter(starts("phase_index")).select("phase_index")

    # An `until` never sees an unfinished trial, even one in which the animal had stalled.
    has_until = col("phase").is_in(list(criteria))
    trials = trials.filter(~(has_until & col("unfinished")))
    trials = trials.select(
        "phase_index", "phase", value=_criterion_value(trials, criteria), is_judged=_is_judged(criteria)
    )
    trials = trials.filter("is_judged").with_row_index("row")
    trials = trials.with_columns(number=1 + col("row") - first_of_run("row", "phase_index"))
    trials = trials.with_columns(is_met=_is_met(trials, criteria))

    counts = trials.group_by("phase_index").agg(needed=col("number").filter("is_met").min(), had=col("number").max())
    counts = phases.join(counts, "phase_index", "left").with_columns(col("had").fill_null(0))
    yield rows(counts, names.TO_CRITERION, pl.coalesce("needed", "had"), col("had"))
    yield rows(counts, names.REACHED, col("needed").is_not_null(), col("had"))


def _criterion_value(trials: pl.DataFrame, criteria: Mapping[str, Criterion]) -> pl.Expr:
    """Each trial's value of what its phase's criterion is about."""
    value = col("success").cast(pl.Float64)
    for phase in trials["phase"].unique():
        if phase in criteria and criteria[phase].column != "correct":
            value = pl.when(col("phase") == phase).then(criteria[phase].column).otherwise(value)
    return value


def _is_judged(criteria: Mapping[str, Criterion]) -> pl.Expr:
    """A criterion on `correct` passes over the trials that are neither correct nor wrong."""
    on_other_columns = [phase for phase, criterion in criteria.items() if criterion.column != "correct"]
    return col("success").is_not_null() | col("phase").is_in(on_other_columns)


def _is_met(trials: pl.DataFrame, criteria: Mapping[str, Criterion]) -> pl.Expr:
    """Whether each trial's criterion holds over the last trials of its own phase."""
    values = trials["value"].to_numpy()
    phases_by_criterion: dict[Criterion, list[str]] = {}
    for phase in trials["phase"].unique():
        phases_by_criterion.setdefault(criteria.get(phase, Criterion()), []).append(phase)

    is_met = pl.lit(False)
    for criterion, phases in phases_by_criterion.items():
        window_is_in_phase = col("number") >= criterion.over
        is_met |= col("phase").is_in(phases) & window_is_in_phase & pl.lit(pl.Series(criterion.is_met(values)))
    return is_met
