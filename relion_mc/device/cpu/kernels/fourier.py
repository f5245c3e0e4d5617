"""Fourier transforms of LANES lines at once, in place, by decimation in frequency.

SciPy's need the GIL and fresh memory for every batch of lines, which keeps threads waiting for each other.
A line's result does not depend on the lines beside it, so neither does it on the threads.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from relion_mc.compiler import compiled, inlined
from relion_mc.device.cpu.kernels.vectors import (
    LANES,
    aligned_floats,
    conjugate,
    interleave,
    load,
    separate,
    store,
    times_i,
    transpose_block,
)

# Two real lines are transformed as one complex one.
ROWS_AT_ONCE = 2 * LANES
HALF = np.float32(0.5)


class Plan(NamedTuple):
    """For lines of one length.

    Attributes:
        radices: Its factors: 4s, then primes. A pass takes time in proportion to its radix.
        roots: (k,) exp(-2 pi i k / length).
        places: (k,) where the transform leaves each frequency.
    """

    radices: np.ndarray
    roots: np.ndarray
    places: np.ndarray


@lru_cache(maxsize=64)
def plan(length: int) -> Plan:
    radices, rest, digits, places = [], length, np.arange(length), np.zeros(length, np.int64)
    while rest > 1:
        radix = next(radix for radix in (4, *range(2, rest + 1)) if rest % radix == 0)
        radices.append(radix)
        rest //= radix
        places += digits % radix * rest
        digits //= radix
    roots = np.exp(-2j * np.pi * np.arange(length) / length).astype(np.complex64)
    return Plan(np.array(radices, np.int64), roots, places)


@inlined
def scratch(length: int) -> np.ndarray:
    """Room for twice the (point, 2, LANES) lines and two points more, on a cache line's boundary."""
    return aligned_floats((2 * length + 2) * 2 * LANES).reshape(-1, 2, LANES)


@inlined
def _turned(value: Any, root: np.complex64) -> Any:
    return value * root.real + times_i(value) * root.imag


@inlined
def _even_pass(points: np.ndarray, roots: np.ndarray, radix: int, gap: int) -> None:
    step = len(roots) // (radix * gap)
    for first in range(0, len(roots), radix * gap):
        for j in range(gap):
            at, k = first + j, np.uint64(j * step)
            a, b = load(points, at), load(points, at + gap)
            if radix == 2:
                store(points, at, a + b)
                store(points, at + gap, _turned(a - b, roots[k]))
                continue
            c, d = load(points, at + 2 * gap), load(points, at + 3 * gap)
            store(points, at, (a + c) + (b + d))
            store(points, at + gap, _turned((a - c) - times_i(b - d), roots[k]))
            store(points, at + 2 * gap, _turned((a + c) - (b + d), roots[k + k]))
            store(points, at + 3 * gap, _turned((a - c) + times_i(b - d), roots[k + k + k]))


