"""The jobs that a plan comes to, and their results.

A job's key covers all that its result depends on, so a resumed fit never serves an old answer. There are two stages:
the models' fits, and then whatever builds on those.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from distmaze.fitting.choices import Animal
from distmaze.fitting.cross_validation import (
    FoldScore,
    SavedFit,
    WholeFit,
    as_intervals,
    cross_validate,
    fit_population,
)
from distmaze.fitting.extended_model import ExtendedModel, Interval, State
from distmaze.fitting.plan import Plan
from distmaze.fitting.simulation import SimulatedBlock
from distmaze.fitting.simulation_jobs import Recovered, recover, simulate_animals, stored_blocks
from distmaze.fitting.tasks import facts_of
from distmaze.storage.journal import job_key

Jobs = dict[str, Callable[[], dict[str, Any]]]  # by key
Done = Mapping[str, dict[str, Any]]  # the results so far, by key

_MOST_SIMULATED = 4  # models for each group
_FEWEST_SIMULATED_ANIMALS = 8  # in a smaller group, each animal is simulated several times


class AnimalFit(NamedTuple):
    """One model's results for one animal. A benchmark is scored only on held-out choices, so it has no `whole`."""

    folds: list[FoldScore]
    whole: WholeFit | None

    @property
    def held_out_log_likelihood(self) -> float:
        """Over all the folds."""
        return sum(sum(fold.held_out) for fold in self.folds)

    @property
    def state(self) -> State:
        """That of the fit to all the choices."""
        return self.whole.state if self.whole else {}

    @property
    def parameter_count(self) -> int | None:
        """None if the model gives none."""
        return self.whole.parameter_count if self.whole else None


