"""Estimating the values of a given policy, and what such a method should find."""

from dataclasses import dataclass

import numpy as np

from distmaze.agents.rule import parameter
from distmaze.agents.table import ValueTable
from distmaze.errors import DistmazeError
from distmaze.jit import Index
from distmaze.world.exact import solver
from distmaze.world.sampling import pick
from distmaze.world.task import Task


class StateValues(ValueTable):
    epsilon = parameter(0, 0, 1)  # off-policy, the rate of uniform actions in the default behaviour
    offline = parameter(False, 0, 1)

    predicts, off_policy = True, False
    usual_step = (0.2, 0.005)  # 40 / k in the end: under 1 / k, a bootstrapped estimate converges far too slowly

    @classmethod
    def uses(cls, key: str) -> bool:
        return cls.off_policy if key == "epsilon" else super().uses(key)

    def start(self) -> None:
        self.make_table(1)
        self.written = self.values.copy() if self.offline else self.values
        self.follow(None, None)
        self.prepare()

    def prepare(self) -> None:
        """Make what else the family keeps."""

    def follow(self, policy: np.ndarray | None, behaviour: np.ndarray | None) -> None:
        uniform = self.offered / self._choices[:, None]
        self.policy = uniform if policy is None else np.ascontiguousarray(policy)
        if behaviour is None:
            behaviour = self.policy + self.off_policy * self.epsilon * (uniform - self.policy)
        if (self.policy[behaviour == 0] > 0).any():
            raise DistmazeError("`behaviour` never takes an action that `policy` may; give it a chance")
        self.behaviour = np.ascontiguousarray(behaviour)
        self.cumulative = self.behaviour.cumsum(axis=1).astype(np.float32)

    def column(self, action: Index) -> Index:
        return np.uint64(0)

    def chance_of(self, seen: Index, action: Index) -> float:
        return self.behaviour[seen, action]

    def chances(self, seen: Index) -> np.ndarray:
        return self.behaviour[seen]

    def _choose(self, seen: Index, bits: np.uint64) -> np.uint64:
        return pick(self.cumulative, seen, bits)

    def end_episode(self) -> None:
        self.finish()
        for seen in range(self.observations if self.offline else 0):
            self.values[seen, 0] = self.written[seen, 0]

    def _estimates(self) -> np.ndarray:
        return self.values[:, 0].copy()


@dataclass(frozen=True)
class ExactValues:
    """An observation's exact value is the mean of its states' discounted values, weighted by their visits."""

    values: np.ndarray  # [observations]
    share: np.ndarray  # [observations] of the policy's steps in an episode

    def error(self, estimates: np.ndarray) -> float:
        """Root mean square, weighted by visits."""
        return float(np.sqrt((self.share * (estimates - self.values) ** 2).sum()))


def exact_values(task: Task, policy: np.ndarray, discount: float) -> ExactValues:
    model, policy = task.model, task.checked_policy(policy)
    visits = solver.follow(model, policy)[1]
    values = solver.observed_mean(model, solver.discounted_values(model, policy, discount)[:, None], visits)
    return ExactValues(values[:, 0], np.bincount(model.observation, visits) / visits.sum())
