"""The CPU's version of gpu/kernels/warp.cu. It filters REALS columns at once, with the taps in registers."""

from typing import Any

import numpy as np

from relion_mc.compiler import compiled, inlined
from relion_mc.device.cpu.kernels.vectors import (
    LANES,
    REALS,
    aligned_floats,
    copy_eight,
    load_reals,
    multiply_reals,
    store_reals,
    transpose_block,
)
from relion_mc.device.resampling import CELL_ROWS, PHASES, TAPS

BLOCK_COLUMNS = 512
BLOCK_CELLS = 4
# Of the buffers' rows, in which a vector may start at any column.
PITCH = BLOCK_COLUMNS + REALS
BEFORE = TAPS // 2 - 1
# A kernel that called np.iinfo itself would import SciPy whenever it is loaded from the cache.
MOST_STEPS = np.iinfo(np.int32).max


@inlined
def _aligned_zeros(count: int) -> np.ndarray:
    floats = aligned_floats(count)
    floats[:] = 0
    return floats


@inlined
def _mirrored(index: int, size: int) -> int:
    index %= 2 * size
    return index if index < size else 2 * size - 1 - index


@inlined
def _spline_weights(position: float, size: int, nodes: int, weights: np.ndarray) -> int:
    scaled = min(max(position * (nodes - 3) / size, 0.0), nodes - 3.0)
    first = min(int(scaled), nodes - 4)
    f = scaled - first
    g = 1 - f
    weights[0], weights[3] = g**3 / 6, f**3 / 6
    weights[1], weights[2] = (4 - 6 * f * f + 3 * f**3) / 6, (4 - 6 * g * g + 3 * g**3) / 6
    return first


@inlined
def _source_steps(
    whole: np.ndarray, nodes: np.ndarray, along_y: np.ndarray, basis_x: np.ndarray, shift: np.ndarray,
    out: np.ndarray,
) -> None:  # fmt: skip
    """Source minus output position along one cell of rows, in steps of 1 / PHASES pixels: (xy, column)."""
    for axis in range(2):
        for x in range(len(shift)):
            shift[x] = whole[axis]
        for node in range(len(basis_x)):
            value = np.float32(0)
            for j in range(4):
                value += along_y[j] * nodes[j, node, axis]
            for x in range(len(shift)):
                shift[x] += value * basis_x[node, x]
        for x in range(len(shift)):
            out[axis, x] = np.rint(-shift[x] * np.float32(PHASES))


@inlined
def _stage_pixels(frame: np.ndarray, gain: np.ndarray, top: int, left: int, stage: np.ndarray) -> None:
    (height, width), count = frame.shape, stage.shape[1]
    first, stop = min(max(-left, 0), count), max(min(width - left, count), 0)  # These columns are inside.
    outside = [x if x < first else x + stop - first for x in range(count - (stop - first))]
    mirrors = [_mirrored(left + x, width) for x in outside]
    for row in range(len(stage)):
        y = top + row if 0 <= top + row < height else _mirrored(top + row, height)
        for step in range(stop - first):
            x, source = np.uint64(first + step), np.uint64(left + first + step)
            stage[row, x] = np.float32(frame[y, source]) * gain[y, source]
        for column, mirror in zip(outside, mirrors):  # noqa: B905 (Numba's zip has no `strict`)
            stage[row, column] = np.float32(frame[y, mirror]) * gain[y, mirror]


@inlined
def _look_up_taps(steps: np.ndarray, table: np.ndarray, by_column: np.ndarray, out: np.ndarray) -> None:
    """`out` is (tap along x and then along y, column), and `by_column` is room for its transpose."""
    for x in range(steps.shape[1]):
        for axis in range(2):
            copy_eight(table, (steps[axis, x] & (PHASES - 1)) * TAPS, by_column, (2 * x + axis) * TAPS)
    for x in range(0, steps.shape[1], LANES):
        transpose_block(by_column[x:], out[:, x:])


@inlined
def _eight(floats: np.ndarray, at: int, step: int) -> Any:
    return (
        load_reals(floats, at), load_reals(floats, at + step), load_reals(floats, at + 2 * step),
        load_reals(floats, at + 3 * step), load_reals(floats, at + 4 * step),
        load_reals(floats, at + 5 * step), load_reals(floats, at + 6 * step),
        load_reals(floats, at + 7 * step),
    )  # fmt: skip


@inlined
def _filtered(taps: Any, source: np.ndarray, at: int, step: int) -> Any:
    total = multiply_reals(taps[1], load_reals(source, at + step)) + multiply_reals(
        taps[0], load_reals(source, at)
    )
    for i in range(2, TAPS):
        total = total + multiply_reals(taps[i], load_reals(source, at + i * step))
    return total


