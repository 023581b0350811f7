"""All that a fit needs, read and checked; and the jobs that it comes to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from distmaze.agents.learner import Learner
from distmaze.errors import DistmazeError, at, suggest
from distmaze.fitting import hierarchy, recurrent, scoring, simulation
from distmaze.fitting.config import BIAS, FitFile
from distmaze.fitting.inert import without_inert
from distmaze.fitting.models import BIAS_ONLY, Model, is_recurrent, make_model
from distmaze.fitting.subjects import Subject, subjects_of
from distmaze.fitting.tasks import Tasks, facts_of, in_units, is_of_a_study
from distmaze.storage.journal import job_key
from distmaze.world.task import Task
from distmaze.world.trials import Log

Jobs = dict[str, Callable[[], dict[str, Any]]]
Done = Mapping[str, dict[str, Any]]


@dataclass(frozen=True)
class Plan:
    """A job's key covers all that its result depends on, so a resumed fit never serves an old answer."""

    file: FitFile
    tasks: Tasks
    log: pl.DataFrame | None  # none for recovery alone
    subjects: list[Subject]
    models: list[Model]
    recurrent_name: str | None  # none if that model is not asked for

    @property
    def task_list(self) -> list[Task]:
        return list(self.tasks.values())

    @property
    def actions(self) -> tuple[str, ...]:
        return self.task_list[0].actions

    @cached_property
    def _model_digests(self) -> dict[str, str]:
        common = (list(map(facts_of, self.task_list)), self.file.folds, self.file.starts, self.file.seed)
        digests = {}
        for model in self.models:
            ranges = np.array([model.low, model.high, model.usual]).tolist()
            digests[model.name] = job_key(common, model.method.fingerprint, model.fixed_values(), model.free, ranges)
        return digests

    @cached_property
    def _animal_digests(self) -> list[str]:
        digests = []
        for subject in self.subjects:
            arrays = (*subject.steps, subject.scored, subject.fold, subject.task, subject.phase)
            digests.append(job_key(arrays))
        return digests

    def _key(self, kind: str, models: Sequence[Model], animals: Sequence[int], *more: Any) -> str:
        of_models = [self._model_digests[model.name] for model in models]
        return job_key(kind, of_models, [self._animal_digests[number] for number in animals], more)

    def fitted(self, done: Done, model: Model, animal: int) -> dict[str, Any]:
        """The result of one model's fit to one animal, given by its number."""
        return done[self._key("animal", [model], [animal])]

    def hierarchical(self, done: Done, model: Model) -> list[list[list[float]]] | None:
        """[animals, parameters, 3] an estimate and its interval; None with one animal, or no free parameter."""
        return done[self._together_key(model)]["animals"] if self._can_pool(model) else None

    def _can_pool(self, model: Model) -> bool:
        return len(self.subjects) > 1 and bool(model.free)

    def _together_key(self, model: Model) -> str:
        return self._key("together", [model], range(len(self.subjects)))

    @property
    def _slowest_first(self) -> list[Model]:
        return sorted(self.models, key=lambda model: -len(model.free))

    def first_jobs(self) -> Jobs:
        """Each model's fit to each animal."""
        jobs: Jobs = {}
        search = (self.file.folds, self.file.starts, self.file.seed)
        for model in self._slowest_first if self.log is not None else ():
            for number, subject in enumerate(self.subjects):
                key = self._key("animal", [model], [number])
                jobs[key] = partial(scoring.fit_and_score, model, self.task_list, subject, *search)
        return jobs

    def together_jobs(self, done: Done) -> Jobs:
        """Each model's hierarchical fit."""
        jobs: Jobs = {}
        for model in filter(self._can_pool, self._slowest_first):
            estimates = [self.fitted(done, model, number)["values"] for number in range(len(self.subjects))]
            key = self._together_key(model)
            jobs[key] = partial(hierarchy.fit_together, model, self.task_list, self.subjects, estimates)
        return jobs

    def best_without(self, done: Done, animal: int, fold: int) -> Model:
        """The animal's best model by AIC, on the choices outside that fold."""
        return max(self.models, key=lambda model: self.fitted(done, model, animal)["trained"][fold] - len(model.free))

    def recurrent_jobs(self, done: Done) -> Jobs:
        """The network's training for each fold."""
        jobs: Jobs = {}
        animals = range(len(self.subjects))
        for fold in range(self.file.folds) if self.recurrent_name else ():
            best = [self.best_without(done, number, fold) for number in animals]
            values = [self.fitted(done, best[number], number)["fold_values"][fold] for number in animals]
            bases = list(zip(best, values, strict=True))
            key = self._key("recurrent", best, animals, fold)
            jobs[key] = partial(recurrent.fit_fold, bases, self.task_list, self.subjects, fold, self.file.seed)
        return jobs

    def recovery_jobs(self, done: Done) -> Jobs:
        """A simulated animal takes a real one's sessions, and parameters from within that one's intervals."""
        jobs: Jobs = {}
        pay = [float(np.abs(task.model.reward).max()) for task in self.task_list]  # it follows the log's units
        for true, model in enumerate(self.models):
            for number in range(self.file.recoveries):
                random = np.random.default_rng([self.file.seed, true, number])
                like = number % len(self.subjects)
                low, high = model.low, model.high
                if self.log is not None:
                    low, high = np.reshape(self.fitted(done, model, like)["intervals"], (-1, 2)).T
                values = model.drawn(random, np.array(random.uniform(low, high))).tolist()
                seed = int(random.integers(2**62))
                key = self._key("recovery", self.models, [like], true, values, seed, pay)
                animal = (values, self.task_list, self.subjects[like])
                jobs[key] = partial(simulation.recover, self.models, true, *animal, self.file.starts, seed)
        return jobs


