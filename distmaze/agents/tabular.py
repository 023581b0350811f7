"""What `ControlRule` and `PredictionRule` have in common: the parameters of a table of estimates."""

import numpy as np

from distmaze.agents.parameters import Parameter
from distmaze.agents.rule import Given

ONE_OVER_K = "1/k"  # as a step size, it stands for a size of 1 with a decay of 1: each estimate is a mean
_DIVERGED = 1e30

DISCOUNT = Parameter(0.9, 0, 1)
STEP_SIZE = Parameter(0.3, 0, fit_range=(1e-4, 1))
STEP_DECAY = Parameter(0, 0)  # an estimate's k-th update has size step_size / (1 + step_decay (k - 1))
INITIAL_VALUE = Parameter(0, -1e12, 1e12, constant=True, fit_range=(-np.inf, np.inf))  # a fit must be given a range

# The parameters that a rule has no use for if it learns no values.
ABOUT_VALUES = (
    "discount", "initial_value", "step_size", "step_decay", "step_size_bad", "forgetting", "forgetting_unchosen",
)  # fmt: skip


def step_decay_switched_off(chosen: Given) -> dict[str, str]:
    """For `Rule.switched_off`: a step size of "1/k" has its own decay."""
    if chosen["step_size"] == ONE_OVER_K and chosen["step_decay"] != 1:
        return {"step_decay": 'with a step size of "1/k"; leave it out, or give a number as the step size'}
    return {}


def is_unbounded(values: np.ndarray) -> bool:
    """Whether any value is huge, infinite or NaN."""
    return not np.abs(values).max() < _DIVERGED
