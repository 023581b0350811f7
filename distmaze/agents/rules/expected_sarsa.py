"""Expected SARSA (Sutton & Barto 2018, section 6.6).

Q(s, a) += step_size * (r + discount * sum over b of P(b | s') Q(s', b) - Q(s, a))
"""

from distmaze.agents.control import ControlRule
from distmaze.agents.defaults import ON_POLICY_SEARCH, DecayingSchedules


class ExpectedSarsa(ControlRule):
    """Learns the values of the policy that it follows, without the noise of the next action."""

    name = "expected_sarsa"
    baseline = True
    defaults = DecayingSchedules(search=ON_POLICY_SEARCH)
    reads_only_entered_states = True

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Move Q(s, a) towards the reward and the mean value of what follows."""
        future = 0.0 if ended else self.expected_value(following)
        error = reward + self.discount * future - self.q[seen, action]
        self.q[seen, action] += self.next_step_size(seen, action) * self.asymmetric(error)

    def reported_future(self, following: int) -> float:
        """What its target bootstraps from."""
        return self.expected_value(following)
