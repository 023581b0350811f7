"""A3C's settings, derived from the task. docs/algorithm.md gives the rules and their reasons."""

import math
from typing import Any

import numpy as np

from distmaze.settings import MOST_TRIES, Settings
from distmaze.storage import upgrade
from distmaze.world.exact.demands import rounded
from distmaze.world.gym.tasks import GymTask
from distmaze.world.loading import AnyTask
from distmaze.world.task import Task

_UPDATES = 3000
_UPDATES_WITH_HIDDEN_STATE = 4000
_MOST_UPDATES = 40_000
_FEWEST_COPIES = 32
_MOST_COPIES = 256
_SHORTEST_RECURRENT_ROLLOUT = 20
_RECURRENT = {
    "learning.environments": 32,
    "learning.t_max": _SHORTEST_RECURRENT_ROLLOUT,
    "learning.gae_lambda": 0.9,
    "optimiser.rate": 0.004,
}
# A search that tried all pairs of observation and action evenly would last this many updates: time for a policy
# to form, and then more for each pair.
_SEARCH_UPDATES = 400
_SEARCH_UPDATES_PER_PAIR = 0.5
_FETCHING_SEARCH = 6  # times as long, since a detour to a cue pays only once the cue's meaning has been learned
_SEARCH_RATE = 0.004  # at a higher learning rate, a policy forms that much sooner


def derive(settings: Settings, task: AnyTask) -> Settings:
    """Fill in the settings that were not given, except those that depend on the number of workers."""
    settings = upgrade.a3c_settings(settings, task)
    if not isinstance(task, Task):
        return _for_gymnasium(settings, task)
    # The easy settings make large updates, which one stream of experience is too noisy for.
    one_stream = settings.learning.environments == 1
    if task.demands.easy and not (task.hides_state or settings.network.memory or one_stream):
        return _for_easy_task(settings, task)

    usual = _usual_settings(settings, task)
    if one_stream:
        usual["learning.balance"] = 0.0  # one rollout's counts say little of what is rare, and would bias the values
        if task.demands.easy:  # with no search to disturb, the critic may shape the hidden layers more
            usual["learning.value_weight"] = 0.25
    settings = settings.filled(usual)

    learning = settings.learning
    usual_batch = usual["learning.environments"] * usual["learning.t_max"]
    batch = min(learning.environments * learning.t_max, usual_batch)
    # One stream keeps more entropy, so that after long training an animal can still learn a reversal.
    entropy = (0.1 if one_stream else 0.003) * _step_worth(settings, task)
    found = {
        "run.steps_per_worker": int(rounded(_updates(settings, task) * batch / 2)),
        "learning.reward_scale": task.demands.reward_scale(learning.discount, 2.0),
        "learning.entropy": rounded(entropy),
    }
    return settings.filled(found | for_exploration(settings, task))


def _step_worth(settings: Settings, task: Task) -> float:
    """What one step is worth beside the values."""
    return max(1 - settings.learning.discount, 1 / (32 * task.steps))


def for_exploration(settings: Settings, task: Task) -> dict[str, float]:
    """How hard to explore at a level of 1.

    An easy task has nothing to seek. But if it hides its state, the policy must stay open while memory is learned.
    """
    given = settings.given
    step_worth = _step_worth(settings, task)
    searches = not task.demands.easy or _fetches_cue(settings, task)
    found = {}
    if (searches or task.hides_state) and "learning.entropy" not in given:
        found["exploration.entropy"] = rounded(0.4 * step_worth)
    if searches:
        found |= {"exploration.bonus": rounded(step_worth), "exploration.reward_weight": 0.1}
        if task.demands.penalised and "exploration.reward_weight" not in given:
            found["exploration.penalty_weight"] = 0.001  # so that the way to a reward is found despite its penalties
    return found


def _for_easy_task(settings: Settings, task: Task) -> Settings:
    settings = settings.filled({"learning.discount": task.demands.discount})
    scale = task.demands.reward_scale(settings.learning.discount, 3.26)
    return settings.filled({"learning.reward_scale": scale, "run.steps_per_worker": 500_000})


def _usual_settings(settings: Settings, task: Task) -> dict[str, Any]:
    """The batch, the return and the optimiser."""
    demands, references = task.demands, task.references
    # With rollouts of 32 steps, a batch then holds 128 of the optimum's trials, and nearly three tries of each pair.
    wanted = max(4 * demands.distance, task.model.offered.sum() / 12)
    copies = int(np.clip(round(wanted), _FEWEST_COPIES, _MOST_COPIES))
    usual: dict[str, Any] = {
        "learning.environments": copies,
        "learning.t_max": 32,
        "learning.discount": demands.discount,
        "learning.gae_lambda": 0.9,
        "learning.value_weight": 0.05,
        "learning.balance": 0.5,
        "optimiser.rate": 0.003,
        "optimiser.step_limit": 1.0,
        "optimiser.epsilon": 1e-10,
    }
    if settings.network.memory:
        usual |= _RECURRENT | {"learning.t_max": t_max_for_memory(task), "network.timescale": max(task.memory_span, 1)}
        if _fetches_cue(settings, task):  # there and back is up to two spans, which then cost a fifth of the reward
            usual["learning.discount"] = max(demands.discount, 1 - 1 / (8 * task.memory_span))
        if _noisiness(task) > 3:
            usual |= {"learning.environments": 64, "learning.gae_lambda": 0.5}
    elif task.hides_state and references.score(references.best_memoryless) < 0.99:
        # An observation's value misleads when it stands for several states, so returns span the episode.
        usual["learning.discount"] = max(demands.discount, 1 - 1 / max(2 * task.steps, 10))
        usual |= {"learning.t_max": min(task.steps, 200), "learning.gae_lambda": 1.0, "optimiser.rate": 0.002}
        usual["learning.environments"] = max(copies, 128)  # such returns are noisy
    return usual


