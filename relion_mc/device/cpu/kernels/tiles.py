"""The CPU's version of gpu/kernels/tiles.cu and of the search's Fourier shift.

A shift's phase is the product of one factor for kx and one for ky. The first is spread over the band
by a table, so the loops over coefficients hold no sine and vectorise. Outputs that are sums start at zero.
"""

import numpy as np

from relion_mc.compiler import compiled, inlined


@inlined
def fill_phases(row_starts: np.ndarray, shift_x: float, shift_y: float, out: np.ndarray) -> None:
    """Fill the (2, coefficient) real and imaginary parts of exp(-2 pi i k.shift)."""
    reach = len(row_starts) // 2 - 1
    longest = row_starts[reach] - row_starts[reach - 1]
    cosines, sines = np.empty(longest, np.float32), np.empty(longest, np.float32)
    step = phase = np.exp(-2j * np.pi * shift_x)
    for i in range(longest):
        cosines[i], sines[i] = phase.real, phase.imag
        phase *= step
    step, phase = np.exp(-2j * np.pi * shift_y), np.exp(2j * np.pi * shift_y * reach)
    for row in range(2 * reach + 1):
        c, s = np.float32(phase.real), np.float32(phase.imag)
        real, imaginary = out[0, row_starts[row] : row_starts[row + 1]], out[1, row_starts[row] :]
        for i in range(len(real)):
            real[i] = cosines[i] * c - sines[i] * s
            imaginary[i] = cosines[i] * s + sines[i] * c
        phase *= step


@compiled
def unaligned_powers(start: int, stop: int, spectra: np.ndarray, out: np.ndarray) -> None:
    size = spectra.shape[3]
    for tile in range(start, stop):
        totals = np.zeros((3, size), np.float32)
        sum_re, sum_im, squares = totals[0], totals[1], totals[2]
        for t in range(len(spectra)):
            real, imaginary = spectra[t, tile, 0], spectra[t, tile, 1]
            for k in range(size):
                sum_re[k] += real[k]
                sum_im[k] += imaginary[k]
                squares[k] += real[k] ** 2 + imaginary[k] ** 2
        for k in range(size):
            out[0, tile, k] = squares[k] / np.float32(len(spectra))
            out[1, tile, k] = (sum_re[k] ** 2 + sum_im[k] ** 2) / np.float32(len(spectra))


@compiled
def outlier_weights(
    start: int, stop: int, powers: np.ndarray, ring: np.ndarray, limits: np.ndarray, out: np.ndarray
) -> None:
    for tile in range(start, stop):
        for k in range(len(ring)):
            power, sum_power = powers[0, tile, k], powers[1, tile, k]
            limit, sum_limit = limits[0, tile, ring[k]], limits[1, tile, ring[k]]
            by_power = limit / power if power > limit else np.float32(1)
            by_sum = sum_limit / sum_power if sum_power > sum_limit else np.float32(1)
            out[tile, k] = by_power * by_sum * by_sum


@compiled
def ring_sums(start: int, stop: int, values: np.ndarray, ring: np.ndarray, out: np.ndarray) -> None:
    for row in range(start, stop):
        for k in range(len(ring)):
            out[row, ring[k]] += values[row, k]


@compiled
def aligned_sums(
    start: int, stop: int, spectra: np.ndarray, row_starts: np.ndarray, shifts: np.ndarray,
    fading: np.ndarray, sums: np.ndarray, products: np.ndarray,
) -> None:  # fmt: skip
    phases = np.empty(spectra.shape[2:], np.float32)
    cosines, sines = phases[0], phases[1]
    for tile in range(start, stop):
        data_re, data_im, fixed_re, fixed_im = sums[tile, 0], sums[tile, 1], sums[tile, 2], sums[tile, 3]
        of_data, of_pattern = products[0, tile], products[1, tile]
        for t in range(len(spectra)):
            fill_phases(row_starts, shifts[t, tile, 0], shifts[t, tile, 1], phases)
            real, imaginary, a = spectra[t, tile, 0], spectra[t, tile, 1], fading[t]
            for k in range(len(a)):
                c, s, re, im = a[k] * cosines[k], a[k] * sines[k], real[k], imaginary[k]
                data_re[k] += re * c - im * s
                data_im[k] += re * s + im * c
            for k in range(len(a)):
                fixed_re[k] += a[k] * cosines[k]
                fixed_im[k] += a[k] * sines[k]
            for k in range(len(a)):
                of_data[k] -= a[k] ** 2 * (real[k] ** 2 + imaginary[k] ** 2)
                of_pattern[k] -= a[k] ** 2
        for k in range(len(of_data)):
            of_data[k] += data_re[k] ** 2 + data_im[k] ** 2
            of_pattern[k] += fixed_re[k] ** 2 + fixed_im[k] ** 2


