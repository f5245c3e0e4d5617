"""TIFF movies and images."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from relion_mc.errors import InputError
from relion_mc.formats.limits import MAX_SIDE_PX, check_limit, check_movie_size
from relion_mc.formats.movies.deflate_check import checksums_match, inflate_each
from relion_mc.formats.movies.layout import Codec, Strips
from relion_mc.formats.movies.movie import Movie
from relion_mc.formats.pixels import flip_rows, unpack_4bit
from relion_mc.formats.source import Source, for_each, open_source
from relion_mc.formats.tiff_directory import Directories, Tag, format_directory, format_file_header

MOVIE_TYPES = tuple(map(np.dtype, ("u1", "i1", "u2", "i2", "f2", "f4")))
SAMPLE_FORMATS = {"u": 1, "i": 2, "f": 3}

# SerialEM's packed 4-bit frames claim 8 bits. Only their stored size gives them away.
PACKED_SIZES = ({5760, 8184}, {4092, 11520}, {3710, 7676}, {3838, 7420})

# By compression tag: the name, and a bound on the decoded bytes that one stored byte can give.
_COMPRESSIONS = {
    1: ("none", 1),
    5: ("LZW", 4096),
    8: ("Deflate", 1032),
    32946: ("Deflate", 1032),
    32773: ("PackBits", 64),
    34925: ("LZMA", 1 << 16),
    50000: ("Zstandard", 1 << 16),
}
_STRIP_CODECS: dict[int, Codec] = {1: "raw", 5: "lzw", 8: "deflate", 32946: "deflate"}
_HOW_TO_CONVERT = "convert it to grey LZW TIFF or to MRC, for example with IMOD's tif2mrc"


@dataclass(frozen=True, eq=False)
class Pages:
    """Pages that are all alike, as they are stored.

    Attributes:
        shape: (page, y, x).
        dtype: Native type of a sample.
        bits: Stored bits of a sample. Samples of under 8 are packed, high bits first.
        order: Byte order of the file, "<" or ">".
        compression: The compression tag.
        predictor: The predictor tag, 1 where the compression takes none.
        segment_shape: (y, x) of a strip or tile.
        tiled: The segments are tiles.
        offsets: (page, segment) int64 position of each segment.
        lengths: (page, segment) int64 stored bytes of each segment.
    """

    shape: tuple[int, int, int]
    dtype: np.dtype
    bits: int
    order: str
    compression: int
    predictor: int
    segment_shape: tuple[int, int]
    tiled: bool
    offsets: np.ndarray
    lengths: np.ndarray

    @property
    def polishing_obstacle(self) -> str:
        if self.bits < 8:
            return f"TIFF of {self.bits} bits per sample"
        return "tiled TIFF" if self.tiled else "float16 TIFF" if self.dtype == np.float16 else ""

    @property
    def row_bytes(self) -> int:
        """Of a row in a strip or tile, before compression."""
        return -(-self.segment_shape[1] * self.bits // 8)

    def decode(self, source: Source, page: int, out: np.ndarray | None = None) -> np.ndarray:
        """One (y, x) page in stored row order, in `out` if that is given.

        libtiff is handed a file of this one page, made in memory from the checked tags. It then loops
        over the strips without the GIL, and neither walks the other pages nor meets a tag that it dislikes.
        """
        import imagecodecs

        start = int(self.offsets[page].min())
        stop = int((self.offsets[page] + self.lengths[page]).max())
        directory_at = 16 + (stop - start + 1) // 2 * 2
        offsets, lengths = self.offsets[page] - start + 16, self.lengths[page]
        directory = format_directory(self._tags(offsets, lengths), directory_at, 0, self.order)
        file = np.empty(directory_at + len(directory), np.uint8)
        file[:16] = np.frombuffer(format_file_header(directory_at, self.order), np.uint8)
        source.read_into(start, file[16 : 16 + stop - start])
        file[directory_at:] = np.frombuffer(directory, np.uint8)
        try:
            pixels = imagecodecs.tiff_decode(cast(bytes, file), out=None if self.bits < 8 else out)
            pixels = pixels.reshape(self.shape[1], -1).view(self.dtype)
            if _STRIP_CODECS.get(self.compression) == "deflate":
                self._verify_deflate(file, offsets, lengths, pixels)
        except (imagecodecs.TiffError, imagecodecs.DeflateError) as error:
            name = _COMPRESSIONS[self.compression][0]
            raise InputError(f"{source.path}: frame {page + 1} has damaged {name} data: {error}") from error
        if self.bits >= 8:
            return pixels
        samples = imagecodecs.packints_decode(pixels.tobytes(), self.dtype, self.bits)
        out = np.empty(self.shape[1:], self.dtype) if out is None else out
        out[:] = samples.reshape(len(out), -1)[:, : out.shape[1]]
        return out

    def _verify_deflate(
        self, file: np.ndarray, offsets: np.ndarray, lengths: np.ndarray, pixels: np.ndarray
    ) -> None:
        """The quick test can pass only where the pixels are the stored bytes, with no padding."""
        size = self.segment_shape[0] * self.row_bytes
        if not checksums_match(file, offsets + lengths, pixels, size):
            inflate_each(file, offsets, lengths, size)

    def _tags(self, offsets: np.ndarray, lengths: np.ndarray) -> dict[Tag, int | np.ndarray]:
        """Samples of under 8 bits pass as bytes: imagecodecs would lose PackBits runs that span rows."""
        (_, height, width), (rows, columns) = self.shape, self.segment_shape
        if self.bits < 8:
            width, columns = -(-width * self.bits // 8), self.row_bytes
        tags = image_tags((height, width), self.dtype, self.compression, self.predictor)
        if self.tiled:
            tags |= {Tag.TILE_HEIGHT: rows, Tag.TILE_WIDTH: columns}
            return tags | {Tag.TILE_OFFSETS: offsets, Tag.TILE_LENGTHS: lengths}
        return tags | {Tag.ROWS_PER_STRIP: rows, Tag.STRIP_OFFSETS: offsets, Tag.STRIP_LENGTHS: lengths}


def image_tags(
    shape: tuple[int, ...], dtype: np.dtype, compression: int, predictor: int = 1
) -> dict[Tag, int | np.ndarray]:
    """The tags of a grey (y, x) page, apart from where its pixels lie."""
    tags: dict[Tag, int | np.ndarray] = {
        Tag.HEIGHT: shape[0],
        Tag.WIDTH: shape[1],
        Tag.BITS_PER_SAMPLE: 8 * dtype.itemsize,
        Tag.SAMPLE_FORMAT: SAMPLE_FORMATS[dtype.kind],
        Tag.COMPRESSION: compression,
        Tag.PHOTOMETRIC: 1,
        Tag.SAMPLES_PER_PIXEL: 1,
    }
    return tags if predictor == 1 else tags | {Tag.PREDICTOR: predictor}


def describe_pages(directories: Directories, pages: range) -> Pages:
    """Check that pages can be decoded and lie inside the file."""
    path = directories.path
    compression, (dtype, bits) = _compression(directories, pages), _sample_type(directories, pages)
    height, width = directories.shared(Tag.HEIGHT, pages), directories.shared(Tag.WIDTH, pages)
    check_movie_size(path, (len(pages), height, width), dtype.itemsize)
    predictor = 1 if compression in (1, 32773) else directories.shared(Tag.PREDICTOR, pages, 1)
    if predictor not in ((1, 2, 3) if dtype.kind == "f" else (1, 2) if bits >= 8 else (1,)):
        raise directories.damaged(f"a predictor that suits {dtype} pixels of {bits} bits", predictor)
    columns = directories.shared(Tag.TILE_WIDTH, pages)
    tiled = columns > 0
    if tiled:
        rows = directories.shared(Tag.TILE_HEIGHT, pages)
        check_limit(path, "pixels along a tile", max(rows, columns), MAX_SIDE_PX)
        if columns * bits % 8:
            raise directories.damaged("tiles that are whole bytes wide", f"{columns * bits} bits")
    else:
        rows, columns = min(directories.shared(Tag.ROWS_PER_STRIP, pages, height), height), width
    if rows == 0:
        raise directories.damaged("at least one row in a strip", rows)
    offsets, lengths = directories.segments(pages, -(-height // rows) * -(-width // columns), tiled)
    shape, order = (len(pages), height, width), directories.order
    described = Pages(
        shape, dtype, bits, order, compression, predictor, (rows, columns), tiled, offsets, lengths
    )
    _check_lengths(directories, described)
    return described


def _compression(directories: Directories, pages: range) -> int:
    last = int(directories.per_page(Tag.COMPRESSION, pages[-1:], 1)[0])
    if last not in _COMPRESSIONS:
        advice = "it holds EER frames, so name it .eer" if 65000 <= last <= 65002 else _HOW_TO_CONVERT
        raise InputError(
            f"{directories.path}: expected plain, LZW, Deflate, PackBits, LZMA or Zstandard TIFF, "
            f"found compression {last}; {advice}"
        )
    return directories.shared(Tag.COMPRESSION, pages, 1)


def _sample_type(directories: Directories, pages: range) -> tuple[np.dtype, int]:
    """The type that holds a sample, and its stored bits."""
    for tag in (Tag.SAMPLES_PER_PIXEL, Tag.FILL_ORDER):
        if (found := directories.shared(tag, pages, 1)) != 1:
            raise InputError(f"{directories.path}: expected {tag.words} 1, found {found}; {_HOW_TO_CONVERT}")
    bits = directories.shared(Tag.BITS_PER_SAMPLE, pages, 1)
    sample_format = directories.shared(Tag.SAMPLE_FORMAT, pages, 1)
    kind = {code: kind for kind, code in SAMPLE_FORMATS.items()}.get(sample_format)
    if kind == "u" and bits in (1, 2, 4):
        return np.dtype(np.uint8), bits
    if kind is None or bits not in (8, 16, 32, 64) or (kind, bits) == ("f", 8):
        raise InputError(
            f"{directories.path}: expected pixels of 1, 2, 4, 8, 16, 32 or 64 bits, "
            f"found {bits} bits of sample format {sample_format}; {_HOW_TO_CONVERT}"
        )
    return np.dtype(f"{kind}{bits // 8}"), bits


def _check_lengths(directories: Directories, pages: Pages) -> None:
    """Refuse segments too short to hold their pixels, whatever their content."""
    rows = pages.segment_shape[0]
    decoded = np.full(pages.offsets.shape[1], rows * pages.row_bytes)
    if not pages.tiled:
        decoded[-1] = ((pages.shape[1] - 1) % rows + 1) * pages.row_bytes
    needed = -(-decoded // _COMPRESSIONS[pages.compression][1])
    short = pages.lengths < needed
    if short.any():
        page, segment = np.argwhere(short)[0]
        expected = f"at least {needed[segment]:,} bytes in strip {segment + 1} of frame {page + 1}"
        raise directories.damaged(expected, pages.lengths[page, segment])


def orientation_notes(directories: Directories, page: int = 0) -> list[str]:
    """What a file says about its orientation. RELION's polishing ignores it, so it is never applied."""
    orientation = directories.shared(Tag.ORIENTATION, range(page, page + 1), 1)
    return [] if orientation == 1 else [f"The orientation tag is {orientation}; it is not applied."]


