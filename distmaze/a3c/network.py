"""The network: dense sigmoid layers, an optional recurrent layer, a softmax policy and a linear value."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distmaze.a3c.layers import RESTING_RATE, Stack, backward, block, count_weights, forward, layer, new_stack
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
    inputs: int
    hidden: tuple[int, ...]
    memory: int  # recurrent units, or 0
    actions: int

    @property
    def stacks(self) -> list[list[int]]:
        """The widths of each stack, in the order of their weights."""
        dense, outputs = [self.inputs, *self.hidden], self.actions + 1
        if not self.memory:
            return [[*dense, outputs]]
        return [[*dense, 3 * self.memory], [self.memory + outputs, 3 * self.memory], [self.memory, outputs]]

    @property
    def size(self) -> int:
        return sum(map(count_weights, self.stacks))

    def bytes_needed(self, input_rows: int, output_rows: int) -> int:
        dense, *recurrent = self.stacks
        per_output = 2 * sum(map(sum, recurrent)) + 3 * self.memory + 4 * self.actions + 8
        return 4 * (input_rows * 2 * sum(dense) + output_rows * per_output + 8 * self.size)

    def allocate(self, input_rows: int, output_rows: int, offered: np.ndarray | None = None) -> Network:
        stacks: list[Stack] = []
        offset = 0
        for widths in self.stacks:
            stacks.append(new_stack(widths, offset, output_rows if stacks else input_rows))
            offset += count_weights(widths)
        memory = None
        if self.memory:
            memory = Memory(stacks[1], stacks[2], np.zeros((output_rows, 3 * self.memory), np.float32))
        last = stacks[-1]
        linear, error = (level_of(buffer, last.plan, -1, output_rows) for buffer in (last.activity, last.error))
        offered = np.zeros((0, 0), bool) if offered is None or offered.all() else offered
        policy, cumulative = np.zeros((2, output_rows, self.actions), f32)
        outputs = Outputs(linear, error, policy, cumulative, np.zeros(input_rows, np.uint32), offered)
        return Network(stacks[0], memory, outputs)

    def layers(self, weights: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Views of each matrix and its biases, from input to output."""
        network = self.allocate(0, 0)
        stacks = [network.dense, *(network.memory[:2] if network.memory else ())]
        plain = getattr(layer, "py_func", layer)
        return [plain(weights, stack.plan, level) for stack in stacks for level in range(len(stack.plan) - 1)]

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
    levels = range(len(dense.plan) - 1)
    activity = (level_of(dense.activity, dense.plan, level, int(rows.max()) + 1)[rows] for level in levels)
    return np.hstack([rates + (level > 0) * RESTING_RATE for level, rates in enumerate(activity)])


@inlined
def _bar(outputs: Outputs, row: int, input_row: int) -> None:
    """Leave no chance for what is not on offer."""
    for action in range(outputs.offered.shape[1]):
        if not outputs.offered[outputs.shown[input_row], action]:
            outputs.linear[row, action] = -1e30


@shared
def _softmax(outputs: Outputs, start: int, stop: int) -> None:
    linear, policy, cumulative = outputs.linear[start:stop], outputs.policy[start:stop], outputs.cumulative[start:stop]
    actions = policy.shape[1]
    for row in range(stop - start):
        top = linear[row, 0]
        for action in range(1, actions):
            top = max(top, linear[row, action])
        for action in range(actions):
            policy[row, action] = linear[row, action] - top
    flat = policy.reshape(policy.size)
    for entry in range(len(flat)):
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
def think(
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
    for row in range(start, stop if len(outputs.offered) else start):
        _bar(outputs, row, row if memory is None else input_row[slot, row - start])
    if stop > start:
        _softmax(outputs, start, stop)


@kernel
def evaluate_rows(dense: Stack, outputs: Outputs, weights: np.ndarray, rows: int) -> None:
    """The policy and value of a memoryless network's first `rows` inputs."""
    forward(dense, weights, rows * 0, rows)
    for row in range(rows):
        _bar(outputs, row, row)
    _softmax(outputs, rows * 0, rows)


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
