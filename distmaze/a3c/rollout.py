"""What a worker records between two pushes: t_max slots for each copy of the environment.

A time limit takes a slot of its own, which shows the episode's last observation to the network
and lends its value to the return, but holds no action. One further slot does the same for the
rollout's end.
"""

from typing import NamedTuple

import numpy as np

ACTS, ENDS, PAUSES = range(3)  # a slot's kind: a step; a step that truly ends the episode; no step

# Sums over a rollout, which travel with its push.
_SUMS = ("steps", "episodes", "episode_reward", "policy_loss", "value_loss", "entropy", "rewarded_steps")
TOTALS = np.dtype([(name, float) for name in _SUMS])


class Rollout(NamedTuple):
    """What each copy was shown, did and earned in each slot."""

    input_row: np.ndarray  # [slots + 1, copies] the dense layers' row for the slot's observation
    output_row: np.ndarray  # the row of its policy and value; with no memory, the same array
    action: np.ndarray  # [slots, copies]
    reward: np.ndarray
    kind: np.ndarray  # ACTS, ENDS or PAUSES
    totals: np.ndarray  # one record of TOTALS


def new_rollout(slots: int, copies: int, recurrent: bool) -> Rollout:
    """An empty rollout, in which each slot of each copy has a row of its own."""
    rows = np.arange((slots + 1) * copies, dtype=np.uint32).reshape(slots + 1, copies)
    return Rollout(
        input_row=rows,
        output_row=rows.copy() if recurrent else rows,
        action=np.zeros((slots, copies), np.uint16),
        reward=np.zeros((slots, copies)),
        kind=np.zeros((slots, copies), np.uint8),
        totals=np.zeros((), TOTALS),
    )