@inlined
def _filter_along_x(
    stage: np.ndarray, top: int, left: int, steps: np.ndarray, taps: np.ndarray, out: np.ndarray
) -> None:
    """Go through runs of columns that share a whole-pixel shift. Each overwrites the excess of the last."""
    count, stride, first = steps.shape[1], stage.shape[1], 0
    while first < count:
        across, down, last = steps[0, first] // PHASES, steps[1, first] // PHASES, count
        for step in range(count - first):
            column = np.uint64(first + step)
            differs = (steps[0, column] // PHASES != across) | (steps[1, column] // PHASES != down)
            last = min(last, first + step if differs else count)
        for x in range(first, last, REALS):
            own, at = _eight(taps, x, PITCH), (top + down) * stride + left + across + x
            for row in range(CELL_ROWS + TAPS - 1):
                store_reals(out, row * PITCH + x, _filtered(own, stage, at + row * stride, np.int64(1)))
        first = last


@inlined
def _add_along_y(
    filtered: np.ndarray, count: int, taps: np.ndarray, factors: np.ndarray, sums: np.ndarray
) -> None:
    """`sums` is one cell's (group of REALS columns, row, image, column in the group)."""
    at = 0
    for x in range(0, count, REALS):
        own = _eight(taps, TAPS * PITCH + x, PITCH)
        for row in range(CELL_ROWS):
            values = _filtered(own, filtered, row * PITCH + x, PITCH)
            for image in range(len(factors)):
                store_reals(sums, at, load_reals(sums, at) + values * factors[image])
                at += REALS


@inlined
def _exchange(sums: np.ndarray, out: np.ndarray, top: int, left: int, to_out: bool) -> None:
    """Copy a block between the (image, y, x) `out` and its (cell, group, row, image, column) sums."""
    for image in range(len(out)):
        for y in range(min(BLOCK_CELLS * CELL_ROWS, out.shape[1] - top)):
            for x in range(min(BLOCK_COLUMNS, out.shape[2] - left)):
                place = y // CELL_ROWS, x // REALS, y % CELL_ROWS, image, x % REALS
                if to_out:
                    out[image, top + y, left + x] = sums[place]
                else:
                    sums[place] = out[image, top + y, left + x]


@compiled
def warp(
    start: int, stop: int, frames: np.ndarray, gain: np.ndarray, whole: np.ndarray, field: np.ndarray,
    table: np.ndarray, factors: np.ndarray, margin: tuple[int, int], add: bool, out: np.ndarray,
) -> None:  # fmt: skip
    """The slice counts blocks of BLOCK_CELLS cells of rows by BLOCK_COLUMNS columns, row by row."""
    images, _, columns = out.shape
    taps = _aligned_zeros(2 * TAPS * PITCH).reshape(2 * TAPS, PITCH)
    by_column, filtered = taps.copy().reshape(PITCH, 2 * TAPS), _aligned_zeros((CELL_ROWS + TAPS) * PITCH)
    flat_sums, room = (
        _aligned_zeros(BLOCK_CELLS * CELL_ROWS * BLOCK_COLUMNS * images),
        _aligned_zeros(np.int64(0)),
    )
    sums = flat_sums.reshape(BLOCK_CELLS, BLOCK_COLUMNS // REALS, CELL_ROWS, images, REALS)
    along_x, along_y = np.empty(4, np.float32), np.empty(4, np.float32)
    for block in range(start, stop):
        down, across = divmod(block, (columns + BLOCK_COLUMNS - 1) // BLOCK_COLUMNS)
        top, left = down * BLOCK_CELLS * CELL_ROWS, across * BLOCK_COLUMNS
        width = min(BLOCK_COLUMNS, columns - left)
        basis_x, shift = np.zeros((field.shape[2], width), np.float32), np.empty(width, np.float32)
        for x in range(width):
            node = _spline_weights(left + x - margin[1], frames.shape[2], field.shape[2], along_x)
            for i in range(4):
                basis_x[node + i, x] = along_x[i]
        flat_sums[:] = 0
        if add:
            _exchange(sums, out, top, left, np.bool_(False))
        steps = np.empty((BLOCK_CELLS, 2, width), np.int32)
        for t in range(len(frames)):
            low_x = low_y = np.int32(MOST_STEPS)
            high_x = high_y = np.int32(-low_x)
            for cell in range(BLOCK_CELLS):
                centre = top - margin[0] + cell * CELL_ROWS + (CELL_ROWS - 1) / 2
                node = _spline_weights(centre, frames.shape[1], field.shape[1], along_y)
                _source_steps(whole[t], field[t, node:], along_y, basis_x, shift, steps[cell])
                for x in range(width):
                    low_x, high_x = min(low_x, steps[cell, 0, x]), max(high_x, steps[cell, 0, x])
                    low_y, high_y = min(low_y, steps[cell, 1, x]), max(high_y, steps[cell, 1, x])
            least_x, least_y = low_x // PHASES, low_y // PHASES
            shape = (
                BLOCK_CELLS * CELL_ROWS + TAPS + high_y // PHASES - least_y,
                width + TAPS + high_x // PHASES - least_x,
            )
            if len(room) < shape[0] * shape[1] + REALS:
                room = _aligned_zeros(shape[0] * shape[1] + REALS)
            stage = room[: shape[0] * shape[1]].reshape(shape)
            _stage_pixels(
                frames[t],
                gain,
                top - margin[0] + least_y - BEFORE,
                left - margin[1] + least_x - BEFORE,
                stage,
            )
            for cell in range(BLOCK_CELLS):
                _look_up_taps(steps[cell], table, by_column, taps)
                _filter_along_x(stage, cell * CELL_ROWS - least_y, -least_x, steps[cell], taps, filtered)
                _add_along_y(filtered, width, taps, factors[t], sums[cell])
        _exchange(sums, out, top, left, np.bool_(True))
