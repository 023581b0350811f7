"""What a team of workers tells whoever records the run."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from distmaze.a3c.ledger import ServerState

LOSSES = ("policy_loss", "value_loss", "entropy")  # the ledger and a push's totals sum them over steps


class Snapshot(NamedTuple):
    """The server at one point of the learning curve."""

    ledger: np.ndarray
    weights: np.ndarray
    seconds: float  # since the first push

    @classmethod
    def of(cls, state: ServerState, seconds: float) -> Snapshot:
        """A copy of the server's counts and weights, as they are now."""
        return cls(state.ledger.copy(), state.weights.copy(), seconds)

    @property
    def steps(self) -> int:
        """The run's steps at this point."""
        return int(self.ledger["steps"])

    def since(self, earlier: Snapshot) -> dict[str, float]:
        """Means over the pushes between two snapshots; NaN where there were none."""
        gained = {name: float(self.ledger[name] - earlier.ledger[name]) for name in self.ledger.dtype.names or ()}
        gained["seconds"] = self.seconds - earlier.seconds

        def ratio(total: str, per: str) -> float:
            return gained[total] / gained[per] if gained[per] > 0 else np.nan

        return {
            "sampled_reward": ratio("episode_reward", per="episodes"),
            "steps_per_second": ratio("steps", per="seconds"),
            **{name: ratio(name, per="steps") for name in LOSSES},
            "gradient_norm": ratio("gradient_norm", per="pushes"),
            "staleness": ratio("staleness", per="pushes"),
        }

    def has_typical_episodes(self, first: Snapshot, last: Snapshot, copies: int, time_limit: int) -> bool:
        """Whether the episodes that ended since `last` are a fair sample.

        All copies start together, at `first`, so the first episodes to end are the short ones.
        """
        earlier = last.ledger["episodes"] - first.ledger["episodes"]
        return bool(self.steps - first.steps >= copies * time_limit or earlier >= 3 * copies)


@dataclass(frozen=True)
class Schedule:
    """The run's length, and the evenly spaced points of its curve."""

    steps: int
    points: int

    def next_mark(self, done: float) -> int:
        """The steps at the first point of the curve that lies beyond `done` steps."""
        point = int(done) * self.points // self.steps + 1
        rounded_up = (point * self.steps + self.points - 1) // self.points
        return min(rounded_up, self.steps)


@dataclass
class Report:
    """A moment of training, with all that is needed to resume from it."""

    state: ServerState
    seconds: float = 0.0
    snapshots: list[Snapshot] = field(default_factory=list)  # those taken since the last report
    workers: int = 0
    workers_made: int = 0  # ever: each has a random stream of its own
    worker_state: dict[str, np.ndarray] = field(default_factory=dict)  # serial runs only
    steps_by_host: dict[str, int] = field(default_factory=dict)  # Ray runs only
    notices: list[str] = field(default_factory=list)
    copies: int = 0  # that each worker steps, if not `learning.environments`
