"""SR-Dyna (Russek et al. 2017): a successor matrix M over pairs of a state and an action, improved by replay.

Write sa for a pair, and 1[sa] for its one-hot row. Actions are chosen epsilon-greedily on

    Q(s, a) = M(sa, .) . w

For each real step from s by a, with reward r, to s', an action a' is drawn from the policy in s' (a fresh draw,
not the action that is then taken). In this order:

    M(sa, .) += successor_rate * (1[sa] + discount * M(s'a', .) - M(sa, .))
    error = r + discount * Q(s', a') - Q(s, a)
    w += step_size * error * M(sa, .) / |M(sa, .)|^2

Dividing by |M(sa, .)|^2 makes Q(s, a) move by `step_size` of the error.

Then `planning` steps are replayed: a pair is drawn uniformly from those tried, and s' from a learned model of the
transitions. Each moves M towards the successors of the best next action a* = argmax Q(s', .), and leaves w alone:

    M(sa, .) += successor_rate * (1[sa] + discount * M(s'a*, .) - M(sa, .))

After an ending, real or replayed, M(s'., .) and Q(s', .) count as 0.

In the code, `counted_step_size` is `step_size` unless that decays, and `asymmetric(error)` is the error unless
`step_size_bad` is set.
"""

import numpy as np

from distmaze.agents.control import ControlRule
from distmaze.agents.defaults import ConstantParameters
from distmaze.agents.options import counted_step_size, fade_all
from distmaze.agents.parameters import Parameter
from distmaze.agents.parts.successors import (
    SUCCESSOR_DISCOUNT,
    SUCCESSOR_RATE,
    add_scaled,
    dot,
    move_successors,
    successor_maps,
)
from distmaze.agents.parts.world_model import KNOWN_MODEL, MODEL_RATE, WorldModel, overridden_by_known_model
from distmaze.agents.rule import Given
from distmaze.world.sampling import random_bits


class SuccessorDyna(ControlRule):
    """With enough replay, it adapts to any change as a planner would."""

    name = "sr_dyna"
    successor_rate = SUCCESSOR_RATE
    planning = Parameter(10, 0, 1e6, whole=True)
    discount = SUCCESSOR_DISCOUNT
    model_rate = MODEL_RATE
    known_model = KNOWN_MODEL

    unused = ("initial_value", "forgetting_unchosen")
    fitted = ("step_size", "beta", "successor_rate", "discount")
    defaults = ConstantParameters(softmax=False, sample_efficiency=50)

    def start(self) -> None:
        """M begins as the identity, and w as zeros."""
        super().start()
        pairs = self.q.values.size
        self.require(8 * pairs**2)
        self.model = WorldModel(self)
        self.successors = np.eye(pairs)
        self.weights = np.zeros(pairs)
        self.value_updates = np.zeros(pairs)

    def value(self, pair: int) -> float:
        """Q(s, a) = M(sa, .) . w"""
        return dot(self.successors[pair], self.weights)

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Update the model, M and w from the real step, and then replay."""
        self.model.learn_transition(seen, action, following, ended, self.model_rate)

        next_action = self.draw_action(following, random_bits(self.learning_stream))
        pair = self.q.cell(seen, action)
        next_pair = self.q.cell(following, next_action)
        move_successors(self.successors, pair, next_pair, 0.0 if ended else self.discount, self.successor_rate)

        future = 0.0 if ended else self.value(next_pair)
        error = reward + self.discount * future - self.value(pair)
        step_size = counted_step_size(self.value_updates, pair, self.step_size, self.step_decay, 1.0)
        features = self.successors[pair]
        add_scaled(self.weights, step_size * self.asymmetric(error) / dot(features, features), features)

        for _ in range(int(self.planning)):
            self.replay_a_step()

    def replay_a_step(self) -> None:
        """Move one row of M towards the successors of the best next action."""
        state, action, next_state, ends = self.model.sample(random_bits(self.learning_stream))
        self.refresh(next_state)
        best_action = self.q.epsilon_greedy(next_state, 0.0, random_bits(self.learning_stream))
        pair = self.q.cell(state, action)
        next_pair = self.q.cell(next_state, best_action)
        move_successors(self.successors, pair, next_pair, 0.0 if ends else self.discount, self.successor_rate)

    def refresh(self, seen: int) -> None:
        """Work out Q(s, .) for a choice."""
        offers = self.q.offers
        for place in range(offers.count[seen]):
            action = offers.listed[seen, place]
            self.q.values[seen, action] = self.value(self.q.cell(seen, action))
        self.q.rank(seen)

    def forget(self, keep: float) -> None:
        """The weights fade. M does not."""
        fade_all(self.weights, keep)

    def count_planning_updates(self) -> int:
        """So far."""
        return self.model.planning_updates

    def table_of_estimates(self) -> np.ndarray:
        """Q for all states."""
        return self.q.offers.masked((self.successors @ self.weights).reshape(self.q.values.shape))

    def successors_by_state(self) -> np.ndarray:
        """M over states: summed over the actions in its columns, and averaged over those in its rows."""
        states, actions = self.q.values.shape
        to_states = self.successors.reshape(states, actions, states, actions).sum(axis=3)
        return (to_states * self.q.offers.uniform_policy()[..., None]).sum(axis=1)

    def learned_maps(self) -> dict[str, np.ndarray]:
        """Successor fields and eigenvectors."""
        return successor_maps(self.successors_by_state())

    def enter_task(self) -> None:
        """Take the task's model, if it is known."""
        self.model.enter_task(self, self.known_model)
        super().enter_task()

    @classmethod
    def switched_off(cls, chosen: Given) -> dict[str, str]:
        """A known model is not learned."""
        return super().switched_off(chosen) | overridden_by_known_model(chosen, "model_rate")
