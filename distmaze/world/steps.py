"""The table of steps: what an agent of any kind did, with one row per step."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from distmaze.errors import DistmazeError
from distmaze.world.task import Task, matching

_NEEDED = ("episode", "observation", "action", "reward", "next_observation", "ended")


class NumberedSteps(NamedTuple):
    """A table of steps in a task's own numbers, with an entry for each step."""

    observation: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_observation: np.ndarray
    ended: np.ndarray  # the episode ended, and not by its time limit
    ends_trial: np.ndarray
    is_last: np.ndarray  # of its episode, for any reason


def step_table(
    task: Task, episode: np.ndarray, step: np.ndarray, state: np.ndarray, outcome: np.ndarray
) -> dict[str, np.ndarray]:
    """Columns by name, from each step's true state and the outcome that was drawn."""
    model, layout = task.model, task.layout
    observation = model.observation[state]
    model_row = model.first.searchsorted(outcome, "right") - 1
    action = model_row % model.actions
    first_offered = model.offered.argmax(axis=1)[observation]  # which an action that is not on offer stands for
    action = np.where(model.offered[observation, action], action, first_offered)

    table = {"episode": episode.astype(int), "step": step.astype(int)}
    for variable, labels in task.state_labels().items():
        table[variable] = labels[state]
    table["state"] = state.astype(int)
    table["observation"] = observation.astype(int)
    if layout:
        table["felt"] = task.observation_labels()["texture"][observation]
    table["action"] = np.array(task.actions, object)[action]
    table["reward"] = model.reward[outcome]
    if layout:
        table["next_chamber"] = np.array(layout.maze.chambers.names, object)[layout.arrival[outcome]]
    table["next_observation"] = model.observation[model.state[outcome]].astype(int)
    table["ended"] = model.ends[outcome]
    table["ends_trial"] = model.ends_trial[outcome]
    return table


def numbered_steps(task: Task, table: Mapping[str, Any]) -> NumberedSteps:
    """Read a table of steps, and refuse any row that could not be a step of `task`."""
    try:
        columns = np.broadcast_arrays(*(np.asarray(table[name]) for name in _NEEDED))
        episode, observation, action_name, reward, following, ended = columns
        action = matching(action_name.astype(str).tolist(), task.actions)
        reward = reward.astype(float)
        known = range(task.observations)
        valid = np.isin(observation, known) & np.isin(following, known) & (action >= 0)
    except KeyError, IndexError, TypeError, ValueError:
        raise DistmazeError(f"a table of steps has the columns {', '.join(_NEEDED)}, as `simulate` gives") from None

    # Only the rows that are valid so far can be looked up in the task.
    if task.layout and "chamber" in table:  # an observation's number means another chamber in another task
        expected = task.observation_labels()["chamber"][observation[valid].astype(int)]
        valid[valid] = expected == np.asarray(table["chamber"]).astype(str)[valid]
    valid[valid] = task.model.offered[observation[valid].astype(int), action[valid]]

    is_last = ended.astype(bool)
    is_last[:-1] |= episode[1:] != episode[:-1]
    is_last[-1:] = True
    rows = np.arange(len(is_last))
    is_first = np.roll(is_last, 1)
    episode_start = np.maximum.accumulate(np.where(is_first, rows, 0))
    valid &= np.isfinite(reward) & (rows - episode_start < task.steps)
    if not valid.all():
        raise DistmazeError(
            f"row {valid.argmin()} of the table is no step of {task.name}; replay it in the task that gave it"
        )
    return NumberedSteps(
        observation=observation.astype(int),
        action=action,
        reward=reward,
        next_observation=following.astype(int),
        ended=ended.astype(bool),
        ends_trial=np.array(table.get("ends_trial", ended), bool),
        is_last=is_last,
    )
