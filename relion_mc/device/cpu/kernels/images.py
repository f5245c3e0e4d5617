"""The CPU's version of gpu/kernels/images.cu and kernels/warp.cu."""

import numpy as np

from relion_mc.compiler import compiled
from relion_mc.device.resampling import CELL_ROWS, PHASES, TAPS

BLOCK_COLUMNS = 256
BLOCK_CELLS = 8
BEFORE = TAPS // 2 - 1


@compiled
def crop_spectrum(
    start: int, stop: int, spectrum: np.ndarray, source_columns: int, columns: int, ky: np.ndarray,
    radial: np.ndarray, add: bool, out: np.ndarray,
) -> None:  # fmt: skip
    """`ky` is the signed frequency of each row of `out`."""
    last = len(radial) - 1
    for row in range(start, stop):
        line, y = spectrum[ky[row]], np.float32(ky[row] / len(spectrum))
        for kx in range(out.shape[1]):
            value, x = line[kx], np.float32(kx) / np.float32(source_columns)
            if kx == 0 or 2 * kx == columns:
                value = (value + np.conj(spectrum[ky[-row], kx])) * np.float32(0.5)
            position = np.sqrt(np.float32(2) * (x * x + y * y)) * np.float32(last)
            below = min(int(position), last - 1)
            value *= radial[below] + (position - np.float32(below)) * (radial[below + 1] - radial[below])
            out[row, kx] = out[row, kx] + value if add else value


@compiled
def add_amplitudes(
    start: int, stop: int, spectrum: np.ndarray, ky: np.ndarray, scale: np.float32, out: np.ndarray
) -> None:
    for row in range(start, stop):
        line = spectrum[ky[row]]
        for kx in range(out.shape[1]):
            out[row, kx] += np.sqrt((scale * line[kx].real) ** 2 + (scale * line[kx].imag) ** 2)


@compiled
def measure_rows(rows: np.ndarray, out: np.ndarray) -> None:
    """Each row's minimum, maximum, sum and sum of squares."""
    for y in range(len(rows)):
        low = high = rows[y, 0]
        total = squares = 0.0
        for x in range(rows.shape[1]):
            low, high = min(low, rows[y, x]), max(high, rows[y, x])
        for x in range(rows.shape[1]):
            total += np.float64(rows[y, x])
            squares += np.float64(rows[y, x]) ** 2
        out[y, 0], out[y, 1], out[y, 2], out[y, 3] = low, high, total, squares


@compiled
def _mirrored(index: int, size: int) -> int:
    index %= 2 * size
    return index if index < size else 2 * size - 1 - index


@compiled
def _spline_weights(position: float, size: int, nodes: int, weights: np.ndarray) -> int:
    scaled = min(max(position * (nodes - 3) / size, 0.0), nodes - 3.0)
    first = min(int(scaled), nodes - 4)
    f = scaled - first
    g = 1 - f
    weights[0], weights[3] = g**3 / 6, f**3 / 6
    weights[1], weights[2] = (4 - 6 * f * f + 3 * f**3) / 6, (4 - 6 * g * g + 3 * g**3) / 6
    return first


@compiled
def _source_steps(
    whole: np.ndarray, nodes: np.ndarray, along_y: np.ndarray, basis_x: np.ndarray, out: np.ndarray
) -> None:
    """Source minus output position along one cell of rows, in steps of 1 / PHASES pixels: (xy, column)."""
    for axis in range(2):
        shift = np.full(out.shape[1], whole[axis], np.float32)
        for node in range(len(basis_x)):
            value = np.float32(0)
            for j in range(4):
                value += along_y[j] * nodes[j, node, axis]
            for x in range(len(shift)):
                shift[x] += value * basis_x[node, x]
        for x in range(len(shift)):
            out[axis, x] = np.rint(-shift[x] * np.float32(PHASES))


@compiled
def _stage_pixels(frame: np.ndarray, gain: np.ndarray, top: int, left: int, stage: np.ndarray) -> None:
    height, width = frame.shape
    for row in range(len(stage)):
        y, line = _mirrored(top + row, height), stage[row]
        if left >= 0 and left + len(line) <= width:
            values, factors = frame[y, left:], gain[y, left:]
            for x in range(len(line)):
                line[x] = np.float32(values[x]) * factors[x]
        else:
            for x in range(len(line)):
                source = left + x if 0 <= left + x < width else _mirrored(left + x, width)
                line[x] = np.float32(frame[y, source]) * gain[y, source]


@compiled
def _filter(
    source: np.ndarray,
    at: int,
    stride: int,
    taps: np.ndarray,
    first: int,
    count: int,
    out: np.ndarray,
    to: int,
) -> None:
    """out[to + x] = sum over i of taps[i, first + x] * source[at + x + i * stride], for x below count."""
    for step in range(count):
        x, total = np.uint64(step), np.float32(0)
        for i in range(TAPS):
            total += taps[i, np.uint64(first) + x] * source[np.uint64(at + i * stride) + x]
        out[np.uint64(to) + x] = total


