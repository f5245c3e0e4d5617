"""The summed amplitudes of `ImageOperations` on the GPU: by kernels/spectrum.cu, or else by cuFFT."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from relion_mc.device.gpu.base import PIXEL_DEFINES, THREADS, blocks
from relion_mc.device.gpu.pixel_operations import GpuPixelOperations
from relion_mc.device.runtime import Array

LARGEST_RADIX = 20  # As in kernels/fourier.cuh.
LARGEST_PRIME = 127
# A line must fit 48 KiB of shared memory, and the pass of its large prime one round of a block's threads.
LONGEST_LINE = 5760
CENTRING_BLOCK = (32, 8)


def _prime_factors(number: int) -> list[int]:
    if number == 1:
        return []
    least = next(factor for factor in range(2, number + 1) if number % factor == 0)
    return [least, *_prime_factors(number // least)]


@dataclass(frozen=True, eq=False)
class LinePlan:
    """How the kernels transform lines of one length.

    Attributes:
        length: Points in a line.
        prime: The length's prime factor above LARGEST_RADIX, or 1.
        share: Pairs of outputs that a thread makes in that factor's pass.
        roots: (j - 1, k) complex64 table of that pass.
    """

    length: int
    prime: int
    share: int
    roots: np.ndarray

    def defines(self, axis: str) -> tuple[str, ...]:
        return f"{axis}={self.length}", f"{axis}_PRIME={self.prime}", f"{axis}_SHARE={self.share}"


def _plan_line(length: int) -> LinePlan | None:
    large = [factor for factor in _prime_factors(length) if factor > LARGEST_RADIX]
    prime = math.prod(large)
    if length > LONGEST_LINE or prime > LARGEST_PRIME:
        return None
    if not large:
        return LinePlan(length, 1, 2, np.ones(2, np.complex64))
    outputs, most_shares = prime // 2 + 1, THREADS // (length // prime)
    share = 2 * math.ceil(outputs / most_shares / 2)
    cycles = np.outer(np.arange(1, outputs), np.arange(share * math.ceil(outputs / share))) / prime
    return LinePlan(length, prime, share, np.exp(-2j * np.pi * cycles).astype(np.complex64))


@lru_cache(maxsize=16)
def plan_lines(shape: tuple[int, int]) -> tuple[LinePlan, LinePlan] | None:
    """Plans along y and x; None where a side is beyond the kernels."""
    along_y, along_x = map(_plan_line, shape)
    return (along_y, along_x) if along_y and along_x else None


class GpuSpectrumOperations(GpuPixelOperations):
    def summed_amplitudes(self, groups: Iterable[Array], gain: Array, shape: tuple[int, int]) -> Array:
        rows, half = shape[0], shape[1] // 2 + 1
        if plans := plan_lines(gain.shape):
            total, steps = self.zeros((half, rows)), (1, rows)
            self._add_by_kernels(groups, gain, *plans, total)
        else:
            total, steps = self.zeros((rows, half)), (half, 1)
            self._add_by_cufft(groups, gain, total)
        out = self.empty(shape)
        grid = blocks(shape[1], CENTRING_BLOCK[0]), blocks(rows, CENTRING_BLOCK[1])
        self._launch("images", "centre_amplitudes", grid, CENTRING_BLOCK, total, *steps, *shape, out)
        return out

    def _add_by_kernels(
        self, groups: Iterable[Array], gain: Array, along_y: LinePlan, along_x: LinePlan, total: Array
    ) -> None:
        """`total` is (kx, ky)."""
        halfway = self.empty((blocks(along_y.length, 2), along_x.length // 2 + 1, 4))
        sizes = along_y.defines("ROWS") + along_x.defines("COLUMNS")
        for group in groups:
            defines = PIXEL_DEFINES[group.dtype] + sizes
            self._launch(
                "spectrum", "transform_summed_rows", len(halfway), THREADS,
                group, len(group), gain, self._table(along_x, "roots"), halfway, defines=defines,
            )  # fmt: skip
            self._launch(
                "spectrum", "add_column_amplitudes", len(total), THREADS,
                halfway, self._table(along_y, "roots"), total.shape[1], 1 / gain.size, total, defines=defines,
            )  # fmt: skip

    def _add_by_cufft(self, groups: Iterable[Array], gain: Array, total: Array) -> None:
        """`total` is (ky, kx)."""
        image, (rows, half) = self.empty(gain.shape), total.shape
        for group in groups:
            self.sum_frames(group, image, gain=gain)
            self._launch(
                "images", "add_amplitudes", (blocks(half), rows), THREADS,
                self.runtime.rfft2(image), len(image), image.shape[1] // 2 + 1, half, 1 / gain.size, total,
            )  # fmt: skip
