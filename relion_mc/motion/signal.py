"""The signal and noise of a movie, measured ring by ring and tile by tile from what its frames share."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

# Rings are smoothed over this many of their neighbours, and this fraction of their radius.
SMOOTHING_RINGS = 0.6
SMOOTHING_FRACTION = 0.08
# How far Thon rings take the signal from its smoothed value, relative to that value.
THON_CONTRAST = 0.7
LEAST_NOISE_FRACTION = 0.02
CLEAR_STANDARD_ERRORS = 3.0


@dataclass(frozen=True, eq=False)
class Rings:
    """What is known of the rings before any alignment.

    Attributes:
        counts: (tile, ring) coefficients, each counted by its trust.
        power: (tile, ring) their total power in one frame, less the fixed pattern's.
        fading: (frame, ring) expected amplitude of the signal; zero in the rings that are not used.
    """

    counts: np.ndarray
    power: np.ndarray
    fading: np.ndarray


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
    return np.divide(numerator, denominator, out=np.zeros(np.shape(numerator)), where=denominator > 0)


@lru_cache(maxsize=16)
def _smoothing(rings: int) -> np.ndarray:
    radius = np.arange(rings)
    return np.exp(
        -0.5 * ((radius - radius[:, None]) / (SMOOTHING_RINGS + SMOOTHING_FRACTION * radius[:, None])) ** 2
    )


def _denoised(measured: np.ndarray, variance: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Follow a ring's own value where it is precise, its neighbours' where not, and zero in mere noise."""
    kernel = _smoothing(len(measured)) * used
    kernel = _ratio(kernel, kernel.sum(axis=1, keepdims=True))
    smooth = np.maximum(kernel @ measured, 0)
    smooth *= _ratio(np.maximum(smooth**2 - kernel**2 @ variance, 0), smooth**2)
    detail = (THON_CONTRAST * smooth) ** 2
    return used * np.maximum(smooth + (measured - smooth) * _ratio(detail, detail + variance), 0)


def _pair_weight(fading: np.ndarray) -> np.ndarray:
    """(ring,) the products' expected value for a specimen of unit power."""
    return (fading**2).sum(axis=0) ** 2 - (fading**4).sum(axis=0)


def fit_signal(rings: Rings, products: np.ndarray, contrast: np.ndarray) -> Signal:
    """The model for (tile, ring) products, given each tile's signal power relative to a typical one's.

    An empty tile gets little weight. So does one far stronger than the rest (foil, contamination), which
    is held to a typical tile's say.
    """
    tile_weight = np.minimum(contrast, 1) / np.maximum(contrast, 1)
    exposure, pairs = (rings.fading**2).sum(axis=0), _pair_weight(rings.fading)
    count, effective = tile_weight @ rings.counts, (tile_weight * contrast) @ rings.counts
    total, power = tile_weight @ products, _ratio(tile_weight @ rings.power, count)
    noise = power - _ratio(total, pairs * count) * exposure / len(rings.fading)
    noise = np.maximum(noise, LEAST_NOISE_FRACTION * power).clip(min=0)
    scatter = pairs * noise**2 * (tile_weight**2 @ rings.counts)
    measured = _ratio(total, pairs * effective)
    shared = _denoised(measured, _ratio(scatter, (pairs * effective) ** 2), scatter > 0)
    weight = _ratio(shared, noise * (noise + shared * exposure))
    chance = float(np.sqrt(weight**2 @ scatter))
    return Signal(
        shared, weight, _ratio(measured * exposure, noise), tile_weight, tile_weight * contrast, chance
    )


def tile_contrast(rings: Rings, products: np.ndarray) -> np.ndarray:
    """(tile,) signal power relative to a typical tile's. Differences that noise explains are shrunk away."""
    even = np.ones(len(products))
    signal = fit_signal(rings, products, even)
    expected = (rings.counts * _pair_weight(rings.fading)) @ (signal.weight * signal.shared)
    if not expected.any():
        return even
    measured = _ratio(products @ signal.weight, expected)
    error = signal.chance / np.sqrt(len(products)) / expected.mean()
    spread = max(measured.var() - error**2, 0)
    contrast = np.maximum(measured.mean() + (measured - measured.mean()) * spread / (spread + error**2), 0)
    clear = contrast[contrast > CLEAR_STANDARD_ERRORS * error]
    typical = (
        np.median(clear) if len(clear) > len(contrast) / 2 else max(contrast.mean(), np.median(contrast))
    )
    return contrast / typical if typical > 0 else even
