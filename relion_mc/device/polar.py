"""The pixels of a half spectrum by frequency and azimuth, shared by both devices.

A half spectrum of side N is (N, N / 2 + 1), with zero frequency at row N / 2 and column 0.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np


@dataclass(frozen=True, eq=False)
class HalfPlane:
    """Flat arrays over the pixels of a half spectrum.

    Attributes:
        radius_squared: In pixels.
        azimuth: From +x towards +y, from -pi/2 to pi/2.
        off_axes: False on the axes, where the edges of an image and the detector's lines put their power.
    """

    radius_squared: np.ndarray
    azimuth: np.ndarray
    off_axes: np.ndarray


@lru_cache(maxsize=4)
def half_plane(size: int) -> HalfPlane:
    row, kx = np.indices((size, size // 2 + 1), np.float32).reshape(2, -1)
    ky = row - size // 2
    return HalfPlane(kx * kx + ky * ky, np.arctan2(ky, kx), (kx != 0) & (ky != 0))


@dataclass(frozen=True, eq=False)
class PolarCells:
    """A half spectrum inside Nyquist, cut into rings of equal area and into sectors.

    Attributes:
        size: Side of the spectrum.
        shape: (ring, sector).
        pixels: int32 flat indices of the pixels, cell by cell.
        starts: int32 place in `pixels` where each cell starts, and where the last one ends.
        radius_squared: (ring, sector) mean over each cell's pixels, or its middle if it has none.
    """

    size: int
    shape: tuple[int, int]
    pixels: np.ndarray
    starts: np.ndarray
    radius_squared: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.starts).reshape(self.shape)


def sector_of(azimuth: np.ndarray, sectors: int) -> np.ndarray:
    return np.minimum(((azimuth / math.pi + 0.5) * sectors).astype(np.intp), sectors - 1)


def sector_directions(sectors: int) -> np.ndarray:
    """(sector, 2) cosine and sine of twice each sector's azimuth."""
    azimuth = ((np.arange(sectors) + 0.5) / sectors - 0.5) * math.pi
    return np.column_stack([np.cos(2 * azimuth), np.sin(2 * azimuth)])


@lru_cache(maxsize=4)
def polar_cells(size: int, rings: int, sectors: int) -> PolarCells:
    plane, ring_area = half_plane(size), (size // 2) ** 2 / rings
    ring = (plane.radius_squared / ring_area).astype(np.intp)
    pixels = np.flatnonzero(plane.off_axes & (ring < rings))
    cell = ring[pixels] * sectors + sector_of(plane.azimuth[pixels], sectors)
    counts = np.bincount(cell, minlength=rings * sectors)
    totals = np.bincount(cell, plane.radius_squared[pixels], rings * sectors)
    middles = np.repeat((np.arange(rings) + 0.5) * ring_area, sectors)
    return PolarCells(
        size,
        (rings, sectors),
        pixels[np.argsort(cell, kind="stable")].astype(np.int32),
        np.concatenate([[0], np.cumsum(counts)]).astype(np.int32),
        np.where(counts > 0, totals / np.maximum(counts, 1), middles)
        .reshape(rings, sectors)
        .astype(np.float32),
    )
