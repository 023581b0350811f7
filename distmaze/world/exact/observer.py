"""The ideal observer: the best agent that is shown only observations and rewards, and forgets nothing.

Its value is convex in its belief about the state. So splitting each belief among the nearest beliefs of a grid
gives an upper bound (Lovejoy 1991), and an agent that really keeps its belief on that grid, rounding at random,
gives a lower one. The grid is refined until the two agree. Beliefs that are certain, or simple fractions, lie on it.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from distmaze.world.model import Model, joined_ranges

_GRIDS = (1, 6, 24, 120, 720, 5040)  # a belief's probabilities are multiples of one over this
_CLOSE = 1e-4  # of the value
# The work is counted, not timed, so that the answer repeats. These allow about two seconds.
_MOST_LINKS = 3_000_000
_MOST_WORK = 3e8
_LINKS_PER_PASS = 1000  # what a pass of the search costs by itself
_POSSIBLE = 1e-12  # the weight of a state that rounding has dropped, so that nothing takes the agent by surprise


class Bounds(NamedTuple):
    """A lower and an upper bound on a reward per episode."""

    low: float
    high: float


class _TooLargeError(Exception):
    pass


class _Beliefs(NamedTuple):
    """Several beliefs, end to end. An entry is one state that a belief allows."""

    sizes: np.ndarray  # [beliefs] the number of entries of each
    state: np.ndarray  # [entries]
    weight: np.ndarray  # [entries]

    @property
    def owner(self) -> np.ndarray:
        """[entries] the belief that each is from."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)


class _Links(NamedTuple):
    """Some entries of a sparse matrix."""

    value: np.ndarray
    row: np.ndarray
    column: np.ndarray


def _matrix(parts: list[_Links], shape: tuple[int, int]) -> sparse.csr_array:
    value, row, column = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csr_array((value, (row, column)), shape)


def _starts(sizes: np.ndarray) -> np.ndarray:
    return sizes.cumsum() - sizes


