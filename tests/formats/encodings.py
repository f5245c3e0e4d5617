"""Every movie encoding, with a writer for each. All but EER and 4-bit MRC come from other libraries."""

import importlib
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import mrcfile
import numpy as np
import pytest
import tifffile

from relion_mc.formats.movies.mrc import DECOMPRESSORS
from relion_mc.formats.movies.readers import open_movie
from relion_mc.simulate.writers import encode_eer_frame, write_eer_movie, write_mrc_movie, write_tiff_movie

EER_GROUPING = 7
PACKED_TITLE = "SerialEMCCD: Frames . ., 4 bits packed  r/f 0"


@dataclass(frozen=True)
class Encoding:
    """A way to store (frame, y, x) counts of at most EER_GROUPING. EER needs square frames."""

    name: str
    suffix: str
    writer: Callable
    has_layout: bool = True
    relion3_reads: bool = True
    polishable: bool = True
    even_width: bool = False

    @property
    def is_eer(self):
        return self.suffix.lower() == ".eer"

    def write(self, folder, counts):
        path = Path(folder) / (self.name + self.suffix)
        self.writer(path, counts)
        return path

    def open(self, folder, counts):
        return open_movie(self.write(folder, counts), eer_grouping=EER_GROUPING)


def random_counts(shape, seed=0):
    return np.random.default_rng(seed).poisson(1.5, shape).clip(0, EER_GROUPING).astype(np.uint8)


def tiff(path, counts, dtype="u1", **options):
    tifffile.imwrite(path, counts[:, ::-1].astype(dtype), photometric="minisblack", metadata=None, **options)