class TiffMovie(Movie):
    """One page a frame. The first stored row is the last row of the frame."""

    def __init__(self, path: str) -> None:
        with open_source(path) as source:
            directories = Directories(source)
            self._pages = pages = describe_pages(directories, directories.pages)
            directories.check_nothing_unlisted(pages.lengths)
            notes = orientation_notes(directories)
        if pages.dtype not in MOVIE_TYPES:
            raise InputError(
                f"{path}: expected 8- or 16-bit integers, float16 or float32, found {pages.dtype}; "
                "convert the frames to uint16 or float32"
            )
        frames, height, width = pages.shape
        self._packed = pages.bits == 8 and {height, width} in PACKED_SIZES
        if self._packed:
            super().__init__(path, (frames, height, 2 * width), np.dtype(np.uint8))
            check_movie_size(path, self.shape, 1)
            notes.append(f"Frames stored as {width} x {height} bytes are read as packed 4-bit pixels.")
        else:
            super().__init__(path, pages.shape, pages.dtype)
        self.notes = notes
        self.polishing_obstacle = pages.polishing_obstacle

    def read(self, frames: range, out: np.ndarray | None = None, threads: int = 1) -> np.ndarray:
        pixels = self._output(frames, out)

        def read_frame(index: int) -> None:
            if self._packed:
                unpack_4bit(self._pages.decode(source, frames[index])[::-1].view(np.uint8), pixels[index])
            else:
                flip_rows(self._pages.decode(source, frames[index], pixels[index]))

        with open_source(self.path) as source:
            for_each(read_frame, len(frames), threads)
        return pixels

    def layout(self, frames: range) -> Strips | None:
        self._check_range(frames)
        pages = self._pages
        predictor = pages.predictor != 1
        is_unusual = pages.tiled or pages.bits < 8 or (predictor and pages.dtype.kind == "f")
        if is_unusual or pages.compression not in _STRIP_CODECS:
            return None
        return Strips(
            codec=_STRIP_CODECS[pages.compression],
            offsets=pages.offsets[frames.start : frames.stop],
            lengths=pages.lengths[frames.start : frames.stop],
            rows_per_strip=pages.segment_shape[0],
            frame_shape=self.shape[1:],
            dtype=self.dtype,
            big_endian=pages.order == ">",
            predictor=predictor,
            packed_4bit=self._packed,
            flip_rows=True,
        )
