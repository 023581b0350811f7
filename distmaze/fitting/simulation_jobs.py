"""The jobs that simulate fitted models: to compare them with the animals, and for recovery."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from distmaze.fitting.choices import Animal, FullChoices
from distmaze.fitting.cross_validation import SavedFit, packed, restored_bases, unpacked
from distmaze.fitting.extended_model import ExtendedModel
from distmaze.fitting.simulated_trials import as_animal
from distmaze.fitting.simulation import SimulatedBlock, Simulation
from distmaze.world.task import Task
from distmaze.world.trials import Log


class Recovered(NamedTuple):
    """What the fits made of one simulated animal."""

    true: dict[str, float]  # the parameters that it was simulated with
    estimates: dict[str, Sequence[float | None]]  # its own model's: the fields of each parameter's Interval
    best: int  # the index of the model with the lowest BIC


def simulate_animals(
    fit: SavedFit,
    animals: Sequence[Animal],
    tasks: Sequence[Task],
    fit_seed: int,
    seeds: Sequence[Sequence[int]],
    bases: Sequence[SavedFit] = (),
) -> dict[str, Any]:
    """Simulate the model that was fitted to these animals in the place of each, once for each of its `seeds`.

    Under "animals", the result has a list for each animal, of what `stored_blocks` reads.
    """
    choices = FullChoices.of(animals, tasks)
    model = fit.model.new(fit_seed, restored_bases(bases, choices, fit_seed)).restore(choices, fit.state)
    by_animal = []
    for animal, own_seeds in zip(animals, seeds, strict=True):
        simulations = [simulated(model, animal, tasks, seed) for seed in own_seeds]
        by_animal.append([[_as_stored(block) for block in blocks] for blocks in simulations])
    return {"animals": by_animal}


def simulated(model: ExtendedModel, like: Animal, tasks: Sequence[Task], seed: int) -> list[SimulatedBlock]:
    """What a fitted model does in the sessions that an animal had."""
    simulation = Simulation(like, tasks, seed)
    model.simulate(simulation)
    return simulation.finished_blocks


def _as_stored(block: SimulatedBlock) -> dict[str, Any]:
    return {
        "task": block.task_number,
        "teaches": block.teaches,
        "outcomes": packed(block.log.outcomes.astype(np.uint32)),
        "lengths": block.log.sessions.tolist(),
    }


def stored_blocks(stored: Sequence[dict[str, Any]], tasks: Sequence[Task]) -> list[SimulatedBlock]:
    """One simulation, from the journal."""
    blocks = []
    for block in stored:
        clock = np.concatenate([np.arange(length) for length in block["lengths"]])
        log = Log.of(unpacked(block["outcomes"]), clock, tasks[block["task"]].model.ends_trial)
        blocks.append(SimulatedBlock(block["task"], block["teaches"], log))
    return blocks


def recover(
    models: Sequence[ExtendedModel],
    source: SavedFit,
    like: Animal,
    tasks: Sequence[Task],
    fit_seed: int,
    seed: int,
) -> dict[str, Any]:
    """Simulate one animal from `source`, whose model is one of `models`, and fit them all to it. Gives `Recovered`."""
    true_model = source.model.new(fit_seed).restore(FullChoices.of([like], tasks), source.state)
    animal = as_animal(simulated(true_model, like, tasks, seed), tasks, like)
    choices = FullChoices.of([animal], tasks)
    penalty = np.log(max(choices.scored.sum(), 1))

    estimates = {}
    bics = []
    for model in models:
        fitted = model.new(seed).fit(choices)
        if model.label == true_model.label:
            fitted.refine(choices, [])
            estimates = fitted.intervals()
        log_likelihood = fitted.log_likelihoods(choices)[choices.scored].sum()
        bics.append((fitted.parameter_count or 0) * penalty - 2 * log_likelihood)
    return Recovered(true_model.parameters, dict(estimates), int(np.argmin(bics)))._asdict()
