"""The CPU's version of gpu/kernels/pixels.cu."""

import numpy as np

from relion_mc.compiler import compiled, inlined

STRETCH = 4096
LARGEST_SUM = np.float32(1e12)


@compiled
def sum_frames(
    start: int, stop: int, frames: np.ndarray, out: np.ndarray, add: bool, gain: np.ndarray
) -> None:
    """`frames` is (frame, pixel), the slice counts stretches of pixels, and an empty gain is none."""
    for stretch in range(start, stop):
        left, right = stretch * STRETCH, (stretch + 1) * STRETCH
        total = out[left:right]
        if not add:
            total[:] = 0
        for t in range(len(frames)):
            values = frames[t, left:right]
            for i in range(len(total)):
                total[i] += np.float32(values[i])
        factors = gain[left:right]
        for i in range(len(factors)):
            total[i] *= factors[i]


@compiled
def sum_moments(
    start: int,
    stop: int,
    halves: np.ndarray,
    ratio: float,
    gain: np.ndarray,
    known: np.ndarray,
    out: np.ndarray,
) -> None:
    for y in range(start, stop):
        count = raw = raw_noise = total = squares = noise = 0.0
        for x in range(gain.shape[1]):
            first, second = halves[0, y, x], halves[1, y, x]
            if abs(first) + abs(second) < LARGEST_SUM and not known[y, x]:
                value, difference, g = np.float64(first + second), first - ratio * second, gain[y, x]
                count += 1
                raw += value
                raw_noise += difference**2
                total += g * value
                squares += (g * value) ** 2
                noise += (g * difference) ** 2
        for i, moment in enumerate((count, raw, raw_noise, total, squares, noise)):
            out[y, i] = moment


@compiled
def find_hot(
    start: int,
    stop: int,
    halves: np.ndarray,
    gain: np.ndarray,
    limits: np.ndarray,
    out: np.ndarray,
) -> None:
    for y in range(start, stop):
        for x in range(gain.shape[1]):
            value = halves[0, y, x] + halves[1, y, x]
            sane, corrected = abs(halves[0, y, x]) + abs(halves[1, y, x]) < LARGEST_SUM, value * gain[y, x]
            hot = ((value > limits[0]) & (corrected > limits[1])) | (corrected > limits[2])
            out[y, x] = (not sane) | hot | (corrected < limits[3])


@compiled
def sample_windows(
    start: int, stop: int, frames: np.ndarray, corners: np.ndarray, rows: int, columns: int, out: np.ndarray
) -> None:
    for t in range(start, stop):
        for window in range(len(corners)):
            left, top = corners[window, 0], corners[window, 1]
            squares = checksum = 0.0
            for y in range(rows):
                line = frames[t, top + y, left : left + columns]
                for x in range(columns - 1):
                    step = np.float32(line[x + 1]) - np.float32(line[x])
                    step = step if abs(step) < LARGEST_SUM else np.float32(0)
                    squares += np.float64(step) ** 2
                    checksum += np.float64(step) * ((x * x + 31 * y) & 255)
            out[t, window, 0], out[t, window, 1] = squares, checksum


@inlined
def _scramble(value: int) -> int:
    value &= 0xFFFFFFFF
    value = (value ^ value >> 16) * 0x7FEB352D & 0xFFFFFFFF
    value = (value ^ value >> 15) * 0x846CA68B & 0xFFFFFFFF
    return value ^ value >> 16


@inlined
def _donor(bad: np.ndarray, y: int, x: int, frame: int) -> tuple[int, int]:
    height, width = bad.shape
    state = _scramble(y * width + x) + frame
    for attempt in range(64):
        radius = 2 << attempt // 4
        left, top = max(x - radius, 0), max(y - radius, 0)
        state = _scramble(state + 0x9E3779B9)
        column = left + (state & 0xFFFF) % (min(x + radius, width - 1) - left + 1)
        row = top + (state >> 16) % (min(y + radius, height - 1) - top + 1)
        if not bad[row, column]:
            return row, column
    return -1, -1


@compiled
def repaired_gain(
    start: int, stop: int, gain: np.ndarray, bad: np.ndarray, count: int, out: np.ndarray
) -> None:
    for y in range(start, stop):
        for x in range(bad.shape[1]):
            value = gain[y, x]
            if bad[y, x]:
                value = np.float32(0)
                for t in range(count):
                    row, column = _donor(bad, y, x, t)
                    if row >= 0:
                        value += gain[row, column]
                value /= np.float32(count)
            out[y, x] = value


@compiled
def repair(start: int, stop: int, frames: np.ndarray, first_frame: int, bad: np.ndarray) -> None:
    for y in range(start, stop):
        for x in range(bad.shape[1]):
            if bad[y, x]:
                for t in range(len(frames)):
                    row, column = _donor(bad, y, x, first_frame + t)
                    frames[t, y, x] = frames[t, row, column] if row >= 0 else 0
