"""The CPU's version of gpu/kernels/images.cu."""

import numpy as np

from relion_mc.compiler import compiled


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
