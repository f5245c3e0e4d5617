"""Finding bad pixels in the unaligned sum, and repairing them in the frames."""

import math
from dataclasses import dataclass, replace

import numpy as np

from relion_mc.device.backend import Backend
from relion_mc.device.runtime import Array
from relion_mc.errors import InputError
from relion_mc.motion.frames import Chunks, Frames

HOT_STANDARD_DEVIATIONS = 6.0
FALSE_HOT_PIXELS_PER_MOVIE = 0.1
# A pixel this many times as far above the mean as a hot one is bad whatever it counted: its gain is wild.
WILD_EXCESS = 1.25
# The search is repeated while leaving out what it found shrinks the standard deviation below this share.
SETTLED_DEVIATION = 0.9
MAX_ROUNDS = 8
# Squares of larger values, summed over a movie, would overflow float32.
LARGEST_SUM = 1e12
ONLY_NOT_FINITE = (math.inf, math.inf, math.inf, -math.inf)


@dataclass(frozen=True)
class SumStatistics:
    """Of the good pixels of the unaligned sum. "Raw" is before the gain, and the others are after it.

    Attributes:
        pixels: How many there are.
        noise_variance: The part of the variance that changes from frame to frame.
    """

    pixels: int
    mean: float
    standard_deviation: float
    noise_variance: float
    raw_mean: float
    raw_noise_variance: float


def poisson_limit(mean: float, chance: float) -> float:
    """The smallest count that a Poisson variable passes with less than this chance."""
    if mean > 1e4:
        return mean + math.sqrt(-2 * math.log(chance) * mean)
    counts = np.arange(1, int(mean + 12 * math.sqrt(mean) + 40))
    above = np.exp(np.cumsum(np.log(mean / counts)) - mean)[::-1].cumsum()[::-1]
    return float(np.argmax(above < chance))


def _count_limit(mean: float, noise_variance: float, spread: float, pixels: float) -> float:
    """The sum that counting noise alone never passes, in the brighter parts of the image.

    The noise gives the size of one count, so cameras that scale their counts are judged alike.
    """
    if mean <= 0 or noise_variance <= 0:
        return -math.inf
    unit = noise_variance / mean
    return unit * (poisson_limit(mean * (1 + spread) / unit, FALSE_HOT_PIXELS_PER_MOVIE / pixels) + 0.5)


def sum_statistics(
    backend: Backend, halves: Array, ratio: float, gain: Array, bad: Array | None
) -> SumStatistics:
    pixels, *totals = backend.sum_moments(halves, ratio, gain, bad).tolist()
    if pixels == 0:
        raise InputError("expected some usable pixels, found only defects and absurd or non-finite values")
    raw_mean, raw_noise, mean, squares, noise = (total / pixels for total in totals)
    variance = max(squares - mean**2, 0.0)
    # The difference of the half sums has `ratio` times the noise variance of the whole sum.
    raw_noise, noise = (raw_noise / ratio, noise / ratio) if ratio else (variance, variance)
    return SumStatistics(int(pixels), mean, math.sqrt(variance), noise, raw_mean, raw_noise)


def _limits(sums: SumStatistics) -> tuple[float, float, float, float]:
    """The limits that `Backend.find_bad` takes."""
    mean, deviation = sums.mean, sums.standard_deviation
    if deviation == 0:
        return ONLY_NOT_FINITE
    spread = min(math.sqrt(max(deviation**2 - sums.noise_variance, 0.0)) / mean, 1.0) if mean > 0 else 0.0
    hot = max(
        mean + HOT_STANDARD_DEVIATIONS * deviation,
        _count_limit(mean, sums.noise_variance, spread, sums.pixels),
    )
    raw_hot = _count_limit(sums.raw_mean, sums.raw_noise_variance, spread, sums.pixels)
    # No camera counts below zero, so only a fault is that far below both the mean and zero.
    cold = min(mean, -mean) - HOT_STANDARD_DEVIATIONS * deviation
    return raw_hot, hot, mean + WILD_EXCESS * (hot - mean), cold


def find_bad_pixels(
    backend: Backend, halves: Array, ratio: float, gain: Array, known: Array | None, find_hot: bool
) -> tuple[Array, np.ndarray, SumStatistics]:
    """The map of all bad pixels, the flat indices of those not `known`, and the statistics of the rest.

    `halves` are the raw sums of the early and of the late frames, and `ratio` the ratio of their numbers,
    or 0 for a single frame. One extreme pixel inflates the standard deviation and hides the lesser ones,
    so the limits are set anew from the pixels that remain.
    """
    sums, found = sum_statistics(backend, halves, ratio, gain, known), []
    for _ in range(MAX_ROUNDS):
        bad, new = backend.find_bad(halves, gain, known, _limits(sums) if find_hot else ONLY_NOT_FINITE)
        found.append(new)
        known = bad
        if len(new) == 0:
            break
        deviation, sums = sums.standard_deviation, sum_statistics(backend, halves, ratio, gain, bad)
        if sums.standard_deviation >= SETTLED_DEVIATION * deviation:
            break
    rms = math.hypot(sums.mean, sums.standard_deviation)
    if not rms < LARGEST_SUM:
        raise InputError(f"expected gain-corrected sums below {LARGEST_SUM:g}, found an RMS of {rms:g}")
    if 0 < rms < 1 / LARGEST_SUM:
        raise InputError(f"expected gain-corrected sums above {1 / LARGEST_SUM:g}, found an RMS of {rms:g}")
    return bad, np.sort(np.concatenate(found)), sums


def repaired(backend: Backend, frames: Frames, bad: Array, gain: Array) -> Frames:
    """The frames with their bad pixels replaced. The gain that goes with them is written to `gain`."""

    def chunks() -> Chunks:
        for held, chunk in frames.chunks():
            backend.repair(chunk, held.start, bad)
            yield held, chunk

    backend.repaired_gain(frames.gain, bad, frames.shape[0], gain)
    if frames.streamed:
        return replace(frames, chunks=chunks, gain=gain)
    for held, chunk in frames.chunks():
        backend.repair(chunk, held.start, bad)
    return replace(frames, gain=gain)
