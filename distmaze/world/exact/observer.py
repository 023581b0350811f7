"""The ideal observer: the best agent that is shown only observations and rewards, and forgets nothing.

Its value is convex in its belief about the state. So splitting each belief among the nearest beliefs of a grid
gives an upper bound (Lovejoy 1991), and an agent that really keeps its belief on that grid, rounding at random,
gives a lower one. The grid is refined until the two agree. Beliefs that are certain, or simple fractions, lie on it.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from distmaze.world.model import Model, runs

_GRIDS = (1, 6, 24, 120, 720, 5040)  # a belief's chances are multiples of one over this
_CLOSE = 1e-4  # of the value
_MOST_LINKS, _MOST_WORK = 3_000_000, 3e8  # counted, not timed, so that the answer repeats; about two seconds
_LINKS_A_WAVE = 1000  # what a pass of the search costs by itself
_POSSIBLE = 1e-12  # the weight of a state that rounding has dropped, so that nothing takes the agent by surprise


class Bounds(NamedTuple):
    low: float
    high: float


class _TooLargeError(Exception):
    pass


class _Beliefs(NamedTuple):
    """Several beliefs, as a run of entries each."""

    sizes: np.ndarray
    state: np.ndarray
    weight: np.ndarray


def _starts(sizes: np.ndarray) -> np.ndarray:
    return sizes.cumsum() - sizes


class _Graph:
    """The grid's beliefs that an episode can reach. The first is the moment before the start."""

    def __init__(self, model: Model, grid: int) -> None:
        self.model, self.grid = model, grid
        self.room = min(_MOST_LINKS, _MOST_WORK / model.steps)
        sizes, size = np.unique(model.reward, return_inverse=True)
        self.signal = model.observation[model.state].astype(np.int64) * len(sizes) + size
        self.row = model.rows
        self.mix = np.random.default_rng(0).integers(2**64, size=(2, model.states), dtype=np.uint64)
        self.first_entry: dict[int, int] = {}  # of each belief, by its hash
        self.waves = [_Beliefs(np.array([1]), np.array([model.states]), np.ones(1))]
        self.entries, self.posteriors = 1, 0
        self.steps: list[tuple[np.ndarray, ...]] = []  # chance, entry and action, posterior's entry
        self.splits: list[tuple[np.ndarray, ...]] = []  # share, posterior's entry, entry
        while len(self.waves[-1].sizes) and len(self.waves) <= model.steps:
            self.waves.append(self._rounded(self._posteriors(self.waves[-1])))

    def _spend(self, links: int) -> None:
        self.room -= links + _LINKS_A_WAVE
        if self.room < 0:
            raise _TooLargeError

    def _posteriors(self, beliefs: _Beliefs) -> _Beliefs:
        """Bayes' rule, for each action and each thing that may then be seen."""
        model = self.model
        start, stop = (
            model.first[np.minimum((beliefs.state + step) * model.actions, len(model.first) - 1)].astype(np.int64)
            for step in (0, 1)
        )
        self._spend((stop - start).sum())
        outcome, entry = runs(start, stop - start)
        outcome, entry = outcome[~model.ends[outcome]], entry[~model.ends[outcome]]
        action, owner = self.row[outcome] % model.actions, np.repeat(np.arange(len(beliefs.sizes)), beliefs.sizes)
        keys = np.stack([model.state[outcome], self.signal[outcome], owner[entry] * model.actions + action])
        order = np.lexsort(keys)
        outcome, entry, action, keys = outcome[order], entry[order], action[order], keys[:, order]
        changes = np.diff(keys, prepend=-1) != 0
        new_entry, new_belief = changes.any(axis=0), changes[1:].any(axis=0)
        target, belief = new_entry.cumsum() - 1, new_belief.cumsum()[new_entry] - 1
        source = (self.entries - len(beliefs.state) + entry) * model.actions + action
        self.steps.append((model.chance[outcome], source, self.posteriors + target))
        mass = np.bincount(target, beliefs.weight[entry] * model.chance[outcome])
        return _Beliefs(np.bincount(belief), keys[0, new_entry], mass / np.bincount(belief, mass)[belief])

    def _rounded(self, beliefs: _Beliefs) -> _Beliefs:
        """Split each belief among the corners of its cell of the grid; returns the corners that are new.

        One uniform draw rounds all of a belief's running sums, so each chance is right on average.
        """
        sizes, starts = beliefs.sizes, _starts(beliefs.sizes)
        owner, running = np.repeat(np.arange(len(sizes)), sizes), beliefs.weight.cumsum()
        running = ((running - (running - beliefs.weight)[starts][owner]) * self.grid).round(5)
        running[starts + sizes - 1] = self.grid
        whole, part = np.divmod(running, 1)
        draws = part[np.lexsort([part, owner])]
        share = np.where(np.diff(owner, append=-1), 1, np.roll(draws, -1)) - draws
        draws, of, share = draws[share > 0], owner[share > 0], share[share > 0]
        self._spend(sizes[of].sum())
        entry, corner = runs(starts[of], sizes[of])
        rounded, first = whole[entry] + (part[entry] > draws[corner]), _starts(sizes[of])
        counts = np.diff(rounded, prepend=0)
        counts[first] = rounded[first]
        state = beliefs.state[entry]
        hashes = np.add.reduceat(self.mix[0, state] + self.mix[1, state] * counts.astype(np.uint64), first)

        place, fresh = np.zeros(len(of), int), np.zeros(len(of), bool)
        for number, (key, size) in enumerate(zip(hashes.tolist(), sizes[of].tolist(), strict=True)):
            if key not in self.first_entry:
                self.first_entry[key], fresh[number] = self.entries, True
                self.entries += size
            place[number] = self.first_entry[key]
        self.splits.append((share[corner], self.posteriors + entry, place[corner] + entry - starts[of][corner]))
        self.posteriors += len(owner)
        return _Beliefs(sizes[of][fresh], state[fresh[corner]], counts[fresh[corner]] / self.grid + _POSSIBLE)

    def bounds(self) -> Bounds:
        model, actions = self.model, self.model.actions
        sizes, state, weight = map(np.concatenate, zip(*self.waves, strict=True))
        shapes = ((self.entries * actions, self.posteriors), (self.posteriors, self.entries))
        step, split = (
            sparse.csr_array((shares, (rows, columns)), shape)
            for links, shape in zip((self.steps, self.splits), shapes, strict=True)
            for shares, rows, columns in [map(np.concatenate, zip(*links, strict=True))]
        )
        owner, entries = np.repeat(np.arange(len(sizes)), sizes), np.arange(self.entries)
        expect = sparse.csr_array((weight / np.bincount(owner, weight)[owner], (owner, entries)))
        paid = np.bincount(self.row, model.chance * model.reward, (model.states + 1) * actions)
        paid = paid.reshape(-1, actions)[state]
        low = high = np.zeros(self.entries)  # `low` is by true state; `high` is one value for all of a belief
        for _ in range(model.steps):
            q_low, q_high = (paid + (step @ (split @ later)).reshape(-1, actions) for later in (low, high))
            low = q_low[entries, (expect @ q_low).argmax(axis=1)[owner]]
            high = (expect @ q_high).max(axis=1)[owner]
        return Bounds(*(float((step @ (split @ value))[0]) for value in (low, high)))


def ideal_observer(model: Model, known: Bounds) -> Bounds:
    """Narrow what is `known` of the ideal observer's reward per episode, as far as the work allows."""
    for grid in _GRIDS:
        if known.high - known.low <= _CLOSE * abs(known.high):
            break
        try:
            low, high = _Graph(model, grid).bounds()
        except _TooLargeError:
            break
        high = high if high < known.high - 1e-8 * abs(known.high) else known.high
        known = Bounds(min(max(low, known.low), high), high)
    return known
