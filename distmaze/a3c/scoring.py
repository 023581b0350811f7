"""How well a network with given weights does."""

from collections.abc import Iterator

import numpy as np

from distmaze.a3c.network import evaluate_rows, level_of, unit_rates
from distmaze.a3c.rollout import ENDS, PAUSES
from distmaze.a3c.setup import Setup
from distmaze.errors import DistmazeError
from distmaze.jit import one_thread
from distmaze.world.exact.performance import Performance
from distmaze.world.loading import finite
from distmaze.world.sampling import generator

_ROWS_AT_ONCE = 1024
_SLOTS_AT_ONCE = 20
_EPISODES_AT_ONCE = 250


class PolicyTable:
    """Runs a memoryless network on every observation, with no noise."""

    def __init__(self, setup: Setup) -> None:
        if setup.codes is None or setup.architecture.memory:
            raise DistmazeError("only a memoryless agent on a finite task has a policy table; use roll_out")
        self._codes = setup.codes
        self._count = len(setup.codes.place_row)  # of observations
        self._rows = min(self._count, _ROWS_AT_ONCE)
        self._network = setup.architecture.allocate(self._rows, self._rows, finite(setup.task).model.offered)
        self._inputs = level_of(self._network.dense.activity, self._network.dense.plan, 0, self._rows)
        self._reward_scale = setup.settings.learning.reward_scale

    def _parts(self, weights: np.ndarray) -> Iterator[tuple[slice, int]]:
        """Runs the network on some observations at a time, and says which and how many."""
        for start in range(0, self._count, self._rows):
            rows = min(self._rows, self._count - start)
            self._inputs[:rows] = self._codes.rates(slice(start, start + rows))
            self._network.outputs.shown[:rows] = range(start, start + rows)
            evaluate_rows(self._network.dense, self._network.outputs, weights, rows)
            yield slice(start, start + rows), rows

    def __call__(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities [observations, actions], and values [observations] in the task's units of reward."""
        outputs = self._network.outputs
        policy = np.empty((self._count, outputs.policy.shape[1]))
        value = np.empty(self._count)
        for part, rows in self._parts(weights):
            policy[part] = outputs.policy[:rows]
            value[part] = outputs.linear[:rows, -1]
        return policy / policy.sum(axis=1, keepdims=True), value / self._reward_scale

    def rates(self, weights: np.ndarray) -> np.ndarray:
        """[observations, units] from the input up."""
        return np.vstack([unit_rates(self._network.dense, np.arange(rows)) for _, rows in self._parts(weights)])


def measure(setup: Setup, weights: np.ndarray, episodes: int | None = None) -> Performance:
    """How well these weights do: exactly where the policy is a table, and else over fresh episodes."""
    with one_thread():
        if setup.is_exact:
            policy, _ = PolicyTable(setup)(weights)
            return Performance.of_policy(finite(setup.task).model, policy)
        rewards, lengths = sample_episodes(setup, weights, episodes or setup.settings.run.episodes)
        return Performance.of_episodes(rewards, lengths)


def sample_episodes(setup: Setup, weights: np.ndarray, episodes: int) -> np.ndarray:
    """[2, episodes] rewards and lengths. Each copy gives only its first episode, so short ones are not favoured."""
    random = generator(setup.settings.run.seed, "evaluation")
    limit = setup.task.steps
    found = np.zeros((2, episodes))
    for start in range(0, episodes, _EPISODES_AT_ONCE):
        earned, length = found[:, start : start + _EPISODES_AT_ONCE]
        actor = setup.actor(min(limit, _SLOTS_AT_ONCE), len(earned), random)
        running = np.ones(len(earned), bool)
        clock = 0
        while running.any() and clock < limit:
            actor.act(weights)
            for reward, kind in zip(actor.rollout.reward[: limit - clock], actor.rollout.kind, strict=False):
                running &= kind != PAUSES
                earned += running * reward
                length += running
                running &= kind != ENDS
                clock += 1
    return found
