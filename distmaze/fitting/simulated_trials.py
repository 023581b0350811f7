"""What a simulation did, in the forms of a real animal's data: a table of trials, and steps to fit."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from polars import col

from distmaze.agents.running.loops import Steps
from distmaze.fitting.choices import Animal, differs_from_previous
from distmaze.fitting.simulation import SimulatedBlock
from distmaze.fitting.subjects import Subject, logged_steps, over_all_tasks
from distmaze.trials.table import counted_within, validated
from distmaze.trials.tabulating import Tabulator
from distmaze.world.task import Task

_NAME = "a simulated animal"


def as_trials(blocks: Sequence[SimulatedBlock], tabulators: Sequence[Tabulator]) -> pl.DataFrame:
    """The table of trials, in which `session` counts episodes from 1. There is a tabulator for each task."""
    frames = []
    episodes_before = 0
    for block in blocks:
        tabulate = tabulators[block.task_number]
        frames.append(tabulate([block.log], {"learning": [int(block.teaches)]}, np.array([episodes_before])))
        episodes_before += len(block.log.sessions)
    return pl.concat(frames, how="diagonal")


def as_subject(blocks: Sequence[SimulatedBlock], tasks: Sequence[Task]) -> Subject:
    """The steps, exactly as the model learned from them. Every free choice is scored."""
    by_block = [logged_steps(tasks[block.task_number], block.log, block.teaches) for block in blocks]
    joined = Steps(*(np.concatenate(column) for column in zip(*by_block, strict=True)))
    task = np.repeat([block.task_number for block in blocks], [len(block.log.outcomes) for block in blocks])
    steps, offers = over_all_tasks(joined, task, tasks)
    zeros = np.zeros(len(task), int)
    return Subject(
        name=_NAME,
        group="",
        steps=steps,
        offers=offers,
        scored=offers > 1,
        fold=zeros,
        row=zeros,
        task=task,
        phase=zeros,
        phase_names=("",),
    )


def as_animal(blocks: Sequence[SimulatedBlock], tasks: Sequence[Task], like: Animal | None = None) -> Animal:
    """The steps with their table. With `like`, it has that animal's sessions, columns and forced choices."""
    subject = as_subject(blocks, tasks)
    table = as_trials(blocks, [Tabulator(task) for task in tasks]).with_columns(animal=pl.lit(_NAME))
    trial = np.repeat(np.arange(len(table)), table["steps"].to_numpy())
    starts_session = differs_from_previous(table["session"].to_numpy()[trial])
    if like is None:
        return Animal(subject, validated(table), trial, starts_session)

    real = like.subject
    starts_real_episode = np.roll(real.steps.last, 1)
    starts_session[starts_session.copy()] = like.starts_session[starts_real_episode]
    scored = subject.free.copy()
    scored[subject.free] = np.resize(real.scored[real.free], subject.free.sum())
    is_forced = np.bincount(trial, scored) == 0
    table = _as_table_of(like, table.with_columns(forced=is_forced))
    return Animal(subject._replace(scored=scored), table, trial, starts_session)


def matching_steps(trials: pl.DataFrame, like: Subject) -> np.ndarray:
    """For each of the trials that `as_trials` gave, the step at which the animal was as far into the same episode."""
    last_steps = np.flatnonzero(like.steps.last)
    first_steps = np.append(0, last_steps[:-1] + 1)
    episode = trials["session"].to_numpy() - 1
    steps_before = trials.select(col("steps").cum_sum().over("session") - col("steps")).to_series().to_numpy()
    return np.minimum(first_steps[episode] + steps_before, last_steps[episode])


def _as_table_of(like: Animal, trials: pl.DataFrame) -> pl.DataFrame:
    """With the animal's labels, columns and types. A column that the task cannot fill is empty."""
    real_trials = like.table[like.trial[matching_steps(trials, like.subject)]]
    trials = trials.with_columns(real_trials.select("group", "phase", "session"))
    trials = validated(trials.with_columns(trial=counted_within(col("session").rle_id())))
    empty = [pl.lit(None).alias(name) for name in like.table.columns if name not in trials.columns]
    return trials.with_columns(empty).select(like.table.columns).cast(like.table.schema)