def make_plan(log: pl.DataFrame | None, tasks: Tasks, file: FitFile, say: Callable[[str], None]) -> Plan:
    """With no log, the plan is for recovery alone."""
    readable = [entry for entry in file.model if not is_recurrent(entry)]
    recurrent_name = next((entry.label for entry in file.model if is_recurrent(entry)), None)
    if log is not None:
        subjects = subjects_of(log, tasks, file.folds)
        phases = log["phase"].unique(maintain_order=True).to_list()
        for phase in file.until:
            if phase not in phases and not is_of_a_study(tasks):
                raise DistmazeError(f"until.{phase}: the log has no such phase; {suggest(phase, phases)}")
        if recurrent_name == BIAS:
            raise DistmazeError(f"the name '{BIAS}' is that of the model that is always added; choose another")
        if BIAS not in (entry.label for entry in readable):
            readable.append(BIAS_ONLY)
    else:
        subjects = [_random_animal(next(iter(tasks.values())), sessions=1)]  # it sets how long simulated ones go on
        if not readable:
            raise DistmazeError(f"{recurrent_name} cannot be simulated, so it has no recovery; give a log, or a model")
        if recurrent_name:
            say(f"{recurrent_name} is left out: it needs a log.")
            recurrent_name = None

    unit = 1.0
    sizes = np.abs(np.concatenate([subject.steps.reward for subject in subjects]))
    if sizes.any():
        unit = float(np.quantile(sizes[sizes > 0], 0.95, method="lower"))  # no rare jackpot
        tasks = in_units(tasks, unit)

    models, task_list = [], list(tasks.values())
    first = _first_that_teaches(task_list, subjects)
    examples = subjects if log is not None else _examples(task_list[0])
    for entry in readable:
        with at(f"model {entry.label}"):
            model = make_model(entry, task_list, first, unit, file.seed)
            if why := model.template(task_list[0]).why_slow:
                say(f"{entry.label} runs as plain Python, about a thousand times slower: {why}.")
            # This also compiles the model's loops, so that this machine's Ray processes find them ready.
            models.append(without_inert(model, task_list, examples))
    return Plan(file, tasks, log, subjects, models, recurrent_name)


def _first_that_teaches(tasks: list[Task], subjects: list[Subject]) -> Task:
    """The first that pays and is no probe: a study derives its agents' settings from that one."""
    taught = np.unique(np.concatenate([subject.task[subject.steps.teaches] for subject in subjects]))
    return next((tasks[number] for number in taught if tasks[number].model.reward.any()), tasks[0])


def _examples(task: Task) -> list[Subject]:
    """With no log, trials on which to see which parameters matter; none if chance does not meet every reward."""
    animal = _random_animal(task, sessions=20)
    return [animal] if np.isin(task.model.reward[task.model.reward != 0], animal.steps.reward).all() else []


def _random_animal(task: Task, sessions: int) -> Subject:
    steps = Learner(task, "td0").logged(sessions * task.steps, sessions)
    log = Log.of(steps["outcome"], steps["step"], task.model.ends_trial)
    return simulation.as_subject([simulation.Simulated(0, True, log)], [task])
