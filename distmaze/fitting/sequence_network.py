"""A3C's recurrent network, trained by Adam to predict the next action in a sequence of steps.

Its outputs are added to the log probabilities of a base model, so it learns only what that model misses.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from distmaze.a3c.layers import Stack, forward
from distmaze.a3c.memory import Memory, carry, remember
from distmaze.a3c.network import Architecture, backpropagate, level_of
from distmaze.a3c.rollout import ACTS, ENDS, Rollout, new_rollout
from distmaze.jit import bind, kernel

_UNITS = 32
_WINDOW = 24  # the steps through which an error is propagated back
_LEAST_WINDOWS = 20  # in each stream
_FEWEST_STREAMS = 2
_MOST_STREAMS = 32
_LARGEST_OUTPUT = 30

_LEARNING_RATE = 0.01
_WEIGHT_DECAY = 0.05
_WARM_UP = 30  # updates over which the learning rate rises
_PLATEAU = 300  # updates after which it falls, as one over their square root


class Sequences(NamedTuple):
    """The animals' steps, one animal after another. Each array has a row for each step."""

    inputs: np.ndarray
    log_base: np.ndarray  # [steps, actions] the base model's log probabilities
    action: np.ndarray
    reward: np.ndarray
    resets: np.ndarray  # whether the network's memory is cleared after this step


@kernel
def _forward(dense: Stack, memory: Memory, encoded: np.ndarray, rollout: Rollout, weights: np.ndarray) -> None:
    slots, streams = rollout.kind.shape
    forward(dense, weights, slots * 0, slots * streams)  # a literal 0 would compile `forward` a second time
    for slot in range(slots):
        remember(memory, weights, encoded, rollout.input_row[slot], slot * streams)
        carry(memory, rollout, slot, slot + 1, 1.0)


@kernel
def _backward(dense: Stack, memory: Memory, rollout: Rollout, gradient: np.ndarray, weights: np.ndarray) -> None:
    backpropagate(dense, memory, weights, rollout, rollout.kind.size, gradient)


def _architecture(inputs: int, actions: int) -> Architecture:
    return Architecture(inputs, (), _UNITS, actions)


def initial_weights(data: Sequences, random: np.random.Generator) -> np.ndarray:
    """Random weights whose outputs are 0, so that the network starts as the base model."""
    architecture = _architecture(data.inputs.shape[1], data.log_base.shape[1])
    weights = architecture.initial_weights(data.inputs.mean(axis=0), random)
    input_matrix, _ = architecture.layers(weights)[0]
    input_matrix /= 2
    return weights


class Window:
    """Room to run the network on `length` consecutive steps in each of several streams, side by side."""

    def __init__(self, inputs: int, actions: int, length: int, streams: int) -> None:
        architecture = _architecture(inputs, actions)
        rows = (length + 1) * streams
        dense, memory, outputs = architecture.allocate(rows, rows)
        assert memory
        self._rollout = new_rollout(length, streams, True)
        self._gradient = np.zeros(architecture.size, np.float32)

        used = length * streams
        self._inputs = level_of(dense.activity, dense.plan, 0, rows)[:used]
        self._outputs = outputs.linear[:used, :-1]  # the last column is A3C's value
        self._output_errors = outputs.error[:used, :-1]
        recurrent_inputs = level_of(memory.recurrence.activity, memory.recurrence.plan, 0, rows)
        self._memory_before = recurrent_inputs[:streams]
        self._memory_after = recurrent_inputs[used:]

        encoded = level_of(dense.activity, dense.plan, 1, rows)
        self._forward = bind(_forward, dense, memory, encoded, self._rollout)
        self._backward = bind(_backward, dense, memory, self._rollout, self._gradient)

    def forget(self) -> None:
        """Start with an empty memory."""
        self._memory_before[:] = 0

    def move_on(self) -> None:
        """Start the next window with the memory that this one ended with."""
        self._memory_before[:] = self._memory_after

    def probabilities(self, weights: np.ndarray, data: Sequences, steps: np.ndarray) -> np.ndarray:
        """[length * streams, actions] at the steps with these indices [length, streams]."""
        rows = steps.ravel()
        self._inputs[:] = data.inputs[rows]
        self._rollout.action[:] = data.action[steps]
        self._rollout.reward[:] = data.reward[steps]
        self._rollout.kind[:] = np.where(data.resets[steps], ENDS, ACTS)
        self._forward(weights)
        odds = np.exp(self._outputs.clip(-_LARGEST_OUTPUT, _LARGEST_OUTPUT) + data.log_base[rows])
        return odds / odds.sum(axis=1, keepdims=True)

    def gradient(self, weights: np.ndarray, output_errors: np.ndarray) -> np.ndarray:
        """Of the loss by each weight, from that by each output of the last call of `probabilities`."""
        self._output_errors[:] = output_errors
        self._backward(weights)
        return self._gradient


class Adam:
    """Adam with decoupled weight decay (Loshchilov & Hutter 2019). It changes `weights` in place."""

    def __init__(self, weights: np.ndarray) -> None:
        self.weights = weights
        self._mean = np.zeros_like(weights)
        self._mean_square = np.zeros_like(weights)
        self._updates = 0

    def step(self, gradient: np.ndarray) -> None:
        """Take one step down the gradient."""
        self._updates += 1
        self._mean += 0.1 * (gradient - self._mean)
        self._mean_square += 0.01 * (gradient**2 + 1e-20 - self._mean_square)  # 1e-20 keeps out slow subnormal numbers
        root_mean_square = np.sqrt(self._mean_square / (1 - 0.99**self._updates))
        rate = _LEARNING_RATE * min(self._updates / _WARM_UP, 1, (_PLATEAU / self._updates) ** 0.5)
        self.weights -= rate * (self._mean / (root_mean_square + 1e-6) + _WEIGHT_DECAY * self.weights)


class Passes:
    """Passes through all of `data`, which is cut into streams that run side by side."""

    def __init__(self, data: Sequences) -> None:
        self._data = data
        self._count = len(data.action)
        self._streams = int(np.clip(self._count // (_LEAST_WINDOWS * _WINDOW), _FEWEST_STREAMS, _MOST_STREAMS))
        self._window = Window(data.inputs.shape[1], data.log_base.shape[1], _WINDOW, self._streams)

    def predict(self, weights: np.ndarray) -> np.ndarray:
        """[steps, actions] the probabilities at every step."""
        probabilities = np.empty(self._data.log_base.shape)
        for steps in self._windows(first_step=0):
            probabilities[steps.ravel()] = self._window.probabilities(weights, self._data, steps)
        return probabilities

    def train(self, optimiser: Adam, is_training: np.ndarray, random: np.random.Generator) -> None:
        """Lower the cross-entropy of the steps that `is_training` marks, with one update for each window."""
        for steps in self._windows(first_step=int(random.integers(self._count))):
            rows = steps.ravel()
            errors = self._window.probabilities(optimiser.weights, self._data, steps)
            errors[np.arange(len(rows)), self._data.action[rows]] -= 1
            errors *= (is_training[rows] / len(rows))[:, None]
            optimiser.step(self._window.gradient(optimiser.weights, errors))

    def _windows(self, first_step: int) -> Iterator[np.ndarray]:
        """Each window's steps [length, streams], with the memory carried between them. The last stream wraps round."""
        windows = math.ceil(self._count / (_WINDOW * self._streams))
        in_order = (first_step + np.arange(self._streams * windows * _WINDOW)) % self._count
        self._window.forget()
        for steps in in_order.reshape(self._streams, windows, _WINDOW).transpose(1, 2, 0):
            yield steps
            self._window.move_on()
