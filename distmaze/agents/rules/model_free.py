"""The model-free learner of Daw et al. 2011, for any finite task: SARSA(lambda) within a trial.

For each step from state s by action a, with reward r, to state s' where a' is chosen:

    error = r + discount * Q(s', a') - Q(s, a)
    e(s, a) = step_size                            (a replacing trace)
    Q += error * e                                 for all states and actions
    e *= discount * trace_decay                    for all states and actions

On a trial's last step, Q(s', a') counts as 0, and afterwards the traces are cleared. With `by_trial = 0`, that
happens at an episode's end instead. If a time limit cuts a trial short, a' comes from the policy. Actions are chosen
by a softmax of beta * Q(s, .).

In the code, `next_step_size` is `step_size` unless that decays, and `asymmetric(error)` is the error unless
`step_size_bad` is set. With `by_trial`, `end_episode` is called at the end of each trial.
"""

from distmaze.agents.control import ControlRule
from distmaze.agents.parts.steps import HeldStep
from distmaze.agents.parts.traces import TRACE_DECAY, Traces


class ModelFree(ControlRule):
    """Repeats the actions that led to reward, by whatever transition they did."""

    name = "model_free"
    trace_decay = TRACE_DECAY.with_default(0.9)
    by_trial = ControlRule.by_trial.with_default(1)

    fitted = ("step_size", "beta", "trace_decay", "perseveration", "bias")
    bootstraps_on_next_action = True

    def start(self) -> None:
        """Begin with no traces."""
        super().start()
        self.traces = Traces(self.q.values.size)
        self.last = HeldStep()

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """This step's state and action are the s' and a' of the step before. Learn from that one, and hold this."""
        if self.last.is_held:
            self.update(self.q[seen, action])
        self.last.hold(seen, action, reward, following, ended)

    def end_episode(self) -> None:
        """Learn from the last step of a trial, and clear the traces."""
        if self.last.is_held:
            self.update(self.value_after(self.last))  # 0, unless a time limit cut the trial short
            self.last.is_held = False
            self.traces.clear()

    def update(self, future: float) -> None:
        """Learn from the held step. `future` is Q(s', a')."""
        seen, action = self.last.seen, self.last.action
        error = self.last.reward + self.discount * future - self.q[seen, action]
        step_size = self.next_step_size(seen, action)
        self.traces[self.q.cell(seen, action)] = step_size
        self.traces.apply_and_decay(self.q.values, self.asymmetric(error), self.discount * self.trace_decay, step_size)

    def refresh(self, seen: int) -> None:
        """Before a choice, find the best action again, since the traces have changed many values."""
        self.q.rank(seen)