class _Graph:
    """The grid's beliefs that an episode can reach, found breadth first. The first is the moment before the start.

    An action leads from a belief on the grid to a posterior, which is then split among beliefs on the grid.
    """

    def __init__(self, model: Model, grid: int) -> None:
        self.model = model
        self.grid = grid
        self.links_left = min(_MOST_LINKS, _MOST_WORK / model.steps)
        self.row = model.rows
        # What the agent sees of an outcome is its observation and its reward. Each such pair has a number.
        rewards, reward_number = np.unique(model.reward, return_inverse=True)
        self.signal = model.observation[model.state].astype(np.int64) * len(rewards) + reward_number
        self.hash_keys = np.random.default_rng(0).integers(2**64, size=(2, model.states), dtype=np.uint64)
        self.first_entry: dict[int, int] = {}  # of each belief, by its hash

        self.entries = 1  # of all beliefs on the grid so far
        self.posterior_entries = 0
        self.steps: list[_Links] = []  # from an entry and an action to a posterior's entry
        self.splits: list[_Links] = []  # from a posterior's entry to an entry
        newest = _Beliefs(sizes=np.array([1]), state=np.array([model.states]), weight=np.ones(1))
        self.by_depth = [newest]
        while len(newest.sizes) and len(self.by_depth) <= model.steps:
            newest = self._rounded(self._posteriors(newest))
            self.by_depth.append(newest)

    def _spend(self, links: int) -> None:
        self.links_left -= links + _LINKS_PER_PASS
        if self.links_left < 0:
            raise _TooLargeError

    def _onward_outcomes(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The outcomes of all actions that do not end the episode, and the place in `states` that each is from."""
        model = self.model
        all_rows = len(model.first) - 1  # the moment before the start has one row, not one per action
        start = model.first[states * model.actions].astype(np.int64)
        stop = model.first[np.minimum((states + 1) * model.actions, all_rows)].astype(np.int64)
        self._spend((stop - start).sum())
        outcome, place = joined_ranges(start, stop - start)
        goes_on = ~model.ends[outcome]
        return outcome[goes_on], place[goes_on]

    def _posteriors(self, beliefs: _Beliefs) -> _Beliefs:
        """Bayes' rule, for each action and each thing that may then be seen."""
        model = self.model
        outcome, entry = self._onward_outcomes(beliefs.state)
        action = self.row[outcome] % model.actions

        # Sort by belief and action, then by what is seen, then by next state. The first two define a posterior.
        belief_and_action = beliefs.owner[entry] * model.actions + action
        keys = np.stack([model.state[outcome], self.signal[outcome], belief_and_action])
        order = np.lexsort(keys)
        outcome, entry, action = outcome[order], entry[order], action[order]
        keys = keys[:, order]
        changes = np.diff(keys, prepend=-1) != 0
        begins_entry = changes.any(axis=0)
        begins_posterior = changes[1:].any(axis=0)
        target = begins_entry.cumsum() - 1  # [outcomes] the posterior's entry that each leads to
        posterior = begins_posterior.cumsum()[begins_entry] - 1  # [posterior entries]

        earlier_entries = self.entries - len(beliefs.state)
        source = (earlier_entries + entry) * model.actions + action
        self.steps.append(_Links(model.chance[outcome], source, self.posterior_entries + target))
        mass = np.bincount(target, beliefs.weight[entry] * model.chance[outcome])
        weight = mass / np.bincount(posterior, mass)[posterior]
        return _Beliefs(np.bincount(posterior), keys[0, begins_entry], weight)

    def _rounded(self, beliefs: _Beliefs) -> _Beliefs:
        """Split each belief among the corners of its cell of the grid; returns the corners that are new.

        One uniform draw rounds all of a belief's running sums, so each probability is right on average.
        """
        sizes, owner = beliefs.sizes, beliefs.owner
        starts = _starts(sizes)
        running = beliefs.weight.cumsum()
        before_belief = (running - beliefs.weight)[starts]
        running = ((running - before_belief[owner]) * self.grid).round(5)  # within each belief, in grid units
        running[starts + sizes - 1] = self.grid
        whole, fraction = np.divmod(running, 1)

        # The rounding changes only where the draw passes one of the fractions, so each gap between them is a corner.
        draws = fraction[np.lexsort([fraction, owner])]
        is_last_of_belief = np.diff(owner, append=-1) != 0
        share = np.where(is_last_of_belief, 1, np.roll(draws, -1)) - draws
        is_corner = share > 0
        draws, share, corner_owner = draws[is_corner], share[is_corner], owner[is_corner]
        corner_sizes = sizes[corner_owner]
        self._spend(corner_sizes.sum())

        # Each corner has a count, out of `grid`, for each entry of its belief.
        entry, corner = joined_ranges(starts[corner_owner], corner_sizes)
        rounded = whole[entry] + (fraction[entry] > draws[corner])
        corner_starts = _starts(corner_sizes)
        counts = np.diff(rounded, prepend=0)
        counts[corner_starts] = rounded[corner_starts]
        state = beliefs.state[entry]
        entry_hashes = self.hash_keys[0, state] + self.hash_keys[1, state] * counts.astype(np.uint64)
        first_entry, is_new = self._register(np.add.reduceat(entry_hashes, corner_starts), corner_sizes)

        place_in_belief = entry - starts[corner_owner][corner]
        target = first_entry[corner] + place_in_belief
        self.splits.append(_Links(share[corner], self.posterior_entries + entry, target))
        self.posterior_entries += len(owner)
        kept = is_new[corner]
        return _Beliefs(corner_sizes[is_new], state[kept], counts[kept] / self.grid + _POSSIBLE)

    def _register(self, hashes: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Add beliefs to the graph. Returns each one's first entry, and whether it is new."""
        first_entry = np.zeros(len(hashes), int)
        is_new = np.zeros(len(hashes), bool)
        for number, (key, size) in enumerate(zip(hashes.tolist(), sizes.tolist(), strict=True)):
            if key not in self.first_entry:
                self.first_entry[key] = self.entries
                self.entries += size
                is_new[number] = True
            first_entry[number] = self.first_entry[key]
        return first_entry, is_new

    def bounds(self) -> Bounds:
        """The two bounds, by dynamic programming on the graph."""
        model, actions = self.model, self.model.actions
        beliefs = _Beliefs(*map(np.concatenate, zip(*self.by_depth, strict=True)))
        owner = beliefs.owner
        entries = np.arange(self.entries)
        step = _matrix(self.steps, (self.entries * actions, self.posterior_entries))
        split = _matrix(self.splits, (self.posterior_entries, self.entries))
        probability = beliefs.weight / np.bincount(owner, beliefs.weight)[owner]
        mean_by_belief = sparse.csr_array((probability, (owner, entries)))
        reward_by_row = np.bincount(self.row, model.chance * model.reward, (model.states + 1) * actions)
        reward = reward_by_row.reshape(-1, actions)[beliefs.state]

        def expected_next(values: np.ndarray) -> np.ndarray:
            """[entries, actions] from values [entries]."""
            return (step @ (split @ values)).reshape(-1, actions)

        low = high = np.zeros(self.entries)  # `low` is by true state; `high` is one value for all of a belief
        for _ in range(model.steps):
            q_low = reward + expected_next(low)
            best_action = (mean_by_belief @ q_low).argmax(axis=1)
            low = q_low[entries, best_action[owner]]
            q_high = reward + expected_next(high)
            high = (mean_by_belief @ q_high).max(axis=1)[owner]
        return Bounds(float(expected_next(low)[0, 0]), float(expected_next(high)[0, 0]))


def ideal_observer(model: Model, known: Bounds) -> Bounds:
    """Narrow what is `known` of the ideal observer's reward per episode, as far as the work allows."""
    for grid in _GRIDS:
        if known.high - known.low <= _CLOSE * abs(known.high):
            break
        try:
            low, high = _Graph(model, grid).bounds()
        except _TooLargeError:
            break
        if not high < known.high - 1e-8 * abs(known.high):  # no tighter, beyond rounding error
            high = known.high
        low = max(low, known.low)
        known = Bounds(min(low, high), high)
    return known
