"""From one start to the nearest peak of a likelihood, within bounds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf  # a fifth of the overhead of numpy's solvers, which short logs feel

LogProbabilities = Callable[[np.ndarray], np.ndarray]  # from values [points, parameters] to [points, choices]

_NUDGE = 1e-8  # of a parameter's range, for derivatives
_WIDE_NUDGE = 0.1  # of a parameter's size
_MOST_STEPS = 200
_MOST_ATTEMPTS = 14  # at one step, each more damped than the last
_FIRST_DAMPING = 0.3
_SLIGHT_DAMPING = 1e-3
_SMALL_GAIN = 2.0  # a step that gains more is too long to say much about the curvature at its end


class Peak(NamedTuple):
    """Where a climb ended, the log likelihood there, and an estimate of its negative Hessian."""

    values: np.ndarray
    height: float
    curvature: np.ndarray


# Whether to stop early, given where a climb is, its next step, and what that step is expected to gain.
StopEarly = Callable[[Peak, np.ndarray, float], bool]


class NormalPrior(NamedTuple):
    """Independent normal priors, with an entry for each parameter."""

    mean: np.ndarray
    precision: np.ndarray


class _Point(NamedTuple):
    values: np.ndarray
    logs: np.ndarray
    height: float


class _Surface:
    """The log likelihood plus a normal log prior, within bounds. A parameter whose bounds are equal is held."""

    def __init__(
        self, log_probabilities: LogProbabilities, low: np.ndarray, high: np.ndarray, prior: NormalPrior | None
    ) -> None:
        self.log_probabilities = log_probabilities
        self.low = low
        self.high = high
        self.prior = prior
        is_free = high > low
        self.span = np.where(is_free, high - low, 1.0)
        self.axes = np.eye(len(low))[is_free]  # a unit vector for each parameter that is not held
        precision = prior.precision if prior else 0.0
        self.least_curvature = np.diag(precision + 1e-6 / self.span**2)

    def highest(self, points: np.ndarray) -> _Point:
        """The highest of `points` [points, parameters], once they are moved within the bounds."""
        points = np.minimum(np.maximum(points, self.low), self.high)
        logs = self.log_probabilities(points)
        heights = logs.sum(axis=1)
        if self.prior:
            mean, precision = self.prior
            heights -= (points - mean) ** 2 @ precision / 2
        best = heights.argmax()
        return _Point(points[best], logs[best], float(heights[best]))

    def size(self, values: np.ndarray) -> np.ndarray:
        """The scale of each parameter at these values. It stays above 0 where a value is 0."""
        return np.abs(values) + 0.03 * self.span

    def derivatives(self, here: _Point) -> tuple[np.ndarray, np.ndarray]:
        """The gradient, and as curvature the outer products of the choices' gradients (Berndt et al. 1974)."""
        has_more_room_above = here.values - self.low < self.high - here.values
        nudges = np.where(has_more_room_above, _NUDGE, -_NUDGE) * self.span
        changes = self.log_probabilities(here.values + self.axes * nudges) - here.logs
        per_unit = self.axes / nudges
        for row in np.flatnonzero(~changes.any(axis=1)):
            changes[row], per_unit[row] = self._wide_difference(here, self.axes[row])
        slope = changes.sum(axis=1) @ per_unit
        curvature = per_unit.T @ (changes @ changes.T) @ per_unit + self.least_curvature
        if self.prior:
            mean, precision = self.prior
            slope -= precision * (here.values - mean)
        return slope, curvature

    def _wide_difference(self, here: _Point, axis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The change in each log probability across a wide step, and one over its width.

        Where an agent chooses greedily, the likelihood moves in small stairs, and a nudge sees no slope.
        """
        reach = _WIDE_NUDGE * self.size(here.values) * axis
        ends = np.array([here.values - reach, here.values + reach]).clip(self.low, self.high)
        below, above = self.log_probabilities(ends)
        return above - below, axis / (axis @ (ends[1] - ends[0]))


def climb(
    log_probabilities: LogProbabilities,
    start: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    prior: NormalPrior | None = None,
    tolerance: float = 1e-5,
    stop_early: StopEarly | None = None,
) -> Peak:
    """Take damped Newton steps from `start`, until the next would gain less than `tolerance` or `stop_early` says so.

    The `prior` is included in the peak's height and curvature.
    """
    surface = _Surface(log_probabilities, low, high, prior)
    here = surface.highest(start[None])
    if not len(surface.axes):
        return Peak(here.values, here.height, surface.least_curvature)
    slope, curvature = surface.derivatives(here)
    correction = np.zeros(curvature.shape)
    damping = _FIRST_DAMPING
    for _ in range(_MOST_STEPS):
        peak = Peak(here.values, here.height, curvature)
        hessian = curvature + correction
        room_down = low - here.values
        room_up = high - here.values
        # Steps are damped by their size beside the parameter's own, as if on a log scale.
        penalty = np.diag(1 / surface.size(here.values) ** 2 + 0.003 * curvature.diagonal())
        for attempt in range(_MOST_ATTEMPTS):
            step, expected = _newton_step(slope, hessian, damping * penalty, room_down, room_up)
            if attempt == 0 and expected < tolerance and damping > _SLIGHT_DAMPING:  # a long, gentle slope may remain
                damping = _SLIGHT_DAMPING
                step, expected = _newton_step(slope, hessian, damping * penalty, room_down, room_up)
            if abs(expected) < tolerance:
                return peak
            if not expected > 0:  # the bounds bent the step downhill
                damping = max(8 * damping, 0.1)
                continue
            if attempt == 0 and stop_early and stop_early(peak, step, expected):
                return peak
            halving = expected / (step @ penalty @ step)  # about the damping that would halve this step
            there = surface.highest(_ends_of(step, here.values))
            if there.height > here.height:
                break
            damping = max(4 * damping, halving)
        else:
            return peak

        # The share of the expected gain that came true sets the next damping, as in Levenberg-Marquardt.
        success = (there.height - here.height) / expected
        if success > 1.4:
            there = _further(surface, here, there)
        if success > 0.5:
            damping /= 5
        elif success < 0.2:
            damping = max(2 * damping, halving / 2)

        slope_before = slope
        slope, curvature = surface.derivatives(there)
        if there.height - here.height < _SMALL_GAIN:
            correction = _corrected(correction, curvature, there.values - here.values, slope_before - slope)
        else:
            correction = np.zeros(curvature.shape)
        here = there
    return Peak(here.values, here.height, curvature)


def climb_others(
    log_probabilities: LogProbabilities,
    start: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    held: int,
    tolerance: float,
    stop_early: StopEarly | None = None,
) -> Peak:
    """A point of the profile likelihood: the parameter numbered `held` stays where it starts."""
    is_held = np.arange(len(start)) == held
    low = np.where(is_held, start, low)
    high = np.where(is_held, start, high)
    return climb(log_probabilities, start, low, high, tolerance=tolerance, stop_early=stop_early)


def _newton_step(
    slope: np.ndarray, hessian: np.ndarray, penalty: np.ndarray, down: np.ndarray, up: np.ndarray
) -> tuple[np.ndarray, float]:
    """A step between `down` and `up`, and its expected gain. A parameter that meets its bound is left there."""
    matrix = hessian + penalty
    free = np.where(slope > 0, up, down) != 0
    step = np.zeros(len(slope))
    while count := np.count_nonzero(free):
        if count == len(free):
            step = _solve(matrix, slope)
        else:
            step[free] = 0
            rows = matrix[free]
            step[free] = _solve(rows[:, free], slope[free] - rows @ step)
        beyond = ((step < down) | (step > up)).nonzero()[0]
        if not len(beyond):
            break
        allowed = np.where(step < 0, down, up)
        first = beyond[(allowed[beyond] / step[beyond]).argmin()]
        step[first] = allowed[first]
        free[first] = False
    return step, float(step @ (slope - hessian @ step / 2))


def _solve(positive_definite: np.ndarray, right_side: np.ndarray) -> np.ndarray:
    _, solution, _ = dposv(positive_definite, right_side)
    return solution


def _ends_of(step: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The end of the straight step and, where it differs, that of a curved one which keeps products constant.

    The data often fix only a product, such as that of a small step size and a large inverse temperature. A straight
    step soon falls off that ridge.
    """
    growth = step / np.where(np.abs(values) < 1e-100, np.inf, values)
    straight = values + step
    if growth.min() > -0.1 or growth.max() <= 0:
        return straight[None]
    curved = np.where(growth < 0, values / (1 + np.abs(growth)), straight)
    return np.array([straight, curved])


def _further(surface: _Surface, start: _Point, end: _Point) -> _Point:
    """Double a step that gained more than was expected, for as long as that pays."""
    for _ in range(4):
        doubled = surface.highest(2 * end.values[None] - start.values)
        if doubled.height - start.height < 1.5 * (end.height - start.height):
            return doubled if doubled.height > end.height else end
        end = doubled
    return end


def _corrected(correction: np.ndarray, curvature: np.ndarray, moved: np.ndarray, slope_lost: np.ndarray) -> np.ndarray:
    """What to add to `curvature` so that it explains the last step's change of slope: a secant update.

    It is dropped if it would leave some direction with under a tenth of its curvature.
    """
    missed = slope_lost - (curvature + correction) @ moved
    weight = curvature @ moved
    weight /= weight @ moved
    half = (missed - (missed @ moved) / 2 * weight)[:, None] * weight
    correction = correction + half + half.T
    _, error_code = dpotrf(0.9 * curvature + correction)  # a Cholesky factorisation
    is_positive_definite = error_code == 0
    return correction if is_positive_definite else np.zeros(curvature.shape)
