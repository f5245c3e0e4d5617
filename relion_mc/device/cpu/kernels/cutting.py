"""The CPU's version of gpu/kernels/cutting.cu. A tile stays in the cache from pixels to band."""

import numpy as np

from relion_mc.compiler import compiled, inlined
from relion_mc.device.cpu.kernels.fourier import (
    ROWS_AT_ONCE,
    Plan,
    scratch,
    transform_columns,
    transform_rows,
)
from relion_mc.device.cpu.kernels.tiles import fill_phases
from relion_mc.device.cpu.kernels.vectors import LANES


@inlined
def _window(origin: float, size: int, taper: int, scale: float) -> np.ndarray:
    window = np.empty(size, np.float32)
    for index in range(size):
        position = index - (origin - int(origin))
        from_edge = max(min(position, size - 1 - position), 0.0)
        window[index] = scale * ((1 - np.cos(np.pi * from_edge / taper)) / 2 if from_edge < taper else 1.0)
    return window


@inlined
def _cut_rows(
    frame: np.ndarray, gain: np.ndarray, binning: int, top: int, left: int, along_y: np.ndarray,
    along_x: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    line = np.empty(len(along_x) * binning, np.float32)
    for y in range(len(out)):
        row, factor = out[y], along_y[y]
        if binning == 1:
            values, gains = frame[top + y, left:], gain[top + y, left:]
            for x in range(len(row)):
                row[x] = np.float32(values[x]) * gains[x] * factor * along_x[x]
            continue
        line[:] = 0
        for source in range((top + y) * binning, (top + y + 1) * binning):
            values, gains = frame[source, left * binning :], gain[source, left * binning :]
            for x in range(len(line)):
                line[x] += np.float32(values[x]) * gains[x]
        row[:] = 0
        for across in range(binning):
            for x in range(len(row)):
                row[x] += line[np.uint64(x * binning + across)] * factor * along_x[x]


@inlined
def _keep_band(
    transform: np.ndarray, columns: int, origin: np.ndarray, row_starts: np.ndarray,
    window_spectra: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    rows, reach = len(transform), len(row_starts) // 2 - 1
    left, top = int(origin[0]), int(origin[1])
    slide_x, slide_y = (origin[0] - left) / columns, (origin[1] - top) / rows
    along_x, vertical = np.empty_like(transform[0]), np.empty_like(transform[0])
    fill_phases(row_starts, left / columns, top / rows, out)
    for x in range(len(vertical)):
        along_x[x] = window_spectra[rows + x] * np.exp(-2j * np.pi * x * slide_x)
        vertical[x] = transform[0, x] - transform[0, 0] * along_x[x]
    for row in range(2 * reach + 1):
        y = (row - reach) % rows
        line, first, total = transform[y], np.uint64(row_starts[row]), transform[y, 0]
        along_y = np.complex64(window_spectra[y] * np.exp(-2j * np.pi * (row - reach) * slide_y))
        for i in range(row_starts[row + 1] - row_starts[row]):
            value, k = line[i + 1] - vertical[i + 1] * along_y - total * along_x[i + 1], first + np.uint64(i)
            cosine, sine = out[0, k], out[1, k]
            out[0, k], out[1, k] = (
                value.real * cosine - value.imag * sine,
                value.real * sine + value.imag * cosine,
            )


@compiled
def tile_spectra(
    start: int, stop: int, frames: np.ndarray, gain: np.ndarray, binning: int, origins: np.ndarray,
    tapers: tuple[int, int], scale: float, down: Plan, across: Plan, reach_x: int, row_starts: np.ndarray,
    window_spectra: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """The slice counts cuts, tile by tile, so that the frames of one find its gain in the cache."""
    rows, columns, strips = len(down.roots), len(across.roots), reach_x // LANES + 1
    points, cut = scratch(columns), np.empty((ROWS_AT_ONCE, columns), np.float32)
    transform = np.empty((rows, min(strips * LANES, columns // 2 + 1)), np.complex64)
    for index in range(start, stop):
        tile, t = divmod(index, len(frames))
        exact_x, exact_y = origins[t, tile, 0], origins[t, tile, 1]
        if exact_x < 0:
            out[t, tile] = 0
            continue
        along_y, along_x = _window(exact_y, rows, tapers[0], 1.0), _window(exact_x, columns, tapers[1], scale)
        for top in range(0, rows, ROWS_AT_ONCE):
            part = cut[: rows - top]
            _cut_rows(
                frames[t], gain, binning, int(exact_y) + top, int(exact_x), along_y[top:], along_x, part
            )
            transform_rows(part, across, points, transform[top : top + ROWS_AT_ONCE])
        transform_columns(np.int64(0), strips, transform, down, np.bool_(False))
        _keep_band(transform, columns, origins[t, tile], row_starts, window_spectra, out[t, tile])
