"""What one trained agent does in the maze, computed exactly from its policy or estimated from sampled episodes."""

from dataclasses import dataclass

import numpy as np

from distmaze.storage.tables import Table
from distmaze.world.exact import solver
from distmaze.world.layout import Layout
from distmaze.world.task import Task

_MOST_EPISODES = 200
_MOST_STEPS = 40_000


@dataclass(frozen=True)
class Behaviour:
    """An agent's behaviour on a task.

    Attributes:
        action_counts: [states, actions] how often each is taken per episode.
        policy: [observations, actions] probabilities; NaN for an observation that was never sampled.
        value: [observations] the agent's own estimate.
        episodes: how many were sampled, or 0 if the numbers are exact.
    """

    task: Task
    layout: Layout
    action_counts: np.ndarray
    policy: np.ndarray
    value: np.ndarray
    episodes: int

    @property
    def basis(self) -> str:
        """Where the numbers come from, for a caption."""
        return f"Means over {self.episodes} sampled episodes." if self.episodes else "Computed exactly."


def episodes_to_sample(task: Task) -> int:
    """Enough episodes for a figure, but fewer if they are long."""
    return int(np.clip(_MOST_STEPS // task.model.steps, 2, _MOST_EPISODES))


def of_policy(task: Task, layout: Layout, policy: np.ndarray, value: np.ndarray) -> Behaviour:
    """The exact behaviour of a memoryless policy [observations, actions]."""
    _, visits = solver.follow(task.model, policy)
    action_counts = visits[:, None] * policy[task.model.observation]
    return Behaviour(task, layout, action_counts, policy, value, episodes=0)


def of_steps(task: Task, layout: Layout, steps: Table) -> Behaviour:
    """The mean behaviour in the episodes that an agent's `roll_out` returned."""
    action = np.array([task.actions.index(name) for name in steps["action"]])
    by_state = np.zeros((task.states, len(task.actions)))
    np.add.at(by_state, (steps["state"], action), 1)
    by_observation = np.zeros((task.observations, len(task.actions)))
    np.add.at(by_observation, (steps["observation"], action), 1)

    visits = by_observation.sum(axis=1)
    visits[visits == 0] = np.nan
    policy = by_observation / visits[:, None]
    value = np.bincount(steps["observation"], steps["value"], task.observations) / visits
    episodes = int(steps["episode"].max()) + 1
    return Behaviour(task, layout, by_state / episodes, policy, value, episodes)
