"""A gated recurrent layer between the dense layers and the outputs.

With x the dense layers' output for the observation, and u = [h, last action, last reward] U + b:

    reset = sigmoid(x_1 + u_1)    keep = sigmoid(x_2 + u_2)    new = tanh(x_3 + reset * u_3)
    h' = keep * h + (1 - keep) * new

Every array has a row for each slot of a rollout and each copy: row = slot * copies + copy.
"""

from typing import NamedTuple

import numpy as np

from distmaze.a3c.layers import Stack, backward, block, forward, pass_error_down
from distmaze.a3c.rollout import ACTS, Rollout
from distmaze.a3c.vector_math import f32, sigmoid, tanh
from distmaze.jit import inlined, shared


class Memory(NamedTuple):
    """Room to run the recurrent layer and the outputs above it."""

    recurrence: Stack  # [h, last action, last reward] -> u
    head: Stack  # h' -> action preferences and value
    gates: np.ndarray  # [rows, 3 * units] reset, keep, new


@inlined
def carry(memory: Memory, rollout: Rollout, slot: int, to_slot: int, reward_scale: float) -> None:
    """Hand what happened in `slot` to `to_slot`; an episode's first step gets zeros."""
    copies = rollout.kind.shape[1]
    units = memory.gates.shape[1] // 3
    state = block(memory.head.activity, memory.head.plan, 0, slot * copies, (slot + 1) * copies)
    fed = block(memory.recurrence.activity, memory.recurrence.plan, 0, to_slot * copies, (to_slot + 1) * copies)
    for copy in range(copies):
        goes_on = f32(rollout.kind[slot, copy] == ACTS)
        for unit in range(units):
            fed[copy, unit] = goes_on * state[copy, unit]
        for extra in range(units, fed.shape[1]):
            fed[copy, extra] = 0
        fed[copy, units + rollout.action[slot, copy]] = goes_on
        fed[copy, fed.shape[1] - 1] = goes_on * f32(reward_scale * rollout.reward[slot, copy])


@shared
def remember(memory: Memory, weights: np.ndarray, encoded: np.ndarray, input_row: np.ndarray, start: int) -> None:
    """One step for every copy, into the rows from `start`."""
    recurrence, head, _ = memory
    stop = start + len(input_row)
    units = np.uint64(memory.gates.shape[1] // 3)  # 2 * units would be signed, hence units + units below
    forward(recurrence, weights, start, stop)
    fed = block(recurrence.activity, recurrence.plan, 0, start, stop)
    drive = block(recurrence.activity, recurrence.plan, 1, start, stop)
    state = block(head.activity, head.plan, 0, start, stop)
    gates = memory.gates[start:stop]
    for copy in range(len(input_row)):
        x, u, gate = encoded[input_row[copy]], drive[copy], gates[copy]
        for unit in range(units + units):  # reset and keep
            gate[unit] = sigmoid(x[unit] + u[unit])
        for unit in range(units):
            third = units + units + unit
            gate[third] = tanh(x[third] + gate[unit] * u[third])
        for unit in range(units):
            new = gate[units + units + unit]
            state[copy, unit] = new + gate[units + unit] * (fed[copy, unit] - new)
    forward(head, weights, start, stop)


@shared
def backward_through_time(
    memory: Memory, weights: np.ndarray, rollout: Rollout, encoded_error: np.ndarray, gradient: np.ndarray
) -> None:
    """From the head's output error, write both stacks' gradient, and add to the dense layers' error."""
    recurrence, head, gates = memory
    slots, copies = rollout.action.shape
    rows = slots * copies
    units = np.uint64(gates.shape[1] // 3)
    bottom = rows * 0  # not a literal 0, for which numba would compile each callee again
    backward(head, weights, rows, gradient)
    pass_error_down(head, weights, bottom, bottom, rows)
    state_error = block(head.error, head.plan, 0, 0, rows)
    fed = block(recurrence.activity, recurrence.plan, 0, 0, rows)
    fed_error = block(recurrence.error, recurrence.plan, 0, 0, rows)
    drive = block(recurrence.activity, recurrence.plan, 1, 0, rows)
    drive_error = block(recurrence.error, recurrence.plan, 1, 0, rows)
    for slot in range(slots - 1, -1, -1):
        for copy in range(copies):
            row = np.uint64(slot * copies + copy)
            gate = gates[row]
            dh = state_error[row]  # d loss / d h'; likewise du and dx
            du = drive_error[row]
            if slot + 1 < slots and rollout.kind[slot, copy] == ACTS:  # h' also acts on the next step
                later = row + np.uint64(copies)
                for unit in range(units):
                    dh[unit] += fed_error[later, unit] + state_error[later, unit] * gates[later, units + unit]
            dx = encoded_error[rollout.input_row[slot, copy]]
            # One loop for each gate (new, keep, reset), as each then becomes vector code.
            for unit in range(units):
                keep, new = gate[units + unit], gate[units + units + unit]
                du[units + units + unit] = dh[unit] * (f32(1) - keep) * (f32(1) - new * new)
            for unit in range(units):
                keep, new = gate[units + unit], gate[units + units + unit]
                du[units + unit] = dh[unit] * (fed[row, unit] - new) * keep * (f32(1) - keep)
            for unit in range(units):
                third = units + units + unit
                du[unit] = du[third] * drive[row, third] * gate[unit] * (f32(1) - gate[unit])
            for unit in range(len(du)):
                dx[unit] += du[unit]
            for unit in range(units):  # u_3, unlike x_3, passes through the reset gate
                du[units + units + unit] *= gate[unit]
        if slot > 0:
            pass_error_down(recurrence, weights, bottom, slot * copies, (slot + 1) * copies)
    backward(recurrence, weights, rows, gradient)
