"""Files from real microscopes and real RELION runs read to the values that their README lists."""

import re

import numpy as np
import pytest

from relion_mc.formats import mrc
from relion_mc.formats.gain import read_gain
from relion_mc.formats.images import read_image
from relion_mc.formats.movies.readers import open_movie
from relion_mc.formats.relion.record import accumulated_motion, read_record
from relion_mc.formats.relion.star import read_star
from relion_mc.formats.source import open_source
from tests.support import REAL

pytestmark = pytest.mark.real

NUMBER = r"(-?[\d.]+)"


def listed(*suffixes):
    """The README's files with these endings, each with its text of right values."""
    files = {}
    for line in (REAL / "README.md").read_text().splitlines():
        if heading := re.fullmatch(r"### `(.*)`", line):
            folder = REAL / heading[1]
        elif (row := re.fullmatch(r"\| `(\S+)` \|.*\| (.*) \|", line)) and row[1].endswith(suffixes):
            files[folder / row[1]] = row[2]
    assert set(files) == {path for path in REAL.rglob("*") if path.name.endswith(suffixes)}
    return files.items()


def numbers(pattern, text):
    match = re.search(pattern.replace("#", NUMBER), text)
    return [float(value) for value in match.groups()] if match else None


def check_record(path, values):
    record = read_record(path)
    assert list(record.movie_shape[::-1]) == numbers("^# x # x #", values)
    assert record.global_px[-1] == pytest.approx(numbers(r"last shift \(#, #\)", values), abs=6e-5)
    assert [accumulated_motion(record)[0]] == pytest.approx(numbers("path #", values), abs=6e-4)
    coefficient = None if record.polynomial is None else [record.polynomial[0, 3]]
    assert coefficient == numbers(r"\[3\] = #", values)
    assert [len(record.hot_pixels)] == (numbers("# hot pixels", values) or [0])
    assert [len(record.patch_shifts)] == (numbers("# local shifts", values) or [0])


def check_tables(path, values):
    blocks = read_star(path)
    for name, rows, columns in re.findall(r"`data_(\w*)` (\d+)(?: x (\d+))?", values):
        table = blocks[name]
        assert (len(table), len(table.columns)) == (int(rows), int(columns or 2))
    for label, first, highest in re.findall(rf"`(rln\w+)` first {NUMBER}, max {NUMBER}", values):
        assert (table.numbers(label)[0], max(table.numbers(label))) == (float(first), float(highest))
    if ends := numbers(r"first \(#, #\), last \(#, #\)", values):
        found = [table.numbers(label)[row] for row in (0, -1) for label in table.columns]
        assert found == pytest.approx(ends, abs=1e-6)


def test_every_star_file():
    for path, values in listed(".star"):
        (check_record if "last shift" in values else check_tables)(path, values)


def test_the_joint_table_follows_from_the_records():
    project, checked = REAL / "relion5_spa", 0
    for row in read_star(project / "MotionCorr/job002/corrected_micrographs.star")["micrographs"].rows():
        if (path := project / row["rlnMicrographMetadata"]).exists():
            expected = [float(row["rlnAccumMotion" + part]) for part in ("Total", "Early", "Late")]
            assert accumulated_motion(read_record(path)) == pytest.approx(expected, abs=1e-4)
            checked += 1
    assert checked == 16


def test_every_mrc_file():
    for path, values in listed(".mrc", ".mrcs"):
        if path.parent.name == "gain":
            gain = read_gain(path)
            assert gain.values.shape == (128, 256) and not gain.relion_reads
            pixels = gain.values
        else:
            movie = open_movie(path)
            pixels = movie.read(range(movie.shape[0]))
            assert f"array shape {pixels.squeeze().shape}" in values
            np.testing.assert_array_equal(read_image(path), pixels[0])
        found = [pixels.min(), pixels.max(), pixels.mean(dtype=float)]
        assert list(map(float, found)) == pytest.approx(numbers("min #, max #, mean #", values), rel=1e-5)
        if pixel_size := numbers("header pixel #", values):
            with open_source(path) as source:
                assert [mrc.read_header(source).pixel_size_angstrom] == pytest.approx(pixel_size, rel=1e-4)


def test_every_dm_file():
    for path, values in listed(".dm3", ".dm4"):
        stored = read_image(path)[::-1]
        assert (
            f"array shape {stored.shape} {stored.dtype}; first values {stored.ravel()[:3].tolist()}" in values
        )
        assert [stored.sum()] == numbers("sum #", values)


def test_the_tiff_micrograph():
    image = read_image(REAL / "micrograph" / "KLH.tif")
    assert (image.shape, image.sum()) == ((844, 760), 78133217)
