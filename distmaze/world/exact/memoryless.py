"""The search for the best memoryless policy.

Finding it is NP-hard in general. This climbs the exact gradient from several starts, so its answer
is a policy that exists and not a proven bound.
"""

from dataclasses import dataclass, replace

import numpy as np

from distmaze.jit import kernel
from distmaze.world.exact import solver
from distmaze.world.exact.solver import backup
from distmaze.world.model import Model

_WORK = 3e8  # outcomes visited in all, about a second; counted, not timed, so that the answer repeats
_STARTS = 16
_MAX_STORED_CHANCES = 2e7


@dataclass(frozen=True)
class Memoryless:
    reward: float
    policy: np.ndarray  # [observations, actions]
    cut_short: bool = False  # the search had time for fewer starts than usual


@kernel
def _gradient(model: Model, policy: np.ndarray, mass: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """d reward / d policy[o, a]: the sum over steps t and states s behind o of P_t(s) Q_t(s, a)."""
    for step in range(model.steps - 1, -1, -1):
        later, now = values[(step + 1) % 2], values[step % 2]
        for state in range(len(now)):
            seen, value = model.observation[state], 0.0
            for action in range(model.actions):
                q = backup(model, state * model.actions + action, later, 1.0)
                value += policy[seen, action] * q
                out[seen, action] += mass[step, state] * q
            now[state] = value


def reward_and_advantages(model: Model, policy: np.ndarray) -> tuple[float, np.ndarray]:
    """The exact reward, and each action's mean advantage at each observation (the natural gradient)."""
    mass, gradient = np.zeros((model.steps + 1, model.states)), np.zeros_like(policy)
    reward, visits = solver.follow(model, policy, mass)
    _gradient(model, policy, mass, np.zeros((2, model.states)), gradient)
    q = gradient / np.maximum(np.bincount(model.observation, visits), 1e-100)[:, None]
    return reward, q - (policy * q).sum(axis=1, keepdims=True)


class _Climb:
    """Exponentiated gradient ascent, with a step that grows while it pays."""

    def __init__(self, model: Model, policy: np.ndarray) -> None:
        self.model, self.policy, self.step = model, policy, 1.0
        self.reward, self.advantages = reward_and_advantages(model, policy)

    def go(self, trials: int) -> None:
        for _ in range(trials):
            scale = np.abs(self.advantages).max()
            if scale < 1e-12 or self.step < 1e-4:
                return
            policy = self.policy * np.exp(np.clip(self.step / scale * self.advantages, -4, 4)) + 1e-12
            policy /= policy.sum(axis=1, keepdims=True)
            reward, advantages = reward_and_advantages(self.model, policy)
            if reward > self.reward:
                self.policy, self.reward, self.advantages = policy, reward, advantages
                self.step *= 1.5
            else:
                self.step /= 3


def best_memoryless(model: Model, optimum: float, first_step_q: np.ndarray) -> Memoryless:
    def scored(policy: np.ndarray) -> Memoryless:
        return Memoryless(solver.follow(model, policy)[0], policy)

    def reaches_optimum(reward: float) -> bool:
        return reward >= optimum - 1e-9 * abs(optimum)

    def imitate(q: np.ndarray) -> Memoryless:
        return scored(solver.observed_mean(model, solver.greedy(q, 1e-12), np.ones(model.states)))

    found = [imitate(first_step_q)]
    trials = int(_WORK / (2 * model.solver_work + 2e4))
    if not reaches_optimum(found[0].reward):
        # Undiscounted values see no harm in dawdling, which a policy with no clock cannot afford.
        found.append(imitate(solver.optimum(model, discount=1 - 1 / (model.steps + 1))[1]))
        found.append(scored(model.uniform_policy()))
    solved = any(reaches_optimum(one.reward) for one in found)
    if not solved and trials >= 8 and model.steps * model.states <= _MAX_STORED_CHANCES:
        random = np.random.default_rng(0)
        starts = [0.9 * found[1].policy + 0.1 / model.actions, model.uniform_policy()]
        count = min(_STARTS, max(2, trials // 40))
        starts += list(random.dirichlet(np.ones(model.actions), (count - 2, model.observations)))
        climbs = [_Climb(model, start) for start in starts]
        # Each round gives the better half twice as long.
        each = max(1, min(10, trials // (6 * count)))
        while len(climbs) > 1:
            for climb in climbs:
                climb.go(each)
            climbs = sorted(climbs, key=lambda climb: -climb.reward)[: len(climbs) // 2]
            each *= 2
        best = climbs[0]
        best.go(2 * each)
        found += [Memoryless(best.reward, best.policy), scored(solver.greedy(best.policy))]
    hurried = trials < 40 * _STARTS or model.steps * model.states > _MAX_STORED_CHANCES
    winner = max(found, key=lambda one: one.reward)
    return replace(winner, cut_short=hurried and not reaches_optimum(winner.reward))
