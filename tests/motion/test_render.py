"""Resampling, dose weighting, binning and the spectrum, against their definitions."""

import numpy as np
import pytest

from relion_mc.device.cpu.backend import CpuBackend
from relion_mc.device.resampling import TAPS, tap_table
from relion_mc.motion.dose import fading, separated_weights
from relion_mc.motion.frames import whole_frames
from relion_mc.motion.geometry import spectrum_grid
from relion_mc.motion.model import Motion
from relion_mc.motion.render import render
from relion_mc.motion.settings import Settings
from relion_mc.timing.interface import NoTimer
from tests.motion.scenes import correct
from tests.support import correlation


def rendered(frames, motion, **settings):
    held = whole_frames(np.asarray(frames, np.float32), np.ones(motion.frame_shape, np.float32))
    return render(CpuBackend(), held, motion, Settings(pixel_size_angstrom=1, **settings), NoTimer())[0][
        "micrograph"
    ].data


def test_the_kernel_keeps_the_amplitude_at_every_phase():
    waves = np.exp(2j * np.pi * np.outer(np.arange(TAPS), np.linspace(0, 0.4, 81)))
    amplitude = np.abs(tap_table() @ waves)
    assert amplitude.min() > 0.85
    assert amplitude.max() < 1.06


def test_a_wave_is_moved_by_the_track_and_the_field():
    rng, shape = np.random.default_rng(0), (150, 300)
    motion = Motion(shape, np.array([[3.3, -5.6]]), rng.normal(0, 0.5, (1, 5, 6, 2)))
    points = np.stack(np.meshgrid(np.arange(300.0), np.arange(150.0)), axis=-1).reshape(-1, 2)

    def wave(at):
        return np.cos(at @ [0.9, 0.5]).reshape(shape)

    error = rendered([wave(points)], motion) - wave(points - motion.shifts_px(points)[0])
    assert np.abs(error[12:-12, 12:-12]).max() < 0.06


@pytest.mark.parametrize("settings", [{}, {"dose_weighting": True}, {"bin_factor": 2}], ids=str)
def test_edges_neither_wrap_nor_streak(settings):
    frames = np.random.default_rng(0).normal(10, 1, (4, 128, 160))
    frames[:, :, -30:] += 100
    image = rendered(frames, Motion((128, 160), np.arange(4)[:, None] * [6.0, 0]), **settings)
    edge, middle = image[:, :5], image[:, 20:40]
    assert edge.mean() == pytest.approx(middle.mean(), rel=0.01)
    assert np.diff(edge, axis=1).std() > 0.7 * np.diff(middle, axis=1).std()


def test_dose_weights_follow_grant_and_grigorieff():
    weights = fading(3, np.array([0.25]), Settings(pixel_size_angstrom=1))[:, 0]
    np.testing.assert_allclose(weights / np.linalg.norm(weights), [0.631, 0.574, 0.522], atol=1e-3)


@pytest.mark.parametrize(
    ("frames", "dose", "voltage_kv"), [(1, 1, 300), (24, 1.277, 200), (60, 50, 80), (9, 0, 120)]
)
def test_the_low_rank_sum_is_the_weighted_sum(frames, dose, voltage_kv):
    movie = np.random.default_rng(0).poisson(4, (frames, 96, 112)).astype(np.uint8)
    options = {"dose_weighting": True, "dose_per_frame_e_per_a2": dose, "voltage_kv": voltage_kv}
    settings, frequency = (
        Settings(pixel_size_angstrom=1, **options),
        np.hypot(np.fft.fftfreq(96)[:, None], np.fft.rfftfreq(112)),
    )
    weights = fading(frames, frequency.ravel(), settings).reshape(frames, 96, -1)
    expected = np.fft.irfft2((np.fft.rfft2(movie) * weights).sum(axis=0) / np.linalg.norm(weights, axis=0))
    found = correct(movie, max_iterations=0, **options).micrograph
    assert correlation(found.data[16:-16, 16:-16], expected[16:-16, 16:-16]) > 0.999
    assert found.mean == pytest.approx(expected.mean(), rel=2e-3)
    assert dose > 10 or len(separated_weights(frames, settings)[1]) <= 5


@pytest.mark.parametrize(
    ("shape", "factor", "binned"),
    [((96, 128), 2, (48, 64)), ((97, 131), 1.5, (64, 87)), ((90, 126), 2, (45, 63))],
)
def test_binning_keeps_the_mean_and_the_place(shape, factor, binned):
    def wave(size):
        y, x = np.ogrid[: size[0], : size[1]]
        return 5 + np.cos(2 * np.pi * 3 * y / size[0]) * np.cos(2 * np.pi * 5 * x / size[1])

    image = rendered([wave(shape)], Motion(shape, np.zeros((1, 2))), bin_factor=factor)
    np.testing.assert_allclose(image[3:-3, 3:-3], wave(binned)[3:-3, 3:-3], atol=0.02)


def test_the_spectrum_is_cut_at_1_4_angstrom_pixels():
    grid = spectrum_grid((384, 480), Settings(pixel_size_angstrom=1))
    assert (grid.kept, grid.pixel_size_angstrom) == (276, pytest.approx(1.3913, abs=1e-4))


@pytest.mark.parametrize(("voltage_kv", "scale"), [(80, 0.608), (120, 0.672), (200, 0.8), (250, 0.9)])
def test_the_critical_exposure_is_linear_in_the_voltage(voltage_kv, scale):
    faded = fading(2, np.array([0.25]), Settings(pixel_size_angstrom=1, voltage_kv=voltage_kv))[1, 0]
    assert faded == pytest.approx(np.exp(-1 / (2 * 5.274 * scale)), rel=1e-4)
