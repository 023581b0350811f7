"""Double Q-learning (van Hasselt 2010; Sutton & Barto 2018, section 6.7).

There are two tables. On each step a coin names one of them Q1 and the other Q2, and

    Q1(s, a) += step_size * (r + discount * Q2(s', argmax Q1(s', .)) - Q1(s, a))

The agent acts on their mean.
"""

import numpy as np

from distmaze.agents.control import ControlRule
from distmaze.agents.defaults import Decaying, DecayingSchedules, Search
from distmaze.agents.parts.action_values import break_tie, find_best
from distmaze.world.sampling import random_bits


class DoubleQ(ControlRule):
    """Q-learning without the upward bias of a maximum: one table picks the action, and the other values it."""

    name = "double_q"
    unused = ("forgetting", "forgetting_unchosen")
    baseline = True
    defaults = DecayingSchedules(search=Search(Decaying(0.1, 0.0002), 1.0, 0.2))  # it loses its optimism early

    def start(self) -> None:
        """Make the two tables. `self.q` is their mean."""
        super().start()
        self.tables = np.stack([self.q.values, self.q.values])

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Update one table, drawn at random."""
        bits = random_bits(self.learning_stream)
        coin = np.int64(bits >> np.uint64(63))
        q1 = self.tables[coin]
        q2 = self.tables[1 - coin]

        first_best, ties, _ = find_best(q1, self.q.offers, following)
        best = break_tie(q1, self.q.offers, following, first_best, ties, bits)
        future = 0.0 if ended else q2[following, best]
        error = reward + self.discount * future - q1[seen, action]
        q1[seen, action] += self.next_step_size(seen, action) * self.asymmetric(error)

        self.visits[seen, action] -= 0.5  # each table gets half of the visits
        self.q[seen, action] = (q1[seen, action] + q2[seen, action]) / 2
