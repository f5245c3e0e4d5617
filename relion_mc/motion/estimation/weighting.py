"""How much each tile counts: by its signal, unless that stands out from the specimen or stands still."""

from dataclasses import replace

import numpy as np

from relion_mc.motion.estimation.signal import (
    LIT,
    Products,
    Rings,
    Signal,
    TileWeights,
    even_weights,
    fit_signal,
    median,
    ratio,
    typical,
)

CLEAR_DEVIATIONS = 3.0
# Only a tile whose frames share this many times the usual power is taken to stand still.
STILL_POWER_RATIO = 1.5
MAD_TO_DEVIATION = 1.48


def _still_tiles(rings: Rings, products: Products, signal: Signal) -> np.ndarray:
    """(tile,) true where the frames share much, and alignment makes it less: edges, fringes and dust."""
    weight, pattern = signal.weight * rings.pairs, signal.pattern
    by_pair = ratio(weight, rings.still_overlap)
    aligned = products.data @ by_pair - rings.brightness * (products.overlap @ (pattern * by_pair))
    unaligned = rings.unaligned @ weight / rings.frame_pairs - rings.brightness * (
        rings.counts @ (pattern * weight)
    )
    usual = rings.brightness * max(float(typical((unaligned / rings.brightness)[rings.brightness > LIT])), 0)
    scatter = np.sqrt(rings.counts @ (weight * signal.noise) ** 2 / rings.frame_pairs)
    strong = (unaligned > STILL_POWER_RATIO * usual) & (unaligned > usual + CLEAR_DEVIATIONS * scatter)
    return strong & (unaligned > aligned)


def _contrast(rings: Rings, products: Products, signal: Signal) -> tuple[np.ndarray, np.ndarray]:
    """(tile,) power of the specimen for the tile's counts, over the signal's; and the precision of that.

    Differences that noise explains are shrunk away.
    """
    expected = rings.brightness * (rings.counts @ (rings.pairs * signal.weight * signal.specimen))
    pattern = rings.brightness * (products.overlap @ (signal.pattern * signal.weight))
    measured = ratio(products.data @ signal.weight - pattern, expected)
    variance = rings.counts @ (rings.pairs * (signal.weight * signal.noise) ** 2)
    precision = ratio(expected**2, variance) * (signal.tiles.weight > 0)
    if not precision.any():
        return np.zeros(len(precision)), precision
    judged = precision > LIT**2 * precision.max()
    middle = median(measured[judged])
    deviations = np.abs(measured - middle) * np.sqrt(precision)
    spread = max((MAD_TO_DEVIATION * median(deviations[judged])) ** 2 - 1, 0) / precision[judged].mean()
    if_ordinary = spread * precision / (spread * precision + 1)
    if_outlier = 1 - (CLEAR_DEVIATIONS / np.maximum(deviations, CLEAR_DEVIATIONS)) ** 2
    contrast = middle + (measured - middle) * np.maximum(if_ordinary, if_outlier)
    return np.maximum(contrast, 0) * (precision > 0), precision


def weigh_tiles(
    rings: Rings, products: Products, pattern: np.ndarray, usable: np.ndarray, features: bool
) -> Signal:
    """A first model of this alignment, and a weight for each tile.

    An empty tile gets little weight, and one that stands still or is not `usable` gets none. A tile far
    stronger than the typical one (foil, frost) is held to the same information as that. With `features`,
    the typical tile is one of the strong ones, such as those with gold beads.
    """
    signal = fit_signal(rings, products, even_weights(rings, usable), pattern)
    moving = usable & ~_still_tiles(rings, products, signal)
    if moving.any() and (moving != usable).any():
        signal = fit_signal(rings, products, even_weights(rings, moving), pattern)
    contrast, precision = _contrast(rings, products, signal)
    if not contrast.any():
        return signal
    clear = contrast[contrast * np.sqrt(precision) > CLEAR_DEVIATIONS]
    judged = contrast[precision > LIT**2 * precision.max()]
    if features:
        level = contrast**2 @ precision / (contrast @ precision)
    elif len(clear) > len(judged) / 2:
        level = typical(clear)
    else:
        level = max(judged.mean(), typical(judged), contrast.mean())
    contrast = contrast / level
    weight = rings.brightness * np.minimum(contrast, 1) / np.maximum(contrast, 1)
    return replace(signal, tiles=TileWeights(weight, weight * rings.brightness * contrast, ~moving))
