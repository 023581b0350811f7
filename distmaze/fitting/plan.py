"""All that a fit needs, read and checked before any job runs: its tasks, its animals and its models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from distmaze.agents.learner import Learner
from distmaze.errors import DistmazeError, at, suggest
from distmaze.fitting.catalogue import baseline_entries, model_for
from distmaze.fitting.choices import Animal
from distmaze.fitting.config import FitFile
from distmaze.fitting.extended_model import ExtendedModel, FitContext
from distmaze.fitting.simulated_trials import as_animal
from distmaze.fitting.simulation import SimulatedBlock
from distmaze.fitting.subjects import Subject, subjects_of
from distmaze.fitting.tasks import Tasks, in_units, is_of_a_study
from distmaze.world.task import Task
from distmaze.world.trials import Log

_EXAMPLE_SESSIONS = 20


@dataclass(frozen=True)
class Plan:
    """With no `log`, the plan is for recovery alone, and its one animal only sets how long simulated ones go on."""

    file: FitFile
    tasks: Tasks
    log: pl.DataFrame | None
    animals: list[Animal]
    models: list[ExtendedModel]  # the benchmark, if there is one, is the last

    @property
    def task_list(self) -> list[Task]:
        """The tasks, as the animals' steps number them."""
        return list(self.tasks.values())

    @property
    def actions(self) -> tuple[str, ...]:
        """The names of the actions, which all the tasks share."""
        return self.task_list[0].actions

    @property
    def subjects(self) -> list[Subject]:
        """Each animal's steps."""
        return [animal.subject for animal in self.animals]

    @property
    def groups(self) -> dict[str, list[int]]:
        """The indices of each group's animals."""
        groups: dict[str, list[int]] = {}
        for number, subject in enumerate(self.subjects):
            groups.setdefault(subject.group, []).append(number)
        return groups

    @property
    def competitors(self) -> list[ExtendedModel]:
        """The models of which one is declared the best: all but the benchmark."""
        return [model for model in self.models if model.role != "benchmark"]

    @property
    def benchmark(self) -> ExtendedModel | None:
        """The flexible model that the others are measured against, if the fit has one."""
        return next((model for model in self.models if model.role == "benchmark"), None)

    def asks_to_simulate(self, model: ExtendedModel) -> bool | None:
        """The `simulate` of the model's entry in the config; None if it has none."""
        return next((entry.simulate for entry in self.file.model if entry.label == model.label), None)

    @property
    def remarks(self) -> list[str]:
        """What the user should know about the models before they are fitted."""
        remarks = []
        for model in self.models:
            if model.inert:
                names = ", ".join(model.inert)
                remarks.append(f"Not fitted in {model.label}, having no effect on these trials: {names}.")
            if self.log is None and not model.has_ranges:
                remarks.append(f"{model.label} is left out: it needs a log.")
            elif not model.can_simulate and (model.role != "benchmark" or self.asks_to_simulate(model)):
                remarks.append(f"{model.label} is left out of the simulations, as it has no method `simulate`.")
        return remarks


def make_plan(log: pl.DataFrame | None, tasks: Tasks, file: FitFile, notify: Callable[[str], None]) -> Plan:
    """Turn the log's rows into each animal's steps, and the config's entries into models."""
    entries = list(file.model)
    if log is None:
        animals = [_random_animal(next(iter(tasks.values())), sessions=1)]
    else:
        subjects = subjects_of(log, tasks, file.folds)
        _check_criteria(file, log, tasks)
        in_given_order = log.sort("row")
        animals = [Animal.of(subject, in_given_order) for subject in subjects]
        labels = [entry.label for entry in entries]
        entries += [entry for entry in baseline_entries() if entry.label not in labels]
    subjects = [animal.subject for animal in animals]

    unit = 1.0
    sizes = np.abs(np.concatenate([subject.steps.reward for subject in subjects]))
    if sizes.any():
        unit = float(np.quantile(sizes[sizes > 0], 0.95, method="lower"))  # a rare jackpot does not count
        tasks = in_units(tasks, unit)

    task_list = list(tasks.values())
    context = FitContext(
        file=file,
        tasks=task_list,
        first_task=_first_that_teaches(task_list, subjects),
        reward_unit=unit,
        examples=_examples(task_list[0]) if log is None else subjects,
        notify=notify,
    )
    models = []
    for entry in entries:
        with at(f"model {entry.label}"):
            models.append(model_for(entry, context))
    models.sort(key=lambda model: model.role == "benchmark")
    _check_models(models, has_log=log is not None)
    return Plan(file, tasks, log, animals, models)


def _check_criteria(file: FitFile, log: pl.DataFrame, tasks: Tasks) -> None:
    """A study's criteria may name phases that its table lacks. The config's own may not."""
    if is_of_a_study(tasks):
        return
    phases = log["phase"].unique(maintain_order=True).to_list()
    for phase in file.until:
        if phase not in phases:
            raise DistmazeError(f"until.{phase}: the log has no such phase; {suggest(phase, phases)}")


def _check_models(models: Sequence[ExtendedModel], has_log: bool) -> None:
    benchmarks = [model.label for model in models if model.role == "benchmark"]
    if len(benchmarks) > 1:
        raise DistmazeError(f"models {benchmarks[0]} and {benchmarks[1]} are both benchmarks; keep one")
    if not has_log and not any(model.has_ranges for model in models):
        raise DistmazeError(f"{models[0].label} can be simulated only once it is fitted; give a log, or add a rule")

    baselines = [entry.label for entry in baseline_entries()]
    for model in models:
        if model.label in baselines and (model.role == "benchmark" or model.pooled):
            raise DistmazeError(f"'{model.label}' is the name of the baseline that is always added; choose another")


def _first_that_teaches(tasks: list[Task], subjects: list[Subject]) -> Task:
    """The first that pays and is no probe: a study derives its agents' settings from that one."""
    taught = np.unique(np.concatenate([subject.task[subject.steps.teaches] for subject in subjects]))
    for number in taught:
        if tasks[number].model.reward.any():
            return tasks[number]
    return tasks[0]


def _examples(task: Task) -> list[Subject]:
    """With no log, trials on which to see which parameters matter; none if random choices miss some reward."""
    subject = _random_animal(task, _EXAMPLE_SESSIONS).subject
    rewards = task.model.reward[task.model.reward != 0]
    return [subject] if np.isin(rewards, subject.steps.reward).all() else []


def _random_animal(task: Task, sessions: int) -> Animal:
    steps = Learner(task, "td0").logged(sessions * task.steps, sessions)  # a prediction method acts at random
    log = Log.of(steps["outcome"], steps["step"], task.model.ends_trial)
    return as_animal([SimulatedBlock(0, True, log)], [task])
