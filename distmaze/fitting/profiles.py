"""95% profile-likelihood intervals: how far each parameter can move, with the others refitted, for a fall of 1.92."""

import numpy as np

from distmaze.fitting.climbing import LogProbabilities, Peak, StopEarly, climb_others

_Z = 1.959964  # the 97.5th percentile of the normal distribution
_FALL = _Z**2 / 2
_CLOSE = 0.02  # an end is found when the profile is seen this little below the cutoff, or in a bracket 10 times as high
_TARGET_DEPTH = (2 * _FALL + _CLOSE) ** 0.5  # just past the cutoff
_HIGHER = 0.01  # a point must be this far above the peak to replace it
_WITHIN_REACH = 10.0  # how far below the cutoff a start may be, and still be worth a climb
_REMOTE = 4.0  # standard errors from the peak, past which a point may be on another branch
_BRANCHES = 4  # the most that are tried at one end


class HigherPoint(Exception):
    """The profile rose above the peak, which therefore was not the maximum."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values


class Profiles:
    """The intervals about `peak`. They span every point that is known to be above the cutoff, as `seen` may be."""

    def __init__(
        self, log_probabilities: LogProbabilities, peak: Peak, low: np.ndarray, high: np.ndarray, seen: list[Peak]
    ) -> None:
        self._log_probabilities = log_probabilities
        self._peak = peak
        self._low = low
        self._high = high
        self._cutoff = peak.height - _FALL
        self._seen = [point for point in seen if point.height > self._cutoff]
        self._inside = [peak, *self._seen]
        self._tried: set[tuple[int, float]] = set()

    def intervals(self) -> np.ndarray:
        """[parameters, 2] the lower and upper ends. Raises HigherPoint on finding one."""
        self._try_ridges()
        sides = [(number, sign) for number in range(len(self._low)) for sign in (-1, 1)]
        ends = {side: self._end(*side) for side in sides}
        settled = False
        while not settled:  # the way to one parameter's end may lead past another's
            settled = True
            for number, sign in sides:
                self._try_other_branches(number, sign, ends[number, sign])
                furthest = self._outermost(number, sign).values[number]
                if sign * (furthest - ends[number, sign]) > 0:
                    ends[number, sign] = self._end(number, sign)
                    settled = False
        return np.reshape(list(ends.values()), (-1, 2))

    def _heights(self, points: np.ndarray) -> np.ndarray:
        return self._log_probabilities(points).sum(axis=1)

    def _outermost(self, number: int, sign: int) -> Peak:
        return max(self._inside, key=lambda point: sign * point.values[number])

    def _try_other_branches(self, number: int, sign: int, end: float) -> None:
        """With few choices, the region above the cutoff has branches and islands, and another may pass this end.

        So the others are refitted just beyond it from several plausible points, if some are far from the peak.
        """
        beyond = end + sign * 0.02 * abs(end - self._peak.values[number])
        if (number, end) in self._tried or not self._low[number] < beyond < self._high[number]:
            return
        self._tried.add((number, end))
        tips = [self._outermost(other, side) for other in range(len(self._low)) for side in (-1, 1)]
        points = np.unique([point.values for point in tips + self._seen], axis=0)
        offsets = points - self._peak.values
        squared_distances = (offsets @ self._peak.curvature * offsets).sum(axis=1)
        remote = points[squared_distances > _REMOTE**2]
        if not len(remote):
            return
        starts = np.vstack([self._peak.values, remote])
        starts[:, number] = beyond
        likeliest = np.argsort(-self._heights(starts))
        for start in starts[likeliest[:_BRANCHES]]:
            self._refit(start, number, stop_early=lambda here, _, gain: gain < 0.1 * (self._cutoff - here.height))

    def _try_ridges(self) -> None:
        """Try each positive parameter at its upper bound, with another shrunk to keep their product.

        The data often fix little but such a product, and the way along that ridge may dip below the cutoff.
        """
        values = self._peak.values
        positive = np.flatnonzero((self._low >= 0) & (values > 0))
        if len(positive) < 2:
            return
        for number in positive.tolist():
            others = positive[positive != number]
            starts = np.tile(values, (len(others), 1))
            starts[:, number] = self._high[number]
            starts[np.arange(len(others)), others] *= values[number] / self._high[number]
            starts = starts.clip(self._low, self._high)
            heights = self._heights(starts)
            if heights.max() > self._cutoff - _WITHIN_REACH:
                self._refit(starts[heights.argmax()], number)

    def _depth(self, point: Peak) -> float:
        """The root of twice the fall from the peak, which grows in a straight line where the profile is quadratic."""
        return (2 * max(self._peak.height - point.height, 0)) ** 0.5

    def _profile(self, inner: Peak, direction: np.ndarray, number: int, value: float) -> Peak:
        """Refit the others at `value`. They start as in `inner`, or moved along `direction` if that is likelier."""
        starts = np.array([inner.values, inner.values + direction * (value - inner.values[number])])
        starts[:, number] = value
        starts = starts.clip(self._low, self._high)
        return self._refit(starts[self._heights(starts).argmax()], number)

    def _refit(self, start: np.ndarray, number: int, stop_early: StopEarly | None = None) -> Peak:
        point = climb_others(self._log_probabilities, start, self._low, self._high, number, 0.003, stop_early)
        if point.height > self._peak.height + _HIGHER:
            raise HigherPoint(point.values)
        if point.height > self._cutoff:
            self._inside.append(point)
        return point

    def _quadratic(self, number: int) -> tuple[np.ndarray, float]:
        """By the peak's curvature: how the others follow a unit change of one parameter, and its standard error."""
        values, _, curvature = self._peak
        own = np.arange(len(values)) == number
        among = own | ((values > self._low) & (values < self._high))
        block = curvature[among][:, among]
        covariances = np.zeros(len(values))
        covariances[among] = np.linalg.solve(block + 1e-9 * np.diag(block.diagonal()), own[among])
        return covariances / covariances[number], covariances[number] ** 0.5

    def _end(self, number: int, sign: int) -> float:
        """Go outwards to the bound, or until the cutoff is bracketed; then close in on it."""
        inner = self._outermost(number, sign)
        low, high = self._low[number], self._high[number]
        bound = high if sign > 0 else low
        resolution = 1e-9 * (high - low)
        direction, error = self._quadratic(number)
        stride = error * max(_TARGET_DEPTH - self._depth(inner), 0.2)
        outer = None  # the nearest point that is known to be below the cutoff
        while (inner_value := inner.values[number]) != bound:
            if outer is None:
                value = np.clip(inner_value + sign * max(stride, resolution), low, high)
                is_narrow = False
            else:
                gap = outer.values[number] - inner_value
                depth = self._depth(inner)
                rise = self._depth(outer) - depth
                if outer.height > self._cutoff - _CLOSE or inner.height - outer.height < 10 * _CLOSE:
                    return float(inner_value + gap * (_Z - depth) / rise)
                # Either the profile has a cliff here, or the outer refit began too far away. Try it from close by.
                is_narrow = abs(gap) < max(1e-3 * abs(inner_value - self._peak.values[number]), resolution)
                share = np.clip((_TARGET_DEPTH - depth) / rise, 0.1, 0.99)
                value = outer.values[number] if is_narrow else inner_value + share * gap

            point = self._profile(inner, direction, number, value)
            if point.height <= self._cutoff:
                if is_narrow:
                    return float(value)
                outer = point
                continue
            if is_narrow:
                outer = None
            moved = value - inner_value
            deepened = max(self._depth(point) - self._depth(inner), 1e-9)
            stride = abs(moved) * min((_TARGET_DEPTH - self._depth(point)) / deepened, 5)
            direction = (point.values - inner.values) / moved
            inner = point
        return float(bound)
