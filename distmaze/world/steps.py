"""The table of steps: what an agent of any kind did, with one row per step."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from distmaze.errors import DistmazeError, suggest
from distmaze.world.task import Task, matching

_NEEDED = ("episode", "observation", "action", "reward", "next_observation", "ended")


class NumberedSteps(NamedTuple):
    """A table of steps in a task's own numbers, with an entry for each step."""

    observation: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_observation: np.ndarray
    ended: np.ndarray  # the episode ended, and not by its time limit
    ends_trial: np.ndarray | None  # None if the table has no such column, and the task does not settle it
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
    columns = _columns_of(table)
    observation = _observations(task, columns, "observation")
    following = _observations(task, columns, "next_observation")
    if task.layout and "chamber" in columns:
        chambers = task.observation_labels()["chamber"][observation]
        is_elsewhere = chambers != columns["chamber"].astype(str)
        _refuse_rows(is_elsewhere, f"its observation is not in that chamber in {task.name}; use the task that gave it")
    action = _actions(task, columns["action"], observation)
    reward = _numbers(columns["reward"])
    _refuse_rows(~np.isfinite(reward), "its reward is not a finite number; write 0 for no reward")

    ended = _flags(columns, "ended")
    is_last = ended.copy()
    is_last[:-1] |= columns["episode"][1:] != columns["episode"][:-1]
    is_last[-1:] = True
    _check_episodes(task, columns, is_last)

    if "ends_trial" in columns:
        ends_trial: np.ndarray | None = _flags(columns, "ends_trial")
    else:
        ends_trial = _ends_of_trials(task, observation, action, following, ended)
    return NumberedSteps(observation, action, reward, following, ended, ends_trial, is_last)


def _columns_of(table: Any) -> dict[str, np.ndarray]:
    """The columns that are read. One value stands for a whole column of that value."""
    if not isinstance(table, Mapping) and not hasattr(table, "columns"):
        raise DistmazeError("a table of steps is a dict of columns or a data frame, as `simulate` returns")
    missing = [name for name in _NEEDED if name not in table]
    if missing:
        raise DistmazeError(f"the table of steps lacks {', '.join(missing)}; it needs the columns {', '.join(_NEEDED)}")
    names = [name for name in (*_NEEDED, "ends_trial", "chamber", "step") if name in table]
    try:
        arrays = np.broadcast_arrays(*(np.atleast_1d(table[name]) for name in names))
    except ValueError:
        arrays = ()
    if not arrays or arrays[0].ndim != 1:
        raise DistmazeError("the table's columns differ in length; give each a value for every step")
    return dict(zip(names, arrays, strict=True))


def _refuse_rows(is_wrong: np.ndarray, complaint: str) -> None:
    if is_wrong.any():
        raise DistmazeError(f"row {is_wrong.argmax()} of the table: {complaint}")


def _numbers(column: np.ndarray) -> np.ndarray:
    """With NaN for what is not a number."""
    if column.dtype.kind in "biuf":
        return column.astype(float)
    return np.array([cell if isinstance(cell, Real | np.bool_) else np.nan for cell in column.tolist()], float)


def _flags(columns: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    numbers = _numbers(columns[name])
    _refuse_rows((numbers != 0) & (numbers != 1), f"`{name}` must be True or False, or 1 or 0, and not text")
    return numbers == 1


def _observations(task: Task, columns: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    numbers = _numbers(columns[name])
    is_known = np.isin(numbers, np.arange(task.observations))
    _refuse_rows(~is_known, f"`{name}` must be a number from 0 to {task.observations - 1} in {task.name}")
    return numbers.astype(int)


def _actions(task: Task, column: np.ndarray, observation: np.ndarray) -> np.ndarray:
    names = column.astype(str).tolist()
    action = matching(names, task.actions)
    if (action < 0).any():
        unknown = names[action.argmin()]
        _refuse_rows(action < 0, f"{task.name} has no action '{unknown[:60]}'; {suggest(unknown, task.actions)}")
    is_offered = task.model.offered[observation, action]
    _refuse_rows(~is_offered, f"{task.name} does not offer its action there; use the task that gave it")
    return action


def _check_episodes(task: Task, columns: Mapping[str, np.ndarray], is_last: np.ndarray) -> None:
    rows = np.arange(len(is_last))
    is_first = np.roll(is_last, 1)
    episode_start = np.maximum.accumulate(np.where(is_first, rows, 0))
    is_past_limit = rows - episode_start >= task.steps
    _refuse_rows(is_past_limit, f"its episode is longer than the {task.steps} steps that {task.name} allows")
    if "step" in columns:
        step = _numbers(columns["step"])
        goes_back = (step <= np.roll(step, 1)) & ~is_first
        _refuse_rows(goes_back, "`step` does not rise within its episode; sort the rows, and number each episode once")


def _ends_of_trials(
    task: Task, observation: np.ndarray, action: np.ndarray, following: np.ndarray, ended: np.ndarray
) -> np.ndarray | None:
    """Which steps end a trial, if each step's observations and action settle that in this task."""
    model = task.model
    shape = (task.observations, model.actions, task.observations)
    outcomes = slice(model.first[-2])  # the rest are the draw of the first state
    state, outcome_action = np.divmod(model.rows[outcomes], model.actions)
    arrival = model.observation[model.state[outcomes]]
    transitions = np.ravel_multi_index((model.observation[state], outcome_action, arrival), shape)
    goes_on = ~model.ends[outcomes]
    closes = model.ends_trial[outcomes]

    taken = np.ravel_multi_index((observation, action, following), shape)
    may_close = np.isin(taken, transitions[goes_on & closes])
    may_not = np.isin(taken, transitions[goes_on & ~closes])
    if (may_close & may_not & ~ended).any():
        return None
    return ended | may_close
