"""General Q-learning (van Hasselt 2011), with a sampled target.

    Q(s, a) += step_size * (r + discount * Q(s', b) - Q(s, a))

where b is drawn from the `target_epsilon`-greedy policy, and need not be the action that is taken next.
"""

from distmaze.agents.control import ControlRule
from distmaze.agents.defaults import DecayingSchedules
from distmaze.agents.parameters import Parameter
from distmaze.world.sampling import random_bits


class GeneralQ(ControlRule):
    """Learns the values of an epsilon-greedy target policy, whatever policy it follows."""

    name = "general_q"
    target_epsilon = Parameter(0.02, 0, 1)

    baseline = True
    defaults = DecayingSchedules()

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Move Q(s, a) towards the reward and the value of an action of the target policy."""
        future = 0.0
        if not ended:
            target_action = self.q.epsilon_greedy(following, self.target_epsilon, random_bits(self.learning_stream))
            future = self.q[following, target_action]
        error = reward + self.discount * future - self.q[seen, action]
        self.q[seen, action] += self.next_step_size(seen, action) * self.asymmetric(error)
