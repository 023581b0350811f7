"""Estimating the values of a given policy: the base class of such rules, and the values that they should find."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from distmaze.agents.defaults import Decaying, respecting
from distmaze.agents.options import counted_step_size
from distmaze.agents.parameters import Parameter
from distmaze.agents.parts.steps import Episode
from distmaze.agents.rule import Given, Rule
from distmaze.agents.tabular import (
    DISCOUNT,
    INITIAL_VALUE,
    STEP_DECAY,
    STEP_SIZE,
    is_unbounded,
    step_decay_switched_off,
)
from distmaze.errors import DistmazeError
from distmaze.world.exact import solver
from distmaze.world.sampling import pick
from distmaze.world.task import Task


class PredictionRule(Rule):
    """A rule that follows a given policy, and estimates the value V(s) of each observation.

    A subclass reads `self.v[seen]`, and adds its updates to `self.new_v[seen]`. Those are one array, unless the
    rule is `offline`: then the updates take effect when the episode ends.
    """

    discount = DISCOUNT
    step_size = STEP_SIZE
    step_decay = STEP_DECAY
    initial_value = INITIAL_VALUE
    offline = Parameter(0, 0, 1, whole=True, constant=True)
    # Off-policy, the rate of uniform actions in the default behaviour.
    epsilon = Parameter(0.02, 0, 1, constant=True)

    baseline = True
    predicts = True
    off_policy: ClassVar[bool] = False
    # This is 40/k in the end. Under 1/k, a bootstrapped estimate converges far too slowly.
    default_step: ClassVar[Decaying] = Decaying(0.2, 0.005)
    keeps_step_decay: ClassVar[bool] = False  # even beside a step size that is given; importance weights need it

    def start(self) -> None:
        """Make the table `self.v`. A subclass calls this first in its own `start`."""
        self.v = np.full(self.observations, self.initial_value)
        self.new_v = self.v.copy() if self.offline else self.v
        self.visits = np.zeros(self.observations)  # updates so far, or their summed weights
        self.follow(None, None)

    def follow(self, policy: np.ndarray | None, behaviour: np.ndarray | None) -> None:
        """Set the policy whose values are wanted (by default uniform), and the policy that is acted on."""
        uniform = self.task_offers.uniform_policy()
        self.policy = uniform if policy is None else np.ascontiguousarray(policy)
        if behaviour is None:
            epsilon = self.epsilon if self.off_policy else 0.0
            behaviour = self.policy + epsilon * (uniform - self.policy)
        if (self.policy[behaviour == 0] > 0).any():
            raise DistmazeError("`behaviour` never takes an action that `policy` may take; give it some probability")
        self.behaviour = np.ascontiguousarray(behaviour)
        self.cumulative_behaviour = self.behaviour.cumsum(axis=1).astype(np.float32)

    def next_step_size(self, seen: int) -> float:
        """Count an update of V(seen), and return the size of its step."""
        return counted_step_size(self.visits, seen, self.step_size, self.step_decay, 1.0)

    def value_after(self, episode: Episode) -> float:
        """The value of what follows an episode's last step: 0 after a true ending, and V(s') at a time limit."""
        return 0.0 if episode.ended else self.v[episode.following]

    def chances(self, seen: int) -> np.ndarray:
        """The behaviour policy."""
        return self.behaviour[seen]

    def action_from_bits(self, seen: int, bits: np.uint64) -> int:
        """Draw an action from the behaviour policy."""
        return int(np.int64(pick(self.cumulative_behaviour, seen, bits)))

    def chance_of_drawn(self, seen: int, action: int) -> float:
        """Under the behaviour policy."""
        return self.acting_chances(seen)[action]

    def worth(self, seen: int, action: int) -> float:
        """V(seen), whatever the action."""
        return self.v[seen]

    def take_in_episode_end(self) -> None:
        """Finish learning from the episode, and apply the updates of an `offline` rule."""
        if not self.learns:
            return
        self.end_episode()
        if self.offline:
            for seen in range(self.observations):
                self.v[seen] = self.new_v[seen]

    def table_of_estimates(self) -> np.ndarray:
        """A copy of V."""
        return self.v.copy()

    def has_diverged(self) -> bool:
        """Whether any value has grown without bound."""
        return is_unbounded(self.new_v)

    @classmethod
    def uses(cls, key: str) -> bool:
        """Whether the setting `tabular.<key>` can change what the rule does."""
        return cls.off_policy if key == "epsilon" else super().uses(key)

    @classmethod
    def defaults_in(cls, task: Task, given: Given) -> dict[str, float]:
        """The schedule of step sizes."""
        step = {"step_size": cls.default_step.start, "step_decay": cls.default_step.decay}
        return respecting(given, step, cls.keeps_step_decay)

    @classmethod
    def switched_off(cls, chosen: Given) -> dict[str, str]:
        """The parameters that change nothing beside these values of the others, each with the cause and a remedy."""
        return step_decay_switched_off(chosen)


@dataclass(frozen=True)
class ExactValues:
    """The exact values of a policy, from `exact_values`.

    Attributes:
        values: [observations] the mean of the discounted values of each one's states, weighted by their visits.
        share: [observations] each one's share of the policy's steps in an episode.
    """

    values: np.ndarray
    share: np.ndarray

    def error(self, estimates: np.ndarray) -> float:
        """The root mean square error of `estimates` [observations], weighted by visits."""
        squared_errors = (estimates - self.values) ** 2
        return float(np.sqrt((self.share * squared_errors).sum()))


def exact_values(task: Task, policy: np.ndarray, discount: float) -> ExactValues:
    """Solve for the values that a prediction method should find.

    Args:
        task: A finite task.
        policy: [observations, actions] the probability of each action.
        discount: Of future rewards. The values have no time limit.

    Returns:
        The value of each observation, and a method that gives the error of an estimate.
    """
    model = task.model
    policy = task.checked_policy(policy)
    _, visits = solver.follow(model, policy)
    state_values = solver.discounted_values(model, policy, discount)
    values = solver.observed_mean(model, state_values[:, None], visits)[:, 0]
    return ExactValues(values, np.bincount(model.observation, visits) / visits.sum())