class FitJobs:
    """`done` is the journal's results, to which the caller adds as jobs finish."""

    def __init__(self, plan: Plan, done: Done) -> None:
        self.plan = plan
        self._done = done
        self._tasks = plan.task_list
        self._seed = plan.file.seed
        self._fits: dict[str, list[AnimalFit]] = {}

        settings = [[facts_of(task) for task in self._tasks], plan.file.folds, plan.file.starts, plan.file.seed]
        self._model_keys = {model.label: job_key(settings, model.facts, model.role) for model in plan.models}
        self._animal_keys = [_key_of_animal(animal) for animal in plan.animals]
        self._reward_scales = [np.abs(task.model.reward).max() for task in self._tasks]  # they follow the log's units

    def _key(self, kind: str, models: Sequence[ExtendedModel], animals: Sequence[int], *more: Any) -> str:
        model_keys = [self._model_keys[model.label] for model in models]
        return job_key(kind, model_keys, [self._animal_keys[number] for number in animals], more)

    def first_stage(self) -> Jobs:
        """The fits of every model but the benchmark."""
        jobs: Jobs = {}
        if self.plan.log is not None:
            for model in _slowest_first(self.plan.competitors):
                for animals in self._fitted_together(model):
                    jobs |= self._fit_jobs(model, animals)
        return jobs

    def second_stage(self) -> Jobs:
        """The benchmark, the hierarchical estimates, the simulations and recovery."""
        jobs: Jobs = {}
        if self.plan.log is not None:
            for model in _slowest_first(self.plan.competitors):
                jobs |= self._population_job(model)
            if benchmark := self.plan.benchmark:
                for animals in self._fitted_together(benchmark):
                    jobs |= self._fit_jobs(benchmark, animals)
            for model in self.plan.models:
                jobs |= self._simulation_jobs(model)
        if self.plan.file.recover:
            for model in self.recovered_models():
                jobs |= self._recovery_jobs(model)
        return jobs

    # Fits

    def _fitted_together(self, model: ExtendedModel) -> list[list[int]]:
        """The sets of animals that share one fit of this model."""
        everyone = list(range(len(self.plan.animals)))
        return [everyone] if model.pooled else [[number] for number in everyone]

    def _fit_jobs(self, model: ExtendedModel, numbers: list[int]) -> Jobs:
        """One job does all of an animal's folds. A pooled model or a benchmark has a job for each fold."""
        animals = [self.plan.animals[number] for number in numbers]
        folds = list(range(self.plan.file.folds))
        jobs: Jobs = {}

        def add(folds: list[int], fits_whole: bool, bases: Sequence[SavedFit] = ()) -> None:
            key = self._key("fit", [model, *(base.model for base in bases)], numbers, folds, fits_whole)
            jobs[key] = partial(cross_validate, model, animals, self._tasks, folds, fits_whole, self._seed, bases)

        if model.role == "benchmark":
            for fold in folds:
                add([fold], fits_whole=False, bases=[self._base(number, fold) for number in numbers])
        elif model.pooled:
            for fold in folds:
                add([fold], fits_whole=False)
            add([], fits_whole=True)
        else:
            add(folds, fits_whole=True)
        return jobs

    def fits(self, model: ExtendedModel) -> list[AnimalFit]:
        """The model's results for each animal."""
        if model.label not in self._fits:
            fits = []
            for numbers in self._fitted_together(model):
                results = [self._done[key] for key in self._fit_jobs(model, numbers)]
                fits += [_animal_fit(results, place) for place in range(len(numbers))]
            self._fits[model.label] = fits
        return self._fits[model.label]

    def can_be_base(self, model: ExtendedModel) -> bool:
        """Whether the benchmark may start from this model, which takes an AIC from each animal's own fit."""
        return not model.pooled and all(fit.parameter_count is not None for fit in self.fits(model))

    def _base(self, animal: int, fold: int | None) -> SavedFit:
        """The animal's best model of its own by AIC, on the choices outside that fold, or on all of them."""
        best_by_aic: list[tuple[float, SavedFit]] = []
        for model in self.plan.competitors:
            if model.pooled:
                continue
            fit = self.fits(model)[animal]
            assert fit.whole
            if fold is None:
                log_likelihood = fit.whole.log_likelihood
                state = fit.whole.state
            else:
                log_likelihood = fit.folds[fold].training_log_likelihood
                state = fit.folds[fold].state
            aic = math.inf if fit.parameter_count is None else 2 * fit.parameter_count - 2 * log_likelihood
            best_by_aic.append((aic, SavedFit(model, state)))
        _, best = min(best_by_aic, key=lambda pair: pair[0])
        return best

    # Hierarchical estimates

    def _population_job(self, model: ExtendedModel) -> Jobs:
        animals = self.plan.animals
        if len(animals) < 2 or not model.is_hierarchical:
            return {}
        key = self._key("population", [model], range(len(animals)))
        states = [fit.state for fit in self.fits(model)]
        return {key: partial(fit_population, model, animals, self._tasks, states, self._seed)}

    def hierarchical(self, model: ExtendedModel) -> list[dict[str, Interval]]:
        """Each animal's hierarchical estimates. They are empty with one animal, or if the model has none."""
        job = self._population_job(model)
        if not job:
            return [{} for _ in self.plan.animals]
        (key,) = job
        return [as_intervals(stored) for stored in self._done[key]["animals"]]

    # Simulations

    def simulated_models(self, group: str) -> list[ExtendedModel]:
        """The group's best candidates by held-out likelihood, and then any others that the config asks for."""
        members = self.plan.groups[group]
        asks = self.plan.asks_to_simulate

        def held_out(model: ExtendedModel) -> float:
            return sum(self.fits(model)[number].held_out_log_likelihood for number in members)

        able = [model for model in self.plan.models if model.can_simulate and asks(model) is not False]
        candidates = [model for model in able if model.role == "candidate"]
        best = sorted(candidates, key=held_out, reverse=True)[:_MOST_SIMULATED]
        return best + [model for model in able if asks(model) and model not in best]

    def _simulation_seeds(self, model: ExtendedModel) -> list[list[int]]:
        """For each animal, a seed for each time that the model is simulated in its place."""
        seeds: list[list[int]] = [[] for _ in self.plan.animals]
        for group, members in self.plan.groups.items():
            if model in self.simulated_models(group):
                copies = math.ceil(_FEWEST_SIMULATED_ANIMALS / len(members))
                for number in members:
                    first = self._seed + number * _FEWEST_SIMULATED_ANIMALS
                    seeds[number] = list(range(first, first + copies))
        return seeds

    def _simulation_job(self, model: ExtendedModel, numbers: list[int], seeds: list[list[int]]) -> Jobs:
        own_seeds = [seeds[number] for number in numbers]
        if not any(own_seeds):
            return {}
        if model.role == "benchmark":
            fit = SavedFit(model, {})
            bases = [self._base(number, fold=None) for number in numbers]
        else:
            fit = SavedFit(model, self.fits(model)[numbers[0]].state)
            bases = []
        key = self._key("simulation", [model, *(base.model for base in bases)], numbers, own_seeds, self._reward_scales)
        animals = [self.plan.animals[number] for number in numbers]
        return {key: partial(simulate_animals, fit, animals, self._tasks, self._seed, own_seeds, bases)}

    def _simulation_jobs(self, model: ExtendedModel) -> Jobs:
        seeds = self._simulation_seeds(model)
        jobs: Jobs = {}
        for numbers in self._fitted_together(model):
            jobs |= self._simulation_job(model, numbers, seeds)
        return jobs

    def simulations(self, model: ExtendedModel) -> dict[int, list[list[SimulatedBlock]]]:
        """By the animal's index, what the model did each time that it was simulated in that animal's place."""
        seeds = self._simulation_seeds(model)
        by_animal = {}
        for numbers in self._fitted_together(model):
            for key in self._simulation_job(model, numbers, seeds):
                for number, stored in zip(numbers, self._done[key]["animals"], strict=True):
                    by_animal[number] = [stored_blocks(blocks, self._tasks) for blocks in stored]
        return by_animal

    # Recovery

    def recovered_models(self) -> list[ExtendedModel]:
        """Those that can be simulated as one animal, and be compared by BIC."""
        models = [model for model in self.plan.competitors if model.can_simulate and not model.pooled]
        if self.plan.log is None:
            return [model for model in models if model.has_ranges]
        return [model for model in models if all(fit.parameter_count is not None for fit in self.fits(model))]

    def _recovery_jobs(self, model: ExtendedModel) -> Jobs:
        """Each simulated animal takes a real one's sessions, and parameters like that one's."""
        models = self.recovered_models()
        index = models.index(model)
        jobs: Jobs = {}
        for number in range(self.plan.file.recoveries):
            random = np.random.default_rng([self._seed, index, number])
            like = number % len(self.plan.animals)
            real_state = None if self.plan.log is None else self.fits(model)[like].state
            source = SavedFit(model, model.draw(real_state, random))
            seed = int(random.integers(2**62))
            key = self._key("recovery", models, [like], index, source.state, seed, self._reward_scales)
            jobs[key] = partial(recover, models, source, self.plan.animals[like], self._tasks, self._seed, seed)
        return jobs

    def recoveries(self, model: ExtendedModel) -> list[Recovered]:
        """The results for the animals that were simulated from this model."""
        results = [self._done[key] for key in self._recovery_jobs(model)]
        return [Recovered(result["true"], result["estimates"], result["best"]) for result in results]


def _key_of_animal(animal: Animal) -> str:
    subject = animal.subject
    steps = [*subject.steps, subject.scored, subject.fold, subject.task, subject.phase, animal.trial]
    return job_key(steps, animal.table.select(sorted(animal.table.columns)).write_csv())


def _slowest_first(models: Sequence[ExtendedModel]) -> list[ExtendedModel]:
    """More parameters take longer, and a model that has not yet counted its own may take longest."""
    return sorted(models, key=lambda model: -math.inf if model.parameter_count is None else -model.parameter_count)


def _animal_fit(results: Sequence[dict[str, Any]], place: int) -> AnimalFit:
    """From the results of `cross_validate`, those for the animal at this place in each."""
    folds = []
    whole = None
    for result in results:
        folds += [FoldScore(**by_animal[place]) for by_animal in result["folds"]]
        if result["whole"]:
            whole = WholeFit(**result["whole"][place])
    return AnimalFit(folds, whole)
