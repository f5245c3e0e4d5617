"""Each kernel of the estimator against its CPU counterpart, and the likelihood against its definition."""

from types import SimpleNamespace

import numpy as np
import pytest

from relion_mc.device.band import make_band
from relion_mc.device.cpu.backend import CpuBackend
from tests.device.backends import every_gpu, gpu_backend

BAND, LOW, MAP_SHAPE = make_band((40, 48), 0.4), make_band((40, 48), 0.2), (20, 24)
FRAMES, TILES, SHAPE = 6, 3, (37, 70)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    halves = rng.poisson(20, (2, *SHAPE)).astype(np.float32)
    halves[0, 3, 4], halves[1, 5, 6], halves[0, 7, 8], halves[0, 9, 9] = np.nan, 300, -500, 1e13
    gain = rng.uniform(0.8, 1.2, SHAPE)
    gain[11, 12] = 9
    return SimpleNamespace(
        frames=rng.poisson(9, (FRAMES, *SHAPE)),
        halves=halves,
        gain=gain,
        bad=rng.random(SHAPE) < 0.1,
        spectra=rng.normal(size=(FRAMES, TILES, 2, BAND.size)) + rng.normal(size=(TILES, 2, BAND.size)),
        shifts=rng.normal(0, 0.01, (FRAMES, TILES, 2)),
        fading=rng.uniform(0.3, 1, (FRAMES, BAND.size)),
        powers=rng.exponential(size=(2, TILES, BAND.size)),
        weights=rng.uniform(0, 1, (TILES, BAND.size)),
        by_ring=rng.uniform(0.1, 1, (2, TILES, BAND.rings)),
        sums=rng.normal(size=(TILES, 4, BAND.size)),
        groups=rng.normal(size=(FRAMES, TILES, 4, LOW.size)),
        search_filter=rng.uniform(0, 1, LOW.size),
        maps=rng.normal(size=(5, *MAP_SHAPE)),
    )


def sum_frames(backend, data):
    out = backend.upload(data.halves[1].copy())
    backend.sum_frames(backend.upload(data.frames, np.int16), out, True, backend.upload(data.gain))
    return [backend.download(out)]


def sum_moments(backend, data):
    known = backend.upload(data.bad, np.uint8)
    return list(backend.sum_moments(backend.upload(data.halves), 1.25, backend.upload(data.gain), known))


def find_bad(backend, data):
    halves, gain = backend.upload(data.halves), backend.upload(data.gain)
    bad, new = backend.find_bad(halves, gain, backend.upload(data.bad, np.uint8), (55.0, 55.0, 90.0, -60.0))
    return [backend.download(bad), new]


def sample_windows(backend, data):
    out, frames = backend.empty((FRAMES, 2, 2), float), data.frames.astype(np.float32)
    frames[1, 4, 5] = np.nan
    backend.sample_windows(backend.upload(frames), np.array([[0, 0], [30, 17]], np.int32), (20, 40), out)
    return list(backend.download(out).T)


def repair(backend, data):
    frames, gain = backend.upload(data.frames, np.uint8), backend.empty(SHAPE)
    bad = backend.upload(data.bad, np.uint8)
    backend.repair(frames, 3, bad)
    backend.repaired_gain(backend.upload(data.gain), bad, FRAMES, gain)
    return [backend.download(frames), backend.download(gain)]


def unaligned_powers(backend, data):
    return [backend.download(backend.unaligned_powers(backend.upload(data.spectra)))]


def outlier_weights(backend, data):
    limits = data.by_ring.copy()
    limits[0, 0], limits[1, 1] = np.inf, 0
    return [backend.download(backend.outlier_weights(backend.upload(data.powers), BAND, limits))]


def ring_sums(backend, data):
    powers, weights = backend.upload(data.powers), backend.upload(data.weights)
    return [backend.ring_sums(powers, BAND, weights), backend.ring_sums(weights, BAND)]


def aligned_sums(backend, data):
    spectra, shifts, fading = map(backend.upload, (data.spectra, data.shifts, data.fading))
    return [backend.download(out) for out in backend.aligned_sums(spectra, BAND, shifts, fading)]


