"""The Fourier coefficients of a tile that alignment keeps, and how they are packed."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

TAPER_FRACTION = 1 / 16
MIN_TAPER_PX = 6


@dataclass(frozen=True, eq=False)
class Band:
    """The coefficients of a half-plane inside an ellipse, off both axes, packed row by row.

    Rows run from ky = -reach to reach, and each holds kx = 1, 2, ... The axes are left out because
    that is where a detector's lines and a tile's edges put their power.

    Attributes:
        tile_shape: (y, x) of the tile.
        cutoff: Radius, in cycles per tile pixel.
        kx: (coefficient,) int32 frequency in cycles per tile.
        ky: The same along y.
        row_starts: (2 * reach + 2,) int32 index of each row's first coefficient, then the total.
        ring: (coefficient,) int32 radius in cycles per tile width, rounded.
        by_ring: (coefficient,) int32 indices, sorted by ring.
        ring_starts: (ring + 1,) int32 position in `by_ring` of each ring's first index, then the total.
        tapers: Pixels over which the window rises, along (y, x).
        window_scale: The factor that gives the window a unit sum of squares.
        window_spectra: The window's FFT over its sum, along y and then along x, complex64.
    """

    tile_shape: tuple[int, int]
    cutoff: float
    kx: np.ndarray
    ky: np.ndarray
    row_starts: np.ndarray
    ring: np.ndarray
    by_ring: np.ndarray
    ring_starts: np.ndarray
    tapers: tuple[int, int]
    window_scale: float
    window_spectra: np.ndarray

    @property
    def size(self) -> int:
        return len(self.kx)

    @property
    def rings(self) -> int:
        return len(self.ring_starts) - 1

    @property
    def reach(self) -> int:
        return len(self.row_starts) // 2 - 1

    @property
    def reach_x(self) -> int:
        return int(self.kx.max())

    @property
    def frequency(self) -> np.ndarray:
        """(coefficient,) radius in cycles per tile pixel."""
        return np.hypot(self.kx / self.tile_shape[1], self.ky / self.tile_shape[0])


def taper_px(size: int) -> int:
    return min(max(round(size * TAPER_FRACTION), MIN_TAPER_PX), size // 2)


def _window(size: int) -> np.ndarray:
    """Zero at both ends, so that it can slide by a fraction of a pixel and stay inside the tile."""
    from_edge = np.minimum(np.arange(size), np.arange(size)[::-1])
    return np.sin(np.pi / 2 * np.minimum(from_edge / taper_px(size), 1)) ** 2


@lru_cache(maxsize=32)
def make_band(tile_shape: tuple[int, int], cutoff: float) -> Band:
    height, width = tile_shape
    reach = int(cutoff * height)
    rows = np.arange(-reach, reach + 1)
    lengths = (np.sqrt(np.maximum(cutoff**2 - (rows / height) ** 2, 0)) * width).astype(int)
    lengths[reach] = 0
    row_starts = np.concatenate([[0], np.cumsum(lengths)])
    ky = np.repeat(rows, lengths)
    kx = np.arange(len(ky)) - np.repeat(row_starts[:-1], lengths) + 1
    ring = np.rint(np.hypot(kx, ky * (width / height))).astype(np.int16)
    windows = [_window(height), _window(width)]
    return Band(
        tile_shape=tile_shape,
        cutoff=cutoff,
        kx=kx.astype(np.int32),
        ky=ky.astype(np.int32),
        row_starts=row_starts.astype(np.int32),
        ring=ring.astype(np.int32),
        by_ring=np.argsort(ring, kind="stable").astype(np.int32),
        ring_starts=np.concatenate([[0], np.cumsum(np.bincount(ring))]).astype(np.int32),
        tapers=(taper_px(height), taper_px(width)),
        window_scale=float(1 / np.linalg.norm(windows[0]) / np.linalg.norm(windows[1])),
        window_spectra=np.concatenate([np.fft.fft(w) / w.sum() for w in windows]).astype(np.complex64),
    )
