"""Unaligned sums and power spectra equal RELION's."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import tifffile

from relion_mc.formats.mrc import write_image
from relion_mc.simulate.movie import simulate_movie
from relion_mc.simulate.project import Project
from tests.relion.support import TINY, UNALIGNED, assert_same_image, ours, read, theirs
from tests.support import correlation

pytestmark = pytest.mark.relion

SUM = "Movies/movie_001.mrc"
GAIN = ("--gainref", "Movies/gain.mrc")


@pytest.fixture(scope="module")
def movie():
    return simulate_movie(TINY, 1)


@pytest.fixture(scope="module")
def larger_movie():
    """RELION's filters wrap round the edges and ours do not. In a tiny binned image that dominates."""
    return simulate_movie(replace(TINY, width=640, height=480, encoding="lzw8"), 1)


def write_project(folder, movie, **optics):
    project = Project.create(folder, replace(movie.workload, **optics))
    project.add(movie)
    project.write_list([project.movie_name(1)])
    return folder


@pytest.mark.parametrize(
    ("turns", "flip", "kind"), list(itertools.product(range(4), range(3), ["mrc", "tif"]))
)
def test_every_gain_orientation(tmp_path, movie, turns, flip, kind):
    project = write_project(tmp_path, movie)
    shape = TINY.frame_shape[::-1] if turns % 2 else TINY.frame_shape
    gain = np.random.default_rng(0).uniform(0.5, 1.5, shape).astype(np.float32)
    if kind == "mrc":
        write_image(project / "gain.mrc", gain, 1.0)
    else:
        tifffile.imwrite(project / "gain.tif", gain)
    flags = (*UNALIGNED, "--gainref", f"gain.{kind}", "--gain_rot", turns, "--gain_flip", flip)
    mine, other = ours(project, *flags), theirs(project, *flags)
    assert_same_image(mine / SUM, other / SUM, 0.999)
    if turns or flip:
        assert np.array_equal(read(mine / "gain.mrc")[0], read(other / "gain.mrc")[0])


@pytest.mark.parametrize(
    ("voltage_kv", "flags"),
    [
        (300, ()),
        (200, ("--preexposure", 5, "--first_frame_sum", 2, "--last_frame_sum", 5)),
        (100, ("--bin_factor", 2)),
        (300, ("--bin_factor", 2, "--no_early_binning")),
        (300, ("--bin_factor", 1.25)),
    ],
)
def test_dose_weighting_and_binning(tmp_path, larger_movie, voltage_kv, flags):
    project = write_project(tmp_path, larger_movie, voltage_kv=float(voltage_kv))
    flags = (*UNALIGNED, *GAIN, "--dose_weighting", "--dose_per_frame", 6, "--save_noDW", *flags)
    mine, other = ours(project, *flags), theirs(project, *flags)
    for name in (SUM, "Movies/movie_001_noDW.mrc"):
        assert_same_image(mine / name, other / name, 0.995)


@pytest.mark.parametrize(
    ("pixel_angstrom", "flags"),
    [
        (1.1, ("--grouping_for_ps", 3, "--ps_size", 128)),
        (0.8, ("--grouping_for_ps", 4, "--ps_size", 64)),
        (1.5, ("--grouping_for_ps", 1, "--ps_size", 192)),
        (0.5, ("--grouping_for_ps", 2, "--ps_size", 48, "--bin_factor", 2)),
        (0.5, ("--grouping_for_ps", 2, "--ps_size", 48, "--bin_factor", 2, "--no_early_binning")),
    ],
)
def test_power_spectrum(tmp_path, movie, pixel_angstrom, flags):
    project = write_project(tmp_path, movie, pixel_size_angstrom=pixel_angstrom)
    (mine, my_pixel), (other, other_pixel) = (
        read(run(project, "--skip_defect", *GAIN, *flags) / "Movies/movie_001_PS.mrc")
        for run in (ours, theirs)
    )
    assert my_pixel == pytest.approx(other_pixel, rel=1e-4)
    offsets = np.arange(len(other)) - len(other) // 2
    # The origin's peak rings along both axes, and would make any two spectra look alike.
    away = np.minimum.outer(np.abs(offsets), np.abs(offsets)) > 3
    assert correlation(mine[away], other[away]) >= 0.99
    assert mine[away].mean() == pytest.approx(other[away].mean(), rel=0.01)
