"""Telling the pattern that stands still on the detector from the specimen, which moves and fades.

Aligned frames share more of the specimen than unaligned ones do, and less of the pattern. In each ring the
two sums of products are thus two equations for the two powers.
"""

from functools import lru_cache

import numpy as np

from relion_mc.motion.estimation.signal import Products, Rings, Signal, ratio

# The pattern's spectrum is white plus a Gaussian, whose width is one of these shares of the band's radius.
WIDTHS = np.geomspace(0.08, 1.3, 9)
# Shifts that were fitted without the pattern hide most of it, so a small significance has to do.
COLOURED_DEVIATIONS = 2.5
# The fading is believed once the motion alone shows a pattern this clear, and of this share of the specimen.
CERTAIN_DEVIATIONS = 6.0
CERTAIN_SHARE = 0.08
WHITE_DEVIATIONS = 2.0


@lru_cache(maxsize=16)
def _gaussians(rings: int) -> np.ndarray:
    """(width, ring)."""
    return np.exp(-((np.arange(rings) / (rings * WIDTHS[:, None])) ** 2))


def _coloured(score: np.ndarray, information: np.ndarray) -> tuple[np.ndarray, float]:
    """The (ring,) Gaussian that fits each ring's score and information best, and its significance."""
    gaussians = _gaussians(len(score))
    scores, informations = gaussians @ score, gaussians**2 @ information
    deviations = ratio(scores, np.sqrt(informations))
    best = deviations.argmax()
    height = scores[best] / informations[best] if deviations[best] > COLOURED_DEVIATIONS else 0.0
    return height * gaussians[best], float(deviations[best])


def fit_pattern(
    rings: Rings, products: Products, signal: Signal, most_white: float, must_fade: bool
) -> np.ndarray:
    """(ring,) power of the pattern in a bright tile, given the `signal` of a nearby alignment.

    Its white part is at most `most_white`. With `must_fade`, what fades less than the dose predicts is
    pattern. Without it only what moves less is, since carbon does not fade and a stated dose may be wrong.
    """
    weight = np.minimum(2 * signal.tiles.weight, rings.brightness)
    counts, data, overlap = weight @ rings.counts, weight @ products.data, weight @ products.overlap
    coherence = ratio(overlap, counts * rings.pairs)
    excess = weight @ rings.unaligned - coherence * data
    excess_per_power = np.maximum(rings.frame_pairs * counts - coherence * overlap, 0)
    # Besides the noise, a strong specimen scatters: how far it moves depends on the direction and the tile.
    in_sum = signal.specimen * rings.exposure
    variance = (signal.noise + in_sum) ** 2
    precision = ratio(rings.pairs > 0, variance)
    information = excess_per_power * precision
    if not information.any():
        return signal.pattern
    brightness = weight @ rings.brightness / weight.sum()

    # `most_white` is precise unless a strong specimen inflates it, so noise alone must not lower it.
    by_noise = np.sqrt(excess_per_power @ (signal.noise * precision) ** 2)
    white = (excess @ precision + WHITE_DEVIATIONS * by_noise) / information.sum()
    white = min(max(white, 0.0), most_white * brightness)
    excess -= white * excess_per_power
    if not must_fade:
        power = ratio(np.maximum(data - signal.pattern * brightness * overlap, 0), rings.still_overlap)
        unmoved = np.maximum(ratio(overlap, counts * rings.still_overlap), 0)
        if_unfaded = power * unmoved * (rings.frame_pairs - ratio(rings.still_overlap**2, rings.pairs))
        by_motion, deviations = _coloured((excess - if_unfaded) * precision, information)
        is_large = by_motion @ information > CERTAIN_SHARE * (ratio(power, counts) @ information)
        if deviations < CERTAIN_DEVIATIONS or not is_large:
            return (white + by_motion) / brightness
    return (white + _coloured(excess * precision, information)[0]) / brightness
