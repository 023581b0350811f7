"""What one trained agent does in the maze, whichever kind it is."""

from dataclasses import dataclass

import numpy as np

from distmaze.storage.tables import Table
from distmaze.world.exact import solver
from distmaze.world.layout import Layout
from distmaze.world.task import Task

_MOST_EPISODES, _MOST_STEPS = 200, 40_000


@dataclass(frozen=True)
class Behaviour:
    task: Task
    layout: Layout
    taken: np.ndarray  # [states, actions] how often in an episode
    policy: np.ndarray  # [observations, actions]; NaN where a sampled agent never was
    value: np.ndarray  # [observations]
    episodes: int  # that were sampled; 0 if the figures are exact

    @property
    def basis(self) -> str:
        return f"Means over {self.episodes} sampled episodes." if self.episodes else "Exact."


def episodes_to_sample(task: Task) -> int:
    return int(np.clip(_MOST_STEPS // task.model.steps, 2, _MOST_EPISODES))


def of_policy(task: Task, layout: Layout, policy: np.ndarray, value: np.ndarray) -> Behaviour:
    taken = solver.follow(task.model, policy)[1][:, None] * policy[task.model.observation]
    return Behaviour(task, layout, taken, policy, value, 0)


def of_steps(task: Task, layout: Layout, steps: Table) -> Behaviour:
    """From the columns of `Agent.roll_out`."""
    action = np.array([task.actions.index(name) for name in steps["action"]])
    taken, policy = np.zeros((task.states, len(task.actions))), np.zeros((task.observations, len(task.actions)))
    np.add.at(taken, (steps["state"], action), 1)
    np.add.at(policy, (steps["observation"], action), 1)
    visits, episodes = np.where(policy.any(axis=1), policy.sum(axis=1), np.nan), int(steps["episode"].max()) + 1
    value = np.bincount(steps["observation"], steps["value"], task.observations) / visits
    return Behaviour(task, layout, taken / episodes, policy / visits[:, None], value, episodes)
