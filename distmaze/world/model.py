"""A finite model as sparse tables."""

import math
from typing import NamedTuple

import numpy as np

from distmaze.errors import DistmazeError
from distmaze.jit import Index, kernel, portable
from distmaze.world.sampling import advance, build_aliases, draw_outcome, fraction

MAX_STATES = 2_000_000
MAX_OUTCOMES = 30_000_000
MAX_SOLVER_WORK = 10**11


class Outcomes(NamedTuple):
    """What may follow each state and action, in any order."""

    row: np.ndarray  # state * actions + action; the row after the last holds the first state's draw
    state: np.ndarray
    chance: np.ndarray
    reward: np.ndarray
    ends: np.ndarray


class Model(NamedTuple):
    """A task's dynamics, as a list of outcomes for each pair of state and action.

    A pair is a row: state * actions + action. The outcomes of row r are first[r] to first[r + 1]. One further row,
    `start_row`, holds the draw of an episode's first state. This is a tuple of arrays so that kernels can take it.
    """

    actions: int
    steps: int  # the episode's time limit
    observation: np.ndarray  # [states] what the agent is shown
    offered: np.ndarray  # [observations, actions] an action that is not on offer repeats the first that is
    first: np.ndarray  # [rows + 1] each row's first outcome
    state: np.ndarray  # [outcomes] the next state
    chance: np.ndarray  # [outcomes] the probability
    reward: np.ndarray  # [outcomes]
    ends: np.ndarray  # [outcomes] whether the episode ends
    keep: np.ndarray  # with `alias`, the tables that draw an outcome
    alias: np.ndarray
    ends_trial: np.ndarray  # [outcomes] whether a trial ends
    drift: np.ndarray  # [drifting numbers, 3] a step's standard deviation, the middle, and half the range
    slope: np.ndarray  # [outcomes, drifting numbers] of the chance, which is `chance` with all at their middles

    @property
    def states(self) -> int:
        """The number of states."""
        return len(self.observation)

    @property
    def observations(self) -> int:
        """The number of observations."""
        return len(self.offered)

    @property
    def start_row(self) -> int:
        """The row whose outcomes are the first states of an episode."""
        return self.states * self.actions

    @property
    def start_outcomes(self) -> slice:
        """The outcomes of `start_row`."""
        return slice(self.first[self.start_row], None)

    @property
    def solver_work(self) -> int:
        """Outcomes that one pass of dynamic programming visits."""
        return self.steps * len(self.state)

    def showing(self, observation: np.ndarray) -> Model:
        """The same dynamics with another observation for each state."""
        offered = np.zeros((observation.max() + 1, self.actions), bool)
        offered[observation] = self.offered[self.observation]
        return self._replace(observation=observation.astype(np.uint32), offered=offered)

    def reordered(self, new_number: np.ndarray) -> tuple[Model, np.ndarray]:
        """The model with a new number for each action; and each of its outcomes' old number."""
        state, action = np.divmod(self.rows, self.actions)
        new_action = np.where(state < self.states, new_number[action], 0)  # the start has no action
        row = state * self.actions + new_action
        order = np.argsort(row, kind="stable")
        outcomes = Outcomes(row, self.state, self.chance, self.reward, self.ends)
        model = build_model(outcomes, self.states, self.actions, self.steps)._replace(
            observation=self.observation,
            offered=np.ascontiguousarray(self.offered[:, np.argsort(new_number)]),
            ends_trial=self.ends_trial[order],
            drift=self.drift,
            slope=self.slope[order],
        )
        return model, order

    @property
    def rows(self) -> np.ndarray:
        """[outcomes] state * actions + action."""
        return np.repeat(np.arange(len(self.first) - 1), np.diff(self.first))

    def on_offer(self, policy: np.ndarray) -> np.ndarray:
        """The same behaviour, with the probability of actions that are not offered moved to the first that is."""
        not_offered = (policy * ~self.offered).sum(axis=1)
        policy = policy * self.offered
        policy[np.arange(len(policy)), self.offered.argmax(axis=1)] += not_offered
        return policy

    def uniform_policy(self) -> np.ndarray:
        """[observations, actions] equal probabilities for the actions on offer."""
        return self.offered / self.offered.sum(axis=1, keepdims=True)


