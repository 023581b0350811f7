"""The options that rules share, each as a plain function. `ControlRule` shows where in a step each one applies."""

import math

import numpy as np

from distmaze.agents.parts.offers import Offers
from distmaze.jit import portable

_NEGLIGIBLE = 1e-100


@portable
def counted_step_size(counts: np.ndarray, index: int, step_size: float, step_decay: float, weight: float) -> float:
    """Count an update of one estimate, and return the size of its step.

    The k-th update has size step_size / (1 + step_decay (k - 1)). If updates differ in `weight`, then k is the
    summed weight divided by this one's, so that a step size of 1/k gives the weighted mean.
    """
    earlier = counts[index]
    counts[index] = earlier + weight
    if step_decay == 0:
        return step_size
    return step_size * weight / (weight + step_decay * earlier)


@portable
def importance_step_size(counts: np.ndarray, index: int, step_size: float, step_decay: float, weight: float) -> float:
    """Like `counted_step_size`, but a constant step size also gives a weighted mean, in which old returns fade."""
    if step_decay != 0:
        return counted_step_size(counts, index, step_size, step_decay, weight)
    earlier = counts[index] if counts[index] else 1.0  # the initial value has weight 1
    counts[index] = (1 - step_size) * earlier + step_size * weight
    return step_size * weight / counts[index]


@portable
def asymmetric_error(error: float, step_size: float, step_size_bad: float) -> float:
    """Scale a negative prediction error so that it is learned at `step_size_bad`, which is off if it is negative."""
    if step_size_bad < 0:
        return error
    return error * step_size_bad / step_size if error < 0 else error


@portable
def choose_by_preference(row: np.ndarray, offers: Offers, seen: int, is_greedy: bool, lapse: float) -> None:
    """Replace the preferences of the offered actions in `row` by their probabilities.

        P(a) = (1 - lapse) softmax(preferences)(a) + lapse / number of offered actions

    If `is_greedy`, the actions with the highest preference share the softmax's part equally.
    """
    count = offers.count[seen]
    highest = -np.inf
    for place in range(count):
        highest = max(highest, row[offers.listed[seen, place]])

    total = 0.0
    for place in range(count):
        action = offers.listed[seen, place]
        if row[action] == highest:
            row[action] = 1.0
        elif is_greedy:
            row[action] = 0.0
        else:
            row[action] = math.exp(row[action] - highest)
        total += row[action]

    scale = (1 - lapse) / total
    floor = lapse / count
    for place in range(count):
        action = offers.listed[seen, place]
        row[action] = scale * row[action] + floor


@portable
def move_towards_choice(row: np.ndarray, chosen: int, rate: float) -> None:
    """Update a choice kernel: K(a) += rate (1[a = chosen] - K(a)). At a rate of 1, it marks the last choice."""
    for action in range(len(row)):
        row[action] += rate * ((action == chosen) - row[action])


@portable
def faded(value: float, keep: float) -> float:
    """The share `keep` of a value. A tiny one becomes 0, since arithmetic on subnormal numbers is slow."""
    return keep * value if abs(value) > _NEGLIGIBLE else 0.0


@portable
def fade_all(table: np.ndarray, keep: float) -> None:
    """Multiply every entry of a table by `keep`."""
    flat = table.reshape(table.size)
    for cell in range(len(flat)):
        flat[cell] = faded(flat[cell], keep)
