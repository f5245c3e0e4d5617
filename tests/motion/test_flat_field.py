"""A flat field serves the alignment, and leaves the sums to the gain."""

import numpy as np
import scipy.ndimage

from relion_mc.device.cpu.backend import CpuBackend
from relion_mc.motion.correct import correct_frames
from relion_mc.motion.frames import whole_frames
from relion_mc.motion.settings import Settings
from relion_mc.timing.interface import NoTimer
from tests.motion.scenes import error_px, steady, texture_movie


def test_a_flat_field_frees_the_alignment_and_stays_out_of_the_sum():
    frames, truth = texture_movie(steady(8, 0.4, -0.3), contrast=0.1)
    pattern = scipy.ndimage.gaussian_filter(np.random.default_rng(1).normal(size=frames.shape[1:]), 2)
    wrong_gain = np.exp(0.2 * pattern / pattern.std()).astype(np.float32)
    settings = Settings(pixel_size_angstrom=1.0, repair_defects=False)
    found = correct_frames(
        CpuBackend(), whole_frames(frames, wrong_gain), None, settings, NoTimer(), 1 / wrong_gain
    )
    assert error_px(found, truth) < 0.1
    assert np.corrcoef(found.micrograph.data.ravel(), wrong_gain.ravel())[0, 1] > 0.5