@compiled
def _resample_cell(
    stage: np.ndarray, top: int, left: int, steps: np.ndarray, table: np.ndarray, taps: np.ndarray,
    filtered: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """Fill the flat (CELL_ROWS, BLOCK_COLUMNS) `out`, in runs of columns that share a whole-pixel shift."""
    count, stride, source = steps.shape[1], stage.shape[1], stage.ravel()
    for axis in range(2):
        for x in range(count):
            phase = np.uint64(steps[axis, x] & (PHASES - 1))
            for i in range(TAPS):
                taps[axis, i, x] = table[phase, i]
    taps_x, taps_y, first = taps[0], taps[1], 0
    while first < count:
        across, down, last = steps[0, first] // PHASES, steps[1, first] // PHASES, first + 1
        while last < count and steps[0, last] // PHASES == across and steps[1, last] // PHASES == down:
            last += 1
        for row in range(CELL_ROWS + TAPS - 1):
            at = (top + down + row) * stride + left + across + first
            _filter(source, at, 1, taps_x, first, last - first, filtered, row * BLOCK_COLUMNS + first)
        first = last
    for row in range(CELL_ROWS):
        _filter(filtered, row * BLOCK_COLUMNS, BLOCK_COLUMNS, taps_y, 0, count, out, row * BLOCK_COLUMNS)


@compiled
def warp(
    start: int, stop: int, frames: np.ndarray, gain: np.ndarray, whole: np.ndarray, field: np.ndarray,
    table: np.ndarray, factors: np.ndarray, margin: tuple[int, int], add: bool, out: np.ndarray,
) -> None:  # fmt: skip
    """The slice counts blocks of BLOCK_CELLS cells of rows by BLOCK_COLUMNS columns, row by row."""
    images, rows, columns = out.shape
    taps = np.empty((2, TAPS, BLOCK_COLUMNS), np.float32)
    filtered = np.empty((CELL_ROWS + TAPS - 1) * BLOCK_COLUMNS, np.float32)
    values = np.zeros(CELL_ROWS * BLOCK_COLUMNS, np.float32)
    along_x, along_y = np.empty(4, np.float32), np.empty(4, np.float32)
    for block in range(start, stop):
        down, across = divmod(block, (columns + BLOCK_COLUMNS - 1) // BLOCK_COLUMNS)
        top, left = down * BLOCK_CELLS * CELL_ROWS, across * BLOCK_COLUMNS
        height, width = min(BLOCK_CELLS * CELL_ROWS, rows - top), min(BLOCK_COLUMNS, columns - left)
        basis_x = np.zeros((field.shape[2], width), np.float32)
        for x in range(width):
            node = _spline_weights(left + x - margin[1], frames.shape[2], field.shape[2], along_x)
            for i in range(4):
                basis_x[node + i, x] = along_x[i]
        sums = np.zeros((images, BLOCK_CELLS * CELL_ROWS * BLOCK_COLUMNS), np.float32)
        for image in range(images if add else 0):
            for y in range(height):
                for x in range(width):
                    sums[image, y * BLOCK_COLUMNS + x] = out[image, top + y, left + x]
        steps = np.empty((BLOCK_CELLS, 2, width), np.int32)
        for t in range(len(frames)):
            low_x = low_y = np.iinfo(np.int32).max
            high_x = high_y = -low_x
            for cell in range(BLOCK_CELLS):
                centre = top - margin[0] + cell * CELL_ROWS + (CELL_ROWS - 1) / 2
                node = _spline_weights(centre, frames.shape[1], field.shape[1], along_y)
                _source_steps(whole[t], field[t, node:], along_y, basis_x, steps[cell])
                for x in range(width):
                    low_x, high_x = min(low_x, steps[cell, 0, x]), max(high_x, steps[cell, 0, x])
                    low_y, high_y = min(low_y, steps[cell, 1, x]), max(high_y, steps[cell, 1, x])
            low_x, low_y, high_x, high_y = (
                low_x // PHASES,
                low_y // PHASES,
                high_x // PHASES,
                high_y // PHASES,
            )
            stage = np.empty(
                (BLOCK_CELLS * CELL_ROWS + TAPS + high_y - low_y, width + TAPS + high_x - low_x), np.float32
            )
            _stage_pixels(
                frames[t], gain, top - margin[0] + low_y - BEFORE, left - margin[1] + low_x - BEFORE, stage
            )
            for cell in range(BLOCK_CELLS):
                _resample_cell(
                    stage, cell * CELL_ROWS - low_y, -low_x, steps[cell], table, taps, filtered, values
                )
                for image in range(images):
                    total, factor = sums[image, cell * len(values) :], factors[t, image]
                    for i in range(len(values)):
                        total[i] += factor * values[i]
        for image in range(images):
            for y in range(height):
                for x in range(width):
                    out[image, top + y, left + x] = sums[image, y * BLOCK_COLUMNS + x]
