"""The transition table that some Gymnasium environments publish, and whether their steps obey it."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete

from distmaze.world.arrays import task_from_outcomes
from distmaze.world.exact import solver
from distmaze.world.model import Model, Outcomes
from distmaze.world.task import Task

_CHECKED_STEPS = 40_000
_STEPS_PER_PLAN = 400
_FALSE_ALARM = 1e-9  # the probability of rejecting a table that is right


def trusted_table(name: str, env: gym.Env, steps: int) -> Task | None:
    """The environment as a finite task, if it publishes a transition table that its steps obey; else None."""
    core: Any = env.unwrapped
    spaces = env.observation_space, env.action_space
    counted_from_zero = all(isinstance(one, Discrete) and one.start == 0 for one in spaces)
    if not (hasattr(core, "P") and hasattr(core, "initial_state_distrib") and counted_from_zero):
        return None
    # Wrappers, and Taxi's fickle passenger, change the dynamics without changing the table.
    if (env.spec and env.spec.additional_wrappers) or getattr(core, "fickle_passenger", False):
        return None
    start = np.asarray(core.initial_state_distrib, float)
    actions = int(core.action_space.n)
    listed = [
        (state * actions + action, following, chance, reward, ends)
        for state in range(len(start))
        for action in range(actions)
        for chance, following, reward, ends in core.P[state][action]
        if chance
    ]
    columns = [np.array(column) for column in zip(*listed, strict=True)]
    task = task_from_outcomes(name, Outcomes(*columns), start, actions, steps)
    draws_from_it = type(core).__module__.startswith("gymnasium.envs.toy_text")
    return task if draws_from_it or _obeys(core, task.model) else None


def _obeys(env: gym.Env, model: Model) -> bool:
    """Whether all that happens in the environment is listed in the model, and happens about as often as listed."""
    # A table may list the same outcome twice. It is then counted under its first number.
    listed = zip(model.rows.tolist(), model.state.tolist(), model.reward.tolist(), model.ends.tolist(), strict=True)
    number_of: dict[tuple[Any, ...], int] = {}
    counted_as = np.array([number_of.setdefault(outcome, number) for number, outcome in enumerate(listed)])
    counts = _count_outcomes(env, model, number_of)
    if counts is None:
        return False
    probabilities = np.bincount(counted_as, model.chance, len(counts))
    return _passes_g_test(counts, probabilities, model.rows)


def _count_outcomes(env: gym.Env, model: Model, number_of: dict[tuple[Any, ...], int]) -> np.ndarray | None:
    """Walk towards the least tried actions, and count each outcome. None if something unlisted happens."""
    rows = model.rows
    counts = np.zeros(len(rows))
    random = np.random.default_rng(0)
    state: Any = 0
    clock = 0
    over = True
    for step in range(_CHECKED_STEPS):
        if step % _STEPS_PER_PLAN == 0:
            novelty = 1 / (1 + np.bincount(rows, counts)[rows])
            _, q = solver.optimum(model._replace(reward=novelty, steps=min(model.steps, 100)), 0.97)
            plan = q.argmax(axis=1)
        if over:
            state = env.reset(seed=None if step else 0)[0]
            clock = 0
            terminated = truncated = False
            outcome: tuple[Any, ...] = (model.start_row, state, 0.0, False)
        else:
            action = int(plan[state] if random.random() < 0.75 else random.integers(model.actions))
            row = state * model.actions + action
            state, reward, terminated, truncated, _ = env.step(action)
            clock += 1
            outcome = (row, state, reward, terminated)
        if outcome not in number_of or (truncated and clock < model.steps):
            return None
        counts[number_of[outcome]] += 1
        over = terminated or clock == model.steps
    return counts


def _passes_g_test(counts: np.ndarray, probabilities: np.ndarray, rows: np.ndarray) -> bool:
    """Whether the outcomes' counts fit their probabilities, in each row of the model and in all together."""
    from scipy.special import chdtri  # 0.1 s, which Gymnasium's own environments need not wait

    expected = probabilities * np.bincount(rows, counts)[rows]
    seen = counts > 0
    g_by_row = np.bincount(rows[seen], 2 * counts[seen] * np.log(counts[seen] / expected[seen]))
    freedom_by_row = (np.bincount(rows[expected > 0]) - 1).clip(0)
    g = np.append(g_by_row, g_by_row.sum())
    freedom = np.append(freedom_by_row, freedom_by_row.sum())
    critical = 1.5 * chdtri(freedom.clip(1), _FALSE_ALARM)  # small counts overstate G by up to a half
    return not (g > critical).any()
