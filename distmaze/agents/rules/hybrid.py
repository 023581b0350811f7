"""The hybrid learner of Daw et al. 2011, for any finite task. It chooses by a softmax of beta * Q(s, .), where

    Q = weight * Q_MB + (1 - weight) * Q_MF

Both systems learn from each step from state s by action a, with reward r, to state s' where a' is chosen.

Model-free, as `model_free`: SARSA(lambda) with replacing traces.

    error = r + discount * Q_MF(s', a') - Q_MF(s, a)
    e(s, a) = step_size
    Q_MF += error * e, and then e *= discount * trace_decay, for all states and actions

Model-based, as `model_based`: it learns transitions T and rewards R, and plans until the values agree with them or
`planning` updates have been made.

    T(. | s, a) += rate * (1[s'] - T(. | s, a))    where rate = max(1 / tries, model_rate)
    R(s, a) += step_size * (r - R(s, a))
    Q_MB(s, a) = R(s, a) + discount * sum over s' of T(s' | s, a) max Q_MB(s', .)

Nothing follows a trial's last step, and the traces are then cleared; with `by_trial = 0`, that is an episode's last
step instead. If a time limit cuts a trial short, a' comes from the policy. With `known_model = 1`, T is the task's
own. Unlike in the paper, all stages of a trial share one step size and one beta, and the two systems keep separate
values at the last stage too.

In the code, `next_step_size` is `step_size` unless that decays, and `asymmetric(error)` is the error unless
`step_size_bad` is set. With `by_trial`, `end_episode` is called at the end of each trial.
"""

import numpy as np

from distmaze.agents.control import ControlRule
from distmaze.agents.defaults import ConstantParameters
from distmaze.agents.options import counted_step_size
from distmaze.agents.parameters import Parameter
from distmaze.agents.parts.planner import THRESHOLD, Planner
from distmaze.agents.parts.steps import HeldStep
from distmaze.agents.parts.traces import TRACE_DECAY, Traces
from distmaze.agents.parts.world_model import KNOWN_MODEL, MODEL_RATE, WorldModel, overridden_by_known_model
from distmaze.agents.rule import Given
from distmaze.world.task import Task


class Hybrid(ControlRule):
    """Acts on a mixture of model-based and model-free values. Q_MF is `self.q`, and Q_MB is `self.planner.values`."""

    name = "hybrid"
    weight = Parameter(0.5, 0, 1)
    trace_decay = TRACE_DECAY.with_default(0.9)
    planning = Parameter(100, 1, 1e9, whole=True)
    threshold = THRESHOLD
    model_rate = MODEL_RATE.with_default(0.02)
    known_model = KNOWN_MODEL
    by_trial = ControlRule.by_trial.with_default(1)
    discount = ControlRule.discount.held_constant()

    fitted = ("step_size", "beta", "trace_decay", "perseveration", "bias", "weight")
    defaults = ConstantParameters(sample_efficiency=50)
    bootstraps_on_next_action = True

    def start(self) -> None:
        """Begin with no traces, and an empty model."""
        super().start()
        self.traces = Traces(self.q.values.size)
        self.last = HeldStep()

        self.model = WorldModel(self)
        self.model.rewards[:] = self.initial_value
        self.reward_updates = np.zeros(self.q.values.shape)
        self.planner = Planner(self.q.values.copy(), self.q.offers)

    def worth(self, seen: int, action: int) -> float:
        """The mixture that choice is based on."""
        return self.weight * self.planner.values[seen, action] + (1 - self.weight) * self.q[seen, action]

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """The model-free system needs the next action, so it learns from the step before, and holds this one."""
        if self.last.is_held:
            self.update_model_free(self.q[seen, action])
        self.last.hold(seen, action, reward, following, ended)

        self.update_model(seen, action, reward, following, ended)
        self.plan_from(seen, action)

    def end_episode(self) -> None:
        """The model-free system learns from the last step of a trial, and clears its traces."""
        if self.last.is_held:
            self.update_model_free(self.value_after(self.last))  # 0, unless a time limit cut the trial short
            self.last.is_held = False
            self.traces.clear()

    def update_model_free(self, future: float) -> None:
        """SARSA(lambda) on the held step. `future` is Q_MF(s', a')."""
        seen, action = self.last.seen, self.last.action
        error = self.last.reward + self.discount * future - self.q[seen, action]
        step_size = self.next_step_size(seen, action)
        self.traces[self.q.cell(seen, action)] = step_size
        self.traces.apply_and_decay(self.q.values, self.asymmetric(error), self.discount * self.trace_decay, step_size)

    def update_model(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Learn T and R."""
        self.model.learn_transition(seen, action, following, ended, self.model_rate)
        error = reward - self.model.rewards[seen, action]
        step_size = counted_step_size(self.reward_updates[seen], action, self.step_size, self.step_decay, 1.0)
        self.model.rewards[seen, action] += step_size * self.asymmetric(error)

    def plan_from(self, seen: int, action: int) -> None:
        """Bring Q_MB into line with the model, backwards from the pair that has changed."""
        model, planner = self.model, self.planner
        planner.consider(model, seen, action, self.discount, self.threshold)
        for _ in range(int(self.planning)):
            if not planner.has_work():
                break
            state, choice = planner.next_pair(model)
            planner.values[state, choice] = model.look_ahead(state, choice, planner.state_values, self.discount)
            planner.queue_predecessors(model, state, self.discount, self.threshold)

    def forget(self, keep: float) -> None:
        """Both systems forget."""
        self.q.fade(keep)
        self.planner.fade(self.model, keep)

    def forget_unchosen(self, seen: int, action: int, keep: float) -> None:
        """Both systems forget the other actions."""
        self.q.fade_unchosen(seen, action, keep)
        self.planner.fade_unchosen(self.model, seen, action, keep, self.discount, self.threshold)

    def count_planning_updates(self) -> int:
        """So far."""
        return self.model.planning_updates

    def table_of_estimates(self) -> np.ndarray:
        """The mixture, as a table."""
        return self.q.offers.masked(self.weight * self.planner.values + (1 - self.weight) * self.q.values)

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
        """A known model is not learned."""
        return super().switched_off(chosen) | overridden_by_known_model(chosen, "model_rate")
