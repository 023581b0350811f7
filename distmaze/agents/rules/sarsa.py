"""SARSA (Rummery & Niranjan 1994; Sutton & Barto 2018, section 6.4).

    Q(s, a) += step_size * (r + discount * Q(s', a') - Q(s, a))

The target needs the next action a', so each step is held until the next one has been taken.
"""

from distmaze.agents.control import ControlRule
from distmaze.agents.defaults import ON_POLICY_SEARCH, DecayingSchedules
from distmaze.agents.parts.steps import HeldStep


class Sarsa(ControlRule):
    """Learns the values of the policy that it follows."""

    name = "sarsa"
    baseline = True
    defaults = DecayingSchedules(search=ON_POLICY_SEARCH)
    bootstraps_on_next_action = True

    def start(self) -> None:
        """Begin with no step held."""
        super().start()
        self.last = HeldStep()

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Learn from the step before, and hold this one."""
        if self.last.is_held:
            self.update(self.q[seen, action])
        self.last.hold(seen, action, reward, following, ended)

    def end_episode(self) -> None:
        """Learn from the last step, which has no next action."""
        if self.last.is_held:
            self.update(self.value_after(self.last))
            self.last.is_held = False

    def update(self, future: float) -> None:
        """Learn from the held step, given the value of what followed it."""
        seen, action = self.last.seen, self.last.action
        error = self.last.reward + self.discount * future - self.q[seen, action]
        self.q[seen, action] += self.next_step_size(seen, action) * self.asymmetric(error)
