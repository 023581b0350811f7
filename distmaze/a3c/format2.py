"""The settings that format 2 derived for a finite task that is not easy.

Its stored studies leave out what equals a fixed default, so they need these rules to run again. They must not change.
"""

from typing import Any

import numpy as np

from distmaze.settings import Settings
from distmaze.world.exact.demands import rounded
from distmaze.world.task import Task

_UPDATES, _MOST_UPDATES = 4000, 40_000
_EXPLORING_SHARE = 0.6  # of the budget


def derive(settings: Settings, task: Task) -> Settings:
    demands, found = task.demands, task.references
    usual: dict[str, Any] = {"learning.discount": demands.discount, "learning.environments": 256, "learning.t_max": 32}
    usual |= {"learning.balance": 0.5, "optimiser.rate": 0.003, "optimiser.step_limit": 1.0, "optimiser.epsilon": 1e-10}
    faint = 1.0
    if settings.network.memory:
        usual |= {"learning.environments": 32, "learning.t_max": 20, "learning.gae_lambda": 0.9}
        usual["optimiser.rate"] = 0.004
        if found.floor > 0:
            faint = np.clip(0.6 * found.ceiling / max(found.ceiling - found.floor, 1e-9 * found.ceiling), 1, 4)
        if faint > 3:
            usual |= {"learning.environments": 64, "learning.gae_lambda": 0.5}
    elif task.hides_state and found.score(found.best_memoryless) < 0.99:
        usual |= {"learning.discount": max(demands.discount, 1 - 1 / max(2 * task.steps, 10))}
        usual |= {"learning.t_max": min(task.steps, 200), "learning.value_weight": 0.05, "optimiser.rate": 0.002}
    settings = settings.filled(usual)

    learning = settings.learning
    a_step = max(1 - learning.discount, 1 / (32 * task.steps))
    size = max(1, demands.distance / 30) * max(1, task.observations * len(task.actions) / 1500) ** 0.5
    batch = min(learning.environments * learning.t_max, usual["learning.environments"] * usual["learning.t_max"])
    return settings.filled(
        {
            "run.steps_per_worker": int(rounded(min(_UPDATES * (size * faint), _MOST_UPDATES) * batch / 2)),
            "learning.reward_scale": demands.reward_scale(learning.discount, 2.0),
            "learning.entropy": rounded(0.003 * a_step),
            "exploration.bonus": rounded(a_step),
            "exploration.entropy": 0.0 if "learning.entropy" in settings.given else rounded(0.2 * a_step),
            "exploration.reward_weight": 0.01,
        }
    )


def exploring_steps(budget: int, usual_budget: int) -> int:
    """The length of the fixed schedule. A longer run than usual explores no longer."""
    return int(np.ceil(_EXPLORING_SHARE * min(budget, usual_budget)))