def joined_ranges(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ranges that begin at `starts`, end to end; and the range that each number is from.

    For starts [10, 20] and sizes [2, 3], that is [10, 11, 20, 21, 22] and [0, 0, 1, 1, 1].
    """
    owner = np.repeat(np.arange(len(sizes)), sizes)
    shift = starts - sizes.cumsum() + sizes
    return np.arange(len(owner)) + shift[owner], owner


def check_size(states: int, outcomes: int, steps: int, factors: str = "") -> None:
    """Refuse a model that is too large to hold or to solve. `factors` says what its states are a product of."""
    limits = [
        (states, MAX_STATES, f"states{factors}", "use fewer"),
        (outcomes, MAX_OUTCOMES, f"outcomes over all states{factors} and actions", "use fewer, or fewer draws"),
        (outcomes * steps, MAX_SOLVER_WORK, f"outcomes x steps to solve{factors}", "lower `steps`"),
    ]
    for size, limit, what, remedy in limits:
        if size > limit:
            printable = size if size < 10**18 else math.inf
            raise DistmazeError(f"{printable:,} {what} is past the limit of {limit:,}; {remedy}")


def build_model(outcomes: Outcomes, states: int, actions: int, steps: int) -> Model:
    """The model in which each state is shown as itself."""
    order = np.argsort(outcomes.row, kind="stable")
    counts = np.bincount(outcomes.row, minlength=states * actions + 1)
    first = np.concatenate([[0], counts.cumsum()]).astype(np.uint32)
    row_totals = np.bincount(outcomes.row, outcomes.chance)
    chance = (outcomes.chance / row_totals[outcomes.row])[order]
    keep = np.zeros(len(order), np.uint32)
    alias = np.arange(len(order), dtype=np.uint32)
    build_aliases(first, chance * np.repeat(counts, counts), keep, alias)
    return Model(
        actions=actions,
        steps=steps,
        observation=np.arange(states, dtype=np.uint32),
        offered=np.ones((states, actions), bool),
        first=first,
        state=outcomes.state[order].astype(np.uint32),
        chance=chance,
        reward=outcomes.reward[order].astype(np.float64),
        ends=outcomes.ends[order].astype(bool),
        keep=keep,
        alias=alias,
        ends_trial=outcomes.ends[order].astype(bool),
        drift=np.zeros((0, 3)),
        slope=np.zeros((len(order), 0)),
    )


@portable
def transition(model: Model, state: Index, action: Index, bits: np.uint64) -> np.uint64:
    """The outcome that follows an action."""
    row = np.uint64(state) * np.uint64(model.actions) + np.uint64(action)
    return draw_outcome(model.first, model.keep, model.alias, row, bits)


@portable
def drifting_transition(
    model: Model, levels: np.ndarray, first_step: bool, state: Index, action: Index, bits: np.uint64
) -> np.uint64:
    """The outcome that follows an action, where probabilities drift.

    `levels` holds the drifting numbers less their middles, and is updated in place.
    """
    counter = bits
    row = np.uint64(state) * np.uint64(model.actions) + np.uint64(action)
    if first_step:  # each number starts anywhere in its range
        for number in range(len(levels)):
            counter, draw = advance(counter)
            levels[number] = (2 * fraction(draw) - 1) * model.drift[number, 2]

    # Take each outcome's present probability from a uniform draw, until none of it remains.
    counter, draw = advance(counter)
    remaining = fraction(draw)
    outcome = np.uint64(0)
    for possible in range(model.first[row], model.first[row + np.uint64(1)]):
        if remaining >= 0:
            outcome = np.uint64(possible)
            remaining = remaining - model.chance[possible]
            for number in range(len(levels)):
                remaining -= model.slope[possible, number] * levels[number]

    if model.ends_trial[outcome]:  # each number takes a Gaussian step, by Box and Muller's method
        for number in range(len(levels)):
            counter, draw = advance(counter)
            radius = math.sqrt(-2 * math.log(1 - fraction(draw))) * model.drift[number, 0]
            half = model.drift[number, 2]
            counter, draw = advance(counter)
            moved = levels[number] + radius * math.cos(2 * math.pi * fraction(draw))
            levels[number] = abs((moved - half) % (4 * half) - 2 * half) - half  # reflected at the range's ends
    return outcome


@portable
def first_state(model: Model, bits: np.uint64) -> int:
    """The state in which an episode starts."""
    return model.state[transition(model, len(model.observation), 0, bits)]


@kernel
def sample_outcome(first: np.ndarray, keep: np.ndarray, alias: np.ndarray, row: Index, bits: int) -> int:
    """`draw_outcome` for callers in Python."""
    return int(draw_outcome(first, keep, alias, row, np.uint64(bits)))


@kernel
def sample_drifting(model: Model, levels: np.ndarray, first_step: bool, state: int, action: int, bits: int) -> int:
    """`drifting_transition` for callers in Python."""
    return int(drifting_transition(model, levels, first_step, state, action, np.uint64(bits)))
