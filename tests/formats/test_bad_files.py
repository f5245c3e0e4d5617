"""Foreign, damaged and absurd files are refused by name and cause."""

import os
import struct
import subprocess
import sys
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
import tifffile

from relion_mc.errors import InputError
from relion_mc.formats.limits import MAX_TEXT_BYTES, MAX_TEXT_LINES
from relion_mc.formats.movies.readers import open_movie
from relion_mc.formats.relion.star import read_star
from tests.formats.encodings import BY_NAME, compressed_mrc, mrc, patch, patch_tag, random_counts, tiff

COUNTS = random_counts((3, 96, 96))


def refuses(path, cause):
    with pytest.raises(InputError, match=cause) as caught:
        movie = open_movie(path, 7)
        movie.read(range(movie.shape[0]))
    assert str(path) in str(caught.value)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("a.dm4", "DigitalMicrograph.*dm2mrc"),
        ("a.tif.bz2", "bunzip2"),
        ("a.mrc.gz", "gunzip"),
        ("a.ecc", "prototype EER"),
        ("a.png", "'.png'; convert"),
        ("a.tif", "expected a TIFF file"),
        ("a.eer", "expected a TIFF file"),
        ("a.mrc", "expected an MRC file"),
        ("a.mrc.xz", "xz stream"),
        ("a.mrc.bz2", "bz2 stream"),
    ],
)
def test_foreign_files(name, cause, tmp_path):
    (tmp_path / name).write_bytes(b"something else " * 100)
    refuses(tmp_path / name, cause)


def test_things_that_are_not_files(tmp_path):
    (tmp_path / "folder.tif").mkdir()
    (tmp_path / "empty.mrc").touch()
    (tmp_path / "link.eer").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe.tif")
    for name, cause in [
        ("folder.tif", "folder"),
        ("empty.mrc", "empty"),
        ("link.eer", "No such"),
        ("pipe.tif", "device"),
    ]:
        refuses(tmp_path / name, cause)


LEASE_HOLDER = """
import fcntl, os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
file = os.open(sys.argv[1], os.O_RDWR)
fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
print("held", flush=True)
signal.sigtimedwait([signal.SIGIO], 20)
"""


def test_a_movie_under_a_write_lease_is_waited_for(tmp_path):
    path = BY_NAME["plain"].write(tmp_path, COUNTS)
    with subprocess.Popen([sys.executable, "-c", LEASE_HOLDER, path], stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this file system grants no leases")
        np.testing.assert_array_equal(open_movie(path).read(range(3)), COUNTS)


def test_a_strip_that_is_missing_is_not_read_as_zeros(tmp_path):
    for name, tag in [("packbits", "StripOffsets"), ("zstd", "StripByteCounts"), ("tiled", "TileByteCounts")]:
        path = BY_NAME[name].write(tmp_path, COUNTS)
        patch_tag(path, tag, 0, pages=[1])
        refuses(path, "frame 2 lacks some of its pixels")


def test_tiff_that_is_no_movie(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, np.zeros((8, 8, 3), np.uint8), photometric="rgb")
    refuses(path, "samples per pixel 1, found 3; convert")
    tiff(path, COUNTS, "i4")
    refuses(path, "found int32; convert")
    tiff(path, COUNTS)
    tifffile.imwrite(path, COUNTS[0, :50], append=True)
    refuses(path, "height 96 on page 1 and 50 on page 4")
    refuses(BY_NAME["eer65001"].write(tmp_path, COUNTS).rename(path), "name it .eer")
    refuses(BY_NAME["plain"].write(tmp_path, COUNTS).rename(tmp_path / "a.eer"), "must be named .tif")
    refuses(BY_NAME["plain"].write(tmp_path, COUNTS).rename(tmp_path / "a.mrc"), "name it .tif")
    refuses(BY_NAME["mode0"].write(tmp_path, COUNTS).rename(path), "name it .mrc")


@pytest.mark.parametrize(("pointer", "cause"), [("first page", "a loop"), ("none", "more bytes")])
def test_a_broken_chain_of_pages(pointer, cause, tmp_path):
    path = BY_NAME["lzw_ours"].write(tmp_path, random_counts((3, 160, 160)))
    with tifffile.TiffFile(path) as file:
        position = file.pages[1].offset + 8 + 20 * len(file.pages[1].tags)
    patch(path, position, struct.pack("<Q", 16 if pointer == "first page" else 0))
    refuses(path, cause)


@pytest.mark.parametrize(
    "name", ["plain", "lzw_rows", "lzw_whole", "deflate_row", "packbits", "zstd", "tiled"]
)
def test_a_short_strip(name, tmp_path, capfd):
    path = BY_NAME[name].write(tmp_path, COUNTS)
    patch_tag(path, "TileByteCounts" if name == "tiled" else "StripByteCounts", 30, pages=[1])
    refuses(path, "frame 2")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["deflate_row", "deflate_old_code"])
