"""The CPU's version of gpu/kernels/search.cu."""

import numpy as np

from relion_mc.compiler import compiled, inlined


@inlined
def _add_cross(total: np.ndarray, a: np.ndarray, b: np.ndarray, own: np.float32) -> None:
    for k in range(total.shape[1]):
        squares = b[0, k] ** 2 + b[1, k] ** 2 - b[2, k] ** 2 - b[3, k] ** 2
        real = a[0, k] * b[0, k] + a[1, k] * b[1, k] - a[2, k] * b[2, k] - a[3, k] * b[3, k]
        total[0, k] += real - own * squares
        total[1, k] += a[1, k] * b[0, k] - a[0, k] * b[1, k] - a[3, k] * b[2, k] + a[2, k] * b[3, k]


@inlined
def _scatter(total: np.ndarray, weight: np.ndarray, kx: np.ndarray, ky: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(kx)):
        out[ky[k], kx[k]] = complex(weight[k] * total[0, k], weight[k] * total[1, k])


@compiled
def cross_spectra(
    start: int, stop: int, groups: np.ndarray, reference: np.ndarray, members: tuple[int, int],
    kx: np.ndarray, ky: np.ndarray, weight: np.ndarray, patch_tiles: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    for index in range(start, stop):
        group, patch = divmod(index, len(patch_tiles))
        own = np.float32(members[0] <= group < members[1])
        total = np.zeros((2, len(kx)), np.float32)
        for tile in range(patch_tiles[patch, 0], patch_tiles[patch, 1]):
            _add_cross(total, reference[tile], groups[group, tile], own)
        _scatter(total, weight, kx, ky, out[index])


@compiled
def lag_spectra(
    start: int,
    stop: int,
    groups: np.ndarray,
    kx: np.ndarray,
    ky: np.ndarray,
    weight: np.ndarray,
    out: np.ndarray,
) -> None:
    for index in range(start, stop):
        total = np.zeros((2, len(kx)), np.float32)
        for t in range(len(groups) - index - 1):
            _add_cross(total, groups[t, 0], groups[t + index + 1, 0], np.float32(0))
        _scatter(total, weight, kx, ky, out[index])


@inlined
def _signed(index: int, size: int) -> int:
    return index if index < (size + 1) // 2 else index - size


@compiled
def drift_map(start: int, stop: int, maps: np.ndarray, out: np.ndarray) -> None:
    lags, rows, columns = maps.shape
    line = np.empty(columns, np.float32)
    for row in range(start, stop):
        for lag in range(1, lags + 1):
            y = _signed(row, rows) * lag / lags
            top = int(np.floor(y))
            for column in range(columns):
                line[column] = (top + 1 - y) * maps[lag - 1, top, column] + (y - top) * maps[
                    lag - 1, top + 1, column
                ]
            for column in range(columns):
                x = _signed(column, columns) * lag / lags
                left = int(np.floor(x))
                out[0, row, column] += (left + 1 - x) * line[left] + (x - left) * line[left + 1]


@inlined
def _parabola_peak(before: float, peak: float, after: float) -> float:
    curvature = before - 2 * peak + after
    return min(max((before - after) / (2 * curvature), -1.0), 1.0) if curvature < 0 else 0.0


@compiled
def find_peaks(
    start: int,
    stop: int,
    maps: np.ndarray,
    radius: float,
    penalty: float,
    least_odds: float,
    least_rise: float,
    out: np.ndarray,
) -> None:
    rows, columns = maps.shape[1:]
    for index in range(start, stop):
        image = maps[index]
        squares = 0.0
        for row in range(rows):
            for column in range(columns):
                squares += np.float64(image[row, column]) ** 2
        scale = np.sqrt(image.size / squares) if squares > 0 else 0.0
        best, y, x = 0.0, 0, 0
        for row in range(rows):
            for column in range(columns):
                score = max(image[row, column] * scale, 0.0) ** 2 / 2
                if score > best:
                    distance = _signed(column, columns) ** 2 + _signed(row, rows) ** 2
                    score -= penalty * np.log(1 + distance / radius**2)
                    if score > best:
                        best, y, x = score, row, column
        at_origin = max(image[0, 0] * scale, 0.0)
        unlikely = least_odds > 0 and best < at_origin**2 / 2 + least_odds
        if unlikely or (least_rise > 0 and image[y, x] * scale < at_origin + least_rise):
            out[index, 0] = out[index, 1] = 0
            continue
        peak = image[y, x]
        out[index, 0] = _signed(x, columns) + _parabola_peak(
            image[y, x - 1], peak, image[y, (x + 1) % columns]
        )
        out[index, 1] = _signed(y, rows) + _parabola_peak(image[y - 1, x], peak, image[(y + 1) % rows, x])
