"""The network: dense sigmoid layers, an optional recurrent layer, a softmax policy and a linear value."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from distmaze.a3c.layers import RESTING_RATE, Stack, backward, block, count_weights, forward, new_stack
from distmaze.a3c.memory import Memory, backward_through_time, remember
from distmaze.a3c.rollout import Rollout
from distmaze.a3c.vector_math import exp, f32
from distmaze.jit import inlined, kernel, shared


class Outputs(NamedTuple):
    """Views of the last level, and the policy made from it."""

    linear: np.ndarray  # [rows, actions + 1] the actions' preferences, then the value
    error: np.ndarray
    policy: np.ndarray  # [rows, actions]
    cumulative: np.ndarray
    shown: np.ndarray  # [input rows] each one's observation, if it has a number
    offered: np.ndarray  # [observations, actions]; empty where all always are


class Network(NamedTuple):
    """Room to run the network. The weights are passed beside it."""

    dense: Stack
    memory: Memory | None
    outputs: Outputs


@dataclass(frozen=True)
class Architecture:
    """The sizes of a network's layers."""

    inputs: int
    hidden: tuple[int, ...]
    memory: int  # recurrent units, or 0
    actions: int

    @property
    def stacks(self) -> list[list[int]]:
        """The widths of each stack, in the order of their weights."""
        outputs = self.actions + 1  # a preference for each action, and the value
        if not self.memory:
            return [[self.inputs, *self.hidden, outputs]]
        gates = 3 * self.memory
        dense = [self.inputs, *self.hidden, gates]
        recurrence = [self.memory + self.actions + 1, gates]  # from its own state, the last action and the last reward
        head = [self.memory, outputs]
        return [dense, recurrence, head]

    @property
    def size(self) -> int:
        """The number of weights and biases."""
        return sum(map(count_weights, self.stacks))

    def bytes_needed(self, input_rows: int, output_rows: int) -> int:
        """About how much memory a worker's network takes."""
        dense, *recurrent = self.stacks
        per_input_row = 2 * sum(dense)  # activity and error
        per_output_row = 2 * sum(map(sum, recurrent)) + 3 * self.memory + 4 * self.actions + 8
        floats = input_rows * per_input_row + output_rows * per_output_row + 8 * self.size
        return 4 * floats

    def allocate(self, input_rows: int, output_rows: int, offered: np.ndarray | None = None) -> Network:
        """Make room to run the network. `offered` [observations, actions] limits the policy's actions."""
        stacks: list[Stack] = []
        first_weight = 0
        for widths in self.stacks:
            rows = output_rows if stacks else input_rows
            stacks.append(new_stack(widths, first_weight, rows))
            first_weight += count_weights(widths)
        dense, last = stacks[0], stacks[-1]
        memory = None
        if self.memory:
            memory = Memory(recurrence=stacks[1], head=last, gates=np.zeros((output_rows, 3 * self.memory), f32))
        if offered is None or offered.all():
            offered = np.zeros((0, 0), bool)
        policy, cumulative = np.zeros((2, output_rows, self.actions), f32)
        outputs = Outputs(
            linear=level_of(last.activity, last.plan, -1, output_rows),
            error=level_of(last.error, last.plan, -1, output_rows),
            policy=policy,
            cumulative=cumulative,
            shown=np.zeros(input_rows, np.uint32),
            offered=offered,
        )
        return Network(dense, memory, outputs)

    def layers(self, weights: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Views of each matrix and its biases, from input to output."""
        layers = []
        start = 0
        for widths in self.stacks:
            for inputs, units in pairwise(widths):
                biases_at = start + inputs * units
                layers.append((weights[start:biases_at].reshape(inputs, units), weights[biases_at : biases_at + units]))
                start = biases_at + units
        return layers

    def initial_weights(self, mean_input: np.ndarray, random: np.random.Generator, timescale: float = 1) -> np.ndarray:
        """Sigmoid units start wide and centred on their mean input; the policy starts uniform.

        A recurrent unit whose keep gate has a bias of log(T) holds its state for about T steps. The units
        start with T spread from 1 to `timescale`.
        """
        weights = np.zeros(self.size, np.float32)
        layers = self.layers(weights)
        for level, (matrix, _) in enumerate(layers[:-1]):
            gain = 4 if level <= len(self.hidden) else 1
            matrix[:] = random.standard_normal(matrix.shape, f32) * gain / np.sqrt(len(matrix))
        matrix, biases = layers[0]
        biases[:] = -(mean_input[:, None] * matrix).sum(axis=0)
        if self.memory:
            _, gate_biases = layers[-2]
            gate_biases[self.memory : 2 * self.memory] = np.linspace(0, np.log(timescale), self.memory)
        return weights


def level_of(buffer: np.ndarray, plan: np.ndarray, level: int, rows: int) -> np.ndarray:
    """`block` from the first row, for callers in Python."""
    width, _, offset = plan[level]
    return buffer[offset : offset + rows * width].reshape(rows, width)


def unit_rates(dense: Stack, rows: np.ndarray) -> np.ndarray:
    """[rows, units] the rates of the inputs and of each hidden layer."""
    rates = []
    for level in range(len(dense.plan) - 1):
        activity = level_of(dense.activity, dense.plan, level, int(rows.max()) + 1)[rows]
        rates.append(activity + RESTING_RATE if level > 0 else activity)
    return np.hstack(rates)


@inlined
def _mask_actions(outputs: Outputs, row: int, input_row: int) -> None:
    """Leave no probability for the actions that are not on offer."""
    for action in range(outputs.offered.shape[1]):
        if not outputs.offered[outputs.shown[input_row], action]:
            outputs.linear[row, action] = -1e30


@shared
def _softmax(outputs: Outputs, start: int, stop: int) -> None:
    linear = outputs.linear[start:stop]
    policy = outputs.policy[start:stop]
    cumulative = outputs.cumulative[start:stop]
    actions = policy.shape[1]
    for row in range(stop - start):
        top = linear[row, 0]
        for action in range(1, actions):
            top = max(top, linear[row, action])
        for action in range(actions):
            policy[row, action] = linear[row, action] - top
    flat = policy.reshape(policy.size)
    for entry in range(len(flat)):  # one flat loop, so that it becomes vector code
        flat[entry] = exp(flat[entry])
    for row in range(stop - start):
        total = f32(0)
        for action in range(actions):
            total += policy[row, action]
            cumulative[row, action] = total
        for action in range(actions):
            policy[row, action] /= total
            cumulative[row, action] /= total


@inlined
def forward_slot(
    dense: Stack,
    memory: Memory | None,
    outputs: Outputs,
    weights: np.ndarray,
    input_row: np.ndarray,
    slot: int,
    start: int,
    stop: int,
) -> None:
    """Make the policy and value of one slot. Rows start to stop of the input are new."""
    if stop > start:
        forward(dense, weights, start, stop)
    if memory is not None:
        encoded = block(dense.activity, dense.plan, len(dense.plan) - 1, 0, stop)
        start, stop = slot * input_row.shape[1], (slot + 1) * input_row.shape[1]
        remember(memory, weights, encoded, input_row[slot], start)
    if len(outputs.offered):
        for row in range(start, stop):
            _mask_actions(outputs, row, row if memory is None else input_row[slot, row - start])
    if stop > start:
        _softmax(outputs, start, stop)


@kernel
def evaluate_rows(dense: Stack, outputs: Outputs, weights: np.ndarray, rows: int) -> None:
    """The policy and value of a memoryless network's first `rows` inputs."""
    start = rows * 0  # not a literal 0, for which numba would compile each callee again
    forward(dense, weights, start, rows)
    for row in range(rows):
        _mask_actions(outputs, row, row)
    _softmax(outputs, start, rows)


@inlined
def backpropagate(
    dense: Stack, memory: Memory | None, weights: np.ndarray, rollout: Rollout, rows: int, gradient: np.ndarray
) -> None:
    """From the outputs' error to the gradient of every weight."""
    if memory is not None:
        encoded_error = block(dense.error, dense.plan, len(dense.plan) - 1, 0, rows)
        for row in range(rows):
            for unit in range(encoded_error.shape[1]):
                encoded_error[row, unit] = 0
        backward_through_time(memory, weights, rollout, encoded_error, gradient)
    backward(dense, weights, rows, gradient)
