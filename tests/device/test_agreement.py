"""The kernels against their CPU twins, through a whole correction."""

from dataclasses import replace

import numpy as np
import pytest

from relion_mc.device import cutting
from relion_mc.device.band import make_band
from relion_mc.device.cpu.backend import CpuBackend
from relion_mc.motion.correct import correct_frames
from relion_mc.motion.frames import Frames, whole_frames
from relion_mc.motion.polynomial import sample_points
from relion_mc.simulate.movie import simulate_movie
from relion_mc.simulate.workloads import WORKLOADS
from relion_mc.timing.interface import NoTimer
from tests.device.backends import every_gpu, gpu_backend

WORKLOAD = replace(
    WORKLOADS["small"], width=203, height=166, frames=7, signal=40, local_motion=8, hot_pixels_per_million=200
)
SETTINGS = replace(
    WORKLOAD.settings(), spectrum_group_frames=3, spectrum_size=32, even_odd=True, keep_unweighted=True
)
IMAGES = ("micrograph", "unweighted", "even", "odd", "spectrum")


@pytest.fixture(scope="module")
def movie():
    return simulate_movie(WORKLOAD, 1)


def run(backend, movie, settings=SETTINGS, chunk=None, dtype=np.uint8):
    counts, gain = movie.frames.astype(dtype), backend.upload(movie.gain)
    defects = np.zeros(gain.shape, np.uint8)
    defects[40:60, 100:115] = 1

    def chunks():
        for first in range(0, len(counts), chunk):
            held = slice(first, min(first + chunk, len(counts)))
            yield held, backend.upload(counts[held].copy(), dtype)

    if chunk:
        frames = Frames(counts.shape, chunks, gain, streamed=True)
    else:
        frames = whole_frames(backend.upload(counts, dtype), gain)
    return correct_frames(backend, frames, backend.upload(defects, np.uint8), settings, NoTimer())


def assert_agree(found, expected):
    points = sample_points(expected.motion.frame_shape)
    assert found.quality.model == expected.quality.model
    assert np.abs(found.motion.shifts_px(points) - expected.motion.shifts_px(points)).max() < 0.01
    np.testing.assert_allclose(found.patch_shifts, expected.patch_shifts, atol=0.01)
    np.testing.assert_array_equal(found.hot_pixels, expected.hot_pixels)
    np.testing.assert_allclose(found.thumbnail, expected.thumbnail, atol=0.02 * expected.thumbnail.std())
    for name in IMAGES:
        ours, theirs = getattr(found, name), getattr(expected, name)
        if theirs is not None:
            assert ours.data.dtype == theirs.data.dtype
            np.testing.assert_allclose(ours.data, theirs.data, atol=0.02 * theirs.standard_deviation)
            assert (ours.minimum, ours.maximum) == (ours.data.min(), ours.data.max())
            assert ours.mean == pytest.approx(ours.data.mean(dtype=float))
            assert ours.standard_deviation == pytest.approx(ours.data.std(dtype=float))


def assert_identical(found, expected):
    np.testing.assert_array_equal(found.motion.field_px, expected.motion.field_px)
    np.testing.assert_array_equal(found.motion.global_px, expected.motion.global_px)
    for name in IMAGES:
        assert getattr(found, name).data.tobytes() == getattr(expected, name).data.tobytes(), name


@every_gpu
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"bin_factor": 1.5, "float16": True, "group_frames": 2},
        {"patches": (1, 1), "dose_weighting": False},
    ],
    ids=["local", "binned", "global"],
)
def test_gpu_agrees_with_cpu(kind, movie, changes):
    settings = replace(SETTINGS, **changes)
    expected = run(CpuBackend(), movie, settings)
    assert expected.quality.model == ("local" if settings.wants_local_motion else "global")
    assert_agree(run(gpu_backend(kind), movie, settings), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["small", "small_weak", "small_tilted", "small_stale_gain"])
def test_gpu_agrees_with_cpu_at_realistic_noise(name):
    import cupy

    movie = simulate_movie(WORKLOADS[name], 7, cupy)
    movie = replace(movie, frames=movie.frames.get(), xp=np)
    settings = WORKLOADS[name].settings()
    gain = cupy.asnumpy(movie.gain)
    found, expected = (
        correct_frames(
            backend,
            whole_frames(backend.upload(movie.frames.copy(), movie.frames.dtype), backend.upload(gain)),
            None,
            settings,
            NoTimer(),
        )
        for backend in (gpu_backend("gpu"), CpuBackend(4))
    )
    assert_agree(found, expected)


