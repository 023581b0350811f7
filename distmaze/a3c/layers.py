"""A stack of dense layers, sigmoid but for the last, run on a range of rows.

All weights live in one flat float32 vector, so that a push is one buffer. A layer's part is its
[inputs, units] matrix followed by its biases.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from distmaze.a3c.vector_math import f32, sigmoid
from distmaze.jit import inlined_view, shared

WIDTH, WEIGHTS, ACTIVITY = range(3)  # the columns of a stack's plan
# A hidden unit passes on its rate less this. The next biases could do the same, so the network can
# express no more and no less, but one weight's change no longer shifts every observation alike.
RESTING_RATE = f32(0.5)
_ROWS_IN_CACHE = 192


class Stack(NamedTuple):
    """Room to run some layers on many rows at once. A level is a layer of units, and the inputs are level 0."""

    plan: np.ndarray  # [levels, 3] each level's width, and where its outgoing weights and its activity start
    activity: np.ndarray  # flat: for each level from input to output, [rows, width]
    error: np.ndarray  # d loss / d (a unit's summed input), laid out like `activity`
    spare: np.ndarray  # room for the largest matrix


def count_weights(widths: list[int]) -> int:
    """The number of weights and biases of a stack whose levels have these widths."""
    return sum((inputs + 1) * units for inputs, units in pairwise(widths))


def new_stack(widths: list[int], first_weight: int, rows: int) -> Stack:
    """A stack with room for `rows`, whose weights start at `first_weight` in the flat vector."""
    plan = []
    for level, width in enumerate(widths):
        weights_at = first_weight + count_weights(widths[: level + 1])
        activity_at = rows * sum(widths[:level])
        plan.append((width, weights_at, activity_at))
    largest_matrix = max(inputs * units for inputs, units in pairwise(widths))
    activity, error = np.zeros((2, rows * sum(widths)), np.float32)
    return Stack(np.array(plan), activity, error, spare=np.zeros(largest_matrix, np.float32))


@inlined_view
def span(buffer: np.ndarray, plan: np.ndarray, level: int, start: int, stop: int) -> np.ndarray:
    """Rows start to stop of a level's activity or error, flat."""
    width, offset = plan[level, WIDTH], plan[level, ACTIVITY]
    return buffer[offset + start * width : offset + stop * width]


@inlined_view
def block(buffer: np.ndarray, plan: np.ndarray, level: int, start: int, stop: int) -> np.ndarray:
    """The same as [rows, width]."""
    return span(buffer, plan, level, start, stop).reshape(stop - start, plan[level, WIDTH])


@inlined_view
def layer(weights: np.ndarray, plan: np.ndarray, level: int) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and the biases that lead from `level` to the next."""
    inputs, units = plan[level, WIDTH], plan[level + 1, WIDTH]
    offset = plan[level, WEIGHTS]
    end = offset + inputs * units
    return weights[offset:end].reshape(inputs, units), weights[end : end + units]


@inlined_view
def _multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> np.ndarray:
    return np.dot(left, right, out)


@shared
def forward(stack: Stack, weights: np.ndarray, start: int, stop: int) -> None:
    """h_(l+1) = sigmoid(h_l W_l + b_l) - 1/2, and only the sum on the last level."""
    plan = stack.plan
    last = len(plan) - 1
    for level in range(last):
        matrix, biases = layer(weights, plan, level)
        above = block(stack.activity, plan, level + 1, start, stop)
        _multiply(block(stack.activity, plan, level, start, stop), matrix, above)
        for row in range(stop - start):
            for unit in range(len(biases)):
                above[row, unit] += biases[unit]
        if level + 1 < last:
            units = span(stack.activity, plan, level + 1, start, stop)
            for unit in range(len(units)):
                units[unit] = sigmoid(units[unit]) - RESTING_RATE


@shared
def pass_error_down(stack: Stack, weights: np.ndarray, level: int, start: int, stop: int) -> None:
    """Set the error at `level` from the error above it."""
    plan = stack.plan
    above = block(stack.error, plan, level + 1, start, stop)
    below = block(stack.error, plan, level, start, stop)
    matrix, _ = layer(weights, plan, level)
    _multiply(above, matrix.T, below)
    if level > 0:  # times the sigmoid's slope, s (1 - s)
        error = span(stack.error, plan, level, start, stop)
        rate = span(stack.activity, plan, level, start, stop)
        for unit in range(len(error)):
            error[unit] *= (RESTING_RATE + rate[unit]) * (RESTING_RATE - rate[unit])


@shared
def backward(stack: Stack, weights: np.ndarray, rows: int, gradient: np.ndarray) -> None:
    """From the last level's error on the first `rows`, write the stack's part of `gradient`."""
    plan = stack.plan
    for start in range(0, rows, _ROWS_IN_CACHE):
        stop = min(start + _ROWS_IN_CACHE, rows)
        for level in range(len(plan) - 2, -1, -1):
            matrix, biases = layer(gradient, plan, level)
            above = block(stack.error, plan, level + 1, start, stop)
            # The first block of rows writes the gradient, and later ones add to it.
            part = stack.spare[: matrix.size].reshape(matrix.shape) if start else matrix
            _multiply(block(stack.activity, plan, level, start, stop).T, above, part)
            if start:
                total = matrix.reshape(matrix.size)
                for weight in range(len(total)):
                    total[weight] += stack.spare[weight]
            else:
                for unit in range(len(biases)):
                    biases[unit] = 0
            for row in range(stop - start):
                for unit in range(len(biases)):
                    biases[unit] += above[row, unit]
            if level > 0:
                pass_error_down(stack, weights, level, start, stop)
