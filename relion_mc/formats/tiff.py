"""TIFF files through tifffile, which is imported on first use: tags, single images and unusual layouts."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from relion_mc.errors import InputError
from relion_mc.formats.limits import MAX_SIDE_PX, check_limit, check_movie_size
from relion_mc.formats.source import Source

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

HOW_TO_CONVERT = "convert it to grey LZW TIFF or to MRC, for example with IMOD's tif2mrc"
DESCRIPTION_TAG = 270
MAGIC_NUMBERS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_LZW = 5
_LOSSLESS_COMPRESSIONS = (1, _LZW, 8, 32946, 32773, 34925, 50000)
_EER_COMPRESSIONS = (65000, 65001, 65002)
_RELION_TYPES = tuple(map(np.dtype, ("u1", "i1", "u2", "i2", "f4")))

# tifffile logs the odd tags of real files. With no handler, Python would print those lines.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def read_magic(source: Source) -> bytes:
    """The four bytes that start a TIFF file."""
    magic = source.read(0, 4)
    if magic not in MAGIC_NUMBERS:
        is_mrc = source.size > 1024 and source.read(208, 3) == b"MAP"
        found = "an MRC file; name it .mrc" if is_mrc else f"one that starts with {magic!r}"
        raise InputError(f"{source.path}: expected a TIFF file, found {found}")
    return magic


@contextmanager
def reporting_damage(path: str, part: str) -> Iterator[None]:
    """Turn whatever tifffile and its codecs raise on a damaged file into InputError."""
    try:
        yield
    except (InputError, OSError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{path}: {part} is cut short or damaged: {error}") from error


@contextmanager
def open_tiff(source: Source) -> Iterator["TiffFile"]:
    """The file in tifffile's hands. Several threads may decode its pages."""
    import tifffile

    read_magic(source)
    with (
        reporting_damage(source.path, "the file"),
        source.stream() as stream,
        tifffile.TiffFile(stream, name=source.path, is_scanimage=False) as file,
    ):
        file.filehandle.set_lock(True)
        yield file


def check_page(source: Source, page: "TiffPage") -> np.dtype:
    """Refuse a page that is no grey image, or whose data are not all there. Returns its pixels' type.

    tifffile itself would give zeros for the strips that are missing.
    """
    path, number = source.path, page.index + 1
    if page.samplesperpixel != 1 or page.imagedepth != 1:
        raise InputError(
            f"{path}: expected samples per pixel 1, found {page.samplesperpixel * page.imagedepth}; "
            + HOW_TO_CONVERT
        )
    if page.dtype is None or page.dtype.kind not in "buif":
        raise InputError(
            f"{path}: expected integer or floating-point pixels, found {page.bitspersample} bits "
            f"of sample format {page.sampleformat}; {HOW_TO_CONVERT}"
        )
    if page.compression in _EER_COMPRESSIONS:
        raise InputError(f"{path}: expected images, found EER frames; name it .eer")
    if page.compression not in _LOSSLESS_COMPRESSIONS:
        raise InputError(
            f"{path}: expected plain, LZW, Deflate, PackBits, LZMA or Zstandard TIFF, "
            f"found compression {int(page.compression)}; {HOW_TO_CONVERT}"
        )
    check_movie_size(path, (1, page.imagelength, page.imagewidth), page.dtype.itemsize)
    check_limit(path, "pixels along a tile", max(page.tilelength, page.tilewidth), MAX_SIDE_PX)
    segments = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    if len(segments) != np.prod(page.chunked) or any(0 in segment for segment in segments):
        raise InputError(f"{path}: the file is cut short or damaged: frame {number} lacks some of its pixels")
    source.require(data_end(page))
    if page.compression == 1 and 8 * sum(page.databytecounts) < page.size * page.bitspersample:
        raise InputError(f"{path}: the file is cut short or damaged: frame {number} has too few bytes")
    return np.dtype(np.uint8) if page.dtype.kind == "b" else page.dtype


def data_end(page: "TiffPage") -> int:
    """The position after a page's furthest strip or tile."""
    return max(offset + length for offset, length in zip(page.dataoffsets, page.databytecounts, strict=True))


def relion_obstacle(page: "TiffPage") -> str:
    """Why RELION could not read a page; else empty."""
    if page.is_tiled:
        return "tiled TIFF"
    if page.bitspersample not in (8, 16, 32, 64):
        return f"TIFF of {page.bitspersample} bits per sample"
    return "" if page.dtype in _RELION_TYPES else f"{page.dtype} TIFF"


def decode_page(source: Source, page: "TiffPage") -> np.ndarray:
    """Check a page, and decode its (y, x) pixels in stored row order."""
    dtype = check_page(source, page)
    with reporting_damage(source.path, f"frame {page.index + 1}"):
        if page.compression == _LZW and page.dtype == np.float32 and len(page.parent.pages) == 1:
            import imagecodecs

            # A job waits for its Falcon gain, and libtiff decodes that twice as fast as tifffile.
            pixels = imagecodecs.tiff_decode(source.read(0, source.size))
        else:
            pixels = page.asarray(maxworkers=1)
        return pixels.reshape(page.imagelength, page.imagewidth).view(dtype)


def text_tag(page: "TiffPage", code: int) -> str:
    """A tag that holds text, or nothing."""
    value = page.tags.valueof(code)
    if isinstance(value, bytes):
        value = value.decode("utf-8", "replace")
    return value.replace("\0", "") if isinstance(value, str) else ""
