"""Writers of movies, for simulated data. Frames come in MRC row order, as the readers give them."""

from collections.abc import Iterable, Mapping
from itertools import chain, pairwise

import numpy as np

from relion_mc.formats import mrc
from relion_mc.formats.atomic import replacing
from relion_mc.formats.movies.eer import CODES
from relion_mc.formats.movies.strips import COMPRESSION_TAGS
from relion_mc.formats.movies.tiff_directory import Tag, format_directory, format_file_header
from relion_mc.formats.source import PathName

_PACKED_DESCRIPTION = "Simulated frames, 4 bits packed"
_EER_ITEMS_TAG = 65001

_Page = tuple[dict[int, int | np.ndarray], bytes]


def write_tiff_movie(
    path: PathName,
    frames: Iterable[np.ndarray],
    codec: str = "lzw",
    rows_per_strip: int | None = None,
    *,
    predictor: bool = False,
    packed_4bit: bool = False,
    threads: int = 1,
) -> None:
    """Write (y, x) frames as "raw", "lzw" or "deflate" BigTIFF. A strip is a frame by default."""
    import tifffile

    with replacing(path) as file, tifffile.TiffWriter(file, bigtiff=True) as writer:
        for frame in frames:
            writer.write(
                _pack_4bit(frame[::-1]) if packed_4bit else frame[::-1],
                photometric="minisblack",
                compression=COMPRESSION_TAGS[codec],
                predictor=2 if predictor and codec != "raw" else None,
                rowsperstrip=rows_per_strip or len(frame),
                description=_PACKED_DESCRIPTION if packed_4bit else None,
                metadata=None,
                software=False,
                maxworkers=threads,
            )


def _pack_4bit(pixels: np.ndarray) -> np.ndarray:
    """Two values of 0 to 15 a byte, along the last axis, low nibble first."""
    packed = pixels[..., 0::2].astype(np.uint8)
    packed[..., : pixels.shape[-1] // 2] |= pixels[..., 1::2].astype(np.uint8) << 4
    return packed


def write_mrc_movie(
    path: PathName,
    frames: Iterable[np.ndarray],
    pixel_size_angstrom: float = 1.0,
    *,
    packed_4bit: bool = False,
) -> None:
    """Write (y, x) frames in the mode of their type. MRC's bytes are signed, so uint8 must stay below 128."""
    with replacing(path) as file:
        file.seek(mrc.HEADER_BYTES)
        count = 0
        for frame in frames:
            if frame.dtype == np.uint8 and frame.max() > 127:
                raise ValueError(f"MRC bytes: expected at most 127, found {frame.max()}")
            file.write((_pack_4bit(frame) if packed_4bit else frame).tobytes())
            count += 1
        mode = mrc.PACKED_MODE if packed_4bit else 0 if frame.dtype == np.uint8 else mrc.mode_of(frame.dtype)
        file.seek(0)
        file.write(mrc.format_header((count, *frame.shape), mode, pixel_size_angstrom))


def encode_eer_frame(x: np.ndarray, y: np.ndarray, side: int, compression: int = 65001) -> bytes:
    """The event stream of electrons at (x, y), in quarters of a detector pixel: 0 to 4 * side - 1.

    They may come in any order. A detector pixel holds one electron in a raw frame: the first is kept.
    """
    run_bits, subpixel_bits = CODES[compression]
    no_electron, event_bits = (1 << run_bits) - 1, run_bits + 2 * subpixel_bits
    x, y = np.asarray(x, np.int64), np.asarray(y, np.int64)
    pixels, kept = np.unique((y >> 2) * side + (x >> 2), return_index=True)
    field_x, field_y = (((position[kept] & 3) ^ 2) >> (2 - subpixel_bits) for position in (x, y))
    fields = np.append(field_x | field_y << subpixel_bits, 0)
    skips, runs = np.divmod(np.diff(pixels, prepend=-1, append=side * side) - 1, no_electron)
    events = np.cumsum(skips + 1) - 1
    codes = np.full(events[-1] + 1, no_electron)
    widths = np.full(len(codes), event_bits if run_bits == 8 else run_bits)
    codes[events], widths[events] = runs | fields << run_bits, event_bits
    ends = np.cumsum(widths)
    starts, length = ends - widths, int(ends[-1] + 15) // 16
    # Codes share no bits, so adding them up in 16-bit words is the same as joining them.
    words = np.bincount(starts >> 4, codes << (starts & 15), length + 1).astype(np.uint32)
    words[1:] += words[:-1] >> 16
    return words[:length].astype("<u2").tobytes()


def write_eer_movie(
    path: PathName,
    streams: Iterable[bytes],
    side: int,
    compression: int = 65001,
    *,
    summed_page: np.ndarray | None = None,
    summed_last: bool = False,
    orientation: int = 1,
    items: Mapping[str, object] | None = None,
) -> None:
    """Write raw frames from `encode_eer_frame`, with a (y, x) uint16 summed image if one is given.

    `items` are the acquisition's metadata, such as {"totalDose": 6.4}. tifffile cannot write EER.
    """
    size: dict[int, int | np.ndarray] = {Tag.WIDTH: side, Tag.HEIGHT: side, Tag.ROWS_PER_STRIP: side}
    tags = size | {Tag.COMPRESSION: compression, Tag.PHOTOMETRIC: 1, Tag.ORIENTATION: orientation}
    if compression == 65002:
        run_bits, subpixel_bits = CODES[compression]
        tags |= {Tag.EER_RUN_BITS: run_bits, Tag.EER_X_BITS: subpixel_bits, Tag.EER_Y_BITS: subpixel_bits}
    pages: Iterable[_Page] = ((tags, stream) for stream in streams)
    if summed_page is not None:
        summed = [(size | {Tag.PHOTOMETRIC: 1, Tag.BITS_PER_SAMPLE: 16}, summed_page.astype("<u2").tobytes())]
        pages = chain(pages, summed) if summed_last else chain(summed, pages)
    first_tags: dict[int, int | np.ndarray] = {}
    if items:
        xml = "".join(f'<item name="{name}">{value}</item>' for name, value in items.items())
        first_tags[_EER_ITEMS_TAG] = np.frombuffer(f"<metadata>{xml}</metadata>".encode(), np.uint8)
    _write_pages(path, pages, first_tags)


def _write_pages(path: PathName, pages: Iterable[_Page], first_tags: dict[int, int | np.ndarray]) -> None:
    """Write each page's directory, then its one strip. The first page also gets `first_tags`."""
    with replacing(path) as file:
        file.write(format_file_header(16))
        for index, (page, following) in enumerate(pairwise(chain(pages, [None]))):
            assert page is not None
            tags, strip = page
            tags = tags | {Tag.STRIP_OFFSETS: np.array([0]), Tag.STRIP_LENGTHS: np.array([len(strip)])}
            if index == 0:
                tags |= first_tags
            start = file.tell() + len(format_directory(tags, 0))
            tags[Tag.STRIP_OFFSETS] = np.array([start])
            padded = strip + bytes(len(strip) % 2)
            file.write(format_directory(tags, file.tell(), start + len(padded) if following else 0))
            file.write(padded)
