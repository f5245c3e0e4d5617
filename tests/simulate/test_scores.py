"""The scores answer to what harms a micrograph, and to nothing else."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import fft, ndimage

from relion_mc.errors import InputError
from relion_mc.simulate.ideal import plain_sum
from relion_mc.simulate.movie import simulate_movie
from relion_mc.simulate.scores import Scorer, motion_error_angstrom
from relion_mc.simulate.workloads import WORKLOADS

WORKLOAD = replace(WORKLOADS["small"], width=700, height=380, frames=5, signal=30, drift=1.5)


@pytest.fixture(scope="module")
def movie():
    return simulate_movie(WORKLOAD, 1)


@pytest.fixture(scope="module")
def scorer(movie):
    return Scorer(movie)


def shifted(image, shift_px):
    return fft.ifft2(ndimage.fourier_shift(fft.fft2(image), shift_px)).real


def kept(scorer, image):
    return list(scorer.signal_kept(image).values())


def test_scale_offset_and_translation_do_not_count(scorer):
    assert kept(scorer, 3 * scorer.ideal + 20) == pytest.approx([1, 1, 1], abs=1e-3)
    assert kept(scorer, shifted(scorer.ideal, (6.4, -9.5))) == pytest.approx([1, 1, 1], abs=0.04)


def test_doubled_noise_halves_the_signal_kept(scorer):
    noise = np.random.default_rng(0).normal(0, np.sqrt(WORKLOAD.counts_per_pixel), scorer.ideal.shape)
    assert kept(scorer, scorer.ideal + noise) == pytest.approx([0.5, 0.5, 0.5], abs=0.05)


def test_the_ideal_correction_loses_nothing_to_the_motion(scorer):
    still = simulate_movie(replace(WORKLOAD, drift=0, local_motion=0), 1)
    unmoved = Scorer(still).signal_to_noise(plain_sum(still))
    assert scorer.signal_to_noise(scorer.ideal) == pytest.approx(unmoved, rel=0.08)


def test_a_plain_sum_loses_the_finest_band_most(movie, scorer):
    coarse, middle, fine = kept(scorer, plain_sum(movie))
    assert 0.7 > coarse > middle > fine


def test_a_blank_micrograph_keeps_nothing(scorer):
    assert kept(scorer, np.zeros_like(scorer.ideal)) == [0, 0, 0]


def test_a_micrograph_of_another_size_is_refused(scorer):
    with pytest.raises(InputError, match="expected the shape"):
        scorer.signal_kept(scorer.ideal[::2, ::2])


def test_motion_error_ignores_where_the_frames_are_aligned_to(movie):
    truth = movie.motion
    assert motion_error_angstrom(movie, replace(truth, global_px=truth.global_px + 5)) < 1e-9
    wrong = truth.global_px + np.outer([1, -1, 0, 0, 0], [3, 4])
    expected = 5 * np.sqrt(2 / 5) * WORKLOAD.pixel_size_angstrom
    assert motion_error_angstrom(movie, replace(truth, global_px=wrong)) == pytest.approx(expected)
