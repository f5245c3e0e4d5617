"""Simulated movies are what they claim to be."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import fft, ndimage, stats

from relion_mc.errors import InputError
from relion_mc.motion.model import polynomial_space, polynomial_time
from relion_mc.simulate.arrays import node_points_px
from relion_mc.simulate.ideal import ideal_sum
from relion_mc.simulate.movie import simulate_movie
from relion_mc.simulate.noise import poisson
from relion_mc.simulate.scores import scoring_points_px
from relion_mc.simulate.truth import draw_motion
from relion_mc.simulate.workloads import WORKLOADS
from tests.support import correlation

TINY = replace(WORKLOADS["small"], width=161, height=128, frames=6)
STILL = replace(TINY, drift=0, local_motion=0, hot_pixels_per_million=0)


@pytest.fixture(params=["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
def xp(request):
    return pytest.importorskip(request.param)


def host(array):
    return array.get() if hasattr(array, "get") else array


def test_a_seed_gives_one_movie_on_any_number_of_threads():
    first = simulate_movie(TINY, 1).frames
    assert first.shape == (6, 128, 161)
    assert np.array_equal(first, simulate_movie(TINY, 1, threads=3).frames)
    assert abs(correlation(first, simulate_movie(TINY, 2).frames)) < 0.02


@pytest.mark.gpu
def test_the_gpu_makes_the_same_movie():
    import cupy

    workload = replace(TINY, dead_lines=1, hot_pixels_per_million=200, obstacle="foil")
    on_cpu, on_gpu = simulate_movie(workload, 1), simulate_movie(workload, 1, cupy)
    assert np.mean(on_cpu.frames != on_gpu.frames.get()) < 1e-3
    assert correlation(ideal_sum(on_cpu), ideal_sum(on_gpu)) > 0.999


@pytest.mark.parametrize("rate", [0.02, 1.0, 7.0, 150.0])
def test_counts_are_poisson(rate, xp):
    counts = host(poisson(xp.full((400, 500), rate, np.float32), (1,), xp)).ravel()
    found = np.cumsum(np.bincount(counts)) / counts.size
    assert np.abs(found - stats.poisson.cdf(np.arange(len(found)), rate)).max() < 0.004
    assert counts.var() == pytest.approx(rate, rel=0.05)


def test_noise_is_independent_at_every_offset_between_frames_and_movies(xp):
    movies = [simulate_movie(replace(STILL, signal=0), seed, xp) for seed in (1, 2)]
    noise = np.concatenate([host(m.frames * m.detector.true_gain) for m in movies])
    noise = (noise - noise.mean()) / noise.std()
    spectra = fft.rfft2(noise, (256, 324))
    sigmas = fft.irfft2(spectra[:, None] * spectra.conj()) / np.sqrt(noise[0].size)
    sigmas[np.arange(12), np.arange(12), 0, 0] = 0
    assert np.abs(sigmas).max() < 5.5


def test_a_shift_is_the_negative_of_the_specimens_motion():
    workload = replace(STILL, steady_drift_px=(2.0, -1.0), signal=300, dose_per_frame_e_per_a2=5, frames=3)
    movie = simulate_movie(workload, 1)
    assert np.allclose(movie.motion.shifts_px([[5, 7]])[:, 0], [[0, 0], [-2, 1], [-4, 2]])
    first, _, last = fft.rfft2(movie.frames - movie.frames.mean())
    match = fft.irfft2(first * last.conj(), workload.frame_shape)
    assert np.unravel_index(match.argmax(), match.shape) == (2, 161 - 4)


def test_frames_show_the_specimen_where_the_true_shifts_say():
    bright = replace(STILL, frames=4, pixel_size_angstrom=6.0, signal=600, local_motion=15, drift=10)
    movie = simulate_movie(bright, 3)
    y, x = np.mgrid[20:108, 20:141]
    shifts = movie.motion.shifts_px(np.stack([x, y], axis=-1))[-1]
    assert shifts.std(axis=0).min() > 0.3
    wanted = movie.specimen[y + movie.margin_px, x + movie.margin_px]

    def likeness(shifts):
        positions = [y.ravel() - shifts[..., 1], x.ravel() - shifts[..., 0]]
        return correlation(ndimage.map_coordinates(movie.frames[-1] * movie.gain, positions), wanted)

    others = [shifts + step for step in ([0.2, 0], [-0.2, 0], [0, 0.2], [0, -0.2])] + [shifts.mean(axis=0)]
    assert likeness(shifts) > max(0.8, *map(likeness, others))


def test_the_motion_has_the_size_of_the_tutorials_and_is_no_polynomial():
    workload = WORKLOADS["tutorial"]
    points = scoring_points_px(workload.frame_shape)
    design = np.kron(polynomial_time(np.arange(24)), polynomial_space(points, workload.frame_shape))
    paths, sizes, misfits = [], [], []
    for seed in range(8):
        motion = draw_motion(workload, np.random.default_rng(seed))
        paths.append(np.hypot(*np.diff(motion.global_px, axis=0).T).sum())
        everywhere = motion.shifts_px(node_points_px(workload.frame_shape, 21)) - motion.global_px[:, None]
        sizes.append(np.sqrt((everywhere**2).sum(axis=2).mean(axis=1))[[3, 11, 23]])
        local = (motion.shifts_px(points) - motion.global_px[:, None]).reshape(-1, 2)
        misfits.append(np.sqrt(np.linalg.lstsq(design, local)[1].sum() / len(local)))
    assert 10.4 < min(paths) < max(paths) < 24.1
    assert np.mean(sizes, axis=0) == pytest.approx([0.8, 1.5, 2.3], rel=0.2)
    assert min(misfits) > 0.1


def test_the_gain_undoes_the_detector_but_for_its_error():
    movie = simulate_movie(replace(STILL, signal=0, gain_error=0.04, dose_per_frame_e_per_a2=100), 1)
    total = movie.frames.sum(axis=0) / (6 * movie.workload.counts_per_pixel)
    shot_noise = (6 * movie.workload.counts_per_pixel) ** -0.5
    assert (total * movie.detector.true_gain).mean() == pytest.approx(1, abs=0.002)
    assert (total * movie.detector.true_gain).std() == pytest.approx(shot_noise, rel=0.03)
    assert (total * movie.gain).std() == pytest.approx(np.hypot(shot_noise, 0.04), rel=0.03)
    assert simulate_movie(replace(STILL, has_gain=False), 1).gain is None


def test_hot_pixels_and_dead_lines():
    movie = simulate_movie(replace(STILL, hot_pixels_per_million=200), 1)
    total = movie.frames.sum(axis=0)
    assert list(np.flatnonzero(total > total.mean() + 6 * total.std())) == list(movie.detector.hot_pixels)
    total = simulate_movie(replace(STILL, dead_lines=2), 1).frames.sum(axis=0)
    assert (total.sum(axis=0) == 0).sum() == (total.sum(axis=1) == 0).sum() == 2


@pytest.mark.parametrize("obstacle", ["foil", "contamination", "hole"])
def test_an_obstacle_covers_part_of_the_field(obstacle):
    movie = simulate_movie(replace(STILL, obstacle=obstacle, signal=0, frames=1), 1)
    field = movie.specimen[movie.margin_px :, movie.margin_px :][:128, :161]
    assert 0.03 < np.mean(np.abs(field - 1) > 0.1) < 0.4


@pytest.mark.parametrize(
    "change", [{"width": 3}, {"frames": 0}, {"pixel_size_angstrom": 0}, {"signal": -1}, {"encoding": "eer"}]
)
def test_impossible_workloads_are_refused(change):
    with pytest.raises(InputError, match="expected"):
        replace(TINY, **change)
