"""How long a task needs something remembered.

Two observers watch the optimal agent, and follow its hidden state by Bayes' rule. At a random step one of them
forgets all that it has seen. From then on each names the action that is best under its belief, and forgetting has a
cost wherever they differ. The span is the number of steps after forgetting within which nearly all of that cost falls.

The optimal agent sees the true state, so it never goes to look at a cue. If forgetting costs nothing, the test is
made again with an agent that wanders at random until the step of forgetting.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from distmaze.world.exact import solver
from distmaze.world.model import Model, joined_ranges

LONGEST_SPAN = 1000
_SHARE_OF_COST = 0.95
_MOST_EPISODES, _FEWEST_EPISODES = 1000, 8
_MOST_ENTRIES = 50_000  # of all beliefs together, which bounds the work of a step
_SAME_BELIEF = 1e-3  # in total variation


class _Step(NamedTuple):
    """What the observers are shown, with an entry for each episode."""

    action: np.ndarray
    reward: np.ndarray
    observation: np.ndarray


class MemoryNeed(NamedTuple):
    """What a task needs remembered."""

    span: int  # steps, up to LONGEST_SPAN; 0 where the present observation is always enough
    fetched: bool  # whether what must be remembered lies off the optimal agent's path


def memory_need(model: Model, action_values: np.ndarray) -> MemoryNeed:
    """Measure a task's need for memory. The episodes are sampled from a fixed seed, so the answer repeats.

    `action_values` [states, actions] are those of the best agent that sees the true state.
    """
    for wanders in (False, True):
        cost = _cost_of_forgetting(model, action_values, wanders).cumsum()
        if cost[-1] > 1e-6 * np.abs(action_values).max():
            span = int(np.searchsorted(cost, _SHARE_OF_COST * cost[-1])) + 1
            return MemoryNeed(span, fetched=wanders)
    return MemoryNeed(0, False)


def _cost_of_forgetting(model: Model, action_values: np.ndarray, wanders: bool) -> np.ndarray:
    """Summed over the episodes, for each number of steps since forgetting."""
    random = np.random.default_rng(0)
    policy = solver.greedy(action_values, 1e-9)
    policy_before = model.uniform_policy()[model.observation] if wanders else policy
    _, visits = solver.follow(model.showing(np.arange(model.states)), policy_before)
    priors = _normalised(_by_observation(model, visits + 1e-200))  # what an observer with no memory believes

    most_aliased = np.bincount(model.observation).max()
    episodes = int(np.clip(_MOST_ENTRIES // most_aliased, _FEWEST_EPISODES, _MOST_EPISODES))
    forgets_at = random.integers(min(np.ceil(visits.sum()), LONGEST_SPAN), size=episodes)
    opening = model.start_outcomes
    state = random.choice(model.state[opening], episodes, p=model.chance[opening])
    at_start = np.bincount(model.state[opening], model.chance[opening], model.states)
    # The two observers' beliefs, [episodes, states].
    remembering = forgetting = _normalised(_by_observation(model, at_start)[model.observation[state]])

    cost = np.zeros(LONGEST_SPAN)
    for step in range(model.steps):
        lag = step - forgets_at
        forgetting = _rows_where(lag == 0, priors[model.observation[state]], forgetting)
        lost = _regret(remembering @ action_values, forgetting @ action_values)
        np.add.at(cost, lag[lag >= 0], lost[lag >= 0])

        action = _draw(np.where(lag[:, None] < 0, policy_before[state], policy[state]), random)
        outcome = _draw_outcomes(model, state * model.actions + action, random)
        state = model.state[outcome]
        shown = _Step(action, model.reward[outcome], model.observation[state])
        still_differ = abs(remembering - forgetting).sum(axis=1) > 2 * _SAME_BELIEF
        watched = ~model.ends[outcome] & ((lag < 0) | still_differ) & (lag + 1 < LONGEST_SPAN)
        if not watched.any():
            break
        remembering = _updated(model, remembering, shown)[watched]
        forgetting = _updated(model, forgetting, shown)[watched]
        state = state[watched]
        forgets_at = forgets_at[watched]
    return cost


def _by_observation(model: Model, weights: np.ndarray) -> sparse.csr_array:
    """[observations, states] with each state's weight in the row of its observation."""
    return sparse.csr_array((weights, (model.observation, np.arange(model.states))))


def _regret(informed: np.ndarray, uninformed: np.ndarray) -> np.ndarray:
    """What acting on the second action values [episodes, actions] loses by the first. Ties are shared."""
    choice = solver.greedy(uninformed, 1e-9)
    return informed.max(axis=1) - (choice * informed).sum(axis=1)


def _updated(model: Model, beliefs: sparse.csr_array, shown: _Step) -> sparse.csr_array:
    """Bayes' rule on beliefs [episodes, states]."""
    entries = beliefs.tocoo()
    outcome, entry = _outcomes_of(model, entries.col * model.actions + shown.action[entries.row])
    episode = entries.row[entry]
    following = model.state[outcome]
    fits = (model.observation[following] == shown.observation[episode]) & ~model.ends[outcome]
    fits &= model.reward[outcome] == shown.reward[episode]
    mass = entries.data[entry] * model.chance[outcome]
    return _normalised(sparse.csr_array((mass[fits], (episode[fits], following[fits])), beliefs.shape))


def _outcomes_of(model: Model, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every outcome of these rows of the model, and the place in `rows` that each is from."""
    start, stop = model.first[rows].astype(int), model.first[rows + 1].astype(int)
    return joined_ranges(start, stop - start)


def _draw(chances: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A column for each row."""
    return random.multinomial(1, chances).argmax(axis=1)


def _draw_outcomes(model: Model, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    outcome, _ = _outcomes_of(model, rows)
    # Each row's probabilities sum to 1, so row n takes up n to n + 1 of their running sum.
    drawn = np.arange(len(rows)) + random.uniform(1e-9, 1 - 1e-9, len(rows))
    return outcome[np.searchsorted(model.chance[outcome].cumsum(), drawn)]


def _rows_where(chosen: np.ndarray, these: sparse.csr_array, others: sparse.csr_array) -> sparse.csr_array:
    """`np.where` by rows."""
    return (these * chosen[:, None] + others * ~chosen[:, None]).tocsr()


def _normalised(beliefs: sparse.csr_array) -> sparse.csr_array:
    totals = beliefs.sum(axis=1)
    return (beliefs * (1 / np.maximum(totals, 1e-300))[:, None]).tocsr()
