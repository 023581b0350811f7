"""Exact values, by dynamic programming. A policy is [observations, actions] of probabilities."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from distmaze.errors import DistmazeError
from distmaze.jit import inlined, kernel
from distmaze.world.model import Model

_NEGLIGIBLE = 1e-200  # keeps the arithmetic clear of slow subnormal numbers


@inlined
def backup(model: Model, row: int, values: np.ndarray, discount: float) -> float:
    """E[reward + discount * values[next state]] over a row's outcomes; nothing follows an ending."""
    total = 0.0
    for outcome in range(model.first[np.uint64(row)], model.first[np.uint64(row + 1)]):
        future = 0.0 if model.ends[outcome] else discount * values[model.state[outcome]]
        total += model.chance[outcome] * (model.reward[outcome] + future)
    return total


@inlined
def spread(model: Model, row: int, mass: float, arriving: np.ndarray) -> float:
    """Send probability mass along a row's outcomes; returns the reward that it earns."""
    earned = 0.0
    for outcome in range(model.first[np.uint64(row)], model.first[np.uint64(row + 1)]):
        share = mass * model.chance[outcome]
        earned += share * model.reward[outcome]
        if not model.ends[outcome]:
            arriving[model.state[outcome]] += share
    return earned


@kernel
def _optimal_sweeps(model: Model, sweeps: int, discount: float, values: np.ndarray, q: np.ndarray) -> float:
    """Value iteration; returns the start's value. values[0] is both the first guess and the result."""
    states, actions = q.shape
    for _ in range(sweeps):
        for state in range(states):
            best = -np.inf
            for action in range(actions):
                q[state, action] = backup(model, state * actions + action, values[0], discount)
                best = max(best, q[state, action])
            values[1, state] = best
        for state in range(states):
            values[0, state] = values[1, state]
    return backup(model, states * actions, values[0], 1.0)


@kernel
def _flow(model: Model, policy: np.ndarray, mass: np.ndarray, visits: np.ndarray) -> float:
    """Follow a policy for an episode. Step t's state probabilities are left in mass[t % len(mass)]."""
    states, actions = len(visits), model.actions
    spread(model, states * actions, 1.0, mass[0])
    earned = 0.0
    for step in range(model.steps):
        now, following = mass[step % len(mass)], mass[(step + 1) % len(mass)]
        for state in range(states):
            following[state] = 0.0
        for state in range(states):
            if now[state] > _NEGLIGIBLE:
                visits[state] += now[state]
                for action in range(actions):
                    share = now[state] * policy[model.observation[state], action]
                    if share != 0:
                        earned += spread(model, state * actions + action, share, following)
    return earned


def follow(model: Model, policy: np.ndarray, mass: np.ndarray | None = None) -> tuple[float, np.ndarray]:
    """A policy's expected reward per episode, and its expected visits to each state."""
    visits = np.zeros(model.states)
    mass = np.zeros((2, model.states)) if mass is None else mass
    return _flow(model, np.ascontiguousarray(policy, np.float64), mass, visits), visits


def optimum(model: Model, discount: float = 1.0) -> tuple[float, np.ndarray]:
    """The reward per episode of the best agent that sees the true state and the clock.

    Also its action values [states, actions] at the first step.
    """
    q = np.zeros((model.states, model.actions))
    return _optimal_sweeps(model, model.steps, discount, np.zeros((2, model.states)), q), q


@kernel
def _shortest_sweeps(model: Model, tie: float, table: np.ndarray) -> None:
    """table[step % 2, state] holds the value, the steps and the events to come. The last state is the start."""
    states, actions = len(model.observation), model.actions
    for sweep in range(model.steps + 1):
        later, now = table[sweep % 2], table[(sweep + 1) % 2]
        for state in range(states + 1):
            for action in range(actions if state < states else 1):
                row = state * actions + action
                value = 0.0
                length = 1.0 if state < states else 0.0
                events = 0.0
                for outcome in range(model.first[row], model.first[row + 1]):
                    chance = model.chance[outcome]
                    there = model.state[outcome]
                    onward = 0.0 if model.ends[outcome] else chance
                    value += chance * model.reward[outcome] + onward * later[there, 0]
                    length += onward * later[there, 1]
                    events += chance * (model.ends[outcome] or model.reward[outcome] > 0) + onward * later[there, 2]
                margin = tie * abs(value)
                lead = value - now[state, 0]
                if action == 0 or lead > margin or (lead >= -margin and length < now[state, 1]):
                    now[state, 0], now[state, 1], now[state, 2] = value, length, events


class OptimalEpisode(NamedTuple):
    """Expected totals over an episode."""

    reward: float
    length: float  # steps
    events: float  # steps that pay a reward or end the episode


def shortest_optimum(model: Model) -> OptimalEpisode:
    """The episode of the optimal policy whose episodes are shortest."""
    table = np.zeros((2, model.states + 1, 3))
    _shortest_sweeps(model, 1e-12, table)
    last_sweep = table[(model.steps + 1) % 2]
    return OptimalEpisode(*last_sweep[-1].tolist())


def idle_value(model: Model) -> float:
    """The best reward with no chance of gaining a reward or ending the episode; minus infinity if none can idle."""
    forbidden = (model.reward > 0) | model.ends
    value, _ = optimum(model._replace(reward=np.where(forbidden, -np.inf, model.reward)))
    return value


def greedy(q: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
    """The policy that shares each row among its best actions."""
    best = q.max(axis=1, keepdims=True)
    tied = q >= best - tolerance * np.abs(best)
    return tied / tied.sum(axis=1, keepdims=True)


def observed_mean(model: Model, per_state: np.ndarray, visits: np.ndarray) -> np.ndarray:
    """Average [states, columns] over the states behind each observation, weighted by their visits."""
    weight = visits + _NEGLIGIBLE  # so that an unvisited observation gets the plain mean
    totals = [np.bincount(model.observation, weight * column) for column in per_state.T]
    return np.stack(totals, axis=1) / np.bincount(model.observation, weight)[:, None]


def discounted_values(model: Model, policy: np.ndarray, discount: float) -> np.ndarray:
    """Each state's discounted value with no time limit: the solution of V = r + discount * P V."""
    from scipy.sparse.linalg import splu  # 0.1 s, which only prediction needs

    count = model.first[model.start_row]  # of the outcomes of actions
    row = np.repeat(np.arange(model.states * model.actions), np.diff(model.first[:-1]))
    source = row // model.actions
    chance = model.chance[:count] * policy[model.observation].ravel()[row]
    onward = chance * ~model.ends[:count]
    transitions = sparse.coo_array((onward, (source, model.state[:count])), (model.states, model.states))
    system = sparse.eye_array(model.states) - discount * transitions
    endless = DistmazeError("with no discount, this policy's values are not defined; set a discount below 1")
    try:
        solver = splu(system.tocsc())
    except RuntimeError as error:
        raise endless from error
    if np.abs(solver.solve(np.ones(model.states))).max() > 1e12:  # the expected length of an episode
        raise endless
    return solver.solve(np.bincount(source, chance * model.reward[:count]))
