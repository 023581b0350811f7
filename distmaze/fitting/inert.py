"""Free parameters that cannot change any chance in a log, such as a trace's decay where each trial has one step.

Fitted, they would count against their model in AIC and BIC, and their arbitrary estimates could differ between groups.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from distmaze.fitting.likelihood import Likelihood
from distmaze.fitting.models import Model
from distmaze.fitting.subjects import Subject
from distmaze.world.task import Task

_POINTS = 16  # at each of which a parameter is moved to both ends of its range
_ROUNDING = 1e-10  # of a log probability


def without_inert(model: Model, tasks: Sequence[Task], subjects: Sequence[Subject]) -> Model:
    """The model with such parameters fixed at their usual values. With no animals to judge by, it is unchanged."""
    if not subjects:
        return model
    shares = np.random.default_rng(0).random((_POINTS, len(model.free)))
    points = np.vstack([model.usual, model.low + (model.high - model.low) * shares])
    inert = list(range(len(model.free)))
    for subject in subjects:
        likelihood = Likelihood(model, tasks, subject)
        inert = [number for number in inert if not any(_matters(likelihood, point, number) for point in points)]
        if not inert:
            return model

    kept = [number for number in range(len(model.free)) if number not in inert]
    return replace(
        model,
        inert=tuple(model.free[number] for number in inert),
        free=tuple(model.free[number] for number in kept),
        low=model.low[kept],
        high=model.high[kept],
        usual=model.usual[kept],
    )


def _matters(likelihood: Likelihood, point: np.ndarray, number: int) -> bool:
    moved = np.array([point] * 3)
    moved[1, number] = likelihood.model.low[number]
    moved[2, number] = likelihood.model.high[number]
    change_by_choice = np.ptp(likelihood(moved), axis=0)
    return bool((change_by_choice > _ROUNDING).any())
