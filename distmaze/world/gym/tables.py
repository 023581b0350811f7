"""The transition table that some Gymnasium environments publish, and whether their steps obey it."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete

from distmaze.world.arrays import task_from_outcomes
from distmaze.world.exact import solver
from distmaze.world.model import Model, Outcomes
from distmaze.world.task import Task

_CHECKED_STEPS, _STEPS_A_PLAN = 40_000, 400
_FALSE_ALARM = 1e-9


def trusted_table(name: str, env: gym.Env, steps: int) -> Task | None:
    core: Any = env.unwrapped
    spaces = env.observation_space, env.action_space
    counted_from_zero = all(isinstance(one, Discrete) and one.start == 0 for one in spaces)
    if not (hasattr(core, "P") and hasattr(core, "initial_state_distrib") and counted_from_zero):
        return None
    # Wrappers, and Taxi's fickle passenger, change the dynamics without changing the table.
    if (env.spec and env.spec.additional_wrappers) or getattr(core, "fickle_passenger", False):
        return None
    start, actions = np.asarray(core.initial_state_distrib, float), int(core.action_space.n)
    listed = [
        (state * actions + action, following, chance, reward, ends)
        for state in range(len(start))
        for action in range(actions)
        for chance, following, reward, ends in core.P[state][action]
        if chance
    ]
    task = task_from_outcomes(name, Outcomes(*map(np.array, zip(*listed, strict=True))), start, actions, steps)
    draws_from_it = type(core).__module__.startswith("gymnasium.envs.toy_text")
    return task if draws_from_it or _obeys(core, task.model) else None


def _obeys(env: gym.Env, model: Model) -> bool:
    """Walk towards the least tried actions. All that happens must be listed, and about as often as listed."""
    from scipy.special import chdtri  # 0.1 s, which Gymnasium's own environments need not wait

    rows = model.rows
    keys = zip(rows.tolist(), model.state.tolist(), model.reward.tolist(), model.ends.tolist(), strict=True)
    number: dict[tuple[Any, ...], int] = {}
    alike = np.array([number.setdefault(key, place) for place, key in enumerate(keys)])
    seen, random = np.zeros(len(rows)), np.random.default_rng(0)
    state, clock, over = 0, 0, True
    for step in range(_CHECKED_STEPS):
        if step % _STEPS_A_PLAN == 0:
            novelty = 1 / (1 + np.bincount(rows, seen)[rows])
            plan = solver.optimum(model._replace(reward=novelty, steps=min(model.steps, 100)), 0.97)[1].argmax(axis=1)
        if over:
            row, reward, ended, cut, clock = rows[-1], 0.0, False, False, 0
            state = env.reset(seed=None if step else 0)[0]
        else:
            action = int(plan[state] if random.random() < 0.75 else random.integers(model.actions))
            row, clock = state * model.actions + action, clock + 1
            state, reward, ended, cut, _ = env.step(action)  # type: ignore[assignment]
        if (key := (row, state, reward, ended)) not in number or (cut and clock < model.steps):
            return False
        seen[number[key]] += 1
        over = ended or clock == model.steps
    expected = np.bincount(alike, model.chance, len(rows)) * np.bincount(rows, seen)[rows]
    # The G test, of each row and of all together. Small counts overstate G by up to a half.
    misfit = np.bincount(rows[seen > 0], 2 * seen[seen > 0] * np.log(seen[seen > 0] / expected[seen > 0]))
    freedom = (np.bincount(rows[expected > 0]) - 1).clip(0)
    misfit, freedom = np.append(misfit, misfit.sum()), np.append(freedom, freedom.sum())
    return not (misfit > 1.5 * chdtri(freedom.clip(1), _FALSE_ALARM)).any()
