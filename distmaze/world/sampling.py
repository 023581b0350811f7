"""Random draws for compiled loops.

A stream is one 64-bit counter (SplitMix64), so a checkpoint holds it whole and a loop keeps it
in a register.
"""

import numpy as np

from distmaze.jit import Index, kernel, portable

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_LOW_HALF = np.uint64(0xFFFFFFFF)
_HALF = np.uint64(32)
_PURPOSES = ("codes", "weights", "worker", "evaluation", "tabular")


def generator(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    """Independent randomness for each use of one seed."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_PURPOSES.index(purpose), index)))


def new_stream(source: np.random.Generator) -> np.ndarray:
    """A stream for `random_bits`: an array that holds one counter."""
    return source.integers(2**64, size=1, dtype=np.uint64)


@portable
def advance(counter: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The next counter, and 64 random bits."""
    counter += _INCREMENT
    bits = (counter ^ (counter >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return counter, bits ^ (bits >> np.uint64(31))


@portable
def random_bits(stream: np.ndarray) -> np.uint64:
    """Advance a stream, and return 64 random bits."""
    stream[0], bits = advance(stream[0])
    return bits


@portable
def unit_interval(bits: np.uint64) -> np.float32:
    """Uniform on [0, 1), from the top 24 bits."""
    return np.float32(np.int32(bits >> np.uint64(40))) * np.float32(2.0**-24)


@portable
def fraction(bits: np.uint64) -> float:
    """Uniform on [0, 1), from the top 53 bits."""
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@portable
def below(count: Index, bits: np.uint64) -> np.uint64:
    """A uniform integer under `count`, from the low 32 bits."""
    return ((bits & _LOW_HALF) * np.uint64(count)) >> _HALF


@portable
def pick(cumulative: np.ndarray, row: Index, bits: np.uint64) -> np.uint64:
    """A column, drawn by a row of cumulative probabilities, from the top bits and with no branch."""
    level = unit_interval(bits)
    column = np.uint64(0)
    for passed in range(cumulative.shape[1] - 1):
        column += np.uint64(cumulative[np.uint64(row), passed] <= level)
    return column


@portable
def draw_outcome(first: np.ndarray, keep: np.ndarray, alias: np.ndarray, row: Index, bits: np.uint64) -> np.uint64:
    """One of a row's outcomes in constant time (Walker's alias method), from the low 32 bits."""
    start = first[np.uint64(row)]
    scaled = (bits & _LOW_HALF) * np.uint64(first[np.uint64(row) + np.uint64(1)] - start)
    slot = np.uint64(start) + (scaled >> _HALF)
    other = np.uint64(alias[slot])
    return slot if (scaled & _LOW_HALF) < keep[slot] else other


@kernel
def build_aliases(first: np.ndarray, share: np.ndarray, keep: np.ndarray, alias: np.ndarray) -> None:
    """Fill `keep` and `alias`. `share` is each outcome's probability times its row's length; it is used up."""
    for row in range(len(first) - 1):
        start, stop = int(np.int64(first[row])), int(np.int64(first[row + 1]))
        donor = start
        for scanned in range(start, stop):
            short = scanned
            # Topping up a short slot may leave its donor short. Behind the scan, that is settled at once.
            while short <= scanned and share[short] < 1:
                while donor < stop and (share[donor] < 1 or alias[donor] != donor):
                    donor += 1
                if donor == stop:
                    break
                keep[short] = np.uint32(share[short] * 2.0**32)
                alias[short] = donor
                share[donor] -= 1 - share[short]
                share[short] = 1
                short = donor
