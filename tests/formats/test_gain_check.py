"""The test of a gain's orientation, and gains estimated from movies. The movies are simulated."""

from pathlib import Path

import mrcfile
import numpy as np
import pytest

from relion_mc.cli.main import main
from relion_mc.detector.calibration import Calibration
from relion_mc.detector.orientation import ORIENTATIONS, Orientation, best_orientation, sample
from relion_mc.errors import InputError
from relion_mc.formats.movies.readers import open_movie
from tests.formats.encodings import BY_NAME, EER_GROUPING
from tests.support import correlation


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def detector(shape, seed=0, spread=0.05):
    """A sensitivity with stripes, which look the same upside down, and detail that does not."""
    random = np.random.default_rng(seed)
    return np.exp(random.normal(0, spread, shape) + random.normal(0, spread, shape[1])).astype(np.float32)


def expose(sensitivity, frames, dose=1.0, seed=1):
    """Counts of a grainy specimen beside a dark edge."""
    random = np.random.default_rng(seed)
    specimen = random.uniform(0.9, 1.1, sensitivity.shape)
    specimen[:, :21] *= 0.5
    return random.poisson(dose * specimen * sensitivity, (frames, *sensitivity.shape)).astype(np.uint8)


@pytest.mark.parametrize("truth", ORIENTATIONS, ids=lambda each: each.flags)
def test_the_warning_gives_the_flags_that_auto_applies(truth):
    gain = 1 / detector((192, 192))
    mrcfile.write("gain.mrc", gain)
    movie = BY_NAME["plain"].open(".", expose(1 / truth.apply(gain), 8))
    warning = Calibration("gain.mrc").check_orientation(movie)
    assert warning.endswith(truth.flags) if truth != Orientation() else warning == ""
    assert Calibration("gain.mrc", truth.rot, truth.flip).check_orientation(movie) == ""
    automatic = Calibration("gain.mrc", "auto", 0, "", "job")
    assert truth.flags in automatic.check_orientation(movie)
    np.testing.assert_array_equal(automatic.for_movie(movie).gain, truth.apply(gain))


def test_auto_turns_and_inverts_an_oblong_gain():
    sensitivity = detector((160, 224))
    mrcfile.write("gain.mrc", np.rot90(sensitivity).copy())
    movie = BY_NAME["mode0"].open(".", expose(sensitivity, 8))
    assert "its reciprocal with --gain_rot 1" in Calibration("gain.mrc", 1).check_orientation(movie)
    automatic = Calibration("gain.mrc", "auto", 0, "", "job")
    automatic.check_orientation(movie)
    result = automatic.for_movie(movie)
    assert (result.gain * sensitivity).std() < 1e-5
    np.testing.assert_array_equal(mrcfile.read(result.gain_name), result.gain)


def test_auto_does_not_guess():
    mrcfile.write("gain.mrc", detector((64, 96)))
    flat = BY_NAME["mode0"].open(".", expose(np.ones((64, 96)), 4))
    assert "no orientation" in Calibration("gain.mrc", "auto").check_orientation(flat)
    turned = BY_NAME["mode0"].open(".", expose(np.ones((96, 64)), 4))
    with pytest.raises(InputError, match="cannot tell"):
        Calibration("gain.mrc", "auto").check_orientation(turned)


def test_eer_is_checked_on_the_detector_grid():
    sensitivity = detector((128, 128), spread=0.1)
    mrcfile.write("gain.mrc", sensitivity[::-1].copy())
    movie = open_movie(BY_NAME["eer65001"].write(".", expose(sensitivity, 8)), EER_GROUPING, 2)
    assert Calibration("gain.mrc").check_orientation(movie).endswith("with --gain_rot 0 --gain_flip 1")


@pytest.mark.parametrize("seed", range(12))
def test_no_false_alarm(seed):
    shape, dose = [(4, 4), (40, 72), (128, 128), (200, 200)][seed % 4], [0, 0.05, 30][seed % 3]
    sensitivity, flat = detector(shape, seed), np.ones(shape, np.float32)
    smooth = flat + np.linspace(0, 0.2, shape[1], dtype=np.float32)
    cases = [(sensitivity, 1 / sensitivity), (sensitivity, flat), (flat, sensitivity), (smooth, 1 / smooth)]
    for real, gain in [*cases, (sensitivity, detector(shape, seed + 99))]:
        counts = expose(real, 2, dose, seed).sum(axis=0, dtype=np.float32)
        counts[1, 1], counts[2, 3] = np.nan, 1e4
        assert best_orientation(sample(counts), shape, gain, Orientation()) in (None, Orientation())


def test_a_large_frame_is_sampled():
    sensitivity = detector((1101, 1300), spread=0.02)
    counts = sample(expose(sensitivity, 1)[0])
    assert counts.size == 1 << 20
    assert best_orientation(counts, (1101, 1300), 1 / sensitivity[:, ::-1], Orientation()) == Orientation(
        0, 2
    )


@pytest.mark.parametrize("name", ["lzw_rows", "mode0", "eer65001"])
def test_an_estimated_gain_flattens_its_own_movies(name, project, capsys):
    sensitivity = detector((32, 32), spread=0.1)
    sensitivity[5, 7] = 0
    paths = []
    for seed in range(5):
        (project / str(seed)).mkdir()
        paths.append(BY_NAME[name].write(str(seed), expose(sensitivity, 60, 2, seed).clip(0, EER_GROUPING)))
    odd = BY_NAME["plain"].write(".", np.ones((1, 8, 8), np.uint8))
    flags = ["--o", "new/gain.mrc", "--eer_grouping", str(EER_GROUPING), "--device", "cpu"]
    assert main(["estimate-gain", "--i", "absent.tif", *map(str, [*paths, odd]), *flags]) == 0
    printed = capsys.readouterr()
    assert (
        "from 5 movies" in printed.out and " 1 defects" in printed.out and printed.err.count("skipped") == 2
    )
    movie = open_movie(paths[0], EER_GROUPING)
    gain = Calibration("new/gain.mrc").for_movie(movie).gain
    assert gain[5, 7] == 0
    assert correlation(1 / gain[:, 21:], sensitivity[:, 21:]) > 0.9


def test_estimating_refuses_what_it_cannot_do(capsys):
    movie = BY_NAME["mode0"].write(".", np.zeros((1, 8, 8), np.uint8))
    Path("empty.tif").touch()
    cases = [(movie, movie, "overwrite"), (movie, "g.tif", ".mrc"), (movie, "g.mrc", "too few")]
    for path, output, message in [*cases, ("empty.tif", "g.mrc", "found none: empty.tif")]:
        assert main(["estimate-gain", "--i", str(path), "--o", str(output), "--device", "cpu"]) == 1
        assert message in capsys.readouterr().err
