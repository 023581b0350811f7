"""A network with fixed weights, taken through episodes one step at a time.

`simulate` draws its actions in a task, and `replay` takes them from a table. The input noise has a random stream
of its own, so a network meets the same noise in both.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from distmaze.a3c.layers import Stack, block
from distmaze.a3c.memory import Memory, carry
from distmaze.a3c.model_actor import encode
from distmaze.a3c.network import Outputs, forward_slot
from distmaze.a3c.noise import Noise, add_noise, noise_of
from distmaze.a3c.rollout import ACTS, ENDS, Rollout, new_rollout
from distmaze.a3c.setup import Setup
from distmaze.jit import Index, kernel, one_thread, shared
from distmaze.world.codes import Codes
from distmaze.world.loading import finite
from distmaze.world.model import Model, drifting_transition, first_state, transition
from distmaze.world.sampling import pick, random_bits
from distmaze.world.steps import numbered_steps, step_table

Table = dict[str, np.ndarray]

_STEPS_AT_ONCE = 2**16
_STEP = np.dtype(
    [
        ("observation", np.uint32),
        ("action", np.uint32),
        ("reward", float),
        ("next_observation", np.uint32),
        ("ended", bool),  # a true ending, which a time limit is not
        ("is_last", bool),  # of its episode
        # The network's response:
        ("chance", float),
        ("value", float),
        ("final_value", float),  # of the next observation, where the episode stops without a true ending
        # Known only in a simulation:
        ("state", np.uint32),
        ("outcome", np.uint32),
        ("step", np.uint32),
    ],
    align=True,
)


class Streams(NamedTuple):
    """A network's random streams."""

    task: np.ndarray
    actions: np.ndarray
    noise: np.ndarray


class _Context(NamedTuple):
    """What a response to an observation needs, apart from the parts that a network may lack."""

    codes: Codes
    dense: Stack
    outputs: Outputs
    weights: np.ndarray
    previous: Rollout  # of one slot: the last action and reward, which a recurrent layer is fed
    noise_stream: np.ndarray
    reward_scale: float


def simulate(setup: Setup, weights: np.ndarray, streams: Streams, steps: int, episodes: int) -> Table:
    """Act until either count is reached. Gives the table of steps, with episodes numbered from 0."""
    task = finite(setup.task)
    network = _network(setup, weights, streams)
    levels = np.zeros(len(task.model.drift))
    parts = [np.zeros(0, _STEP)]
    while steps > 0 and episodes > 0:
        room = np.zeros(min(steps, episodes * task.steps, _STEPS_AT_ONCE + task.steps), _STEP)
        with one_thread():
            filled = _simulate(*network, task.model, levels, streams, room, steps, episodes)
        parts.append(room[:filled])
        steps -= filled
        episodes -= int(room["is_last"].sum())

    log = np.concatenate(parts)
    episode = np.cumsum(log["step"] == 0) - 1
    return step_table(task, episode, log["step"], log["state"], log["outcome"]) | _responses(setup, log)


def replay(setup: Setup, weights: np.ndarray, streams: Streams, table: Mapping[str, Any]) -> tuple[Table, int]:
    """Go through a table of steps. Gives `chance`, `value` and `td_error`; and the number of episodes."""
    observation, action, reward, next_observation, ended, _, is_last = numbered_steps(finite(setup.task), table)
    log = np.zeros(len(observation), _STEP)
    log["observation"] = observation
    log["action"] = action
    log["reward"] = reward
    log["next_observation"] = next_observation
    log["ended"] = ended
    log["is_last"] = is_last
    with one_thread():
        _replay(*_network(setup, weights, streams), log)
    return _responses(setup, log), int(is_last.sum())


def _network(setup: Setup, weights: np.ndarray, streams: Streams) -> tuple[_Context, Noise | None, Memory | None]:
    """The first arguments of both loops: the network with room for one observation, at an episode's start."""
    assert setup.codes is not None
    network = setup.architecture.allocate(1, 1, setup.offered)
    previous = new_rollout(1, 1, recurrent=network.memory is not None)
    previous.kind[:] = ENDS
    reward_scale = float(setup.settings.learning.reward_scale)
    context = _Context(setup.codes, network.dense, network.outputs, weights, previous, streams.noise, reward_scale)
    return context, noise_of(setup.settings.input), network.memory


