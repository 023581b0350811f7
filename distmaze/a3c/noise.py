"""Rate noise, drawn afresh for every input at every step."""

from typing import NamedTuple

import numpy as np

from distmaze.a3c.vector_math import exp, f32, log, sine
from distmaze.jit import shared
from distmaze.settings import InputSettings
from distmaze.world.sampling import advance, unit_interval

_POISSON_PART = 25.0  # counts with larger means are sums of parts, within the range of `exp`


class Noise(NamedTuple):
    """The noise settings, as a kernel takes them."""

    poisson: bool
    level: float  # Gaussian: the standard deviation. Poisson: the mean count at a rate of 1


def noise_of(settings: InputSettings) -> Noise | None:
    """The noise that the `input` settings ask for, if any."""
    if settings.noise == "none":
        return None
    if settings.noise == "poisson":
        return Noise(poisson=True, level=settings.peak_spikes)
    return Noise(poisson=False, level=settings.noise_sd)


@shared
def add_noise(rates: np.ndarray, noise: Noise, stream: np.ndarray) -> None:
    """Make a flat array of rates noisy, in place."""
    if noise.poisson:
        _count_spikes(rates, f32(noise.level), stream)
    else:
        _add_gaussian(rates, f32(noise.level), stream)


@shared
def _add_gaussian(rates: np.ndarray, deviation: np.float32, stream: np.ndarray) -> None:
    """Box and Muller's method. The sine of half a turn has the distribution of that of a whole one."""
    counter = stream[0]
    for unit in range(len(rates)):
        counter, bits = advance(counter)
        radius = np.sqrt(f32(-2) * log(f32(1) - unit_interval(bits)))
        angle = f32(np.pi) * (unit_interval(bits << np.uint64(32)) - f32(0.5))
        rates[unit] += deviation * radius * sine(angle)
    stream[0] = counter


@shared
def _count_spikes(rates: np.ndarray, peak: np.float32, stream: np.ndarray) -> None:
    """Replace each rate by a Poisson count of mean peak * rate, divided by peak.

    A count is the number of terms of the cumulative distribution that lie below a uniform draw.
    """
    counter = stream[0]
    parts = int(np.ceil(peak / _POISSON_PART))
    for unit in range(len(rates)):
        mean = peak * rates[unit] / f32(parts)
        count = 0
        for _ in range(parts):
            counter, bits = advance(counter)
            term = exp(-mean)
            left = unit_interval(bits) - term
            spikes = 0
            while left >= 0 and (spikes < mean or term > f32(1e-7)):
                spikes += 1
                term *= mean / f32(spikes)
                left -= term
            count += spikes
        rates[unit] = f32(count) / peak
    stream[0] = counter
