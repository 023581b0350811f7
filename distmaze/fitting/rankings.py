"""The tables that rank the models: over all animals, by group, and by group and phase."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from polars import col

from distmaze.fitting.comparison import HeldOut, protected_exceedance, ranked
from distmaze.fitting.jobs import FitJobs

_COLUMNS = {
    "model": pl.String,
    "parameters": pl.Int64,
    "choices": pl.Int64,
    "log_likelihood": pl.Float64,
    "held_out_log_likelihood": pl.Float64,
    "aic": pl.Float64,
    "bic": pl.Float64,
    "chance": pl.Float64,
    "held_out_per_choice": pl.Float64,
    "share_of_yardstick": pl.Float64,
    "animals_won": pl.Int64,
    "protected_exceedance": pl.Float64,
    "behind_best": pl.Float64,
    "behind_low": pl.Float64,
    "behind_high": pl.Float64,
    "monte_carlo_error": pl.Float64,
}


class Rankings:
    """The rankings of a fit whose jobs are done. `fits` is its table with a row for each animal and model."""

    def __init__(self, jobs: FitJobs, fits: pl.DataFrame) -> None:
        self._plan = jobs.plan
        self._subjects = jobs.plan.subjects
        self._fits = fits
        # The benchmark cannot start from these, so its gain is no measure of what they miss.
        self._without_share = [model.label for model in jobs.plan.competitors if not jobs.can_be_base(model)]
        self._by_animal = [_held_out_by_phase(jobs, number) for number in range(len(self._subjects))]

    def over_all(self) -> pl.DataFrame:
        """A row for each model, best first, over all the animals."""
        return self._table(range(len(self._subjects)))

    def by_group(self) -> pl.DataFrame:
        """A group's rows for all its choices have an empty `phase`. Those of its phases follow, if it has several."""
        parts = []
        for group, animals in self._plan.groups.items():
            tables = {"": self._table(animals)}
            phases = dict.fromkeys(name for number in animals for name in self._subjects[number].phase_names)
            if len(phases) > 1:
                tables |= {phase: self._table(animals, phase) for phase in phases}
            for phase, table in tables.items():
                parts.append(table.select(pl.lit(group).alias("group"), pl.lit(phase).alias("phase"), pl.all()))
        return pl.concat(parts)

    def _table(self, animals: Sequence[int], phase: str | None = None) -> pl.DataFrame:
        """The ranking by these animals' choices in one phase, or in all."""
        held_out = self._held_out(animals, phase)
        if not held_out.choices.any():
            return pl.DataFrame(schema=_COLUMNS)
        labels = [model.label for model in self._plan.models]
        rows = ranked(labels, len(self._plan.competitors), held_out)
        totals = self._totals_at_maxima(animals)
        for row in rows:
            if row["model"] in self._without_share:
                row["share_of_yardstick"] = None
            own = totals[row["model"]]
            if phase is None:
                row.update(own)
            else:  # a maximum has no parts by phase
                row["parameters"] = own["parameters"]
        return pl.DataFrame(rows, _COLUMNS)

    def _held_out(self, animals: Sequence[int], phase: str | None) -> HeldOut:
        """Sum over each animal's phases, or take one, and then put the animals where the phases were."""
        by_animal = []
        for number in animals:
            is_wanted = [phase in (None, name) for name in self._subjects[number].phase_names]
            by_animal.append([sums.compress(is_wanted, axis=-2).sum(axis=-2) for sums in self._by_animal[number]])
        by_field = zip(*by_animal, strict=True)
        return HeldOut(*(np.stack(sums, axis=-2) for sums in by_field))

    def _totals_at_maxima(self, animals: Sequence[int]) -> dict[str, dict[str, Any]]:
        """For each model, the figures that come from its fits to all of these animals' choices."""
        names = [self._subjects[number].name for number in animals]
        fits = self._fits.filter(col("animal").is_in(names))

        def total(value: pl.Expr) -> pl.Expr:
            """Empty unless every animal has one."""
            return pl.when(value.is_not_null().all()).then(value.sum())

        totals = fits.group_by("model", maintain_order=True).agg(
            parameters=col("parameters").first(),
            log_likelihood=total(col("log_likelihood")),
            aic=total(col("aic")),
            bic=total(col("bic")),
            monte_carlo_error=total(col("monte_carlo_error") ** 2).sqrt(),
        )
        by_model = {row["model"]: row for row in totals.to_dicts()}

        # It is a probability of beating all the other models, so it needs a BIC from each of them.
        competitors = [model.label for model in self._plan.competitors]
        bics = fits.filter(col("model").is_in(competitors))["bic"]
        if not bics.has_nulls():
            evidence = -bics.to_numpy().reshape(len(animals), -1) / 2
            for model, probability in zip(competitors, protected_exceedance(evidence), strict=True):
                by_model[model]["protected_exceedance"] = probability
        return by_model


def _held_out_by_phase(jobs: FitJobs, animal: int) -> HeldOut:
    """One animal's sums, with an axis of its phases in place of that of the animals."""
    plan = jobs.plan
    subject = plan.animals[animal].subject
    shape = (len(subject.phase_names), plan.file.folds)

    def summed(by_choice: np.ndarray) -> np.ndarray:
        sums = np.zeros(shape)
        np.add.at(sums, (subject.phase[subject.scored], subject.fold[subject.scored]), by_choice)
        return sums

    by_model = []
    for model in plan.models:
        by_model.append(np.column_stack([fold.held_out for fold in jobs.fits(model)[animal].folds]))

    gain = np.zeros(shape)
    gain_squared = np.zeros(shape)
    if plan.benchmark:
        folds = jobs.fits(plan.benchmark)[animal].folds
        gain = np.column_stack([fold.gain for fold in folds])
        gain_squared = np.column_stack([fold.gain_squared for fold in folds])

    offers = subject.offers[subject.scored]
    return HeldOut(np.array(by_model), summed(np.ones(len(offers))), summed(-np.log(offers)), gain, gain_squared)
