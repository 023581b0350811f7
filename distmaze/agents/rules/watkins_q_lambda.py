"""Watkins's Q(lambda) with replacing traces (Sutton & Barto 2018, section 12.10).

    error = r + discount * max Q(s', .) - Q(s, a)
    e(s, a) = step_size
    Q += error * e, for all states and actions
    e *= discount * trace_decay if the next action is greedy, and otherwise e = 0

The traces depend on the next action, so each step is held until the next one has been taken.
"""

from distmaze.agents.control import ControlRule
from distmaze.agents.defaults import DecayingSchedules
from distmaze.agents.parts.steps import HeldStep
from distmaze.agents.parts.traces import TRACE_DECAY, Traces


class WatkinsQLambda(ControlRule):
    """Q-learning with traces, which are cut at each action that is not greedy."""

    name = "watkins_q_lambda"
    trace_decay = TRACE_DECAY

    baseline = True
    defaults = DecayingSchedules()

    def start(self) -> None:
        """Begin with no traces."""
        super().start()
        self.traces = Traces(self.q.values.size)
        self.last = HeldStep()

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Learn from the step before, and hold this one."""
        if self.last.is_held:
            is_greedy = self.q.greedy_chance(seen, action) > 0
            decay = self.discount * self.trace_decay if is_greedy else 0.0
            self.update(self.q.max(seen), decay)
        self.last.hold(seen, action, reward, following, ended)

    def end_episode(self) -> None:
        """Learn from the last step, and cut the traces."""
        if self.last.is_held:
            future = 0.0
            if not self.last.ended:
                self.q.rank(self.last.following)
                future = self.q.max(self.last.following)
            self.update(future, 0.0)
            self.last.is_held = False

    def update(self, future: float, decay: float) -> None:
        """Learn from the held step, and multiply the traces by `decay`."""
        seen, action = self.last.seen, self.last.action
        error = self.last.reward + self.discount * future - self.q[seen, action]
        step_size = self.next_step_size(seen, action)
        self.traces[self.q.cell(seen, action)] = step_size
        self.traces.apply_and_decay(self.q.values, self.asymmetric(error), decay, step_size)

    def refresh(self, seen: int) -> None:
        """The traces may have changed which action is best."""
        self.q.rank(seen)