def shift_derivatives(backend, data):
    spectra, *others = map(backend.upload, (data.spectra, data.shifts, data.fading, data.sums, data.weights))
    return list(backend.shift_derivatives(spectra, BAND, *others, *data.by_ring))


def shift_groups(backend, data):
    spectra, shifts, weights = map(backend.upload, (data.spectra, data.shifts, data.weights))
    starts = np.array([0, 1, 3, FRAMES])
    return [
        backend.download(backend.shift_groups(spectra, BAND, LOW, shifts, starts, weights, data.by_ring[0]))
    ]


def cross_spectra(backend, data):
    groups, reference, weight = map(
        backend.upload, (data.groups, data.groups[1:3].sum(0), data.search_filter)
    )
    patches = np.array([[0, 1], [1, 3]])
    return [
        backend.download(
            backend.cross_spectra(groups, reference, range(1, 3), LOW, weight, patches, MAP_SHAPE)
        )
    ]


def lag_spectra(backend, data):
    groups, weight = backend.upload(data.groups[:, :1]), backend.upload(data.search_filter)
    return [backend.download(backend.lag_spectra(groups, LOW, weight, 4, MAP_SHAPE))]


def drift_map(backend, data):
    return [backend.download(backend.drift_map(backend.upload(data.maps)))]


def find_peaks(backend, data):
    maps = data.maps.copy()
    maps[:, 0, 0], maps[:, 17, 3] = (0, 0, 8, 8, 0), (3, 9, 10, 14, 5.5)
    return [
        backend.find_peaks(backend.upload(maps), 1.5, 2.0, *margins) for margins in ((0.0, 0.0), (7.0, 2.6))
    ]


@every_gpu
@pytest.mark.parametrize(
    "operation",
    [
        *(sum_frames, sum_moments, find_bad, sample_windows, repair),
        *(unaligned_powers, outlier_weights, ring_sums, aligned_sums, shift_derivatives),
        *(shift_groups, cross_spectra, lag_spectra, drift_map, find_peaks),
    ],
)
def test_the_gpu_agrees_with_the_cpu(kind, operation, data):
    for found, expected in zip(
        operation(gpu_backend(kind), data), operation(CpuBackend(), data), strict=True
    ):
        assert np.any(expected)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


def pair_products(values, data, shifts):
    """(tile, coefficient) products of all pairs of different frames, by their definition."""
    cycles = shifts[..., :1] * BAND.kx + shifts[..., 1:] * BAND.ky
    moved = data.fading[:, None] * values * np.exp(-2j * np.pi * cycles)
    return np.abs(moved.sum(axis=0)) ** 2 - (np.abs(moved) ** 2).sum(axis=0)


def log_likelihood(data, shifts):
    weight, pattern = data.by_ring[..., BAND.ring]
    spectra = data.spectra[:, :, 0] + 1j * data.spectra[:, :, 1]
    products = pair_products(spectra, data, shifts) - pattern * pair_products(1, data, shifts)
    return (weight * data.weights * products).sum()


def test_the_products_follow_their_definition(data):
    _, products = aligned_sums(CpuBackend(), data)
    spectra = data.spectra[:, :, 0] + 1j * data.spectra[:, :, 1]
    expected = [pair_products(values, data, data.shifts) for values in (spectra, 1)]
    np.testing.assert_allclose(products, expected, atol=1e-3)


def test_the_derivatives_agree_with_finite_differences(data):
    backend, step = CpuBackend(), 1e-5
    sums, _ = aligned_sums(backend, data)
    found = shift_derivatives(backend, SimpleNamespace(**vars(data) | {"sums": sums}))
    expected, middle = np.zeros((3, FRAMES, TILES)), log_likelihood(data, data.shifts)
    for frame, tile, axis in np.ndindex(data.shifts.shape):
        offset = np.zeros(data.shifts.shape)
        offset[frame, tile, axis] = step
        ahead, behind = (log_likelihood(data, data.shifts + sign * offset) for sign in (1, -1))
        expected[axis, frame, tile] = (ahead - behind) / (2 * step)
        expected[2, frame, tile] -= (ahead - 2 * middle + behind) / (2 * step**2)
    for part, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(part, wanted, atol=1e-4 * np.abs(wanted).max())
