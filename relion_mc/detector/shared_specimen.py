"""Telling a specimen that movies share from the detector's pattern: only the specimen moves."""

import numpy as np

from relion_mc.detector.common_power import DETECT_SIGMAS, Halves, tile_grid
from relion_mc.detector.sums import MovieSums
from relion_mc.formats.source import for_each

NOISE_SAMPLE_PIXELS = 1 << 14
# Motion is looked for in the rings that start below this part of the Nyquist frequency.
MOVING_BAND = 0.5
# A common image counts as moving if its phases turn by more than this between the halves of a movie.
LEAST_TURN_RADIANS = 0.04


class Change:
    """How a movie's windows change from its early frames to its late ones.

    The two are scaled to one level before they are subtracted, so that a gain's error cancels.

    Attributes:
        level: Mean of the sum of all frames.
    """

    def __init__(self, sums: MovieSums) -> None:
        early, late = float(sums.early.mean()), float(sums.late.mean())
        self.level = early + late
        early_weight, late_weight = (late / self.level, early / self.level) if self.level > 0 else (0, 0)
        self._windows = sums.early * np.float32(early_weight) - sums.late * np.float32(late_weight)

    def noise(self) -> np.ndarray:
        """A sample of the movie's own noise, as a vector of unit length."""
        pairs = self._windows.reshape(-1, 2)[:: max(self._windows.size // 2 // NOISE_SAMPLE_PIXELS, 1)]
        noise = (pairs[:, 0] - pairs[:, 1]).astype(float)
        return noise / max(float(np.linalg.norm(noise)), 1e-30)

    def moves_along(self, gradients: np.ndarray, ring_starts: np.ndarray) -> np.ndarray:
        """(2, xy, ring): the products with (xy, window, coefficient) gradients, and their variances."""
        spectra = tile_grid(self._windows.shape[-1]).spectra(self._windows)[:, : gradients.shape[-1]]
        terms = (spectra * gradients.conj()).real
        totals = np.stack([terms.sum(axis=1, dtype=float), np.square(terms).sum(axis=1, dtype=float)])
        return np.add.reduceat(totals, ring_starts, axis=2)


def common_part_moves(changes: tuple[list[Change], list[Change]], windows: Halves, threads: int) -> bool:
    """Whether, within the movies of each half, the image that the other half shows is seen to move."""
    side = windows.sums[0].shape[-1]
    grid = tile_grid(side)
    radius = np.maximum(np.hypot(*grid.frequency.T), 1)
    rings = np.count_nonzero(np.minimum.reduceat(radius, grid.ring_starts) < MOVING_BAND * side / 2)
    starts, stop = grid.ring_starts[:rings], grid.ring_starts[rings]
    first, second = (grid.spectra(windows.sums[half])[:, :stop] / windows.levels[half] for half in range(2))
    directions = 1j * (grid.frequency.T / radius)[:, None, :stop]
    gradients = (directions * second, directions * first)
    movies = [(change, gradients[half]) for half in range(2) for change in changes[half]]

    def measure(index: int) -> np.ndarray:
        change, others = movies[index]
        return change.moves_along(others, starts)

    products, variances = np.stack(for_each(measure, len(movies), threads), axis=1)
    # The taper ties neighbouring terms together, which at most doubles the variance of their sum.
    chi_square = (np.square(products) / np.maximum(2 * variances, 1e-300)).sum(axis=(0, 1))
    degrees = 2 * len(movies)
    is_certain = chi_square > degrees + DETECT_SIGMAS * np.sqrt(2 * degrees)

    common = np.add.reduceat((first * second.conj()).real.sum(axis=0, dtype=float), starts)
    per_radian = np.square(common / 4) * sum(change.level**2 for change, _ in movies)
    is_large = (np.square(products) - variances).sum(axis=(0, 1)) > LEAST_TURN_RADIANS**2 * per_radian
    return bool((is_certain & is_large).any())
