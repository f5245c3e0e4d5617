"""Plain textures on known tracks: signs, units and precision."""

import numpy as np
import pytest

from relion_mc.motion.estimation.search import frame_groups
from relion_mc.motion.model import Motion
from relion_mc.motion.polynomial import sample_points
from tests.motion.scenes import correct, error_px, steady, texture_movie

JITTER = np.random.default_rng(5).normal(0, 9, (8, 2)) * (np.arange(8) > 0)[:, None]


def test_one_bright_pixel_pins_the_signs():
    frames = np.full((5, 96, 128), 10, np.uint8)
    for t in range(5):
        frames[t, 50 - t, 60 + 2 * t] = 250
    found = correct(frames, repair_defects=False)
    np.testing.assert_allclose(found.motion.global_px, steady(5, -2, 1), atol=0.05)
    assert np.argmax(found.micrograph.data) == 50 * 128 + 60
    assert found.micrograph.maximum == pytest.approx(1250, rel=0.01)


@pytest.mark.parametrize(
    "track",
    [
        steady(8, 1.3, -0.7),
        steady(3, 0.4, 0),
        steady(2, -7.5, 3.2),
        JITTER,
        steady(8, 0.5, 0) + 40 * np.eye(8, 2, -3).cumsum(0),
    ],
    ids=["drift", "three frames", "two frames", "jitter", "jumps"],
)
@pytest.mark.parametrize("shape", [(192, 256), (203, 171)])
def test_whole_frame_tracks_come_back(track, shape):
    found = correct(texture_movie(track, shape)[0])
    assert found.quality.model == "global"
    np.testing.assert_allclose(found.motion.global_px, -track, atol=0.08)


@pytest.mark.parametrize("blur_px", [1, 5])
@pytest.mark.parametrize("pixel_size_angstrom", [0.3, 1.0, 3.0])
def test_local_motion_comes_back_at_any_pixel_size(blur_px, pixel_size_angstrom):
    frames, truth = texture_movie(steady(6, 1.3, -0.7), (256, 320), blur_px, stretch_px=3)
    found = correct(frames, patches=(4, 4), pixel_size_angstrom=pixel_size_angstrom)
    assert found.quality.model == "local"
    assert error_px(found, truth) < 0.12
    assert not found.motion.shifts_px(sample_points(frames.shape[1:]))[0].any()


@pytest.fixture(scope="module")
def stretched():
    return texture_movie(steady(9, 0.5, 0.2), (256, 320), 1.5, counts=80, stretch_px=4)


@pytest.mark.parametrize("local_model", ["field", "polynomial"])
def test_the_polynomial_has_relions_terms(stretched, local_model):
    """Spreading by 1.0 * u px a frame is a coefficient of -1.0 on u t, and likewise on v t."""
    found = correct(stretched[0], patches=(3, 3), local_model=local_model)
    assert (found.motion.field_px is None) == (local_model == "polynomial")
    points, polynomial = sample_points((256, 320)), found.motion.polynomial
    expected = np.zeros((2, 18))
    expected[0, 3] = expected[1, 9] = -1.0
    ours, truth = (Motion((256, 320), np.zeros((9, 2)), polynomial=each) for each in (polynomial, expected))
    difference = ours.shifts_px(points) - truth.shifts_px(points)
    assert np.abs(difference - difference.mean(axis=1, keepdims=True)).max() < 0.2  # The mean is the track's.
    assert error_px(found, stretched[1]) < 0.04


@pytest.mark.parametrize(("interpolate", "times"), [(False, [1, 4, 7]), (True, range(9))])
def test_grouped_patches_are_timed_at_their_middle(stretched, interpolate, times):
    found = correct(stretched[0], patches=(3, 3), group_frames=3, interpolate_shifts=interpolate)
    table = found.patch_shifts
    assert table[:, 0].tolist() == list(times) * 9
    # Patches this small fall about a tenth short, since their windows follow only the whole frame.
    truth = -table[:, :1] * (table[:, 1:3] / [320, 256] - 0.5 + [0.5, 0.2])
    np.testing.assert_allclose(
        table[:, 3:] + found.motion.global_px[table[:, 0].astype(int)], truth, atol=0.35, rtol=0.1
    )


def test_spare_frames_go_to_the_later_groups():
    assert np.diff(frame_groups(11, 3)).tolist() == [3, 4, 4]
    assert np.diff(frame_groups(4, 10)).tolist() == [1, 1, 2]


def test_no_iterations_leave_the_plain_sum():
    frames, _ = texture_movie(steady(4, 2, 1))
    found = correct(frames, max_iterations=0, patches=(5, 5), even_odd=True, repair_defects=False)
    assert (found.quality.model, found.quality.reason, found.motion.polynomial) == ("none", "", None)
    np.testing.assert_array_equal(found.micrograph.data, frames.sum(axis=0))
    np.testing.assert_array_equal(found.even.data, frames[::2].sum(axis=0))
    np.testing.assert_array_equal(found.odd.data, frames[1::2].sum(axis=0))


def test_a_blank_frame_does_not_disturb_the_others():
    frames, _ = texture_movie(JITTER)
    frames[4] = 0
    others = np.arange(8) != 4
    np.testing.assert_allclose(correct(frames).motion.global_px[others], -JITTER[others], atol=0.08)


def test_a_long_movie_keeps_each_frames_jitter():
    track = steady(130, 0.05, -0.03) + np.random.default_rng(1).normal(0, 1.5, (130, 2))
    frames, truth = texture_movie(track - track[0], (96, 128))
    assert error_px(correct(frames, dose_per_frame_e_per_a2=0.1), truth) < 0.1
