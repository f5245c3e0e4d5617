"""What stands out from the specimen in the spectra of tiles, before any shift is known."""

from dataclasses import dataclass

import numpy as np

from relion_mc.motion.estimation.signal import LIT, LOWEST_RING, ratio, typical
from relion_mc.motion.estimation.tiles import Tiles

BRIGHT_QUANTILE = 0.8
LEAST_BRIGHTNESS = 0.01
# A coefficient is an outlier if its mean power is this many standard deviations above its ring's,
POWER_DEVIATIONS = 4.0
# or if its power in the unaligned sum, which shows fainter things that stand still, is this many times that.
SUM_POWER_RATIO = 5.0
# That limit also cuts the exponential tail of ordinary coefficients, and with it this share of their mean.
SUM_POWER_LOST = 0.01
# A tile has features if this share of the band's radius holds more power than in the median tile,
LOW_BAND = 0.35
# by this share and by this many standard deviations.
FEATURE_EXCESS = 0.4
FEATURE_DEVIATIONS = 4.0
# A tile with less than this brightness lies in a shadow. Its neighbours are those within so many tile widths.
SHADOW_BRIGHTNESS = 0.6
NEIGHBOUR_REACH = 1.5


@dataclass(frozen=True, eq=False)
class Outliers:
    """How the tiles differ from a typical one.

    Attributes:
        brightness: (tile,) noise variance over a bright tile's, and thus the share of its counts.
        limits: (2, tile, ring) powers above which a coefficient is an outlier, for `Backend.outlier_weights`.
        has_features: (tile,) true for much power at low frequencies: beads, frost, edges or fringes.
            Their limits are zero there.
        lost_pattern: (tile, ring) what the limits take from the unaligned sum of ordinary coefficients, as
            the power of a pattern. Unless it is put back, weak movies seem to move farther than they do.
    """

    brightness: np.ndarray
    limits: np.ndarray
    has_features: np.ndarray
    lost_pattern: np.ndarray


def _brightness(power: np.ndarray) -> np.ndarray:
    """From (tile, ring) mean powers. The outer rings are mostly noise, but for the strongest quarter."""
    outer = np.sort(power[:, power.shape[1] // 2 :], axis=1)
    noise = outer[:, : max(3 * outer.shape[1] // 4, 1)].mean(axis=1)
    bright = max(np.sort(noise)[round(BRIGHT_QUANTILE * (len(noise) - 1))], LEAST_BRIGHTNESS * noise.mean())
    return np.maximum(noise / bright, LEAST_BRIGHTNESS) if bright > 0 else np.ones(len(noise))


def find_outliers(totals: np.ndarray, sizes: np.ndarray, frames: int) -> Outliers:
    """From the (2, tile, ring) totals of `Tiles.powers`, over rings of these sizes."""
    powers = totals / np.maximum(sizes, 1)
    brightness = _brightness(powers[0])
    powers /= brightness[:, None]
    lit = brightness > LIT
    usual = typical(powers[:, lit].swapaxes(0, 1))
    factors = np.array([[1 + POWER_DEVIATIONS / np.sqrt(frames)], [SUM_POWER_RATIO]])
    limits = brightness[:, None] * np.where(usual > 0, factors * usual, np.inf)[:, None]

    low = slice(LOWEST_RING, max(round(LOW_BAND * len(sizes)), LOWEST_RING + 1))
    low_power = ratio(powers[1, :, low], usual[1, low]) @ sizes[low]
    excess = max(FEATURE_EXCESS, FEATURE_DEVIATIONS / np.sqrt(sizes[low].sum()))
    has_features = low_power > (1 + excess) * typical(low_power[lit])
    limits[:, has_features, low] = 0
    return Outliers(
        brightness, limits, has_features, np.outer(brightness, SUM_POWER_LOST / frames * usual[0])
    )


def _beside(tiles: Tiles, chosen: np.ndarray) -> np.ndarray:
    """(tile,) true for the (tile,) chosen ones and their neighbours."""
    distance_px = np.abs(tiles.centres_px[:, None] - tiles.centres_px[chosen]).max(axis=2)
    return (distance_px < NEIGHBOUR_REACH * tiles.tiling.extent_px[0]).any(axis=1)


def near_edge(tiles: Tiles, outliers: Outliers) -> np.ndarray:
    """(tile,) true in and beside the dark tiles, and in their fringes: features that adjoin without a gap."""
    found = _beside(tiles, outliers.brightness < SHADOW_BRIGHTNESS)
    newest = found & outliers.has_features
    while newest.any():
        newest = _beside(tiles, newest) & outliers.has_features & ~found
        found |= newest
    return found
