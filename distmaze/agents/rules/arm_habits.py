"""Q-learning on the last two choices, with habits, for tasks whose actions are arms in a row.

The state s is the last two arms that were chosen. After a choice of arm a that pays r:

    Q(s, a) += step_size * (r + discount * max Q(s', .) - Q(s, a))
    paid(a) += payoff_rate * (r - paid(a))
    visited(b) += familiarity_rate * (1[b = a] - visited(b))    for every arm b

Inside the softmax, the preference for arm b has these terms beside the usual ones:

    familiarity * visited(b) + payoff * paid(b) + distance * |b - present arm| + onward * 1[b keeps the direction]
"""

import numpy as np

from distmaze.agents.control import ControlRule
from distmaze.agents.options import move_towards_choice
from distmaze.agents.parameters import Parameter


class ArmHabits(ControlRule):
    """A model for fits to rats that learn a sequence of arms."""

    name = "arm_habits"
    history = Parameter(2, 2, 2, whole=True, constant=True)
    distance = Parameter(0, -10, 10)
    onward = Parameter(0, -10, 10)
    familiarity = Parameter(0, -10, 10)
    familiarity_rate = Parameter(0.1, 0, 1)
    payoff = Parameter(0, -10, 10)
    payoff_rate = Parameter(0.3, 0, 1)

    fitted = (
        "step_size", "beta", "discount", "forgetting", "perseveration", "kernel_rate", "distance", "onward",
        "familiarity", "familiarity_rate", "payoff", "payoff_rate",
    )  # fmt: skip
    reads_only_entered_states = True

    def start(self) -> None:
        """Begin with no habits."""
        super().start()
        self.visited = np.zeros(self.actions)
        self.paid = np.zeros(self.actions)
        self.arm = -1  # the last one chosen; -1 before a session's first choice
        self.arm_before = -1

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Update the values and the two habits."""
        future = 0.0 if ended else self.q.max(following)
        error = reward + self.discount * future - self.q[seen, action]
        self.q[seen, action] += self.next_step_size(seen, action) * self.asymmetric(error)
        self.paid[action] += self.payoff_rate * (reward - self.paid[action])
        move_towards_choice(self.visited, action, self.familiarity_rate)

    def refresh(self, seen: int) -> None:
        """Before a choice, read the last two arms from the state."""
        self.arm, self.arm_before = self.choices.last_two(seen)

    def extra_preference(self, action: int) -> float:
        """The habits' terms."""
        move = int(action) - self.arm if self.arm >= 0 else 0
        last_move = self.arm - self.arm_before if self.arm_before >= 0 else 0
        keeps_direction = move * last_move > 0
        habits = self.familiarity * self.visited[action] + self.payoff * self.paid[action]
        return habits + self.distance * abs(move) + self.onward * keeps_direction
