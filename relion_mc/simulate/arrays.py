"""Array operations that run alike under NumPy and CuPy. `xp` is one of those two modules."""

import importlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

Array = Any  # Of the module `xp`, with all its arithmetic.
T = TypeVar("T")

RADIAL_STEPS = 1 << 15
CORNER_CYCLES_PER_PX = 0.75


def to_host(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.get()


def scipy_module(xp: ModuleType, name: str) -> ModuleType:
    """`scipy.<name>`, or its twin for CuPy."""
    return importlib.import_module(f"scipy.{name}" if xp is np else f"cupyx.scipy.{name}")


def map_frames(function: Callable[[int], T], frames: int, xp: ModuleType, threads: int) -> Iterator[T]:
    """The function's result for each frame, in order. Only the CPU gains from threads."""
    if xp is not np or threads == 1:
        yield from map(function, range(frames))
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(function, range(frames))


class FourierGrid:
    """Real Fourier transforms of one size, and filters for them.

    Attributes:
        shape: (y, x) size of the transforms: the first quick one that holds the size asked for.
        frequency_per_angstrom: The frequencies at which `radial` takes a filter's values.
    """

    def __init__(self, shape: tuple[int, int], pixel_size_angstrom: float, xp: ModuleType) -> None:
        from scipy.fft import next_fast_len

        self._xp, self._fft = xp, scipy_module(xp, "fft")
        self.shape = tuple(2 * next_fast_len((side + 1) // 2, real=True) for side in shape)
        self._cycles = np.fft.fftfreq(self.shape[0])[:, None], np.fft.rfftfreq(self.shape[1])[None, :]
        step = CORNER_CYCLES_PER_PX / RADIAL_STEPS
        self.frequency_per_angstrom = (np.arange(RADIAL_STEPS) + 0.5) * (step / pixel_size_angstrom)
        y, x = (xp.asarray(((cycles / step) ** 2).astype(np.float32)) for cycles in self._cycles)
        self._ring = xp.sqrt(y + x).astype(np.int32)

    def forward(self, image: Array) -> Array:
        """The transform of a float32 image, padded with zeros."""
        return self._fft.rfft2(image, s=self.shape)

    def inverse(self, spectrum: Array) -> Array:
        return self._fft.irfft2(spectrum, s=self.shape)

    def radial(self, values: np.ndarray) -> Array:
        return self._xp.asarray(values.astype(np.float32)).take(self._ring)

    def spline_prefilter(self, order: int) -> Array:
        """The filter that turns an image into the coefficients of its B-spline of order 3 or 5."""
        taps = {3: np.array([4, 2]) / 6, 5: np.array([66, 52, 2]) / 120}[order]
        y, x = (1 / (np.cos(2 * np.pi * c[..., None] * np.arange(len(taps))) @ taps) for c in self._cycles)
        return self._xp.asarray(y.astype(np.float32)) * self._xp.asarray(x.astype(np.float32))


def node_points_px(shape: tuple[int, int], nodes: int) -> np.ndarray:
    """A square grid of points from corner to corner of an image, row by row: (nodes * nodes, xy)."""
    x, y = np.meshgrid(np.linspace(0, shape[1] - 1, nodes), np.linspace(0, shape[0] - 1, nodes))
    return np.stack([x.ravel(), y.ravel()], axis=1)


class Warp:
    """Resamples images at smoothly displaced positions.

    Attributes:
        points_px: (point, xy) positions at which `sample` takes the displacement.
    """

    MAX_NODES = 65
    NODE_SPACING_PX = 48

    def __init__(self, shape: tuple[int, int], order: int, xp: ModuleType) -> None:
        self._xp, self._order, self._ndimage = xp, order, scipy_module(xp, "ndimage")
        self._nodes = min(self.MAX_NODES, max(shape) // self.NODE_SPACING_PX + 2)
        self.points_px = node_points_px(shape, self._nodes)
        self._columns = self._spans(shape[1])
        self._rows = [xp.asarray(part) for part in self._spans(shape[0])]

    def _spans(self, side: int) -> tuple[np.ndarray, np.ndarray]:
        """The node before each pixel along an axis, and the fraction of the way to the next one."""
        position = np.linspace(0, self._nodes - 1, side)
        node = np.minimum(position.astype(np.int32), self._nodes - 2)
        return node, (position - node).astype(np.float32)

    def sample(self, coefficients: Array, displacement_px: np.ndarray) -> Array:
        """The B-spline's value at each pixel plus its displacement; 0 outside the coefficients."""
        nodes = (self.points_px + displacement_px).T[::-1].reshape(2, self._nodes, self._nodes)
        node, fraction = self._columns
        lines = nodes[:, :, node] + np.diff(nodes, axis=2)[:, :, node] * fraction
        start, slope = (
            self._xp.asarray(np.ascontiguousarray(a, np.float32)) for a in (lines, np.diff(lines, axis=1))
        )
        node, fraction = self._rows
        positions = slope.take(node, axis=1)
        positions *= fraction[:, None]
        positions += start.take(node, axis=1)
        return self._ndimage.map_coordinates(coefficients, positions, order=self._order, prefilter=False)
