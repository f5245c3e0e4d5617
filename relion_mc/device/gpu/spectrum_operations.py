"""The summed amplitudes of `ImageOperations` on the GPU: by kernels/spectrum.cu, or else by cuFFT."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from relion_mc.device.gpu.base import PIXEL_DEFINES, THREADS, blocks
from relion_mc.device.gpu.pixel_operations import GpuPixelOperations
from relion_mc.device.runtime import Array

LARGEST_RADIX = 20  # As in kernels/fourier.cuh.
LARGEST_PRIME = 127
LONGEST_LINE = 5760  # It must fit 48 KiB of shared memory.
# A line gets the smallest block whose threads can hold their parts in registers.
LINE_THREADS = (256, 384, 512)
POINTS_PER_THREAD, LARGEST_SHARE = 16, 10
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
        threads: Of the block that takes a line.
        share: Pairs of outputs that a thread makes in that factor's pass.
        powers: (threads,) int32 powers of a generator, modulo that factor.
        folds: 2 if a side makes two lines, for its even and its odd frequencies.
    """

    length: int
    prime: int
    threads: int
    share: int
    powers: np.ndarray
    folds: int = 1

    def defines(self, axis: str) -> tuple[str, ...]:
        sizes = dict(FOLDS=self.folds, THREADS=self.threads, PRIME=self.prime, SHARE=self.share)
        sizes["GENERATOR"] = int(self.powers[1])
        return f"{axis}={self.length * self.folds}", *(
            f"{axis}_{name}={size}" for name, size in sizes.items()
        )


def _generator(prime: int) -> int:
    """The least number whose powers, modulo the prime, take every value but 0."""
    orders = [(prime - 1) // factor for factor in _prime_factors(prime - 1)]
    return next(base for base in range(2, prime) if all(pow(base, order, prime) != 1 for order in orders))


def _plan_line(length: int) -> LinePlan | None:
    prime = math.prod(factor for factor in _prime_factors(length) if factor > LARGEST_RADIX)
    if length > LONGEST_LINE or prime > LARGEST_PRIME:
        return None
    roomy = [threads for threads in LINE_THREADS if length <= POINTS_PER_THREAD * threads]
    if prime == 1:
        return LinePlan(length, 1, roomy[0], 1, np.ones(2, np.int32))
    shares = {threads: math.ceil(prime // 2 / (threads // (length // prime))) for threads in roomy}
    threads, generator = (
        next(threads for threads in roomy if shares[threads] <= LARGEST_SHARE),
        _generator(prime),
    )
    powers = np.array([pow(generator, power, prime) for power in range(threads)], np.int32)
    return LinePlan(length, prime, threads, shares[threads], powers)


def _plan_side(side: int) -> LinePlan | None:
    if side <= LONGEST_LINE or side % 4:
        return _plan_line(side)
    half = _plan_line(side // 2)
    return half and replace(half, folds=2)


@lru_cache(maxsize=16)
def plan_lines(shape: tuple[int, int]) -> tuple[LinePlan, LinePlan] | None:
    """Plans along y and x; None where a side is beyond the kernels."""
    along_y, along_x = map(_plan_side, shape)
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
        pairs, (kept_x, kept_y) = blocks(len(gain), 2), total.shape
        halfway = self.empty((kept_x + 3, pairs, 4))  # It is filled in runs of up to four kx.
        sizes = along_y.defines("ROWS") + along_x.defines("COLUMNS")
        for group in groups:
            defines = (*PIXEL_DEFINES[group.dtype], f"FRAMES={len(group)}", *sizes)
            self._launch(
                "spectrum", "transform_summed_rows", pairs * along_x.folds, along_x.threads,
                group, gain, self._table(along_x, "powers"), kept_x, halfway, defines=defines,
            )  # fmt: skip
            self._launch(
                "spectrum", "add_column_amplitudes", kept_x * along_y.folds, along_y.threads,
                halfway, self._table(along_y, "powers"), kept_y, 1 / gain.size, total, defines=defines,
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
