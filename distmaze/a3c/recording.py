"""Episodes of a network with fixed weights, with the rates of its units, played side by side."""

import numpy as np

from distmaze.a3c.actor import Actor
from distmaze.a3c.model_actor import ModelActor
from distmaze.a3c.network import level_of, unit_rates
from distmaze.a3c.rollout import ACTS, ENDS
from distmaze.a3c.setup import MAX_WORKER_BYTES, Setup
from distmaze.errors import DistmazeError
from distmaze.world.loading import finite
from distmaze.world.sampling import generator
from distmaze.world.steps import step_table


def record_episodes(
    setup: Setup, weights: np.ndarray, episodes: int, seed: int, activity: bool
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The table of steps; and, with `activity`, the rates [steps, units] from the input up."""
    slots = setup.task.steps
    if setup.bytes_needed(slots, episodes) > MAX_WORKER_BYTES:
        raise DistmazeError(f"cannot record {episodes:,} episodes in {MAX_WORKER_BYTES >> 30} GiB; ask for fewer")
    actor = setup.actor(slots, episodes, generator(seed, "evaluation", 1))
    log = actor.log(episodes) if isinstance(actor, ModelActor) else None
    actor.act(weights)

    rollout = actor.rollout
    episode, step = _first_episodes(rollout.kind)
    action = rollout.action[step, episode]
    reward = rollout.reward[step, episode]
    ended = rollout.kind[step, episode] == ENDS
    if log is None:
        action_names = np.array(setup.task.actions, object)[action]
        table = {"episode": episode, "step": step, "action": action_names, "reward": reward, "ended": ended}
    else:
        state, outcome, _ = log[:, step, episode]
        table = step_table(finite(setup.task), episode, step, state, outcome)

    learning = setup.settings.learning
    outputs = actor.network.outputs
    values = outputs.linear[rollout.output_row, -1].astype(float) / learning.reward_scale
    next_value = np.where(ended, 0, values[step + 1, episode])
    table["chance"] = outputs.policy[rollout.output_row[step, episode], action].astype(float)
    table["value"] = values[step, episode]
    table["td_error"] = reward + learning.discount * next_value - table["value"]
    rates = _rates(actor, step, episode) if activity else np.empty((len(step), 0))
    return table, rates


def _first_episodes(kind: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The copy and the slot of each step in every copy's first episode, which lasts until it ends or pauses."""
    stops_so_far = np.cumsum(kind != ACTS, axis=0)
    is_first_ending = (stops_so_far == 1) & (kind == ENDS)
    copy, slot = np.nonzero(((stops_so_far == 0) | is_first_ending).T)
    return copy, slot


def _rates(actor: Actor, step: np.ndarray, episode: np.ndarray) -> np.ndarray:
    dense, memory, outputs = actor.network
    levels = [unit_rates(dense, actor.rollout.input_row[step, episode])]
    if memory:
        state = level_of(memory.head.activity, memory.head.plan, 0, len(outputs.linear))
        levels.append(state[actor.rollout.output_row[step, episode]])
    return np.hstack(levels)
