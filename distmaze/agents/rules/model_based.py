"""The model-based learner of Daw et al. 2011, for any finite task.

For each step from state s by action a, with reward r, to state s':

    T(. | s, a) += rate * (1[s'] - T(. | s, a))    where rate = max(1 / tries, model_rate)
    R(s, a) += step_size * (r - R(s, a))

It then plans, until the values agree with the model or `planning` updates have been made:

    Q(s, a) = R(s, a) + discount * sum over s' of T(s' | s, a) max Q(s', .)

A trial's last step leads to no state, unless `by_trial = 0`. With `known_model = 1`, T is the task's own.
Actions are chosen by a softmax of beta * Q(s, .).
"""

import numpy as np

from distmaze.agents.control import ControlRule
from distmaze.agents.defaults import ConstantParameters
from distmaze.agents.options import counted_step_size
from distmaze.agents.parameters import Parameter
from distmaze.agents.parts.planner import THRESHOLD, Planner
from distmaze.agents.parts.world_model import KNOWN_MODEL, MODEL_RATE, WorldModel, overridden_by_known_model
from distmaze.agents.rule import Given
from distmaze.world.task import Task


class ModelBased(ControlRule):
    """Learns where actions lead and what they pay, and plans from that."""

    name = "model_based"
    planning = Parameter(100, 1, 1e9, whole=True)
    threshold = THRESHOLD
    model_rate = MODEL_RATE.with_default(0.02)
    known_model = KNOWN_MODEL
    by_trial = ControlRule.by_trial.with_default(1)
    discount = ControlRule.discount.held_constant()

    fitted = ("step_size", "beta", "perseveration", "bias")
    defaults = ConstantParameters(sample_efficiency=50)
    real_updates = 0

    def start(self) -> None:
        """Begin with an empty model. The planner's values are `self.q`."""
        super().start()
        self.model = WorldModel(self)
        self.model.rewards[:] = self.initial_value
        self.reward_updates = np.zeros(self.q.values.shape)
        self.planner = Planner(self.q.values, self.q.offers)

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Update the model, and plan backwards from this step."""
        model, planner = self.model, self.planner
        model.learn_transition(seen, action, following, ended, self.model_rate)
        step_size = counted_step_size(self.reward_updates[seen], action, self.step_size, self.step_decay, 1.0)
        model.rewards[seen, action] += step_size * self.asymmetric(reward - model.rewards[seen, action])

        planner.consider(model, seen, action, self.discount, self.threshold)
        for _ in range(int(self.planning)):
            if not planner.has_work():
                break
            state, choice = planner.next_pair(model)
            planner.values[state, choice] = model.look_ahead(state, choice, planner.state_values, self.discount)
            planner.queue_predecessors(model, state, self.discount, self.threshold)

    def refresh(self, seen: int) -> None:
        """Planning may have changed which action is best."""
        self.q.rank(seen)

    def forget(self, keep: float) -> None:
        """All rewards fade, and the values with them."""
        self.planner.fade(self.model, keep)

    def forget_unchosen(self, seen: int, action: int, keep: float) -> None:
        """The rewards of the other actions fade."""
        self.planner.fade_unchosen(self.model, seen, action, keep, self.discount, self.threshold)

    def count_planning_updates(self) -> int:
        """So far."""
        return self.model.planning_updates

    def enter_task(self) -> None:
        """A known model is planned in full before the first step."""
        self.model.enter_task(self, self.known_model)
        if self.known_model:
            self.planner.plan_everything(self.model, self.discount)
        super().enter_task()

    @classmethod
    def defaults_in(cls, task: Task, given: Given) -> dict[str, float]:
        """It plans until nothing but rounding error is left."""
        return super().defaults_in(task, given) | {"threshold": 1e-12 * task.demands.unit}

    @classmethod
    def switched_off(cls, chosen: Given) -> dict[str, str]:
        """A known model is not learned, and starts from the task's rewards."""
        return super().switched_off(chosen) | overridden_by_known_model(chosen, "model_rate", "initial_value")
