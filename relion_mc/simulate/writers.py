"""Writers of movies, for simulated data. Frames come in MRC row order, as the readers give them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, pairwise

import numpy as np

from relion_mc.formats import mrc
from relion_mc.formats.atomic import replacing
from relion_mc.formats.movies.eer import CODES
from relion_mc.formats.movies.tiff import image_tags
from relion_mc.formats.pixels import pack_4bit
from relion_mc.formats.source import PathName, for_each
from relion_mc.formats.tiff_directory import Tag, format_directory, format_file_header

_TIFF_COMPRESSIONS = {"raw": 1, "lzw": 5, "deflate": 8}

_Page = tuple[dict[Tag, int | np.ndarray], Sequence[bytes]]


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
    """Write (y, x) frames as BigTIFF. `codec` is "raw", "lzw" or "deflate"; strips default to whole frames.

    Packed 4-bit frames are recognised as such only at the super-resolution sizes of K2 and K3 cameras.
    """
    compress = _compressor(codec)
    predictor = predictor and codec != "raw"

    def page(frame: np.ndarray) -> _Page:
        stored = pack_4bit(frame[::-1]) if packed_4bit else frame[::-1]
        rows = min(rows_per_strip or len(stored), len(stored))
        tags = image_tags(stored.shape, stored.dtype, _TIFF_COMPRESSIONS[codec], 2 if predictor else 1)
        if predictor:
            words = stored.view(f"u{stored.itemsize}")
            stored = np.diff(words, axis=1, prepend=np.zeros_like(words[:, :1]))

        def compress_share(share: int) -> list[bytes]:
            return [compress(stored[row : row + rows].tobytes()) for row in shares[share]]

        shares = np.array_split(np.arange(0, len(stored), rows), max(threads, 1))
        return tags | {Tag.ROWS_PER_STRIP: rows}, list(chain(*for_each(compress_share, len(shares), threads)))

    _write_pages(path, map(page, frames))


def _compressor(codec: str) -> Callable[[bytes], bytes]:
    import imagecodecs

    if codec == "lzw":
        return lambda data: bytes(imagecodecs.lzw_encode(data))
    if codec == "deflate":
        return lambda data: bytes(imagecodecs.deflate_encode(data, level=6))
    return bytes


def _write_pages(path: PathName, pages: Iterator[_Page]) -> None:
    """Write each page's directory, then its strips."""
    with replacing(path) as file:
        file.write(format_file_header(16))
        for page, following in pairwise(chain(pages, [None])):
            assert page is not None
            tags, strips = page
            lengths = np.array([len(strip) for strip in strips])
            tags = tags | {Tag.STRIP_OFFSETS: lengths, Tag.STRIP_LENGTHS: lengths}
            start = file.tell() + len(format_directory(tags, 0, 0))
            tags[Tag.STRIP_OFFSETS] = start + np.cumsum(lengths) - lengths
            padding = bytes(int(lengths.sum()) % 2)
            next_directory = start + int(lengths.sum()) + len(padding) if following else 0
            file.write(format_directory(tags, file.tell(), next_directory))
            file.writelines([*strips, padding])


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
            file.write((pack_4bit(frame) if packed_4bit else frame).tobytes())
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
    orientation: int = 1,
) -> None:
    """Write raw frames from `encode_eer_frame`, after a (y, x) summed image if one is given."""
    tags: dict[Tag, int | np.ndarray] = {
        Tag.WIDTH: side,
        Tag.HEIGHT: side,
        Tag.COMPRESSION: compression,
        Tag.PHOTOMETRIC: 1,
        Tag.ORIENTATION: orientation,
        Tag.ROWS_PER_STRIP: side,
    }
    if compression == 65002:
        run_bits, subpixel_bits = CODES[compression]
        tags |= {Tag.EER_RUN_BITS: run_bits, Tag.EER_X_BITS: subpixel_bits, Tag.EER_Y_BITS: subpixel_bits}
    first: list[_Page] = []
    if summed_page is not None:
        first.append((image_tags(summed_page.shape, summed_page.dtype, 1), [summed_page.tobytes()]))
    _write_pages(path, chain(first, ((tags, [stream]) for stream in streams)))
