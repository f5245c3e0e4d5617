"""Blank, repeated and dim frames: named, left out of the estimate, and given a sensible shift."""

import numpy as np
import pytest

from relion_mc.device.cpu.backend import CpuBackend
from relion_mc.motion.correct import correct_frames
from relion_mc.motion.frames import Frames
from relion_mc.motion.settings import Settings
from relion_mc.timing.interface import NoTimer
from tests.motion.scenes import correct, steady, texture_movie

TRACK = steady(12, 1, -0.5)


@pytest.fixture(scope="module")
def sound():
    return texture_movie(TRACK, counts=4)[0]


@pytest.fixture
def frames(sound):
    return sound.copy()


def test_a_lost_beam_is_flagged_and_no_motion_is_invented(frames):
    frames[6:] = 0
    found = correct(frames)
    assert (found.quality.flagged, found.quality.reason) == (True, "frames 7-12 are blank")
    assert found.quality.usable_fraction == pytest.approx(0.5, abs=0.01)
    np.testing.assert_allclose(found.motion.global_px[:6], -TRACK[:6], atol=0.15)
    assert (found.motion.global_px[6:] == found.motion.global_px[5]).all()


def test_a_few_blank_frames_are_named_and_bridged(frames):
    frames[[0, 5, 6]] = np.random.default_rng(0).poisson(0.02, frames[:3].shape)
    frames[:, :, 100] = 255  # A stuck column is there without a beam too.
    found = correct(frames)
    assert (found.quality.flagged, found.quality.reason) == (False, "frames 1, 6-7 are blank")
    np.testing.assert_allclose(found.motion.global_px[1:], -TRACK[:-1], atol=0.15)
    assert not found.motion.global_px[0].any()


@pytest.mark.parametrize(("copy", "original"), [(6, 5), (9, 2)])
def test_a_repeated_frame_is_named_and_gets_its_originals_shift(frames, copy, original):
    frames[copy] = frames[original]
    found, expected = correct(frames), -TRACK
    expected[copy] = expected[original]
    assert (found.quality.flagged, found.quality.reason) == (False, f"frame {copy + 1} is repeated")
    np.testing.assert_allclose(found.motion.global_px, expected, atol=0.15)


def test_patches_keep_their_times_when_frames_are_left_out():
    frames, _ = texture_movie(steady(7, 0.5, 0), (256, 320), 1.5, stretch_px=3)
    frames[[0, 3]] = 0
    found = correct(frames, patches=(3, 3))
    assert found.patch_shifts[:, 0].tolist() == [1, 2, 4, 5, 6] * 9
    assert len(found.motion.field_px) == 7


def test_values_that_are_not_finite_are_repaired_in_a_blank_frame(frames):
    frames = frames.astype(np.float32)
    frames[3], frames[3, 8, 9] = 0, np.nan
    found = correct(frames)
    assert [9, 8] in found.hot_pixels.tolist()
    assert np.isfinite(found.micrograph.data).all()


def test_streamed_frames_give_the_same_motion(frames):
    frames[[3, 4]], frames[9] = 0, frames[8]

    def chunks():
        for first in range(0, 12, 5):
            yield slice(first, min(first + 5, 12)), frames[first : first + 5].copy()

    streamed = Frames(frames.shape, chunks, np.ones(frames.shape[1:], np.float32), streamed=True)
    found = correct_frames(CpuBackend(), streamed, None, Settings(pixel_size_angstrom=1.0), NoTimer())
    np.testing.assert_array_equal(found.motion.global_px, correct(frames).motion.global_px)


def test_frames_of_a_small_stated_dose_are_not_blank(frames):
    frames[:3] = np.random.default_rng(0).binomial(frames[:3], 0.05)
    assert correct(frames, frame_doses_e_per_a2=(0.05,) * 3 + (1.0,) * 9).quality.reason == ""
    assert correct(frames).quality.reason == "frames 1-3 are blank"


def test_sparse_counts_are_neither_blank_nor_repeated():
    frames = np.random.default_rng(0).poisson(0.01, (60, 96, 96)).astype(np.uint8)
    assert correct(frames, max_iterations=0).quality.reason == ""


@pytest.mark.parametrize("copies", [1, 4])
def test_a_sum_is_flagged_as_no_movie(frames, copies):
    quality = correct(np.stack([frames.sum(axis=0)] * copies)).quality
    assert quality.flagged and "a single image" in quality.reason
