"""Q-learning (Watkins 1989; Sutton & Barto 2018, section 6.5).

Q(s, a) += step_size * (r + discount * max Q(s', .) - Q(s, a))
"""

from distmaze.agents.control import ControlRule
from distmaze.agents.defaults import DecayingSchedules


class QLearning(ControlRule):
    """Learns the values of the greedy policy, whatever policy it follows."""

    name = "q_learning"
    baseline = True
    defaults = DecayingSchedules()
    reads_only_entered_states = True

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Move Q(s, a) towards the reward and the best value that follows."""
        future = 0.0 if ended else self.q.max(following)
        error = reward + self.discount * future - self.q[seen, action]
        self.q[seen, action] += self.next_step_size(seen, action) * self.asymmetric(error)
