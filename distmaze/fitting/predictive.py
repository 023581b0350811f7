"""The measures of each group's animals, beside those of its best models when they are simulated."""

from collections.abc import Sequence
from math import ceil

import numpy as np
import polars as pl
from polars import col

from distmaze.fitting.config import BIAS
from distmaze.fitting.models import Model
from distmaze.fitting.plan import Done, Plan
from distmaze.fitting.simulation import simulated
from distmaze.fitting.subjects import Subject
from distmaze.fitting.tasks import is_of_a_study, task_numbers
from distmaze.trials.measures.names import SIMULATED
from distmaze.trials.measures.per_animal import of_each_animal
from distmaze.trials.table import validated
from distmaze.trials.tabulating import Tabulator
from distmaze.world.trials import TrialReader

_MOST_SIMULATED = 4  # models for each group
_FEWEST_AGENTS = 8  # in a smaller group, each animal is simulated several times


def behaviour_table(plan: Plan, done: Done, ranked: list[str]) -> pl.DataFrame:
    """Rows of group, animal, phase, measure, level, value, trials and model; the last is empty for a real animal.

    With one group, `group` is "animals" or a model's name. With several, it is a group's name or "GROUP: MODEL".
    `ranked` names the models to choose from, and its order settles ties.
    """
    log = _animals_trials(plan)
    tabulators = [Tabulator(task) for task in plan.tasks.values()]
    groups = list(dict.fromkeys(subject.group for subject in plan.subjects))
    options = _lower_case(log)["choice"].drop_nulls().unique().sort().to_list()

    criteria = {phase: until.criterion for phase, until in plan.file.until.items()}

    def measured(trials: pl.DataFrame, label: str, model: str) -> pl.DataFrame:
        trials = _lower_case(trials).with_columns(group=pl.lit(label))
        return of_each_animal(validated(trials), criteria, options=options).with_columns(model=pl.lit(model))

    parts = []
    for group in groups:
        members = [number for number, subject in enumerate(plan.subjects) if subject.group == group]
        own_log = log.filter(col("group") == group)
        parts.append(measured(own_log, group if len(groups) > 1 else "animals", ""))
        for model in _best_models(plan, done, ranked, members):
            trials = _simulated_group(plan, done, model, members, tabulators, own_log)
            label = SIMULATED.format(group=group, model=model.name) if len(groups) > 1 else model.name
            parts.append(measured(trials, label, model.name))
    values = pl.concat(parts)
    if is_of_a_study(plan.tasks):  # whose first group may have skipped a phase
        order = list(dict.fromkeys(use.phase for use in plan.tasks))
        values = values.sort(
            col("phase").replace_strict(order, range(len(order)), default=len(order)), maintain_order=True
        )
    return values


def _animals_trials(plan: Plan) -> pl.DataFrame:
    """The log, as a table of trials."""
    assert plan.log is not None
    made_no_choice = col("row").is_in([row for subject in plan.subjects for row in subject.rows_with_no_choice])
    log = plan.log.with_columns(session="session_index", choice=pl.when(~made_no_choice).then("choice"))
    if {"correct", "path"} <= set(log.columns) and "correct_known" not in log.columns:
        # A study's table has `correct` even where its task has no right answer; there, it only repeats the reward.
        knows = pl.Series([TrialReader(task).knows_correct for task in plan.task_list])
        task_knows = pl.lit(knows.gather(task_numbers(log, plan.tasks)))
        differs = (col("correct") != (col("reward") > 0)).any().over("phase")
        log = log.with_columns(correct_known=task_knows | differs)
    return log


def _lower_case(trials: pl.DataFrame) -> pl.DataFrame:
    """A log may spell a name in another case than its task does."""
    present = [name for name in ("choice", "outcome", "target") if name in trials.columns]
    return trials.with_columns(col(present).str.to_lowercase())


def _best_models(plan: Plan, done: Done, ranked: list[str], members: Sequence[int]) -> list[Model]:
    """By the held-out likelihood of these animals' choices."""

    def held_out(model: Model) -> float:
        return sum(sum(plan.fitted(done, model, number)["held_out"]) for number in members)

    by_name = {model.name: model for model in plan.models if model.name != BIAS}
    models = [by_name[name] for name in ranked if name in by_name]
    return sorted(models, key=held_out, reverse=True)[:_MOST_SIMULATED]


def _simulated_group(
    plan: Plan, done: Done, model: Model, members: Sequence[int], tabulators: Sequence[Tabulator], log: pl.DataFrame
) -> pl.DataFrame:
    """A table of trials with those columns that the animals' log has too, so that the measures mean the same."""
    copies, frames = ceil(_FEWEST_AGENTS / len(members)), []
    for number in members:
        subject, values = plan.subjects[number], np.array(plan.fitted(done, model, number)["values"])
        for copy in range(copies):
            seed = plan.file.seed + number * _FEWEST_AGENTS + copy
            trials = _simulated_animal(plan, model, values, subject, tabulators, seed)
            frames.append(trials.with_columns(animal=pl.lit(f"{subject.name}/{copy}")))
    trials = pl.concat(frames, how="diagonal")

    labels = [name for name in ("phase", "session", "forced") if name in log.columns]
    if (trials["forced"] != 0).any():  # the task forces trials itself
        labels = ["phase", "session"]
    trials = trials.drop(labels, strict=False).join(log.select("row", *labels), "row", "left", maintain_order="left")
    if not {"correct", "steps"} <= set(log.columns):  # such a log cannot tell of a trial that was cut short
        trials = trials.drop_nulls("correct")
    shared = {*log.columns, "forced"} - {"trial"}
    if "correct" in shared:
        shared.add("correct_known")
    return trials.select(name for name in trials.columns if name in shared)


def _simulated_animal(
    plan: Plan, model: Model, values: np.ndarray, like: Subject, tabulators: Sequence[Tabulator], seed: int
) -> pl.DataFrame:
    """Each trial has the `row` of the log at which the animal was as far into the same episode."""
    episode_ends = np.flatnonzero(like.steps.last)
    episode_starts = np.append(0, episode_ends[:-1] + 1)
    frames, episodes_before = [], np.zeros(1, int)
    for task, teaches, log in simulated(model, values, list(plan.tasks.values()), like, seed):
        frames.append(tabulators[task]([log], {"learning": [int(teaches)]}, episodes_before))
        episodes_before = episodes_before + len(log.sessions)
    trials = pl.concat(frames, how="diagonal")

    episode = trials["session"].to_numpy() - 1
    steps_before = trials.select(col("steps").cum_sum().over("session") - col("steps")).to_series().to_numpy()
    step = np.minimum(episode_starts[episode] + steps_before, episode_ends[episode])
    return trials.with_columns(row=like.row[step])