def _responses(setup: Setup, log: np.ndarray) -> Table:
    """The columns `chance`, `value` and `td_error`, in the task's units of reward."""
    learning = setup.settings.learning
    value = log["value"] / learning.reward_scale
    final_value = log["final_value"] / learning.reward_scale
    next_value = np.where(log["is_last"], final_value, np.roll(value, -1))
    td_error = log["reward"] + learning.discount * next_value - value
    return {"chance": log["chance"].copy(), "value": value, "td_error": td_error}


@kernel
def _simulate(
    context: _Context,
    noise: Noise | None,
    memory: Memory | None,
    model: Model,
    levels: np.ndarray,
    streams: Streams,
    log: np.ndarray,
    steps: int,
    episodes: int,
) -> int:
    """Play episodes while `log` has room for a whole one. Returns the number of steps that it then holds."""
    filled = 0
    for _ in range(episodes):
        limit = min(model.steps, steps - filled)
        if limit == 0 or filled + limit > len(log):
            break
        state = first_state(model, random_bits(streams.task))
        for step in range(limit):
            _respond(context, noise, memory, model.observation[state])
            action = pick(context.outputs.cumulative, 0, random_bits(streams.actions))
            bits = random_bits(streams.task)
            if len(levels):
                outcome = drifting_transition(model, levels, step == 0, state, action, bits)
            else:
                outcome = transition(model, state, action, bits)

            entry = log[filled]
            filled += 1
            entry["step"] = step
            entry["state"] = state
            entry["action"] = action
            entry["outcome"] = outcome
            state = model.state[outcome]
            entry["reward"] = model.reward[outcome]
            entry["next_observation"] = model.observation[state]
            entry["ended"] = model.ends[outcome]
            entry["is_last"] = model.ends[outcome] or step == limit - 1
            _finish_step(context, noise, memory, entry)
            if entry["is_last"]:
                break
    return filled


@kernel
def _replay(context: _Context, noise: Noise | None, memory: Memory | None, log: np.ndarray) -> None:
    for row in range(len(log)):
        _respond(context, noise, memory, log[row]["observation"])
        _finish_step(context, noise, memory, log[row])


@shared
def _respond(context: _Context, noise: Noise | None, memory: Memory | None, observation: Index) -> None:
    """Show the network an observation. Its policy and value are then in the one row of its outputs."""
    dense, outputs = context.dense, context.outputs
    stop = len(outputs.shown)  # 1, but not as a literal, for which numba would compile each callee again
    start = stop - 1
    outputs.shown[0] = observation
    inputs = block(dense.activity, dense.plan, 0, start, stop)
    encode(context.codes, outputs.shown, inputs)
    if noise is not None:
        add_noise(inputs.reshape(inputs.size), noise, context.noise_stream)
    if memory is not None:
        carry(memory, context.previous, start, start, context.reward_scale)
    forward_slot(dense, memory, outputs, context.weights, context.previous.input_row, start, start, stop)


@shared
def _finish_step(context: _Context, noise: Noise | None, memory: Memory | None, entry: Any) -> None:
    """Note the network's response in the step's entry, and keep the action and the reward for its next one."""
    outputs, previous = context.outputs, context.previous
    entry["chance"] = outputs.policy[0, entry["action"]]
    entry["value"] = outputs.linear[0, -1]
    previous.action[0, 0] = entry["action"]
    previous.reward[0, 0] = entry["reward"]
    previous.kind[0, 0] = ACTS
    if entry["is_last"]:
        if not entry["ended"]:
            _respond(context, noise, memory, entry["next_observation"])
            entry["final_value"] = outputs.linear[0, -1]
        previous.kind[0, 0] = ENDS  # so the next episode starts with an empty memory
