"""A table of action values that keeps track of the best action in each state. Ties are broken at random."""

import numpy as np

from distmaze.agents.options import fade_all, faded
from distmaze.agents.parts.offers import Offers
from distmaze.agents.parts.part import Part
from distmaze.jit import portable
from distmaze.world.sampling import below, unit_interval


@portable
def find_best(values: np.ndarray, offers: Offers, state: int) -> tuple[int, int, float]:
    """In one state: the first best action, how many actions share its value, and the highest value of the others."""
    best = offers.listed[state, 0]
    highest = values[state, best]
    runner_up = -np.inf
    ties = 1
    # Conditional expressions compile to code without branches, which random values would often mispredict.
    for place in range(1, offers.count[state]):
        action = offers.listed[state, place]
        value = values[state, action]
        is_better = value > highest
        beaten = highest if is_better else value
        runner_up = beaten if beaten > runner_up else runner_up
        ties = 1 if is_better else ties + (value == highest)
        best = action if is_better else best
        highest = value if is_better else highest
    return best, ties, runner_up


@portable
def break_tie(values: np.ndarray, offers: Offers, state: int, first_best: int, ties: int, bits: np.uint64) -> int:
    """Draw one of the `ties` actions that have the same value as `first_best`."""
    action = np.int64(first_best)
    to_pass = np.int64(below(ties, bits))
    while to_pass > 0:
        action += 1
        is_tied = values[state, action] == values[state, first_best]
        to_pass -= is_tied & offers.offered[state, action]
    return int(action)


class ActionValues(Part):
    """Q(s, a), read and written as `q[state, action]`.

    Writing a value in that way keeps the state's best action up to date, so that acting and bootstrapping need not
    search for it. After writing to `q.values` directly, call `rank` before the best action is needed.
    """

    def __init__(self, offers: Offers, initial_value: float) -> None:
        states = len(offers.count)
        self.offers = offers
        self.values = np.full(offers.offered.shape, initial_value)
        self.best = np.zeros(states, np.uint32)  # the first best action
        self.ties = np.zeros(states, np.uint32)  # how many actions share its value
        self.runner_up = np.zeros(states)  # no other action's value is above this

    def __getitem__(self, pair: tuple[int, int]) -> float:
        return self.values[pair]

    def __setitem__(self, pair: tuple[int, int], value: float) -> None:
        state, action = pair
        self.values[state, action] = value
        if action != self.best[state] and value > self.runner_up[state]:
            self.runner_up[state] = value
        # Most changes leave the best action ahead, and it takes no search to see that.
        if self.ties[state] > 1 or not self.max(state) > self.runner_up[state]:
            self.rank(state)

    def rank(self, state: int) -> None:
        """Find the best action of a state again."""
        self.best[state], self.ties[state], self.runner_up[state] = find_best(self.values, self.offers, state)

    def rank_all(self) -> None:
        """Find the best action of every state again."""
        values = self.offers.masked(self.values)
        highest = values.max(axis=1)
        self.best[:] = values.argmax(axis=1)
        self.ties[:] = (values == highest[:, None]).sum(axis=1)
        self.runner_up[:] = highest

    def max(self, state: int) -> float:
        """The highest value among the offered actions."""
        return self.values[state, self.best[state]]

    def mean(self, state: int) -> float:
        """The mean value of the offered actions."""
        total = 0.0
        for place in range(self.offers.count[state]):
            total += self.values[state, self.offers.listed[state, place]]
        return total / self.offers.count[state]

    def greedy_chance(self, state: int, action: int) -> float:
        """The probability of an offered action under the greedy policy."""
        return 1 / self.ties[state] if self.values[state, action] == self.max(state) else 0.0

    def epsilon_greedy_chance(self, state: int, action: int, epsilon: float) -> float:
        """The probability of an offered action under the epsilon-greedy policy."""
        return epsilon / self.offers.count[state] + (1 - epsilon) * self.greedy_chance(state, action)

    def epsilon_greedy(self, state: int, epsilon: float, bits: np.uint64) -> int:
        """Draw a uniform action with probability `epsilon`, and otherwise a best one."""
        if unit_interval(bits) < epsilon:
            return self.offers.listed[state, below(self.offers.count[state], bits)]
        if self.ties[state] > 1:
            return break_tie(self.values, self.offers, state, self.best[state], self.ties[state], bits)
        return self.best[state]

    def cell(self, state: int, action: int) -> int:
        """The number of a state and action, counting along the table's rows."""
        return state * self.values.shape[1] + action

    def fade(self, keep: float) -> None:
        """Multiply all values by `keep`."""
        fade_all(self.values, keep)
        fade_all(self.runner_up, keep)

    def fade_state(self, state: int, keep: float) -> None:
        """Multiply one state's values by `keep`."""
        for action in range(self.values.shape[1]):
            self.values[state, action] = faded(self.values[state, action], keep)
        self.runner_up[state] = faded(self.runner_up[state], keep)

    def fade_unchosen(self, state: int, chosen: int, keep: float) -> None:
        """Multiply the values of a state's other actions by `keep`."""
        for action in range(self.values.shape[1]):
            self.values[state, action] *= 1.0 if action == chosen else keep
        self.rank(state)
