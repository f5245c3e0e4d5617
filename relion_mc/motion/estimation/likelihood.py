"""The likelihood of a movie's shifts, with its gradient and curvature.

Each Fourier coefficient of a tile is, in frame t, a_t * specimen * phase(shift_t) + pattern + noise.
With a Gaussian specimen, the log likelihood of the shifts is a weighted sum of the products of all pairs
of aligned frames. The expected share of the detector's fixed pattern is taken off those products.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from relion_mc.device.backend import Backend
from relion_mc.device.runtime import Array
from relion_mc.motion.dose import fading
from relion_mc.motion.estimation.signal import LOWEST_RING, Rings, Signal, typical
from relion_mc.motion.estimation.tiles import Tiles
from relion_mc.motion.geometry import Tiling
from relion_mc.motion.settings import Settings

# Specimens differ from the damage model, so no frame is written off entirely.
LEAST_FADING = 0.05
# Power this many standard deviations above its ring's (ice crystals, straight edges) is distrusted.
OUTLIER_DEVIATIONS = 4.0
LEAST_CURVATURE_RATIO = 0.5


@dataclass(frozen=True, eq=False)
class Alignment:
    """The frames summed under one set of shifts.

    Attributes:
        shifts_px: (xy, frame, tile or 1).
        shifts: The same in tile units, on the device.
        sums: The aligned sums, on the device.
        products: (tile, ring) trusted products of all pairs of frames.
    """

    shifts_px: np.ndarray
    shifts: Array
    sums: Array
    products: np.ndarray


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The log likelihood near an alignment.

    It is the sum, over tiles and axes, of pull.u - strength * u.curvature.u / 2 for a track u.

    Attributes:
        pull: (xy, frame, tile).
        curvature: (frame, frame), per square pixel.
        strength: (tile,).
    """

    pull: np.ndarray
    curvature: np.ndarray
    strength: np.ndarray


@lru_cache(maxsize=8)
def _fading(frames: int, tiling: Tiling, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """The signal's expected amplitude by (frame, ring), and by (frame, coefficient)."""
    radius = np.arange(len(tiling.band.ring_starts) - 1)
    amplitude = fading(frames, radius / (tiling.extent_px[0] * settings.pixel_size_angstrom), settings)
    by_ring = np.maximum(amplitude, LEAST_FADING) * (radius >= LOWEST_RING)
    return by_ring, by_ring.astype(np.float32).take(tiling.band.ring, axis=1)


class Likelihood:
    def __init__(self, backend: Backend, tiles: Tiles, settings: Settings) -> None:
        self._backend, self._tiles = backend, tiles
        self._last: tuple[np.ndarray, Alignment] | None = None
        band = self._band = tiles.tiling.band
        sizes = np.diff(band.ring_starts)
        level = typical(backend.ring_sums(tiles.power, band)) / np.maximum(sizes, 1)
        limit = level * (1 + OUTLIER_DEVIATIONS / np.sqrt(tiles.frame_count))
        self.trust = backend.trust(tiles.power, np.where(limit > 0, limit, np.inf).take(band.ring))
        counts = backend.ring_sums(self.trust, band)
        power = backend.ring_sums(tiles.power, band, self.trust) - tiles.pattern * counts

        by_ring, by_coefficient = _fading(tiles.frame_count, tiles.tiling, settings)
        self.rings, self._fading = (
            Rings(counts, power, by_ring, tiles.pattern),
            backend.upload(by_coefficient),
        )
        self._squared_radians_per_px = (2 * np.pi / tiles.tiling.extent_px[0] * np.arange(len(sizes))) ** 2

    def align(self, shifts_px: np.ndarray) -> Alignment:
        """Sum the frames under (frame, tile or 1, xy) shifts."""
        if self._last and self._last[0] is shifts_px:
            return self._last[1]
        self._last = None
        tiles, shifts = self._tiles, self._backend.upload(self._tiles.in_tile_units(shifts_px))
        sums, products = self._backend.aligned_sums(
            tiles.spectra, self._band, shifts, self._fading, tiles.pattern
        )
        by_axis = np.ascontiguousarray(shifts_px.transpose(2, 0, 1))
        self._last = (
            shifts_px,
            Alignment(by_axis, shifts, sums, self._backend.ring_sums(products, self._band, self.trust)),
        )
        return self._last[1]

    def quadratic(self, alignment: Alignment, signal: Signal) -> Quadratic:
        tiles, side_px = self._tiles, self._tiles.tiling.extent_px[0]
        derivatives = self._backend.shift_derivatives(
            tiles.spectra, self._band, alignment.shifts, self._fading, tiles.pattern, alignment.sums,
            signal.weight.astype(np.float32).take(self._band.ring), self.trust,
        )  # fmt: skip
        derivatives = np.ascontiguousarray(derivatives.transpose(2, 0, 1))
        observed = derivatives[2] @ signal.tile_weight / (signal.tile_strength.sum() * side_px**2)
        curvature = self._curvature(signal, observed)
        gradient = derivatives[:2] * (signal.tile_weight / side_px)
        pull = gradient + curvature @ alignment.shifts_px * signal.tile_strength
        return Quadratic(pull, curvature, signal.tile_strength)

    def window_bias(self, signal: Signal, shifts_px: np.ndarray) -> tuple[float, float]:
        """The share of the curvature that the windows' edges make, and the RMS pixels by which they lag.

        The windows hold (frame, tile, xy) shifts back by that share of the lag.
        """
        tiling = self._tiles.tiling
        taper, side = tiling.band.tapers[1], tiling.band.tile_shape[1]
        edges = np.pi**2 / (4 * taper * (side - taper) * tiling.binning**2)
        per_ring = self.rings.counts.sum(axis=0) * signal.weight * signal.shared * self.rings.pairs
        texture = per_ring @ self._squared_radians_per_px / 2
        lag = shifts_px - self._tiles.followed_px
        lag -= lag.mean(axis=0)
        share = min(edges * per_ring.sum() / texture, 1.0) if texture > 0 else 0.0
        return share, float(np.sqrt(2 * np.vdot(lag, lag) / lag.size))

    def _curvature(self, signal: Signal, observed: np.ndarray) -> np.ndarray:
        """The expected curvature of a typical tile, rescaled to the (frame,) diagonal that was observed."""
        counts = signal.tile_strength @ self.rings.counts / signal.tile_strength.sum()
        per_ring = counts * signal.weight * signal.shared * self._squared_radians_per_px
        exposure = self.rings.fading**2
        coupling = (exposure * per_ring) @ exposure.T
        np.fill_diagonal(coupling, 0)
        expected = coupling.sum(axis=1)
        if not expected.all():
            return np.zeros_like(coupling)
        ratio = np.maximum(observed / expected, LEAST_CURVATURE_RATIO)
        coupling *= ratio[:, None] * (ratio * (-expected.sum() / (ratio @ expected)))
        np.fill_diagonal(coupling, -coupling.sum(axis=1))
        return coupling
