"""Fitting a task to a rule's own numbering, so that what was learned in one task carries over to the next."""

import json
from functools import cached_property
from typing import NamedTuple

import numpy as np

from distmaze.agents.rule import TaskView
from distmaze.world.task import Names, Task, action_order, matching


class Known(NamedTuple):
    """What a rule has met in the tasks that it has been in."""

    observations: Names
    actions: tuple[str, ...]
    offered: np.ndarray  # [observations, actions] as in the last task that had each observation
    transitions: np.ndarray  # the distinct ones, each coded as one number
    room: int  # for transitions; it never shrinks

    def as_arrays(self) -> dict[str, np.ndarray]:
        """For saving."""
        names = json.dumps([self.observations, self.actions, self.room])
        return {"known.names": np.array(names), "known.offered": self.offered, "known.transitions": self.transitions}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Known:
        """The reverse of `as_arrays`."""
        observations, actions, room = json.loads(str(arrays["known.names"]))
        names = tuple(map(tuple, observations))
        return cls(names, tuple(actions), arrays["known.offered"], arrays["known.transitions"], room)


class Placement:
    """A rule's place in a task. The rule numbers observations and actions in the order in which it first met them.

    Attributes:
        task: The task, as it was given.
        reordered: The task, with its actions in the rule's order.
        rows: The rule's number for each of the task's observations.
        columns: The rule's number for each of the task's actions.
        view: The task in the rule's numbering.
    """

    def __init__(self, task: Task, earlier: Known | None = None, is_new: bool = True) -> None:
        """`is_new` is False where `earlier` already includes this task."""
        self.task = task
        if earlier is None:
            self._names = None  # naming every observation of a large task takes a while, and is seldom needed
            self.rows = np.arange(task.observations)
            earlier = Known((), task.actions, np.ones((0, len(task.actions)), bool), np.zeros(0, int), 0)
        else:
            self._names = tuple(dict.fromkeys((*earlier.observations, *task.observation_names)))
            self.rows = matching(task.observation_names, self._names)
        self.columns = action_order(task, earlier.actions)
        self.reordered = task.with_actions(earlier.actions)

        model = self.reordered.model
        offered = np.ones((len(self._names or self.rows), model.actions), bool)
        offered[: len(earlier.offered)] = earlier.offered
        offered[self.rows] = model.offered
        renumbered = model._replace(observation=self.rows[model.observation].astype(np.uint32))
        self._earlier = earlier
        room = max(earlier.room, len(earlier.transitions) + len(model.state)) if is_new else earlier.room
        self.view = TaskView(renumbered, offered, earlier.actions, room)

    @cached_property
    def known(self) -> Known:
        """What the rule has met, this task included."""
        model = self.view.model
        outcomes = slice(model.first[-2])  # the rest are the draw of the first state
        state, action = np.divmod(model.rows[outcomes], model.actions)
        pair = model.observation[state].astype(int) * model.actions + action
        coded = (pair << 32) + model.observation[model.state[outcomes]]
        return Known(
            observations=self._names or self.task.observation_names,
            actions=self.view.action_names,
            offered=self.view.offered,
            transitions=np.union1d(self._earlier.transitions, coded),
            room=self.view.transitions,
        )

    def in_task_order(self, table: np.ndarray) -> np.ndarray:
        """A rule's table [observations] or [observations, actions], with the task's rows and columns."""
        return table[self.rows] if table.ndim == 1 else table[np.ix_(self.rows, self.columns)]
