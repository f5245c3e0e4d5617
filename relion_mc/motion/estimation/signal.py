"""The signal and noise of a movie, measured ring by ring and tile by tile from what its frames share.

Each tile is first scaled to the noise of a bright one. A tile with a share n of the counts then has a share
n of the specimen's power, and of the pattern's.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

LOWEST_RING = 2
# Rings are smoothed over this many of their neighbours, and this fraction of their radius.
SMOOTHING_RINGS = 0.6
SMOOTHING_FRACTION = 0.08
# How far Thon rings take the signal from its smoothed value, relative to that value.
THON_CONTRAST = 0.7
# The least noise, over a ring's own power and over the strongest ring's. Fainter than the second is only
# what the tiles' windows leak.
LEAST_NOISE = 0.02
LEAST_NOISE_OF_PEAK = 2e-3
# Only the fixed pattern's expected share can be taken off. The rest is noise that frames partly share.
PATTERN_AS_NOISE = 0.7
LEAST_TYPICAL = 0.01
# Only the tiles above this brightness say what is typical.
LIT = 0.25


@dataclass(frozen=True, eq=False)
class Rings:
    """What is known of the rings before any alignment.

    Attributes:
        counts: (tile, ring) coefficients, each counted by its outlier weight.
        power: (tile, ring) their total power in one frame.
        unaligned: (tile, ring) their products over all pairs of frames, neither shifted nor weighted.
        brightness: (tile,) noise variance over a bright tile's, by which power and products were divided.
        fading: (frame, ring) expected amplitude of the signal; zero in the rings that are not used.
    """

    counts: np.ndarray
    power: np.ndarray
    unaligned: np.ndarray
    brightness: np.ndarray
    fading: np.ndarray

    @cached_property
    def exposure(self) -> np.ndarray:
        """(ring,) the aligned sum's power, over a first frame's, if it held noise alone."""
        return (self.fading**2).sum(axis=0)

    @cached_property
    def pairs(self) -> np.ndarray:
        """(ring,) the products' expected value for a specimen of unit power."""
        return self.exposure**2 - ((self.fading**2) ** 2).sum(axis=0)

    @cached_property
    def still_overlap(self) -> np.ndarray:
        """(ring,) the same for a pattern of unit power, if the frames are not shifted."""
        return self.fading.sum(axis=0) ** 2 - self.exposure

    @property
    def frame_pairs(self) -> int:
        return len(self.fading) * (len(self.fading) - 1)


@dataclass(frozen=True, eq=False)
class Products:
    """(tile, ring) totals, over all pairs of different frames, of their products after alignment.

    Attributes:
        data: Of the frames.
        overlap: Of a fixed pattern of unit power.
    """

    data: np.ndarray
    overlap: np.ndarray


@dataclass(frozen=True, eq=False)
class TileWeights:
    """How much each tile counts.

    Attributes:
        weight: (tile,) factor on its log likelihood.
        information: (tile,) power of its specimen times that factor, over a typical tile's. The curvature
            of its log likelihood is in proportion.
        left_out: (tile,) true where the weight is zero for another reason than a lack of signal.
    """

    weight: np.ndarray
    information: np.ndarray
    left_out: np.ndarray


@dataclass(frozen=True, eq=False)
class Signal:
    """The model under which shifts are judged. Powers are those of a typical bright tile.

    Attributes:
        specimen: (ring,) power of the specimen in the first frame.
        pattern: (ring,) power of the fixed pattern.
        noise: (ring,) power of the noise.
        weight: (ring,) factor that turns the products of frames into a log likelihood.
        sum_snr: (ring,) measured signal-to-noise of the aligned sum, not smoothed.
        tiles: The weight of each tile.
        chance: Standard deviation of the log likelihood if the frames shared nothing.
    """

    specimen: np.ndarray
    pattern: np.ndarray
    noise: np.ndarray
    weight: np.ndarray
    sum_snr: np.ndarray
    tiles: TileWeights
    chance: float

    def log_likelihood(self, rings: Rings, products: Products) -> float:
        """Of an alignment with these products, up to a constant."""
        return float(_specimen_products(rings, products, self.pattern, self.tiles.weight) @ self.weight)


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Zero where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


@lru_cache(maxsize=16)
def _smoothing(rings: int) -> tuple[np.ndarray, np.ndarray]:
    """(ring, ring) weights that average over the used rings nearby, and their squares."""
    radius = np.arange(rings)
    distance = np.abs(radius - radius[:, None]) / (SMOOTHING_RINGS + SMOOTHING_FRACTION * radius[:, None])
    kernel = np.exp(-0.5 * distance**2) * (distance < 5) * (radius >= LOWEST_RING)
    kernel = ratio(kernel, kernel.sum(axis=1, keepdims=True)) * (radius >= LOWEST_RING)[:, None]
    return kernel, kernel**2


def _denoised(measured: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Follow a ring's own value where it is precise, its neighbours' where not, and zero in mere noise."""
    kernel, squares = _smoothing(len(measured))
    smooth = np.maximum(kernel @ measured, 0)
    smooth = ratio(np.maximum(smooth**2 - squares @ variance, 0), smooth)
    detail = (THON_CONTRAST * smooth) ** 2
    return np.maximum(smooth + (measured - smooth) * ratio(detail, detail + variance), 0)


def median(values: np.ndarray) -> np.ndarray:
    """Along the first axis. On arrays this small, `np.median` takes several times as long."""
    ordered = np.sort(values, axis=0)
    return (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def typical(values: np.ndarray) -> np.ndarray:
    """The median along the first axis, unless most values are next to nothing beside the rest."""
    return np.maximum(median(values), LEAST_TYPICAL / len(values) * values.sum(axis=0))


def _specimen_products(
    rings: Rings, products: Products, pattern: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """(ring,) products less the pattern's expected share, added over tiles with these weights."""
    return weight @ products.data - pattern * (weight * rings.brightness @ products.overlap)


def fit_signal(rings: Rings, products: Products, tiles: TileWeights, pattern: np.ndarray) -> Signal:
    """The model of a movie whose fixed pattern has this (ring,) power."""
    exposure, pairs = rings.exposure, rings.pairs
    count, effective = tiles.weight @ rings.counts, tiles.information @ rings.counts
    total = _specimen_products(rings, products, pattern, tiles.weight)
    mean_pattern = pattern * ratio(tiles.weight * rings.brightness @ rings.counts, count)
    power = ratio(tiles.weight @ rings.power, count) - mean_pattern
    noise = power - ratio(total, pairs * count) * exposure / len(rings.fading)
    noise = np.maximum(
        noise, np.maximum(LEAST_NOISE * power, LEAST_NOISE_OF_PEAK * np.abs(power[LOWEST_RING:]).max())
    )
    noise += PATTERN_AS_NOISE * mean_pattern * exposure
    scatter = pairs * noise**2 * (tiles.weight**2 @ rings.counts)
    measured = ratio(total, pairs * effective)
    specimen = _denoised(measured, ratio(scatter, (pairs * effective) ** 2))
    weight = ratio(specimen, noise * (noise + specimen * exposure))
    chance = float(np.sqrt(weight**2 @ scatter))
    return Signal(specimen, pattern, noise, weight, ratio(measured * exposure, noise), tiles, chance)


def even_weights(rings: Rings, used: np.ndarray) -> TileWeights:
    """The weights of the (tile,) `used` tiles if they all have the same contrast."""
    weight = rings.brightness * used
    return TileWeights(weight, weight**2, ~used)
