"""Elementary functions without calls or branches, so that a loop over them becomes vector code."""

import numpy as np

from distmaze.jit import inlined

f32 = np.float32


@inlined
def exp(x: np.float32) -> np.float32:
    """e^x = 2^k e^r with |r| <= ln(2) / 2, to float32 accuracy.

    x is held to +-30, which keeps later products clear of slow subnormal numbers.
    """
    x = f32(-30) if x < f32(-30) else x
    x = f32(30) if x > f32(30) else x
    k = np.rint(x * f32(1.4426950408889634))
    r = x - k * f32(0.6931471805599453)
    tail = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    series = f32(1) + r * (f32(1) + r * (f32(0.5) + r * tail))
    power_of_two = np.int32((np.int32(k) + np.int32(127)) << np.int32(23)).view(np.float32)  # k as the exponent's bits
    return series * power_of_two


@inlined
def log(x: np.float32) -> np.float32:
    """ln x = k ln 2 + 2 artanh((m - 1) / (m + 1)) for x = 2^k m > 0, with m near 1."""
    bits = f32(x).view(np.int32)
    k = np.int32((bits - np.int32(0x3F3504F3)) >> np.int32(23))  # the bits of sqrt(1/2)
    m = np.int32(bits - (k << np.int32(23))).view(np.float32)
    s = (m - f32(1)) / (m + f32(1))
    square = s * s
    series = f32(2) + square * (f32(2 / 3) + square * (f32(2 / 5) + square * f32(2 / 7)))
    return f32(k) * f32(0.6931471805599453) + s * series


@inlined
def sigmoid(x: np.float32) -> np.float32:
    """1 / (1 + e^-x)."""
    return f32(1) / (f32(1) + exp(-x))


@inlined
def tanh(x: np.float32) -> np.float32:
    """tanh x = 2 sigmoid(2x) - 1."""
    return f32(2) * sigmoid(f32(2) * x) - f32(1)


@inlined
def sine(x: np.float32) -> np.float32:
    """sin x for |x| <= pi / 2."""
    square = x * x
    tail = f32(1 / 120) - square * (f32(1 / 5040) - square * (f32(1 / 362880) - square * f32(1 / 39916800)))
    return x * (f32(1) - square * (f32(1 / 6) - square * tail))