def tiff_with_thumbnail(path, counts, first=False):
    thumbnail = np.zeros((counts.shape[1] // 2, counts.shape[2] // 2, 3), np.uint8)
    with tifffile.TiffWriter(path) as writer:
        if first:
            writer.write(thumbnail, metadata=None)
        for frame in counts:
            writer.write(frame[::-1], compression="lzw", metadata=None)
        if not first:
            writer.write(thumbnail, metadata=None)


def tiff_of_unlike_pages(path, counts):
    """A single frame has no other to differ from, so the first is in PackBits, which has no layout."""
    with tifffile.TiffWriter(path) as writer:
        for index, frame in enumerate(counts):
            compression = ["packbits", "lzw", None][index % 3]
            writer.write(frame[::-1], compression=compression, rowsperstrip=3 + index, metadata=None)


def mrc(path, counts, dtype="i1", extension=0, stamp=None):
    with mrcfile.new(path, counts.astype(dtype), overwrite=True) as file:
        file.set_extended_header(np.ones(extension, np.uint8))
    if stamp is not None:
        patch(path, 208, stamp)


def imod_bytes(path, counts, flags=None, title="", packed=False):
    """Mode 0 as IMOD and SerialEM write it. Flag 1 means signed, and 16 packed; None is no stamp."""
    stored = counts[..., 0::2] | counts[..., 1::2] << 4 if packed else counts
    with mrcfile.new(path, (stored ^ (0x80 if (flags or 0) & 1 else 0)).view("i1"), overwrite=True) as file:
        file.add_label(title or "frames")
        file.reset_header_stats()
    if flags is not None:
        patch(path, 152, struct.pack("<2i", 1146047817, flags))


def compressed_mrc(path, counts, writer=mrc):
    writer(path, counts)
    codec = DECOMPRESSORS[path.suffix.lower()]
    module = pytest.importorskip(codec) if "zstd" in codec else importlib.import_module(codec)
    path.write_bytes(module.compress(path.read_bytes()))


def eer_streams(counts, compression=65001, grouping=EER_GROUPING):
    random = np.random.default_rng(1)
    for frame in counts:
        for raw in range(grouping):
            y, x = np.nonzero(frame > raw)
            cell_x, cell_y = random.integers(0, 4, (2, len(x)))
            yield encode_eer_frame(4 * x + cell_x, 4 * y + cell_y, len(frame), compression)


def eer(path, counts, compression=65001, summed=False, **options):
    page = counts.sum(axis=0, dtype=np.uint16) if summed else None
    streams = eer_streams(counts, compression)
    write_eer_movie(path, streams, counts.shape[1], compression, summed_page=page, **options)


def patch(path, offset, data):
    content = bytearray(path.read_bytes())
    content[offset : offset + len(data)] = data
    path.write_bytes(content)


def patch_tag(path, name, value, pages=None):
    """Overwrite the first value of a tag in a little-endian TIFF."""
    with tifffile.TiffFile(path) as file:
        tags = [page.tags[name] for index, page in enumerate(file.pages) if pages is None or index in pages]
    for tag in tags:
        patch(path, tag.valueoffset, struct.pack("<" + tag.dataformat[-1], value))


_CPU_ONLY = {"has_layout": False, "relion3_reads": False}
_NOT_RELION = {"relion3_reads": False, "polishable": False}
_PACKED = {**_NOT_RELION, "even_width": True}
_packed_mrc = partial(write_mrc_movie, packed_4bit=True)

ENCODINGS = [
    Encoding("plain", ".tif", tiff),
    Encoding("plain_float", ".tiff", partial(tiff, dtype="f4", rowsperstrip=5)),
    Encoding("plain_big_endian", ".tif", partial(tiff, dtype="u2", byteorder=">", rowsperstrip=7)),
    Encoding("lzw_rows", ".tif", partial(tiff, compression="lzw", rowsperstrip=3, bigtiff=True)),
    Encoding("lzw_whole", ".tif", partial(tiff, dtype="i1", compression="lzw", rowsperstrip=1 << 20)),
    Encoding("lzw_predictor", ".tif", partial(tiff, compression="lzw", predictor=2, rowsperstrip=2)),
    Encoding("lzw_float", ".tif", partial(tiff, dtype="f4", compression="lzw", byteorder=">", bigtiff=True)),
    Encoding("lzw_ours", ".TIF", partial(write_tiff_movie, rows_per_strip=4), relion3_reads=False),
    Encoding("deflate_row", ".tif", partial(tiff, dtype="u2", compression=8, rowsperstrip=1)),
    Encoding("deflate_old_code", ".tif", partial(tiff, dtype="i2", compression=32946)),
    Encoding(
        "deflate_predictor", ".tif", partial(tiff, dtype="u2", compression=8, predictor=2, byteorder=">")
    ),
    Encoding(
        "float_predictor", ".tif", partial(tiff, dtype="f4", compression=8, predictor=3), has_layout=False
    ),
    Encoding("float16", ".tif", partial(tiff, dtype="f2"), relion3_reads=False, polishable=False),
    Encoding("packbits", ".tif", partial(tiff, compression="packbits"), has_layout=False),
    Encoding("zstd", ".tif", partial(tiff, compression="zstd"), **_CPU_ONLY),
    Encoding("lzma", ".tif", partial(tiff, compression="lzma"), **_CPU_ONLY),
    Encoding("tiled", ".tif", partial(tiff, compression="lzw", tile=(16, 32)), polishable=False, **_CPU_ONLY),
    Encoding("four_bits", ".tif", partial(tiff, bitspersample=4), polishable=False, **_CPU_ONLY),
    Encoding("thumbnail_last", ".tif", tiff_with_thumbnail, **_NOT_RELION),
    Encoding("thumbnail_first", ".tif", partial(tiff_with_thumbnail, first=True), **_NOT_RELION),
    Encoding("unlike_pages", ".tif", tiff_of_unlike_pages, has_layout=False),
    Encoding("packed_by_description", ".tif", partial(write_tiff_movie, packed_4bit=True), **_PACKED),
    Encoding("mode0", ".mrc", mrc),
    Encoding("mode1_no_stamp", ".mrcs", partial(mrc, dtype="i2", stamp=bytes(8))),
    Encoding("mode2_reversed_stamp", ".mrc", partial(mrc, dtype="f4", stamp=b"MAP \0\0DD")),
    Encoding("mode2_big_endian", ".mrc", partial(mrc, dtype=">f4")),
    Encoding("mode6_extended", ".mrc", partial(mrc, dtype="u2", extension=1001)),
    Encoding("mode12", ".MRC", partial(mrc, dtype="f2"), relion3_reads=False),
    Encoding("imod_signed", ".mrc", partial(imod_bytes, flags=1), **_NOT_RELION),
    Encoding("imod_unsigned", ".mrc", partial(imod_bytes, flags=0), polishable=False),
    Encoding("packed_by_flag", ".mrc", partial(imod_bytes, flags=16, packed=True), **_PACKED),
    Encoding("packed_and_signed", ".mrc", partial(imod_bytes, flags=17, packed=True), **_PACKED),
    Encoding("packed_by_title", ".mrc", partial(imod_bytes, title=PACKED_TITLE, packed=True), **_PACKED),
    Encoding("mode101", ".mrc", _packed_mrc),
    Encoding("bz2", ".mrc.bz2", compressed_mrc, **_CPU_ONLY),
    Encoding("xz", ".mrcs.XZ", partial(compressed_mrc, writer=_packed_mrc), **_CPU_ONLY),
    Encoding("zst", ".mrc.zst", partial(compressed_mrc, writer=partial(mrc, dtype=">u2")), **_CPU_ONLY),
    Encoding("eer65000", ".eer", partial(eer, compression=65000), relion3_reads=False),
    Encoding("eer65001", ".eer", partial(eer, orientation=5), relion3_reads=False),
    Encoding("eer65002", ".EER", partial(eer, compression=65002), relion3_reads=False),
    Encoding("eer_summed", ".eer", partial(eer, summed=True), **_NOT_RELION),
    Encoding("eer_summed_last", ".eer", partial(eer, summed=True, summed_last=True), **_NOT_RELION),
]
BY_NAME = {encoding.name: encoding for encoding in ENCODINGS}

every_encoding = pytest.mark.parametrize("encoding", ENCODINGS, ids=BY_NAME)
