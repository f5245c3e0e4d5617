"""The signal and noise of a movie, measured ring by ring and tile by tile from what its frames share."""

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
CLEAR_STANDARD_ERRORS = 3.0


@dataclass(frozen=True, eq=False)
class Rings:
    """What is known of the rings before any alignment.

    Attributes:
        counts: (tile, ring) coefficients, each counted by its trust.
        power: (tile, ring) their total power in one frame, less the fixed pattern's.
        fading: (frame, ring) expected amplitude of the signal; zero in the rings that are not used.
        pattern: Power of the fixed pattern in one coefficient.
    """

    counts: np.ndarray
    power: np.ndarray
    fading: np.ndarray
    pattern: float

    @cached_property
    def exposure(self) -> np.ndarray:
        """(ring,) the aligned sum's power, over a first frame's, if it held noise alone."""
        return (self.fading**2).sum(axis=0)

    @cached_property
    def pairs(self) -> np.ndarray:
        """(ring,) the products' expected value for a specimen of unit power."""
        return self.exposure**2 - ((self.fading**2) ** 2).sum(axis=0)


@dataclass(frozen=True, eq=False)
class Signal:
    """The model under which shifts are judged.

    Attributes:
        shared: (ring,) power of the specimen in the first frame of a typical tile.
        weight: (ring,) factor that turns the products of frames into a log likelihood.
        sum_snr: (ring,) measured signal-to-noise of the aligned sum, not smoothed.
        tile_weight: (tile,) factor on each tile's log likelihood.
        tile_strength: (tile,) information in each tile, after that factor, relative to a typical one.
        chance: Standard deviation of the log likelihood if the frames shared nothing.
    """

    shared: np.ndarray
    weight: np.ndarray
    sum_snr: np.ndarray
    tile_weight: np.ndarray
    tile_strength: np.ndarray
    chance: float

    def log_likelihood(self, products: np.ndarray) -> float:
        """Of an alignment with these (tile, ring) products, up to a constant."""
        return float(self.tile_weight @ products @ self.weight)


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Zero where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


@lru_cache(maxsize=16)
def _smoothing(rings: int) -> tuple[np.ndarray, np.ndarray]:
    """(ring, ring) weights that average over the used rings nearby, and their squares."""
    radius = np.arange(rings)
    distance = np.abs(radius - radius[:, None]) / (SMOOTHING_RINGS + SMOOTHING_FRACTION * radius[:, None])
    kernel = np.exp(-0.5 * distance**2) * (distance < 5) * (radius >= LOWEST_RING)
    kernel = _ratio(kernel, kernel.sum(axis=1, keepdims=True)) * (radius >= LOWEST_RING)[:, None]
    return kernel, kernel**2


def _denoised(measured: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Follow a ring's own value where it is precise, its neighbours' where not, and zero in mere noise."""
    kernel, squares = _smoothing(len(measured))
    smooth = np.maximum(kernel @ measured, 0)
    smooth = _ratio(np.maximum(smooth**2 - squares @ variance, 0), smooth)
    detail = (THON_CONTRAST * smooth) ** 2
    return np.maximum(smooth + (measured - smooth) * _ratio(detail, detail + variance), 0)


def typical(values: np.ndarray) -> np.ndarray:
    """The median along the first axis, unless most values are next to nothing beside the rest."""
    ordered = np.sort(values, axis=0)
    median = (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2
    return np.maximum(median, LEAST_TYPICAL * ordered.mean(axis=0))


def fit_signal(rings: Rings, products: np.ndarray, contrast: np.ndarray) -> Signal:
    """The model for (tile, ring) products, given each tile's signal power relative to a typical one's.

    An empty tile gets little weight. So does one far stronger than the rest (foil, contamination), which
    is held to a typical tile's say.
    """
    tile_weight = np.minimum(contrast, 1) / np.maximum(contrast, 1)
    exposure, pairs = rings.exposure, rings.pairs
    count, effective = tile_weight @ rings.counts, (tile_weight * contrast) @ rings.counts
    total, power = tile_weight @ products, _ratio(tile_weight @ rings.power, count)
    noise = power - _ratio(total, pairs * count) * exposure / len(rings.fading)
    noise = np.maximum(
        noise, np.maximum(LEAST_NOISE * power, LEAST_NOISE_OF_PEAK * np.abs(power[LOWEST_RING:]).max())
    )
    noise += PATTERN_AS_NOISE * rings.pattern * exposure
    scatter = pairs * noise**2 * (tile_weight**2 @ rings.counts)
    measured = _ratio(total, pairs * effective)
    shared = _denoised(measured, _ratio(scatter, (pairs * effective) ** 2))
    weight = _ratio(shared, noise * (noise + shared * exposure))
    chance = float(np.sqrt(weight**2 @ scatter))
    return Signal(
        shared, weight, _ratio(measured * exposure, noise), tile_weight, tile_weight * contrast, chance
    )


def tile_contrast(rings: Rings, products: np.ndarray) -> np.ndarray:
    """(tile,) signal power relative to a typical tile's. Differences that noise explains are shrunk away."""
    even = np.ones(len(products))
    signal = fit_signal(rings, products, even)
    expected = rings.counts @ (rings.pairs * signal.weight * signal.shared)
    if not expected.any():
        return even
    measured = _ratio(products @ signal.weight, expected)
    error = signal.chance / np.sqrt(len(products)) / expected.mean()
    mean, spread = measured.mean(), max(measured.var() - error**2, 0)
    contrast = np.maximum(mean + (measured - mean) * (spread / (spread + error**2)), 0)
    clear = contrast[contrast > CLEAR_STANDARD_ERRORS * error]
    level = typical(clear) if len(clear) > len(contrast) / 2 else max(contrast.mean(), typical(contrast))
    return contrast / level if level > 0 else even
