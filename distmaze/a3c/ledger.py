"""What the server holds, and its counts."""

from typing import Any, NamedTuple

import numpy as np

from distmaze.a3c.coverage import no_tries
from distmaze.jit import inlined

# A checkpoint stores these in order, so a new one goes last.
_COUNTS = (
    "steps",
    "episodes",
    "episode_reward",  # summed over episodes
    "policy_loss",  # summed over steps, as are the next two
    "value_loss",
    "entropy",
    "pushes",  # that were accepted
    "updates",  # of the weights
    "staleness",  # summed over pushes: how many others the server took while each was being made
    "gradient_norm",  # summed over pushes
    "waiting",  # pushes in `pending`
    "typical_staleness",  # a moving average
    "refused",  # pushes whose gradient was not finite
    "refused_lately",  # the same, since the last that was accepted
    "rewarded_steps",
    "explored",  # 1 - the exploration level; coverage.py keeps this and the next two
    "pairs_met",
    "surveyed_steps",
)
LEDGER = np.dtype([(name, float) for name in _COUNTS])
DIVERGED_AFTER = 50  # refused pushes in a row


class ServerState(NamedTuple):
    """All that the parameter server holds."""

    weights: np.ndarray
    mean_square: np.ndarray  # RMSProp's moving average of each weight's squared gradient
    pending: np.ndarray  # the sum of the pushes that wait to be averaged
    tries: np.ndarray  # [observations, actions] see coverage.py
    ledger: np.ndarray  # one record, of sums over the run

    @classmethod
    def fresh(cls, weights: np.ndarray, offered: np.ndarray) -> ServerState:
        """The state before any push. `offered` is [observations, actions]."""
        zeros = np.zeros_like(weights)
        return cls(weights.copy(), zeros, zeros.copy(), no_tries(offered), np.zeros((), LEDGER))

    def copy(self) -> ServerState:
        """A copy that shares no array with this one."""
        return ServerState(*(array.copy() for array in self))

    @property
    def steps(self) -> int:
        """The run's steps so far, over all workers."""
        return int(self.ledger["steps"])

    @property
    def version(self) -> tuple[float, float, float]:
        """What a worker is told beside the weights."""
        return float(self.ledger["pushes"]), float(self.ledger["steps"]), float(self.ledger["explored"])

    @property
    def diverged(self) -> bool:
        """Whether so many pushes in a row were refused that the run must end."""
        return bool(self.ledger["refused_lately"] >= DIVERGED_AFTER)


@inlined
def add_totals(ledger: Any, totals: Any, gradient_norm: float, staleness: float) -> None:
    """Count a push that is taken."""
    ledger["steps"] += totals["steps"]
    ledger["rewarded_steps"] += totals["rewarded_steps"]
    ledger["episodes"] += totals["episodes"]
    ledger["episode_reward"] += totals["episode_reward"]
    ledger["policy_loss"] += totals["policy_loss"]
    ledger["value_loss"] += totals["value_loss"]
    ledger["entropy"] += totals["entropy"]
    ledger["gradient_norm"] += gradient_norm
    ledger["staleness"] += staleness
    ledger["typical_staleness"] += 0.1 * (staleness - ledger["typical_staleness"])
    ledger["pushes"] += 1
    ledger["waiting"] += 1
    ledger["refused_lately"] = 0
