"""Simulated movies at realistic noise: weak frames, fixed patterns, obstacles, and the verdict."""

from dataclasses import replace

import numpy as np
import pytest

import relion_mc
from relion_mc.simulate.ideal import plain_sum
from relion_mc.simulate.movie import simulate_movie
from relion_mc.simulate.scores import Scorer, motion_error_angstrom, scoring_points_px
from relion_mc.simulate.workloads import WORKLOADS

USUAL = replace(WORKLOADS["small"], width=448, height=416, frames=10, signal=5, encoding="lzw8")
BENDING = replace(USUAL, local_motion=12)
TILT = replace(
    USUAL,
    patches=(1, 1),
    local_motion=0,
    pixel_size_angstrom=1.35,
    dose_per_frame_e_per_a2=0.37,
    defocus_um=3,
)


def corrected(workload, seed=11):
    movie = simulate_movie(workload, seed)
    return movie, relion_mc.correct(
        movie.frames, workload.settings(), gain=movie.gain, device="cpu", threads=1
    )


@pytest.fixture(scope="module")
def bending_error():
    movie, found = corrected(BENDING)
    return motion_error_angstrom(movie, found.motion)


@pytest.mark.parametrize(
    "changes",
    [
        {"signal": 1.25},
        {"signal": 2, "defocus_um": 0.4},
        {"dose_per_frame_e_per_a2": 0.1 / 1.1**2, "frames": 40},
    ],
    ids=["thin ice", "low defocus", "0.1 electron a pixel"],
)
def test_weak_frames_align_and_beat_the_plain_sum(changes):
    movie, found = corrected(replace(USUAL, drift=2, **changes))
    assert not found.quality.flagged
    assert motion_error_angstrom(movie, found.motion) < 0.7
    scorer = Scorer(movie, bands={"20-7": (20, 7)})
    assert scorer.signal_kept(found.micrograph.data)["20-7"] > scorer.signal_kept(plain_sum(movie))["20-7"]


@pytest.mark.parametrize("frames", [2, 3, 10])
def test_tilts_that_drift_20_px_a_frame(frames):
    movie, found = corrected(replace(TILT, frames=frames, steady_drift_px=(16, -12)))
    assert motion_error_angstrom(movie, found.motion) < TILT.pixel_size_angstrom


@pytest.mark.parametrize(
    "changes",
    [
        {"gain_error": 0.08},
        {"gain_error": 0.2},
        {"has_gain": False, "dead_lines": 3},
        {"obstacle": "foil"},
        {"obstacle": "contamination"},
        {"obstacle": "hole"},
    ],
    ids=str,
)
def test_patterns_and_obstacles_cost_little(changes, bending_error):
    movie, found = corrected(replace(BENDING, **changes))
    assert found.quality.model == "local"
    # The error is also taken inside a hole, where the field can only be extrapolated.
    allowed = 2.0 if changes.get("obstacle") == "hole" else 1.4
    assert motion_error_angstrom(movie, found.motion) < allowed * bending_error < 0.5


@pytest.mark.parametrize(
    "changes", [{}, {"gain_error": 0.08}, {"obstacle": "foil"}, {"obstacle": "hole"}], ids=str
)
def test_no_local_motion_is_invented(changes):
    movie, found = corrected(replace(USUAL, local_motion=0, **changes))
    invented = found.motion.local_shifts_px(scoring_points_px(USUAL.frame_shape)) * USUAL.pixel_size_angstrom
    assert np.sqrt(2 * np.mean(invented**2)) < 0.1
    assert motion_error_angstrom(movie, found.motion) < 0.25
    assert found.quality == replace(
        found.quality, model="global", flagged=False, reason="local motion does not help"
    )


def test_a_still_specimen_gets_the_plain_sum_and_no_flag():
    _, found = corrected(replace(USUAL, local_motion=0, drift=0))
    assert (found.quality.model, found.quality.flagged) == ("none", False)
    assert "plain sum" in found.quality.reason
    assert not found.motion.global_px.any()


@pytest.mark.parametrize(
    "changes", [{}, {"frames": 2}, {"has_gain": False, "dead_lines": 3}, {"gain_error": 0.2}], ids=str
)
def test_pure_noise_is_flagged_and_left_alone(changes):
    _, found = corrected(replace(USUAL, signal=0, **changes))
    assert (found.quality.model, found.quality.flagged) == ("none", True)
    assert not found.motion.global_px.any()


@pytest.mark.parametrize("value", [0, 7])
def test_blank_frames_are_flagged(value):
    found = relion_mc.correct(np.full((4, 64, 80), value, np.uint8), USUAL.settings(), device="cpu")
    assert found.quality.flagged
    np.testing.assert_allclose(found.micrograph.data, 2 * value, atol=1e-4)


def test_the_score_rises_with_the_signal():
    scores = [corrected(replace(TILT, signal=signal))[1].quality.score for signal in (0, 4, 16)]
    assert scores[0] < 0.2 * scores[1] < 0.1 * scores[2]
