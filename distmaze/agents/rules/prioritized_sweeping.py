"""Prioritized sweeping (Moore & Atkeson 1993; Sutton & Barto 2018, section 8.4), with expected updates.

Each step updates a model of the rewards R and transitions T. Then, up to `planning` times, the pair whose value is
furthest from its target is updated, and the pairs that lead to its state are queued:

    Q(s, a) += step_size * (R(s, a) + discount * sum over s' of T(s' | s, a) max Q(s', .) - Q(s, a))
"""

from distmaze.agents.control import ControlRule
from distmaze.agents.defaults import DecayingSchedules
from distmaze.agents.parameters import Parameter
from distmaze.agents.parts.planner import THRESHOLD, Planner
from distmaze.agents.parts.world_model import KNOWN_MODEL, MODEL_RATE, WorldModel, overridden_by_known_model
from distmaze.agents.rule import Given
from distmaze.world.task import Task


class PrioritizedSweeping(ControlRule):
    """Plans backwards from what has changed, the largest change first."""

    name = "prioritized_sweeping"
    planning = Parameter(10, 1, 1e9, whole=True)
    threshold = THRESHOLD
    model_rate = MODEL_RATE
    known_model = KNOWN_MODEL
    discount = ControlRule.discount.held_constant()

    defaults = DecayingSchedules(sample_efficiency=10)
    real_updates = 0

    def start(self) -> None:
        """Begin with an empty model. The planner's values are `self.q`."""
        super().start()
        self.model = WorldModel(self)
        self.planner = Planner(self.q.values, self.q.offers)

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Update the model, and work through the queue."""
        model, planner = self.model, self.planner
        model.learn(seen, action, reward, following, ended, self.model_rate)
        planner.consider(model, seen, action, self.discount, self.threshold)
        for _ in range(int(self.planning)):
            if not planner.has_work():
                break
            state, choice = planner.next_pair(model)
            target = model.look_ahead(state, choice, planner.state_values, self.discount)
            error = target - planner.values[state, choice]
            planner.values[state, choice] += self.next_step_size(state, choice) * self.asymmetric(error)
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
        """Its targets are means over the model, so they have no noise for a small step size to average away."""
        own = {"step_size": 1.0, "step_decay": 0.0, "threshold": 1e-4 * task.demands.unit}
        return super().defaults_in(task, given) | own

    @classmethod
    def switched_off(cls, chosen: Given) -> dict[str, str]:
        """A known model starts from the task's rewards."""
        return super().switched_off(chosen) | overridden_by_known_model(chosen, "initial_value")
