"""The choice kernel (Wilson & Collins 2019). After action a in state s:

    K(s, b) += kernel_rate * (1[b = a] - K(s, b))    for every action b

It chooses by a softmax of perseveration * K(s, .) + bias. `ControlRule` keeps such a kernel for every rule, so this
is the rule that learns nothing else.
"""

import numpy as np

from distmaze.agents.control import ControlRule
from distmaze.agents.parameters import Parameter
from distmaze.agents.tabular import ABOUT_VALUES


class ChoiceKernel(ControlRule):
    """Repeats what it has lately chosen, whatever that paid. With no perseveration, only its biases are left."""

    name = "choice_kernel"
    perseveration = ControlRule.perseveration.with_default(2)
    kernel_rate = ControlRule.kernel_rate.with_default(0.3)
    beta = Parameter(1)  # any finite value gives the softmax, as all of Q stays 0

    unused = (*ABOUT_VALUES, "beta", "history", "by_trial")
    fitted = ("kernel_rate", "perseveration")

    def reported_value(self, seen: int, action: int) -> float:
        """It has no values."""
        return np.nan

    def table_of_estimates(self) -> None:
        """It has none."""