def test_a_wrong_deflate_checksum(name, tmp_path):
    path = BY_NAME[name].write(tmp_path, COUNTS)
    layout = open_movie(path).layout(range(3))
    patch(path, layout.offsets[2, -1] + layout.lengths[2, -1] - 2, b"\0\0")
    refuses(path, "frame 3 has damaged Deflate data")


@pytest.mark.parametrize("name", ["deflate_row", "deflate_old_code", "deflate_predictor", "float_predictor"])
def test_no_damage_to_deflate_data_gives_wrong_pixels(name, tmp_path):
    path = BY_NAME[name].write(tmp_path, COUNTS[:1])
    data, random = path.read_bytes(), np.random.default_rng(0)
    for offset in random.integers(len(data) // 2, len(data) - 50, 60):
        path.write_bytes(data)
        patch(path, offset, bytes(random.integers(1, 50)))
        with suppress(InputError):
            np.testing.assert_array_equal(open_movie(path).read(range(1)), COUNTS[:1])


@pytest.mark.parametrize("rows", [1, 7, 96])
def test_sound_deflate_strips_are_inflated_once(rows, tmp_path, monkeypatch):
    monkeypatch.delattr("relion_mc.formats.movies.strips._inflate_each")
    tiff(tmp_path / "a.tif", COUNTS * 999.0, "u2", compression="zlib", rowsperstrip=rows)
    open_movie(tmp_path / "a.tif").read(range(3))


@pytest.mark.parametrize("name", ["bz2", "xz"])
def test_damage_in_a_compressed_stream(name, tmp_path):
    path = BY_NAME[name].write(tmp_path, COUNTS)
    patch(path, path.stat().st_size - 300, b"damage")
    refuses(path, "damaged")


@pytest.mark.parametrize("suffix", [".mrc", ".mrc.xz"])
@pytest.mark.parametrize(("sections", "cause"), [(4, "cut short"), (2, "does not cover the file")])
def test_a_wrong_count_of_sections(suffix, sections, cause, tmp_path):
    def writer(path, counts):
        mrc(path, counts)
        patch(path, 8, struct.pack("<i", sections))

    path = tmp_path / ("a" + suffix)
    writer(path, COUNTS) if suffix == ".mrc" else compressed_mrc(path, COUNTS, writer)
    refuses(path, cause)


@pytest.fixture
def little_memory():
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.parametrize(
    ("sizes", "cause"),
    [
        ((40_000, 96, 3), "at most 32,768 pixels along a side, found 40,000"),
        ((96, 96, 2_000_000_000), "frames|mode"),
        ((96, 96, 10_001), "at most 10,000 frames"),
        ((30_000, 30_000, 5000), "bytes once decoded"),
        ((20_000, 20_000, 3), "cut short"),
        ((96, 0, 3), "positive sizes"),
    ],
)
def test_absurd_mrc_headers(sizes, cause, tmp_path, little_memory):
    path = BY_NAME["mode0"].write(tmp_path, COUNTS)
    patch(path, 0, struct.pack("<3i", *sizes))
    refuses(path, cause)


@pytest.mark.parametrize(
    ("side", "cause"), [(1 << 30, "pixels along a side"), (30_000, "damaged"), (0, "positive")]
)
@pytest.mark.parametrize("name", ["lzw_whole", "deflate_row"])
def test_absurd_tiff_headers(name, side, cause, tmp_path, little_memory):
    path = BY_NAME[name].write(tmp_path, COUNTS)
    for tag in ("ImageWidth", "RowsPerStrip", "ImageLength"):
        patch_tag(path, tag, side or (tag != "ImageLength"))
    refuses(path, cause)


def test_a_huge_star_file(tmp_path, little_memory):
    with (tmp_path / "a.star").open("wb") as file:
        file.truncate(MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match="bytes of text"):
        read_star(tmp_path / "a.star")
    (tmp_path / "a.star").write_bytes(b"\n" * (MAX_TEXT_LINES + 1))
    with pytest.raises(InputError, match="2,000,000 lines"):
        read_star(tmp_path / "a.star")
