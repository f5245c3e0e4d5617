"""The CPU's version of gpu/kernels/extraction.cu. A box stays in the cache from pixels to sum."""

import numpy as np

from relion_mc.compiler import compiled, inlined
from relion_mc.device.cpu.kernels.fourier import (
    ROWS_AT_ONCE,
    Plan,
    scratch,
    transform_columns,
    transform_rows,
)
from relion_mc.device.cpu.kernels.vectors import LANES
from relion_mc.device.resampling import PHASES, TAPS


@inlined
def _cut_rows(frame: np.ndarray, gain: np.ndarray, top: int, left: int, out: np.ndarray) -> None:
    (height, width), side = frame.shape, out.shape[1]
    first = min(max(-left, 0), side)
    stop = max(min(width - left, side), first)
    for y in range(len(out)):
        source = min(max(top + y, 0), height - 1)
        values, gains, row = frame[source, left + first :], gain[source, left + first :], out[y, first:stop]
        for x in range(len(row)):
            row[x] = np.float32(values[x]) * gains[x]
        for x in range(first):
            out[y, x] = np.float32(frame[source, 0]) * gain[source, 0]
        for x in range(stop, side):
            out[y, x] = np.float32(frame[source, width - 1]) * gain[source, width - 1]


@inlined
def _add_box(transform: np.ndarray, slide: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
    kept, half = total.shape
    along_x, step, phase = np.empty(half, np.complex64), np.exp(2j * np.pi * slide[0]), 1 + 0j
    for x in range(half):
        along_x[x] = phase
        phase *= step
    step, phase = np.exp(2j * np.pi * slide[1]), np.exp(-1j * np.pi * slide[1] * kept)
    for ky in range(-kept // 2, kept // 2):
        line, weight, row, along_y = transform[ky], weights[abs(ky)], total[ky], np.complex64(phase)
        for x in range(half):
            value = line[x] * (along_x[x] * along_y)
            row[x] += np.complex64(complex(weight[x] * value.real, weight[x] * value.imag))
        phase *= step


@compiled
def add_particles(
    start: int, stop: int, frames: np.ndarray, gain: np.ndarray, corners: np.ndarray, slides: np.ndarray,
    lines: Plan, weights: np.ndarray, sums: np.ndarray,
) -> None:  # fmt: skip
    """The slice counts particles. `weights` is (frame, |ky|, kx)."""
    side, strips = len(lines.roots), -(-sums.shape[2] // LANES)
    points, cut = scratch(side), np.empty((ROWS_AT_ONCE, side), np.float32)
    transform = np.empty((side, min(strips * LANES, side // 2 + 1)), np.complex64)
    for particle in range(start, stop):
        for t in range(len(frames)):
            for top in range(0, side, ROWS_AT_ONCE):
                part = cut[: side - top]
                _cut_rows(
                    frames[t], gain, corners[t, particle, 1] + top, np.int64(corners[t, particle, 0]), part
                )
                transform_rows(part, lines, points, transform[top : top + ROWS_AT_ONCE])
            transform_columns(np.int64(0), strips, transform, lines, np.bool_(False))
            _add_box(transform, slides[t, particle], weights[t], sums[particle])


@compiled
def stretch_box(box: np.ndarray, matrix: np.ndarray, taps: np.ndarray) -> np.ndarray:
    side, middle, out = len(box), len(box) // 2, np.empty_like(box)
    wrapped = (np.arange(3 * side + TAPS) - (TAPS // 2 - 1)) % side
    for y in range(-middle, middle):
        for x in range(-middle, middle):
            across = round((matrix[0, 0] * x + matrix[0, 1] * y + middle + side) * PHASES)
            down = round((matrix[1, 0] * x + matrix[1, 1] * y + middle + side) * PHASES)
            total = np.float32(0)
            for j in range(TAPS):
                row, line = box[wrapped[down // PHASES + j]], np.float32(0)
                for i in range(TAPS):
                    line += taps[across % PHASES, i] * row[wrapped[across // PHASES + i]]
                total += taps[down % PHASES, j] * line
            out[y + middle, x + middle] = total
    return out
