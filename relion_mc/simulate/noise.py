"""Random images from a counter-based generator, so that one seed gives one movie on CPU and GPU."""

import math
from types import ModuleType

import numpy as np

from relion_mc.simulate.arrays import Array

# SplitMix64: Steele, Lea and Flood (2014).
INCREMENT = np.uint64(0x9E3779B97F4A7C15)
ROUNDS = ((np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)), (np.uint64(27), np.uint64(0x94D049BB133111EB)))
FLOAT_BITS = 24

# Above this rate exp(-rate) nears the end of float32, so counts are drawn in several parts.
MAX_RATE = 40.0
NEGLIGIBLE_PROBABILITY = 1e-8


def uniform(shape: tuple[int, ...], key: tuple[int, ...], xp: ModuleType) -> Array:
    """Independent float32 numbers in [0, 1). Each key gives its own."""
    state = xp.arange(math.prod(shape), dtype=np.uint64)
    state += np.random.SeedSequence([len(key), *key]).generate_state(1, np.uint64)[0]
    state *= INCREMENT
    for shift, multiplier in ROUNDS:
        state ^= state >> shift
        state *= multiplier
    state >>= np.uint64(64 - FLOAT_BITS)
    return state.astype(np.float32).reshape(shape) * np.float32(2.0**-FLOAT_BITS)


def white(shape: tuple[int, ...], key: tuple[int, ...], xp: ModuleType) -> Array:
    """Independent float32 numbers of mean 0 and variance 1."""
    return (uniform(shape, key, xp) - np.float32(0.5)) * np.float32(math.sqrt(12))


def poisson(rate: Array, key: tuple[int, ...], xp: ModuleType) -> Array:
    """Poisson counts, as uint16, for float32 rates of 0 or more, by inverting the distribution."""
    highest = float(rate.max())
    parts = max(1, math.ceil(highest / MAX_RATE))
    rate = rate * np.float32(1 / parts)
    counts = xp.zeros(rate.shape, np.uint16)
    for part in range(parts):
        remainder = uniform(rate.shape, (*key, part), xp)
        probability = xp.exp(rate * np.float32(-1))
        for count in range(1, _largest_count(highest / parts) + 1):
            remainder -= probability
            counts += remainder > np.float32(0)
            probability *= rate
            probability *= np.float32(1 / count)
    return counts


def _largest_count(rate: float) -> int:
    count, probability = 0, math.exp(-rate)
    while count < rate or probability > NEGLIGIBLE_PROBABILITY:
        count += 1
        probability *= rate / count
    return count
