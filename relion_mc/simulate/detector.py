"""The detector: uneven sensitivity, its gain reference, hot pixels and dead lines."""

from dataclasses import dataclass
from types import ModuleType

import numpy as np

from relion_mc.device.runtime import Array
from relion_mc.simulate.noise import poisson, white
from relion_mc.simulate.workloads import Workload

PIXEL_UNEVENNESS = 0.02
LINE_UNEVENNESS = 0.01
SHADING = 0.03
# The range of a hot pixel's extra counts in a movie, in standard deviations of the movie's sum.
HOT_EXCESS = (12.0, 40.0)


@dataclass(frozen=True, eq=False)
class Detector:
    """One camera. Images are (y, x) float32, on the device that simulates.

    Attributes:
        sensitivity: Counts for each electron.
        true_gain: The multiplier that undoes it.
        gain: The multiplier as it was measured, with errors.
        hot_pixels: Flat indices of the hot pixels.
        hot_rates: Their extra counts in a frame.
        bad_pixels: Flat indices of the hot and the dead pixels.
    """

    sensitivity: Array
    true_gain: Array
    gain: Array
    hot_pixels: np.ndarray
    hot_rates: np.ndarray
    bad_pixels: np.ndarray

    def expose(self, electrons: Array, key: tuple[int, ...], xp: ModuleType) -> Array:
        """The uint16 counts of one frame, for the electrons expected at each pixel."""
        counts = poisson(xp.maximum(electrons * self.sensitivity, np.float32(0)), key, xp)
        if len(self.hot_pixels):
            extra = np.random.default_rng(key).poisson(self.hot_rates).astype(np.uint16)
            counts.reshape(-1)[xp.asarray(self.hot_pixels)] += xp.asarray(extra)
        return counts


def build_detector(workload: Workload, xp: ModuleType) -> Detector:
    """The camera of a workload. All movies of one size share it."""
    shape = height, width = workload.frame_shape
    rng = np.random.default_rng(shape)
    rows, columns = _profile(height, rng)[:, None], _profile(width, rng)[None, :]
    pixels = white(shape, (*shape, 0), xp) * np.float32(PIXEL_UNEVENNESS) + np.float32(1)
    sensitivity = xp.asarray(rows) * xp.asarray(columns) * pixels
    true_gain = xp.reciprocal(sensitivity)
    gain = true_gain * (white(shape, (*shape, 1), xp) * np.float32(workload.gain_error) + np.float32(1))

    hot_count = round(workload.hot_pixels_per_million * height * width / 1e6)
    hot = np.unique(rng.integers(0, height * width, hot_count))
    hot_rates = rng.uniform(*HOT_EXCESS, len(hot)) * np.sqrt(workload.counts_per_pixel / workload.frames)
    dead = np.zeros(shape, bool)
    dead[rng.integers(0, height, workload.dead_lines), :] = True
    dead[:, rng.integers(0, width, workload.dead_lines)] = True
    if workload.dead_lines:
        sensitivity *= xp.asarray((~dead).astype(np.float32))
    return Detector(sensitivity, true_gain, gain, hot, hot_rates, np.union1d(hot, np.flatnonzero(dead)))


def _profile(side: int, rng: np.random.Generator) -> np.ndarray:
    """The sensitivity of each line along one axis."""
    shading = SHADING * np.cos(np.linspace(0, 5, side) + rng.uniform(0, 2 * np.pi))
    return (1 + shading + rng.normal(0, LINE_UNEVENNESS, side)).astype(np.float32)
