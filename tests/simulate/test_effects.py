"""Each effect of real movies shows in the frames as its description says."""

from dataclasses import fields, replace

import numpy as np
import pytest

from relion_mc.cli.main import main
from relion_mc.formats.movies.readers import open_movie
from relion_mc.simulate.effects import Effects
from relion_mc.simulate.ideal import ideal_sum
from relion_mc.simulate.movie import simulate_movie
from relion_mc.simulate.project import Project
from relion_mc.simulate.scenes import SCENES
from relion_mc.simulate.scores import scoring_points_px
from tests.support import correlation

TINY = replace(SCENES["clean"], width=96, height=80, frames=6, encoding="deflate16", effects=Effects())
BRIGHT_AND_EMPTY = {"signal": 0, "dose_per_frame_e_per_a2": 30, "hot_pixels_per_million": 0}


def simulate(effects="", seed=1, **changes):
    return simulate_movie(replace(TINY, effects=Effects().adding(effects.split()), **changes), seed)


def relative_sum(movie):
    return movie.frames.mean(axis=0) * movie.gain / movie.workload.counts_per_pixel


@pytest.mark.parametrize("name", [effect.name for effect in fields(Effects)])
def test_each_effect_changes_what_a_user_gets(name):
    plain, changed = simulate(), simulate(name)
    assert not (np.array_equal(plain.frames, changed.frames) and np.array_equal(plain.gain, changed.gain))
    assert np.isfinite(ideal_sum(changed)).all()


@pytest.mark.parametrize("effect", ["smooth_gain_error", "block_gain_error", "chip_blocks"])
def test_movies_share_a_gain_error_of_the_given_size(effect):
    first, second = (relative_sum(simulate(f"{effect}=0.1", seed, **BRIGHT_AND_EMPTY)) for seed in (1, 2))
    assert np.cov(first.ravel(), second.ravel())[0, 1] ** 0.5 == pytest.approx(0.1, rel=0.3)


@pytest.mark.parametrize("effect", ["shadow", "beam_edge"])
def test_the_given_share_of_the_frame_is_dark(effect):
    image = relative_sum(
        simulate(f"{effect}=0.3", pixel_size_angstrom=20, signal=0, dose_per_frame_e_per_a2=0.1)
    )
    assert (image < 0.25).mean() == pytest.approx(0.3, abs=0.03)


def test_frames_are_blank_and_repeated_and_the_truth_follows():
    movie = simulate("blank_frames repeated_frames", hot_pixels_per_million=0)
    shifts_px = movie.motion.shifts_px(scoring_points_px(TINY.frame_shape))
    assert [bool(frame.any()) for frame in movie.frames] == [False] + [True] * 5
    assert np.array_equal(movie.frames[2], movie.frames[3]) and np.array_equal(shifts_px[2], shifts_px[3])


@pytest.mark.parametrize("effects", ["dark", "scaled", "subpixel_bias dust"])
def test_the_ideal_correction_undoes_the_detector(effects):
    strong = {"signal": 3000, "dose_per_frame_e_per_a2": 5}
    assert correlation(ideal_sum(simulate(effects, **strong)), ideal_sum(simulate(**strong))) > 0.9


def test_only_a_shared_specimen_is_the_same_in_all_movies():
    assert correlation(*(simulate("shared_specimen", seed).specimen for seed in (1, 2))) > 0.999
    assert abs(correlation(*(simulate("", seed).specimen[:80, :80] for seed in (1, 2)))) < 0.3


def test_the_command_combines_a_scene_with_effects(tmp_path):
    size = ["--width", "64", "--height", "48", "--frames", "3", "--movies", "1", "--device", "cpu"]
    assert (
        main(["simulate", "--o", str(tmp_path), "--scene", "float", "--effects", "dust=2", "dark", *size])
        == 0
    )
    project = Project.open(tmp_path)
    assert project.workload.effects == Effects(bending=2.9, scaled=1, dust=2, dark=0.43)
    stored = open_movie(str(tmp_path / project.movie_name(1))).read(range(3))
    assert np.array_equal(stored, simulate_movie(project.workload, 1).frames)


@pytest.mark.parametrize(
    "flags",
    [
        "--scene k9",
        "--effects fog",
        "--effects dust=x",
        "--effects shadow=nan",
        "--scene clean --effects dark",
    ],
)
def test_unknown_scenes_and_impossible_effects_are_refused(flags, tmp_path, capsys):
    assert main(["simulate", "--o", str(tmp_path / "new"), *flags.split()]) == 1
    assert "expected" in capsys.readouterr().err


@pytest.mark.gpu
def test_the_gpu_simulates_the_same_effects():
    import cupy

    others = {"blank_frames", "beam_lost", "shadow", "thick_ice"}
    names = [effect.name for effect in fields(Effects) if effect.name not in others]
    workload = replace(TINY, effects=Effects().adding(names))
    assert (
        correlation(simulate_movie(workload, 1).frames, simulate_movie(workload, 1, cupy).frames.get()) > 0.99
    )
