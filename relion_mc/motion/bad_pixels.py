"""What the unaligned sum tells: bad pixels, the noise, and the strength of the detector's fixed pattern."""

import math
from dataclasses import dataclass, replace

import numpy as np

from relion_mc.device.backend import Backend
from relion_mc.device.runtime import Array
from relion_mc.errors import InputError
from relion_mc.motion.frames import Chunks, Frames, flattened, groups_in_chunks
from relion_mc.timing.interface import Timer

HOT_STANDARD_DEVIATIONS = 6.0
FALSE_HOT_PIXELS_PER_MOVIE = 0.1
# Squares of larger values, summed over a movie, would overflow float32.
LARGEST_SUM = 1e12


@dataclass(frozen=True, eq=False)
class Survey:
    """Statistics of the gain-corrected frames.

    Attributes:
        mean: Mean of the unaligned sum.
        standard_deviation: Its standard deviation.
        noise_power: Variance of a pixel from frame to frame.
        pattern_power: Variance, over pixels, of the pattern that all frames share near Nyquist.
        hot_pixels: (pixel, xy) positions of the bad pixels that were not known before.
    """

    mean: float
    standard_deviation: float
    noise_power: float
    pattern_power: float
    hot_pixels: np.ndarray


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


def _half_sums(backend: Backend, frames: Frames) -> Array:
    count = frames.shape[0]
    halves = backend.zeros((2, *frames.shape[1:]))
    for half, part, opens, _ in groups_in_chunks(frames, [0, (count + 1) // 2, count]):
        backend.sum_frames(part, halves[half], add=not opens)
    return halves


def _repaired(backend: Backend, frames: Frames, bad: Array, gain: Array) -> Frames:
    def chunks() -> Chunks:
        for held, chunk in frames.chunks():
            backend.repair(chunk, held.start, bad)
            yield held, chunk

    backend.repaired_gain(frames.gain, bad, frames.shape[0], gain)
    if frames.streamed:
        return replace(frames, chunks=chunks, gain=gain)
    list(chunks())
    return replace(frames, gain=gain)


def survey_and_repair(
    backend: Backend,
    frames: Frames,
    known: Array | None,
    flat_field: Array | None,
    find_hot: bool,
    binning: int,
    timer: Timer,
) -> tuple[Frames, Survey]:
    """Replace known, non-finite and (if asked) hot pixels. The pattern is measured at this binning."""
    count, _, width = frames.shape
    early, late = (count + 1) // 2, count // 2
    ratio = early / late if late else 0.0
    gain = backend.empty(frames.shape[1:])  # It outlives the sums, so it goes before them in the workspace.
    with timer.stage("initial sum"):
        halves = _half_sums(backend, frames)
    with timer.stage("detect hot pixels"):
        pixels, *totals = backend.sum_moments(halves, ratio, frames.gain, known).tolist()
        if pixels == 0:
            raise InputError(
                "expected some usable pixels, found only defects and absurd or non-finite values"
            )
        raw_mean, raw_noise, mean, squares, noise = (total / pixels for total in totals)
        if not squares < LARGEST_SUM**2:
            raise InputError(
                f"expected gain-corrected sums below {LARGEST_SUM:g}, found an RMS of {squares**0.5:g}"
            )
        variance = max(squares - mean**2, 0.0)
        # The difference of the half sums has `ratio` times the noise variance of the whole sum.
        raw_noise, noise = (raw_noise / ratio, noise / ratio) if late else (variance, variance)
        spread = min(math.sqrt(max(variance - noise, 0.0)) / mean, 1.0) if mean > 0 else 0.0
        limit = max(
            mean + HOT_STANDARD_DEVIATIONS * math.sqrt(variance), _count_limit(mean, noise, spread, pixels)
        )
        raw_limit = _count_limit(raw_mean, raw_noise, spread, pixels)
        # No camera counts below zero, so only a fault is that far below both the mean and zero.
        cold_limit = min(mean, -mean) - HOT_STANDARD_DEVIATIONS * math.sqrt(variance)
        limits = (
            (raw_limit, limit, cold_limit) if find_hot and variance > 0 else (math.inf, math.inf, -math.inf)
        )
        bad, hot = backend.find_bad(halves, frames.gain, known, limits)
        flat_gain = flattened(backend, frames, flat_field).gain
        squares_seen, shared = backend.checker_moments(halves, flat_gain, bad, binning).tolist()
    with timer.stage("fix defects"):
        if len(hot) or known is not None:
            frames = _repaired(backend, frames, bad, gain)
    pattern = max(shared, 0.0) / max(4 * binning**2 * squares_seen * early * late, 1)
    hot_pixels = np.stack([hot % width, hot // width], axis=1)
    return frames, Survey(mean, math.sqrt(variance), noise / count, pattern, hot_pixels)