def t_max_for_memory(task: Task) -> int:
    """Gradients flow back through one rollout only. At twice the span, half of all delays lie wholly within one."""
    return max(_SHORTEST_RECURRENT_ROLLOUT, 2 * task.memory_span)


def _fetches_cue(settings: Settings, task: Task) -> bool:
    """Whether the agent must make a detour to see what it has to remember."""
    return bool(settings.network.memory) and task.memory_need.fetched


def _noisiness(task: Task) -> float:
    """From 1 to 4: higher where the best policy earns little more than the floor, so that the signal is faint."""
    references = task.references
    if not references.floor > 0:
        return 1.0
    room_to_learn = max(references.ceiling - references.floor, 1e-9 * references.ceiling)
    return float(np.clip(0.6 * references.ceiling / room_to_learn, 1, 4))


def _updates(settings: Settings, task: Task) -> float:
    """The default budget. Up to a point, a long distance or delay is met by a larger batch, not by more updates."""
    breadth = max(1, task.observations * len(task.actions) / 1500) ** 0.5
    length = max(1, task.demands.distance / 128)
    if settings.network.memory:
        batch_growth = t_max_for_memory(task) / _SHORTEST_RECURRENT_ROLLOUT
        length = max(1, max(_noisiness(task), task.demands.distance / 30) / batch_growth)
        if _fetches_cue(settings, task):
            length *= _FETCHING_SEARCH / 2  # a usual budget is over twice what its search takes
    updates = _UPDATES_WITH_HIDDEN_STATE if task.hides_state or settings.network.memory else _UPDATES
    return min(updates * breadth * length, _MOST_UPDATES)


def _for_gymnasium(settings: Settings, task: GymTask) -> Settings:
    """With no model, the reward scale is judged from what random actions meet."""
    usual = _RECURRENT | {
        "learning.discount": 0.99,
        "learning.entropy": 0.001,
        "optimiser.step_limit": 1.0,
        "optimiser.rate": 0.004 if settings.network.memory else 0.01,
        "input.normalise": True,
        "run.steps_per_worker": 200_000,
        "run.episodes": 100,
    }
    if task.limit_is_ours:
        usual["task.steps"] = task.steps
    settings = settings.filled(usual)
    if "learning.reward_scale" in settings.given:
        return settings

    horizon = min(1 / max(1 - settings.learning.discount, 1e-4), task.steps)
    if len(task.probe.lengths):
        horizon = min(horizon, 5 * task.probe.lengths.mean())
    sizes = np.abs(task.probe.rewards)
    largest = float(sizes.max()) or 1.0
    # A reward at every step must be scaled down, or the values would be far from where they start.
    typical_return = horizon * sizes.mean() / largest
    return settings.filled({"learning.reward_scale": rounded((1 + typical_return) ** -0.5) / largest})


def with_budget(settings: Settings, task: AnyTask, workers: float) -> Settings:
    """Settle what depends on the number of workers: the run's steps, and the tries that make a pair known."""
    usual = round(settings.run.steps_per_worker * max(workers, 2))
    steps = settings.run.steps or usual
    plan = settings.exploration
    if plan.alters_learning and plan.steps is None:
        if settings.legacy.exploring_share and not plan.tries:
            exploring_steps = math.ceil(settings.legacy.exploring_share * min(steps, usual))
            settings = settings.filled({"exploration.steps": exploring_steps})
        else:
            settings = settings.filled({"exploration.tries": enough_tries(settings, task, workers)})
    return settings.filled({"run.steps": steps})


def enough_tries(settings: Settings, task: AnyTask, workers: float) -> int:
    """The default `exploration.tries`."""
    pairs = len(task.actions)
    updates = _SEARCH_UPDATES
    if isinstance(task, Task):
        pairs = int(task.model.offered.sum())
        if _fetches_cue(settings, task):
            updates *= _FETCHING_SEARCH
    learning = settings.learning
    pushes_per_update = max(workers - 1, 1) if settings.optimiser.average else 1
    steps_per_update = pushes_per_update * learning.environments * learning.t_max
    updates_per_pair = updates / pairs + _SEARCH_UPDATES_PER_PAIR
    updates_per_pair *= min(_SEARCH_RATE / settings.optimiser.rate, 1)
    return min(math.ceil(rounded(updates_per_pair * steps_per_update)), MOST_TRIES)