@compiled
def shift_derivatives(
    start: int, stop: int, spectra: np.ndarray, row_starts: np.ndarray, frequencies: np.ndarray,
    ring: np.ndarray, shifts: np.ndarray, fading: np.ndarray, sums: np.ndarray, outlier_weights: np.ndarray,
    model: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """`model` is (2, tile, ring): the weight, then the pattern's power."""
    phases = np.empty(spectra.shape[2:], np.float32)
    cosines, sines, kx, ky = phases[0], phases[1], frequencies[0], frequencies[1]
    scaled = np.empty((6, len(ring)), np.float32)
    data_re, data_im, fixed_re, fixed_im = scaled[0], scaled[1], scaled[2], scaled[3]
    weight, pattern = scaled[4], scaled[5]
    for tile in range(start, stop):
        for k in range(len(ring)):
            weight[k], pattern[k] = (
                model[0, tile, ring[k]] * outlier_weights[tile, k],
                model[1, tile, ring[k]],
            )
        for part in range(4):
            for k in range(len(ring)):
                scaled[part, k] = (
                    (np.float32(1) if part < 2 else pattern[k]) * weight[k] * sums[tile, part, k]
                )
        for t in range(len(spectra)):
            fill_phases(row_starts, shifts[t, tile, 0], shifts[t, tile, 1], phases)
            real, imaginary, a = spectra[t, tile, 0], spectra[t, tile, 1], fading[t]
            along_x = along_y = curvature = np.float32(0)
            for k in range(len(a)):
                in_phase = real[k] * data_re[k] + imaginary[k] * data_im[k] - fixed_re[k]
                crossed = imaginary[k] * data_re[k] - real[k] * data_im[k] + fixed_im[k]
                slope = a[k] * (sines[k] * in_phase + cosines[k] * crossed)
                along_x += slope * kx[k]
                along_y += slope * ky[k]
                own = a[k] * weight[k] * (real[k] ** 2 + imaginary[k] ** 2 - pattern[k])
                curvature += (
                    a[k] * (cosines[k] * in_phase - sines[k] * crossed - own) * (kx[k] ** 2 + ky[k] ** 2)
                )
            out[0, t, tile], out[1, t, tile] = 4 * np.pi * along_x, 4 * np.pi * along_y
            out[2, t, tile] = 4 * np.pi**2 * curvature


@compiled
def shift_groups(
    start: int, stop: int, spectra: np.ndarray, kept: np.ndarray, row_starts: np.ndarray, shifts: np.ndarray,
    group_starts: np.ndarray, scales: np.ndarray, root_pattern: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """`kept` indexes the low band in the spectra. The other arrays by coefficient are the low band's."""
    phases = np.empty((2, len(kept)), np.float32)
    for group in range(start, stop):
        for tile in range(spectra.shape[1]):
            total = out[group, tile]
            for t in range(group_starts[group], group_starts[group + 1]):
                fill_phases(row_starts, shifts[t, tile, 0], shifts[t, tile, 1], phases)
                for k in range(len(kept)):
                    re, im = spectra[t, tile, 0, kept[k]], spectra[t, tile, 1, kept[k]]
                    c, s = scales[tile, k] * phases[0, k], scales[tile, k] * phases[1, k]
                    total[0, k] += re * c - im * s
                    total[1, k] += re * s + im * c
                    total[2, k] += root_pattern[tile, k] * c
                    total[3, k] += root_pattern[tile, k] * s
