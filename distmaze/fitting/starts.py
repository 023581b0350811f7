"""Where in its range to look for a parameter.

A user's parameters may have any names, so only ranges and defaults are used. A range across 0 is taken for a weight.
Any other is taken for a rate or an inverse temperature, which matters on a log scale from the end that is nearer 0.
"""

from typing import NamedTuple

import numpy as np

# As shares of the way from 0, or from the end nearest to it, to an end of the range.
_RATE_STOPS = (0.001, 0.02, 0.2, 1.0)
_RETENTION_STOPS = (0.001, 0.02, 0.2, 0.8, 0.98, 0.999)
_WEIGHT_STOPS = (0.2, 0.9)

# The orders of magnitude by which a random start may be shrunk towards 0.
_RATE_DECADES = 2.5
_WEIGHT_DECADES = 1.5


class Ranges(NamedTuple):
    """The free parameters' bounds and defaults."""

    low: np.ndarray
    high: np.ndarray
    usual: np.ndarray

    @property
    def is_weight(self) -> np.ndarray:
        """For each parameter, whether its range spans 0."""
        return (self.low < 0) & (self.high > 0)

    @property
    def may_be_retention(self) -> np.ndarray:
        """A share with a high default, like a discount, may be 1 - rate. Then the scale near 1 matters too."""
        return (self.low >= 0) & (self.high <= 1) & (self.usual >= 0.5)

    def draw(self, count: int, random: np.random.Generator, usual_weights: bool) -> np.ndarray:
        """[count, parameters] random points, in which each value is drawn evenly or on a log scale.

        With `usual_weights` the weights keep their defaults, which usually turn their terms off. A climb from there
        begins in a nested model, and the data give each weight its sign.
        """
        shape = (count, len(self.low))
        from_top = self.may_be_retention & (random.random(shape) < 0.5)
        origin = np.where(from_top, self.high, np.clip(0, self.low, self.high))
        even = self.low + (self.high - self.low) * random.random(shape)
        decades = np.where(self.is_weight, _WEIGHT_DECADES, _RATE_DECADES) * random.random(shape)
        shrunk = origin + (even - origin) * 10**-decades
        points = np.where(random.random(shape) < 0.6, shrunk, even)
        return np.where(self.is_weight & usual_weights, self.usual, points)

    def stops(self, number: int) -> np.ndarray:
        """A few values, in rising order, that span one parameter's range."""
        low, high = self.low[number], self.high[number]
        if self.is_weight[number]:
            return np.sort(np.outer([low, high], _WEIGHT_STOPS), axis=None)
        shares = np.array(_RETENTION_STOPS if self.may_be_retention[number] else _RATE_STOPS)
        near, far = (low, high) if low >= 0 else (high, low)
        return np.sort(near + (far - near) * shares).clip(low, high)
