"""A faster way to apply `forgetting`, for a rule that reads only the values of the states that it enters."""

import numpy as np

from distmaze.agents.parts.action_values import ActionValues
from distmaze.agents.parts.part import Part

_LEAST_RETAINED = 1e-100


class DeferredForgetting(Part):
    """Keeps a running product of what is retained, and applies it to a state's values when that state is entered."""

    def __init__(self, states: int) -> None:
        self.retained = 1.0  # the share of a value that all the forgetting so far would leave
        self.retained_at = np.ones(states)  # the same, when each state was last brought up to date

    def catch_up(self, q: ActionValues, state: int) -> None:
        """Bring a state's values up to date."""
        q.fade_state(state, self.retained / self.retained_at[state])
        self.retained_at[state] = self.retained

    def forget(self, q: ActionValues, keep: float) -> None:
        """Note that all values are to be multiplied by `keep`."""
        self.retained *= keep
        if self.retained < _LEAST_RETAINED:  # start again from 1 before the product underflows
            for state in range(len(self.retained_at)):
                self.catch_up(q, state)
                self.retained_at[state] = 1.0
            self.retained = 1.0
