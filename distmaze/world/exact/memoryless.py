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
_ITERATIONS_PER_START = 40
_MAX_STORED_PROBABILITIES = 2e7


@dataclass(frozen=True)
class Memoryless:
    """A policy that sees only the current observation, and its exact reward per episode."""

    reward: float
    policy: np.ndarray  # [observations, actions]
    cut_short: bool = False  # the search had time for fewer starts than usual


@kernel
def _gradient(model: Model, policy: np.ndarray, mass: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """d reward / d policy[o, a]: the sum over steps t and states s behind o of P_t(s) Q_t(s, a)."""
    for step in range(model.steps - 1, -1, -1):
        later, now = values[(step + 1) % 2], values[step % 2]
        for state in range(len(now)):
            seen = model.observation[state]
            value = 0.0
            for action in range(model.actions):
                q = backup(model, state * model.actions + action, later, 1.0)
                value += policy[seen, action] * q
                out[seen, action] += mass[step, state] * q
            now[state] = value


def reward_and_advantages(model: Model, policy: np.ndarray) -> tuple[float, np.ndarray]:
    """The exact reward, and each action's mean advantage at each observation (the natural gradient)."""
    mass = np.zeros((model.steps + 1, model.states))
    gradient = np.zeros_like(policy)
    reward, visits = solver.follow(model, policy, mass)
    _gradient(model, policy, mass, np.zeros((2, model.states)), gradient)
    observation_visits = np.bincount(model.observation, visits)
    q = gradient / np.maximum(observation_visits, 1e-100)[:, None]
    return reward, q - (policy * q).sum(axis=1, keepdims=True)


class _Climb:
    """Exponentiated gradient ascent, with a step that grows while it pays."""

    def __init__(self, model: Model, policy: np.ndarray) -> None:
        self.model = model
        self.policy = policy
        self.step = 1.0
        self.reward, self.advantages = reward_and_advantages(model, policy)

    def advance(self, iterations: int) -> None:
        """Try up to this many steps uphill."""
        for _ in range(iterations):
            scale = np.abs(self.advantages).max()
            if scale < 1e-12 or self.step < 1e-4:
                return
            policy = self.policy * np.exp(np.clip(self.step / scale * self.advantages, -4, 4)) + 1e-12
            policy /= policy.sum(axis=1, keepdims=True)
            reward, advantages = reward_and_advantages(self.model, policy)
            if reward > self.reward:
                self.policy = policy
                self.reward = reward
                self.advantages = advantages
                self.step *= 1.5
            else:
                self.step /= 3


def best_memoryless(model: Model, optimum: float, first_step_q: np.ndarray) -> Memoryless:
    """The best memoryless policy that can be found. The last two arguments are what `solver.optimum` returns."""

    def reaches_optimum(candidate: Memoryless) -> bool:
        return candidate.reward >= optimum - 1e-9 * abs(optimum)

    greedy = _imitation(model, first_step_q)
    if reaches_optimum(greedy):
        return greedy
    # Undiscounted values see no harm in delay, which a policy with no clock cannot afford.
    _, discounted_q = solver.optimum(model, discount=1 - 1 / (model.steps + 1))
    discounted = _imitation(model, discounted_q)
    found = [greedy, discounted, _evaluated(model, model.uniform_policy())]

    iterations = int(_WORK / (2 * model.solver_work + 2e4))
    fits_in_memory = model.steps * model.states <= _MAX_STORED_PROBABILITIES
    if not any(map(reaches_optimum, found)) and iterations >= 8 and fits_in_memory:
        climb = _best_climb(model, discounted.policy, iterations)
        found.append(Memoryless(climb.reward, climb.policy))
        found.append(_evaluated(model, solver.greedy(climb.policy)))
    best = max(found, key=lambda candidate: candidate.reward)
    searched_fully = iterations >= _ITERATIONS_PER_START * _STARTS and fits_in_memory
    return replace(best, cut_short=not (searched_fully or reaches_optimum(best)))


def _evaluated(model: Model, policy: np.ndarray) -> Memoryless:
    reward, _ = solver.follow(model, policy)
    return Memoryless(reward, policy)


def _imitation(model: Model, q: np.ndarray) -> Memoryless:
    """The greedy policy of `q` [states, actions], averaged over the states behind each observation."""
    return _evaluated(model, solver.observed_mean(model, solver.greedy(q, 1e-12), np.ones(model.states)))


def _best_climb(model: Model, guess: np.ndarray, iterations: int) -> _Climb:
    """Climb from `guess` and from other starts. Each round gives the better half twice as long."""
    count = min(_STARTS, max(2, iterations // _ITERATIONS_PER_START))
    random_starts = np.random.default_rng(0).dirichlet(np.ones(model.actions), (count - 2, model.observations))
    starts = [0.9 * guess + 0.1 / model.actions, model.uniform_policy(), *random_starts]
    climbs = [_Climb(model, start) for start in starts]
    per_round = max(1, min(10, iterations // (6 * count)))
    while len(climbs) > 1:
        for climb in climbs:
            climb.advance(per_round)
        climbs.sort(key=lambda climb: -climb.reward)
        climbs = climbs[: len(climbs) // 2]
        per_round *= 2
    climbs[0].advance(2 * per_round)
    return climbs[0]
