"""SARSA(lambda) with replacing traces (Sutton & Barto 2018, section 12.7).

    error = r + discount * Q(s', a') - Q(s, a)
    e(s, a) = step_size
    Q += error * e, and then e *= discount * trace_decay, for all states and actions

The target needs the next action a', so each step is held until the next one has been taken.
"""

from distmaze.agents.control import ControlRule
from distmaze.agents.defaults import ON_POLICY_SEARCH, DecayingSchedules
from distmaze.agents.parts.steps import HeldStep
from distmaze.agents.parts.traces import TRACE_DECAY, Traces


class SarsaLambda(ControlRule):
    """SARSA in which each prediction error also updates the steps that led up to it."""

    name = "sarsa_lambda"
    trace_decay = TRACE_DECAY

    baseline = True
    defaults = DecayingSchedules(search=ON_POLICY_SEARCH)
    bootstraps_on_next_action = True

    def start(self) -> None:
        """Begin with no traces."""
        super().start()
        self.traces = Traces(self.q.values.size)
        self.last = HeldStep()

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Learn from the step before, and hold this one."""
        if self.last.is_held:
            self.update(self.q[seen, action])
        self.last.hold(seen, action, reward, following, ended)

    def end_episode(self) -> None:
        """Learn from the last step, and clear the traces."""
        if self.last.is_held:
            self.update(self.value_after(self.last))
            self.last.is_held = False
            self.traces.clear()

    def update(self, future: float) -> None:
        """Learn from the held step, given the value of what followed it."""
        seen, action = self.last.seen, self.last.action
        error = self.last.reward + self.discount * future - self.q[seen, action]
        step_size = self.next_step_size(seen, action)
        self.traces[self.q.cell(seen, action)] = step_size
        self.traces.apply_and_decay(self.q.values, self.asymmetric(error), self.discount * self.trace_decay, step_size)

    def refresh(self, seen: int) -> None:
        """The traces may have changed which action is best."""
        self.q.rank(seen)
