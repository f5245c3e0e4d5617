"""A gain reference made or refined from the movies themselves: over many, the specimen averages out."""

import threading
from dataclasses import dataclass

import numpy as np

from relion_mc.detector.blocks import between_blocks, block_means
from relion_mc.detector.common_power import CommonPower, Halves
from relion_mc.detector.response import filtered_response
from relion_mc.detector.sums import cut_windows
from relion_mc.errors import InputError

# Pixels this many times brighter or darker than usual are defects, once the counts can tell.
DEFECT_RATIO = 4.0
MIN_COUNTS_FOR_DEFECTS = 50.0
# In refining, a pixel that stands out of its surroundings by this much is corrected by itself.
OUTLIER_SIGMAS = 7.0
# Each half of the movies must show this much of an outlier's excess.
LEAST_AGREEMENT = 0.5
SPREAD_SAMPLE_PIXELS = 1 << 18


class Totals:
    """Raw counts, summed over the movies of each half of a collection. Threads may share it.

    Whole counts add up exactly in float64, so the totals do not depend on the order of the movies.
    """

    def __init__(self) -> None:
        self._sums: dict[int, np.ndarray] = {}
        self._locks = (threading.Lock(), threading.Lock())

    def add(self, half: int, counts: np.ndarray) -> None:
        with self._locks[half], np.errstate(invalid="ignore"):
            if half in self._sums:
                self._sums[half] += counts
            else:
                self._sums[half] = counts.astype(np.float64)

    def take(self) -> dict[int, np.ndarray]:
        """The (y, x) sum of each half that has any. The totals start anew."""
        sums, self._sums = self._sums, {}
        return sums


@dataclass(frozen=True, eq=False)
class GainEstimate:
    """A gain, and what is known of it.

    Attributes:
        multiplier: (y, x) float32 factor on the frames. It is zero at defects, which will be repaired.
        counts_per_pixel: Mean of the sum. With one count an electron, the relative noise of a new gain is
            one over its square root.
        change: RMS change of a refined gain, relative to the given one.
    """

    multiplier: np.ndarray
    counts_per_pixel: float
    change: float = 0.0


def new_gain(total: np.ndarray) -> GainEstimate:
    """The gain that makes a (y, x) sum of raw counts flat."""
    counts = np.where(np.isfinite(total) & (total > 0), total, 0)
    median = float(np.median(counts))
    if median <= 0:
        raise InputError("expected counts in most pixels, found too few; give more movies")
    sound = counts > 0
    if median >= MIN_COUNTS_FOR_DEFECTS:
        sound = (counts > median / DEFECT_RATIO) & (counts < median * DEFECT_RATIO)
    multiplier = np.divide(counts[sound].mean(), counts, out=np.zeros(counts.shape), where=sound)
    return GainEstimate(multiplier.astype(np.float32), float(counts.mean()))


def refined_gain(
    halves: tuple[np.ndarray, np.ndarray], gain: np.ndarray, movies: int, threads: int
) -> GainEstimate:
    """A (y, x) multiplier, less the error that the raw sums of two independent sets of movies both show.

    Where they show nothing but noise it stays as it is, and so does its shading.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        first, second = (np.nan_to_num(half.astype(np.float32) * gain, posinf=0, neginf=0) for half in halves)
    outliers, surroundings = _outliers(first + second, gain == 0)
    levels = (
        float(first.mean(where=~outliers, dtype=float)),
        float(second.mean(where=~outliers, dtype=float)),
    )
    if not min(levels) > 0:
        raise InputError("expected counts in both halves of the movies, found too few; give more movies")
    # Outliers would pass for a white pattern, so they are taken out before the filter and put back after it.
    around = surroundings[outliers]
    is_lit, ratios = around > sum(levels) / DEFECT_RATIO, []
    for half, level in zip((first, second), levels, strict=True):
        usual = around * (level / sum(levels))
        ratios.append(np.divide(half[outliers], usual, out=np.ones_like(usual), where=is_lit))
        half[outliers] = usual
    # What only one half shows, such as a cosmic ray, is not the detector's.
    ratio = np.median([*ratios, np.ones_like(around)], axis=0)
    ratio[np.abs(ratio - 1) < LEAST_AGREEMENT * np.abs(np.mean(ratios, axis=0) - 1)] = 1

    common = CommonPower(Halves((cut_windows(first), cut_windows(second)), levels), movies)
    response = filtered_response(Halves((first, second), levels), common.share, threads)
    change = float(response.std(dtype=float))
    response[outliers] *= ratio
    multiplier = gain / np.clip(response, 1 / DEFECT_RATIO, DEFECT_RATIO)
    is_dead = (ratio < 1 / DEFECT_RATIO) & (around >= MIN_COUNTS_FOR_DEFECTS)
    multiplier[outliers] *= ~(is_dead | (ratio > DEFECT_RATIO))
    return GainEstimate(multiplier, sum(levels), change)


def _outliers(total: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (y, x) map of the known defects and the pixels that stand out, and the level around each pixel."""
    stride = max(total.size // SPREAD_SAMPLE_PIXELS, 1) | 1
    outliers = known
    for _ in range(2):  # The second round leaves the outliers out of their neighbours' surroundings.
        sound = (~outliers).astype(np.float32)
        blocks = block_means(total * sound) / np.maximum(block_means(sound), np.float32(1e-6))
        surroundings = between_blocks(blocks, *map(np.arange, total.shape))
        deviation = np.abs(total - surroundings)
        spread = 1.48 * np.median(deviation.ravel()[::stride])
        outliers = known | (deviation > OUTLIER_SIGMAS * spread)
    return outliers, surroundings
