"""How well an agent does, with its learning stopped."""

from dataclasses import dataclass

import numpy as np

from distmaze.world.exact import solver
from distmaze.world.model import Model

LAST_PART = 0.2  # of training, over which the reward while learning is measured


@dataclass(frozen=True)
class Performance:
    """Reward and steps per episode. An exact reward has no interval; a sampled one has a 95% interval."""

    reward: float
    length: float
    interval: tuple[float, float] | None = None

    @classmethod
    def of_policy(cls, model: Model, policy: np.ndarray) -> Performance:
        """The exact performance of a policy [observations, actions]."""
        reward, visits = solver.follow(model, policy)
        return cls(reward, float(visits.sum()))

    @classmethod
    def of_episodes(cls, rewards: np.ndarray, lengths: np.ndarray) -> Performance:
        """The mean of sampled episodes, with Student's t interval for the reward."""
        from scipy.special import stdtrit  # 0.1 s, which a run with exact scores need not wait

        mean = rewards.mean()
        margin = stdtrit(len(rewards) - 1, 0.975) * rewards.std(ddof=1) / np.sqrt(len(rewards))
        return cls(float(mean), float(lengths.mean()), (float(mean - margin), float(mean + margin)))
