"""The chance of each scored choice, for many values of a model's parameters in one call."""

import math
from collections.abc import Sequence

import numpy as np

from distmaze.agents.running.record import is_own
from distmaze.fitting.batched import BatchedReplay
from distmaze.fitting.models import Model
from distmaze.fitting.replay import Replayed, replay, stretches_of
from distmaze.fitting.subjects import Subject
from distmaze.world.task import Task

# Draws of a rule that uses random numbers. What is reported comes from draws that the search never saw.
_FEWEST_DRAWS, _MOST_DRAWS, _REPORTED_DRAWS = 16, 256, 512
_MOST_SHORTFALL = 1.0  # by which the search's log likelihood may be too low for want of draws
_LEAST_CHANCE = 1e-300


def _logarithm(chances: np.ndarray) -> np.ndarray:
    return np.log(np.fmax(chances, _LEAST_CHANCE, out=chances), out=chances)


class Likelihood:
    """Calling it with values [points, parameters] gives log chances [points, scored choices].

    If the rule draws random numbers, each choice's chance is its mean over a fixed set of draws.
    """

    def __init__(self, model: Model, tasks: Sequence[Task], subject: Subject) -> None:
        self.model, self.subject = model, subject
        self.choices = int(subject.scored.sum())
        self._stretches = stretches_of(model, tasks, subject)
        self._learner = model.template(self._stretches[0].task)

        shares = np.random.default_rng(0).uniform(0.1, 0.9, (2, len(model.free)))
        probes = model.low + (model.high - model.low) * shares
        self._batched = None
        if self._learner.is_compiled:
            self._batched = BatchedReplay(model, self._learner, self._stretches, subject.scored)
        self._keep_batched_if_right(probes[0])

        tried = np.vstack([probes, model.low, model.high])
        self.is_random = not np.array_equal(self._chances(tried, 0), self._chances(tried, 1), equal_nan=True)
        self._floor = self._floors(probes) if self.is_random else np.zeros(self.choices)
        first = model.seed * (_MOST_DRAWS + _REPORTED_DRAWS)
        self._search_draws = range(first, first + (_FEWEST_DRAWS if self.is_random else 1))
        self._reported_draws = range(
            first + _MOST_DRAWS, first + _MOST_DRAWS + (_REPORTED_DRAWS if self.is_random else 1)
        )

    def _floors(self, probes: np.ndarray) -> np.ndarray:
        """For each choice, the least that its mean chance over the draws may be.

        If a draw can rule a choice out, then all of them may by luck. Such a choice counts as half of one reported
        draw. The search has the same floor, so that it seeks the peak of what is reported.
        """
        chances = np.vstack([self._chances(probes, draw) for draw in range(_FEWEST_DRAWS)])
        return np.where((chances == 0).any(axis=0), 0.5 / _REPORTED_DRAWS, _LEAST_CHANCE)

    def _mean(self, total: np.ndarray, draws: int) -> np.ndarray:
        return np.fmax(total / draws, self._floor)

    def _shortfall(self, by_draw: np.ndarray, draws: int) -> float:
        """How far the log of a mean over this many draws is too low on average, summed over the choices."""
        mean = self._mean(by_draw.sum(axis=0), len(by_draw))
        return float((by_draw / mean).var(axis=0).sum() / (2 * draws))

    def confirm(self, values: np.ndarray) -> bool:
        """Whether its shortcuts hold at these values. If not, it gives them up, and a search must start again."""
        return self._keep_batched_if_right(values) and self._keep_draws_if_enough(values)

    def _keep_draws_if_enough(self, values: np.ndarray) -> bool:
        """Where the draws differ so much here that the search's few would mislead it, it takes more."""
        draws = len(self._search_draws)
        if not self.is_random or draws == _MOST_DRAWS:
            return True
        needed = self._shortfall(self._by_draw(values, self._reported_draws[:_MOST_DRAWS]), 1) / _MOST_SHORTFALL
        if needed <= draws:
            return True
        first = self._search_draws.start
        self._search_draws = range(first, first + min(max(math.ceil(needed), 2 * draws), _MOST_DRAWS))
        return False

    def _keep_batched_if_right(self, values: np.ndarray) -> bool:
        """Whether the batched replay gives what the plain one does here. If not, it is no longer used.

        A change of task may do more to a rule than change its offers, and a user's rule may do anything.
        """
        may_differ = len(self._stretches) > 1 or is_own(self.model.method.family)
        if self._batched is None or not may_differ:
            return True
        agrees = np.allclose(self._chances(values[None], 0), self._plain_chances(values, 0), rtol=1e-8, atol=0)
        if not agrees:
            self._batched = None
        return agrees

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Log probabilities [points, scored choices], for `values` [points, free parameters]."""
        first, *others = self._search_draws
        chances = self._chances(values, first)
        for draw in others:
            chances += self._chances(values, draw)
        return _logarithm(self._mean(chances, len(self._search_draws)) if self.is_random else chances)

    def reported(self, values: np.ndarray) -> tuple[np.ndarray, float]:
        """At one point: the scored choices' log chances, and the root mean square Monte Carlo error of their sum."""
        self._keep_batched_if_right(values)
        by_draw = self._by_draw(values, self._reported_draws)
        if not self.is_random:
            return _logarithm(by_draw[0]), 0.0
        draws = len(by_draw)
        mean = self._mean(by_draw.sum(axis=0), draws)
        influence = (by_draw / mean).sum(axis=1)  # of each draw on the sum, by the delta method
        error = math.hypot(influence.std(ddof=1) / math.sqrt(draws), self._shortfall(by_draw, draws))
        return _logarithm(mean), error

    def _by_draw(self, values: np.ndarray, draws: range) -> np.ndarray:
        return np.vstack([self._chances(values[None], draw) for draw in draws])

    def replay(self, values: np.ndarray) -> Replayed:
        """The chances of all actions at every step, and the values and prediction errors."""
        first, *others = self._reported_draws
        chances, signals = self._replay(values, first)
        for draw in others:
            another = self._replay(values, draw)
            chances += another.chances
            signals = {name: total + another.signals[name] for name, total in signals.items()}
        count = len(self._reported_draws)
        return Replayed(chances / count, {name: total / count for name, total in signals.items()})

    def _replay(self, values: np.ndarray, draw: int) -> Replayed:
        return replay(self._learner.restarted(self.model.named(values), draw), self._stretches)

    def _plain_chances(self, values: np.ndarray, draw: int) -> np.ndarray:
        scored = self.subject.scored
        return self._replay(values, draw).chances[scored, self.subject.steps.action[scored]]

    def _chances(self, values: np.ndarray, draw: int) -> np.ndarray:
        if self._batched:
            try:
                return self._batched(values, draw)
            except Exception:
                if not is_own(self.model.method.family):
                    raise
                self._batched = None  # the plain replay names the user's line
        return np.array([self._plain_chances(one, draw) for one in values]).reshape(len(values), self.choices)
