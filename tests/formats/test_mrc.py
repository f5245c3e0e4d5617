"""MRC headers and bytes, against mrcfile and against IMOD's conventions."""

import gzip
import hashlib
import io
import struct

import mrcfile
import numpy as np
import pytest
import tifffile

import relion_mc
from relion_mc.errors import InputError
from relion_mc.formats import mrc
from relion_mc.formats.images import read_image_file
from relion_mc.formats.metadata import read_metadata
from relion_mc.formats.movies.readers import open_movie
from relion_mc.simulate.writers import encode_eer_frame, write_eer_movie
from tests.formats.encodings import BY_NAME, imod_bytes, patch, random_counts
from tests.support import REAL

EVERY_BYTE = np.arange(256, dtype=np.uint8).reshape(2, 8, 16)


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_images_are_valid_mrc2014(dtype, tmp_path):
    image = np.random.default_rng(0).normal(9, 2, (31, 20)).astype(dtype).T
    path = tmp_path / "a.mrc"
    mrc.write_image(path, image, 0.885)
    assert mrcfile.validate(path, io.StringIO())
    with mrcfile.open(path) as file:
        np.testing.assert_array_equal(file.data, image)
        assert float(file.voxel_size.x) == pytest.approx(0.885)
    assert mrc.is_complete(path)
    path.write_bytes(path.read_bytes()[:-1])
    assert not mrc.is_complete(path) and not mrc.is_complete(tmp_path / "absent.mrc")


def test_the_header_has_the_bytes_of_the_first_release():
    header = mrc.format_header((1, 3838, 3710), 2, 0.885, (-1.5, 70.1, 24.3, 5.2))
    assert hashlib.sha256(header).hexdigest()[:16] == "560a47e5d97a887f"


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_a_stack_is_valid_with_the_statistics_of_all_its_images(dtype, tmp_path):
    images = np.random.default_rng(0).normal([[[0]], [[50]], [[9]]], 20, (3, 10, 13)).astype(dtype)
    mrc.write_stack(tmp_path / "a.mrcs", iter(images), 2.7)
    assert mrcfile.validate(tmp_path / "a.mrcs", io.StringIO())
    with mrcfile.open(tmp_path / "a.mrcs") as file:
        np.testing.assert_array_equal(file.data, images)
        assert file.is_image_stack() and file.voxel_size.item() == pytest.approx((2.7,) * 3)
        assert float(file.header.rms) == pytest.approx(images.std(), rel=1e-5)


def test_a_stack_of_unequal_images_or_none_is_not_written(tmp_path):
    with pytest.raises(InputError, match=r"3 x 2 float32, found 2 x 3 float32 as image 2"):
        mrc.write_stack(tmp_path / "a.mrc", [np.ones((2, 3), "f4"), np.ones((3, 2), "f4")], 1)
    with pytest.raises(InputError, match="at least one image"):
        mrc.write_stack(tmp_path / "a.mrc", [], 1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flags", "extremes", "is_unsigned", "obstacle"),
    [
        (None, (0, -1), False, ""),
        (None, (-128, 127), False, ""),
        (None, (0, 255), True, "over 127 as negative"),
        (0, (0, -1), True, "over 127 as negative"),
        (4, (0, 255), True, "over 127 as negative"),
        (0, (0, 12), True, ""),
        (1, (-128, 127), True, "does not add 128"),
    ],
)
def test_bytes_are_signed_unless_the_header_says_otherwise(flags, extremes, is_unsigned, obstacle, tmp_path):
    path = tmp_path / "a.mrc"
    imod_bytes(path, EVERY_BYTE, flags)
    patch(path, 76, struct.pack("<2f", *extremes))
    movie = open_movie(path)
    np.testing.assert_array_equal(movie.read(range(2)), EVERY_BYTE if is_unsigned else EVERY_BYTE.view("i1"))
    assert movie.polishing_obstacle.endswith(obstacle) and bool(movie.polishing_obstacle) == bool(obstacle)


def test_a_defect_map_in_imods_signed_bytes_marks_only_its_defects(tmp_path):
    imod_bytes(tmp_path / "map.mrc", np.eye(4, dtype=np.uint8)[None], flags=1)
    image = read_image_file(tmp_path / "map.mrc")
    assert image.pixels.tolist() == np.eye(4).tolist() and not image.relion_reads


def test_titles_and_eer_items(tmp_path):
    titles = read_metadata(BY_NAME["packed_by_title"].write(tmp_path, random_counts((1, 4, 4)))).titles
    assert titles[1].endswith("r/f 0")
    description = "SerialEMCCD: r/f 7\n  gain.dm4\n  defects.txt"
    tifffile.imwrite(tmp_path / "a.tif", EVERY_BYTE[0], description=description, metadata=None)
    assert read_metadata(tmp_path / "a.tif").titles == ["SerialEMCCD: r/f 7", "gain.dm4", "defects.txt"]
    write_eer_movie(tmp_path / "a.eer", [encode_eer_frame([], [], 16)], 16, items={"totalDose": 6.38})
    assert read_metadata(tmp_path / "a.eer").eer == {"totalDose": 6.38}


@pytest.mark.real
def test_the_extended_header_of_a_real_epu_file(tmp_path):
    packed = REAL.parent / "samples/acquisition/fei_header/epu2.9_example.header.gz"
    (tmp_path / "a.mrc").write_bytes(gzip.decompress(packed.read_bytes()))
    found = read_metadata(tmp_path / "a.mrc")
    with mrcfile.open(tmp_path / "a.mrc", header_only=True) as file:
        assert found.fei.tobytes() == file.indexed_extended_header.tobytes()
    (record,) = found.fei
    assert (record["HT"], record["Dose"]) == pytest.approx((300e3, 41.171e20), rel=1e-4)
    assert found.pixel_size_angstrom == pytest.approx(0.66655, rel=1e-4)


def test_a_sum_that_float16_would_clip_stays_float32():
    frames = np.full((4, 32, 32), 10_000, np.uint16)
    settings = relion_mc.Settings(pixel_size_angstrom=1, float16=True, even_odd=True)
    assert relion_mc.correct(frames, settings, device="cpu").micrograph.data.dtype == np.float16
    with pytest.warns(UserWarning, match="float16 would clip"):
        result = relion_mc.correct(2 * frames, settings, device="cpu")
    assert (result.micrograph.data.dtype, result.even.data.dtype) == (np.float32, np.float16)
    np.testing.assert_allclose(result.micrograph.data, 80_000, rtol=1e-5)