@every_gpu
def test_gpu_result_ignores_chunks_and_pixel_type(kind, movie):
    backend = gpu_backend(kind)
    assert_identical(run(backend, movie, chunk=2, dtype=np.float32), run(backend, movie))


def test_cpu_result_ignores_chunks_and_threads(movie):
    assert_identical(run(CpuBackend(3), movie, chunk=2), run(CpuBackend(1), movie))


@every_gpu
@pytest.mark.parametrize(
    ("tile_shape", "binning", "cutoff"),
    [((24, 20), 9, 0.45), ((256, 300), 1, 0.25), ((36, 2048), 1, 0.3), ((1296, 100), 3, 0.1)],
)
def test_tile_spectra_agree_in_every_shape_and_batch(kind, tile_shape, binning, cutoff, monkeypatch):
    rng, band = np.random.default_rng(0), make_band(tile_shape, cutoff)
    monkeypatch.setattr(cutting, "SCRATCH_BYTES", 4 * 8 * tile_shape[0] * int(band.kx.max()))
    shape = (2, *((side + 5) * binning + 1 for side in tile_shape))
    counts, gain = rng.poisson(50, shape), rng.uniform(0.9, 1.1, shape[1:])
    origins = rng.uniform(0, 5, (3, 5, 2)).astype(np.float32)
    origins[1, :3] = (0, 0), (5, 5), (-1, -1)
    found = []
    for backend in gpu_backend(kind), CpuBackend():
        out, frames = backend.zeros((3, 5, 2, band.size)), backend.upload(counts, np.uint8)
        backend.tile_spectra(frames, backend.upload(gain), binning, slice(1, 3), origins, band, out)
        found.append(backend.download(out))
    np.testing.assert_allclose(*found, atol=1e-3 * found[1].std())
    assert not found[0][0].any() and not found[0][1, 2].any()


@every_gpu
def test_float16_rounds_and_saturates_like_numpy(kind):
    backend, rng = gpu_backend(kind), np.random.default_rng(0)
    values = (rng.normal(size=(16, 200)) * 10.0 ** rng.uniform(-9, 6, (16, 200))).astype(np.float32)
    values[0, :4] = 0, 2049, 2051, 65519
    window, _ = backend.cut_image(backend.upload(values), (0, 0), values.shape, np.float16)
    assert backend.download(window).tobytes() == values.clip(-65504, 65504).astype(np.float16).tobytes()


@every_gpu
def test_an_extreme_field_is_applied_as_on_the_cpu(kind):
    rng, found = np.random.default_rng(0), []
    y, x = np.mgrid[:90, :70]
    frames = np.stack([np.sin(x / 3) + np.cos(y / 4)] * 2)
    field_px = rng.normal(0, 25, (2, 5, 5, 2))
    for backend in gpu_backend(kind), CpuBackend():
        out, gain = backend.empty((1, 90, 70)), backend.upload(np.ones((90, 70)))
        backend.warp(
            backend.upload(frames), gain, np.zeros((2, 2)), field_px, np.ones((2, 1)), (0, 0), out, False
        )
        found.append(backend.download(out))
    np.testing.assert_allclose(*found, atol=0.01)


@every_gpu
@pytest.mark.parametrize(("start", "source_start"), [(0, 0), (3, 0), (0, 5), (3, 5)])
def test_the_copy_kernel_moves_and_clears_just_its_bytes(kind, start, source_start):
    runtime, values = gpu_backend(kind).runtime, np.arange(1, 201, dtype=np.uint8)
    source, target = runtime.upload(values[::-1].copy()), runtime.upload(values)
    runtime.launch("copy", "copy_or_clear", 1, 32, target[start:], source[source_start:], np.int64(70))
    runtime.launch("copy", "copy_or_clear", 1, 32, target[96 + start :], None, np.int64(33))
    values[start : start + 70] = values[::-1][source_start:][:70].copy()
    values[96 + start : 129 + start] = 0
    np.testing.assert_array_equal(runtime.download(target), values)
