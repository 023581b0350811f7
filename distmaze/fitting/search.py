"""The highest of a likelihood's peaks, sought until independent starts agree on it."""

import numpy as np

from distmaze.fitting.climbing import LogProbabilities, Peak, climb, climb_others
from distmaze.fitting.profiles import HigherPoint, Profiles
from distmaze.fitting.starts import Ranges

# In units of log likelihood.
_TOLERANCE = 1e-4
_FINAL_TOLERANCE = 1e-6
_HIGHER = 0.01  # a peak must gain this much on the best to be explored in its turn
_SAME = 0.05  # climbs that end this close in height agree
_RIVAL = 10.0  # a peak this close to the best shows that the likelihood is rugged where it matters
_LEVEL = 2.0  # a fall that the data hardly notice

_DRAWS_PER_START = 8
_STARTS_PER_RIVAL = 3
_PATIENCE = 15  # it gives up after this many times the starts that must agree


class Search:
    """All that has been learned about one likelihood. Call `run`, and then `intervals` if they are wanted."""

    def __init__(self, log_probabilities: LogProbabilities, ranges: Ranges, seed: int) -> None:
        self._log_probabilities = log_probabilities
        self._ranges = ranges
        self._random = np.random.default_rng(seed)
        self._peaks: list[Peak] = []
        self._scanned: list[Peak] = []  # points of the parameters' profiles
        self._reached: list[float] = []  # the height that each independent start has led to
        self._explored = -np.inf  # the height of the last peak that was explored
        self._starts = 0

    @property
    def best(self) -> Peak:
        """The highest peak so far."""
        return max(self._peaks, key=lambda peak: peak.height)

    @property
    def agreed(self) -> bool:
        """Whether as many independent starts as were asked for have led to the best peak."""
        least = self.best.height - _SAME
        return sum(height > least for height in self._reached) >= self._starts

    def run(self, starts: int) -> Peak:
        """Search until `starts` independent starts have led to the best peak, or until it seems they never will."""
        self._starts = starts
        while len(self._reached) < starts:
            self._start()
        self._explore()
        while len(self._reached) < _PATIENCE * starts:
            if self.agreed and len(self._reached) >= starts + self._extra_starts():
                break
            self._start()
            self._explore()
        low, high, _ = self._ranges
        polished = climb(self._log_probabilities, self.best.values, low, high, tolerance=_FINAL_TOLERANCE)
        self._peaks.insert(0, polished)  # the first of equal peaks is the best
        return self.best

    def consider(self, values: np.ndarray) -> None:
        """Climb from a point that was found elsewhere. It is no independent start; if it wins, the search resumes."""
        height = self.best.height
        if self._climb(values).height > height + _HIGHER:
            self.run(self._starts)

    def intervals(self) -> np.ndarray:
        """[parameters, 2] the 95% profile-likelihood intervals. Finding them may raise `best`."""
        low, high, _ = self._ranges
        while True:
            try:
                return Profiles(self._log_probabilities, self.best, low, high, self._peaks + self._scanned).intervals()
            except HigherPoint as higher:
                self.consider(higher.values)

    def _start(self) -> None:
        """The first is the defaults. Each other is the likeliest of its own draws, so that they are independent."""
        number = len(self._reached)
        if number > 0:
            draws = self._ranges.draw(_DRAWS_PER_START, self._random, usual_weights=number % 2 == 1)
            start = self._likeliest(draws)
        else:
            start = self._ranges.usual
        self._reached.append(self._climb(start).height)

    def _likeliest(self, points: np.ndarray) -> np.ndarray:
        if len(points) == 1:
            return points[0]
        return points[self._heights(points).argmax()]

    def _heights(self, points: np.ndarray) -> np.ndarray:
        return self._log_probabilities(points).sum(axis=1)

    def _extra_starts(self) -> int:
        """Agreement proves less where other peaks come near the best, and less still where profiles are level."""
        heights = np.sort([peak.height for peak in self._peaks])
        best = heights[-1]
        near_best = heights[heights > best - _RIVAL]
        rivals = int((np.diff(near_best) > _SAME).sum())
        if not rivals:
            return 0
        level_stops = sum(point.height > best - _LEVEL for point in self._scanned)
        return _STARTS_PER_RIVAL * rivals + level_stops

    def _climb(self, start: np.ndarray) -> Peak:
        """It stops once it is plainly bound for a known peak, or levels off far below the best."""
        best = self.best.height if self._peaks else -np.inf
        bound_for: list[Peak] = []

        def stop_early(here: Peak, step: np.ndarray, gain: float) -> bool:
            bound_for.extend(peak for peak in self._peaks if _leads_to(peak, here, step, gain))
            return bool(bound_for) or gain < 0.002 * (best - here.height)

        low, high, _ = self._ranges
        peak = climb(self._log_probabilities, start, low, high, tolerance=_TOLERANCE, stop_early=stop_early)
        if bound_for:
            return bound_for[0]
        self._peaks.append(peak)
        return peak

    def _explore(self) -> None:
        """Look for higher peaks from the best one, and again from each that is found."""
        while (peak := self.best).height > self._explored + _HIGHER:
            self._explored = peak.height
            for number in range(len(peak.values)):
                self._scan(peak, number, -1)
                self._scan(peak, number, 1)
                if self.best.height > peak.height + _HIGHER:
                    break
            # Every start that ended on this peak leads on to what was found from it.
            best = self.best.height
            self._reached = [best if height > peak.height - _SAME else height for height in self._reached]

    def _scan(self, peak: Peak, number: int, sign: int) -> None:
        """Step one parameter towards a bound, refitting the others, and climb from wherever that profile rises.

        This finds the peaks that random starts seldom do, such as a very slow trace with a large weight.
        """
        low, high, usual = self._ranges
        own = peak.values[number]
        is_weight = self._ranges.is_weight[number]
        stops = self._ranges.stops(number)[::sign]
        before = peak
        for stop in stops[sign * (stops - own) > 0]:
            if is_weight and before.height < peak.height - _RIVAL:
                return  # a weight that is too large only gets worse
            # A weight that suited the last stop may be far too large at this one, so each is also tried at its default.
            one_reset = np.where(np.eye(len(low)), usual, before.values)[self._ranges.is_weight]
            starts = np.vstack([before.values, one_reset])
            starts[:, number] = stop
            start = self._likeliest(starts)
            point = climb_others(
                self._log_probabilities,
                start,
                low,
                high,
                number,
                tolerance=0.02,
                stop_early=lambda here, _, gain: gain < 0.1 * (peak.height - here.height),
            )
            self._scanned.append(point)
            just_before = point.values.copy()
            just_before[number] -= sign * 1e-7 * (high[number] - low[number])
            if point.height > before.height or point.height > self._heights(just_before.clip(low, high)[None])[0]:
                self._climb(point.values)
            before = point


def _leads_to(peak: Peak, here: Peak, step: np.ndarray, gain: float) -> bool:
    """Whether a Newton step from close by would land on `peak`, in both place and height."""
    is_far = gain > 5
    would_pass_it = here.height > peak.height + _TOLERANCE or here.height + gain / 2 > peak.height + _SAME
    if is_far or would_pass_it:
        return False
    miss = here.values + step - peak.values
    squared_distance = max(miss @ peak.curvature @ miss, miss @ here.curvature @ miss)  # in standard errors
    return bool(squared_distance < 0.3 * (1 + gain))