@inlined
def _odd_pass(points: np.ndarray, roots: np.ndarray, radix: int, gap: int) -> None:
    """Outputs q and radix - q share their products, by the symmetry of cosines and sines."""
    length, half = len(roots), radix // 2
    step, own_roots = length // (radix * gap), np.empty((half, half + 1), np.complex64)
    for i in range(half):
        for q in range(half + 1):
            own_roots[i, q] = roots[(i + 1) * q % radix * (length // radix)]
    for first in range(0, length, radix * gap):
        for j in range(gap):
            at = first + j
            total = origin = load(points, at)
            for i in range(half):
                a, b = load(points, at + (i + 1) * gap), load(points, at + (radix - 1 - i) * gap)
                store(points, length + 2 * i, a + b)
                store(points, length + 2 * i + 1, times_i(a - b))
                total = total + (a + b)
            store(points, at, total)
            for q in range(1, half + 1, 2):  # Two at once share their loads.
                p = min(q + 1, half)
                both, apart = load(points, length), load(points, length + 1)
                root, other = own_roots[0, np.uint64(q)], own_roots[0, np.uint64(p)]
                even, odd = origin + both * root.real, apart * root.imag
                next_even, next_odd = origin + both * other.real, apart * other.imag
                for i in range(1, half):
                    both, apart = load(points, length + 2 * i), load(points, length + 2 * i + 1)
                    root, other = own_roots[np.uint64(i), np.uint64(q)], own_roots[np.uint64(i), np.uint64(p)]
                    even, odd = even + both * root.real, odd + apart * root.imag
                    next_even, next_odd = next_even + both * other.real, next_odd + apart * other.imag
                store(points, at + q * gap, _turned(even + odd, roots[q * j * step]))
                store(points, at + (radix - q) * gap, _turned(even - odd, roots[(radix - q) * j * step]))
                if p > q:
                    store(points, at + p * gap, _turned(next_even + next_odd, roots[p * j * step]))
                    back = radix - p
                    store(points, at + back * gap, _turned(next_even - next_odd, roots[back * j * step]))


@inlined
def _transform(points: np.ndarray, lines: Plan) -> None:
    gap = len(lines.roots)
    for radix in lines.radices:
        gap //= radix
        if radix % 2:
            _odd_pass(points, lines.roots, radix, gap)
        else:
            _even_pass(points, lines.roots, radix, gap)


@inlined
def _transpose(source: np.ndarray, target: np.ndarray) -> None:
    """As much as fits. Columns of the target that the source has no rows for become zero."""
    rows, columns = min(len(source), target.shape[1]), min(source.shape[1], len(target))
    whole_rows, whole_columns = rows - rows % LANES, columns - columns % LANES
    for x in range(0, whole_columns, LANES):
        for y in range(0, whole_rows, LANES):
            transpose_block(source[y:, x:], target[x:, y:])
    for x in range(whole_columns if whole_rows == target.shape[1] else 0, columns):
        for y in range(whole_rows if x < whole_columns else 0, target.shape[1]):
            target[x, y] = source[y, x] if y < rows else 0


@inlined
def transform_rows(rows: np.ndarray, lines: Plan, points: np.ndarray, out: np.ndarray) -> None:
    """Up to ROWS_AT_ONCE real rows, to as many of their lowest frequencies as `out` has columns."""
    length, kept = rows.shape[1], out.shape[1]
    _transpose(rows, points.reshape(-1, ROWS_AT_ONCE))
    _transform(points, lines)
    upper, lower, floats = points[length:], points[length + kept :], out.view(np.float32)
    for k in range(kept):
        a, b = load(points, lines.places[k]), conjugate(load(points, lines.places[-k]))
        store(upper, k, (a + b) * HALF)
        store(lower, k, times_i(b - a) * HALF)
    _transpose(upper.reshape(-1, LANES), floats[:LANES])
    _transpose(lower.reshape(-1, LANES), floats[LANES:])


@compiled
def forward_rows(start: int, stop: int, image: np.ndarray, lines: Plan, out: np.ndarray) -> None:
    """The slice counts ROWS_AT_ONCE rows."""
    points = scratch(len(lines.roots))
    for top in range(start * ROWS_AT_ONCE, stop * ROWS_AT_ONCE, ROWS_AT_ONCE):
        transform_rows(image[top : top + ROWS_AT_ONCE], lines, points, out[top : top + ROWS_AT_ONCE])


@compiled
def inverse_rows(start: int, stop: int, spectrum: np.ndarray, lines: Plan, out: np.ndarray) -> None:
    """The slice counts ROWS_AT_ONCE rows. Nothing is normalised."""
    length, kept, floats = len(lines.roots), spectrum.shape[1], spectrum.view(np.float32)
    points = scratch(length)
    upper, lower = points[length:], points[length + kept :]
    for top in range(start * ROWS_AT_ONCE, stop * ROWS_AT_ONCE, ROWS_AT_ONCE):
        _transpose(floats[top : top + LANES], upper.reshape(-1, LANES))
        _transpose(floats[top + LANES : top + ROWS_AT_ONCE], lower.reshape(-1, LANES))
        for k in range(kept):
            a, b, opposite = load(upper, k), load(lower, k), (length - k) % length
            if opposite == k:  # Such a frequency is real.
                a, b = (a + conjugate(a)) * HALF, (b + conjugate(b)) * HALF
            store(points, opposite, a + times_i(b))
            store(points, k, conjugate(a) + times_i(conjugate(b)))
        _transform(points, lines)
        for x in range(length):
            store(upper, x, load(points, lines.places[x]))
        _transpose(upper.reshape(-1, ROWS_AT_ONCE), out[top : top + ROWS_AT_ONCE])


@compiled
def transform_columns(start: int, stop: int, spectrum: np.ndarray, lines: Plan, inverse: bool) -> None:
    """In place. The slice counts LANES columns. Nothing is normalised."""
    points, last = scratch(len(spectrum)), np.zeros(LANES, np.complex64)
    for left in range(start * LANES, stop * LANES, LANES):
        spare = max(left + LANES - spectrum.shape[1], 0)
        for y in range(len(spectrum)):
            for lane in range(LANES - spare if spare else 0):
                last[lane] = spectrum[y, left + lane]
            store(points, y, separate(load(last, 0) if spare else load(spectrum[y, left:], 0)))
        _transform(points, lines)
        for y in range(len(spectrum)):
            value = interleave(load(points, lines.places[-y if inverse else y]))
            if not spare:
                store(spectrum[y, left:], 0, value)
                continue
            store(last, 0, value)
            for lane in range(LANES - spare):
                spectrum[y, left + lane] = last[lane]


@compiled
def inverse_maps(
    start: int, stop: int, spectra: np.ndarray, along_y: Plan, along_x: Plan, out: np.ndarray
) -> None:
    for index in range(start, stop):
        transform_columns(np.int64(0), -(-spectra.shape[2] // LANES), spectra[index], along_y, np.bool_(True))
        inverse_rows(np.int64(0), -(-spectra.shape[1] // ROWS_AT_ONCE), spectra[index], along_x, out[index])
