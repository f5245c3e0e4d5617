"""The CPU decoder of TIFF strips. It takes the same layout as the GPU's decoders."""

from typing import cast

import numpy as np

from relion_mc.errors import InputError
from relion_mc.formats.movies.layout import Strips
from relion_mc.formats.movies.tiff_directory import Tag, format_directory, format_file_header
from relion_mc.formats.pixels import flip_rows, unpack_4bit
from relion_mc.formats.source import Source

COMPRESSION_TAGS = {"raw": 1, "lzw": 5, "deflate": 8}

_NAMES = {"raw": "plain", "lzw": "LZW", "deflate": "Deflate"}
_FILE_HEADER_BYTES = 16
_ADLER_MODULUS = 65521


def decode_frame(source: Source, layout: Strips, frame: int, out: np.ndarray) -> None:
    """Decode one of a TIFF layout's frames into (y, x) `out`."""
    import imagecodecs

    stored = np.empty((len(out), layout.row_bytes), np.uint8) if layout.packed_4bit else out.view(np.uint8)
    try:
        _decompress(source, layout, frame, stored)
    except (imagecodecs.TiffError, imagecodecs.DeflateError) as error:
        raise InputError(
            f"{source.path}: frame {frame + 1} has damaged {_NAMES[layout.codec]} data: {error}"
        ) from error
    samples = stored.view(f"u{layout.dtype.itemsize}")
    if layout.big_endian:
        samples.byteswap(inplace=True)
    if layout.predictor:
        imagecodecs.delta_decode(samples, axis=-1, out=samples)
    if layout.packed_4bit:
        unpack_4bit(stored[::-1], out)
    else:
        flip_rows(out)


def _decompress(source: Source, layout: Strips, frame: int, out: np.ndarray) -> None:
    """Fill (y, byte) `out` with a frame's stored rows.

    libtiff is handed a file of this one page, made in memory from the checked layout. It then loops
    over the strips without the GIL, and neither walks the other pages nor meets a tag that it dislikes.
    """
    import imagecodecs

    lengths = layout.lengths[frame]
    start, stop = int(layout.offsets[frame].min()), int((layout.offsets[frame] + lengths).max())
    offsets = layout.offsets[frame] - start + _FILE_HEADER_BYTES
    data_end = _FILE_HEADER_BYTES + stop - start
    directory_at = data_end + data_end % 2
    tags: dict[int, int | np.ndarray] = {
        Tag.HEIGHT: out.shape[0],
        Tag.WIDTH: out.shape[1],
        Tag.BITS_PER_SAMPLE: 8,
        Tag.COMPRESSION: COMPRESSION_TAGS[layout.codec],
        Tag.PHOTOMETRIC: 1,
        Tag.ROWS_PER_STRIP: layout.rows_per_strip,
        Tag.STRIP_OFFSETS: offsets,
        Tag.STRIP_LENGTHS: lengths,
    }
    directory = format_directory(tags, directory_at)
    file = np.empty(directory_at + len(directory), np.uint8)
    file[:_FILE_HEADER_BYTES] = np.frombuffer(format_file_header(directory_at), np.uint8)
    source.read_into(start, file[_FILE_HEADER_BYTES:data_end])
    file[directory_at:] = np.frombuffer(directory, np.uint8)
    imagecodecs.tiff_decode(cast(bytes, file), out=out)
    # libtiff accepts a Deflate strip that holds too much, and may then leave some of its pixels unwritten.
    strip_bytes = layout.rows_per_strip * layout.row_bytes
    if layout.codec == "deflate" and not _checksums_match(file, offsets + lengths, out, strip_bytes):
        _inflate_each(file, offsets, lengths, out, strip_bytes)


def _checksums_match(file: np.ndarray, ends: np.ndarray, decoded: np.ndarray, strip_bytes: int) -> bool:
    """Whether the strips that stop at `ends` in `file` close with the Adler-32 sums of `decoded`.

    The stored sums are combined into that of the whole page (RFC 1950), so there is no loop over strips.
    """
    import imagecodecs

    second, first = file[ends[:, None] - np.arange(4, 0, -1)].view(">u2").astype(np.int64).T
    lengths = np.minimum(strip_bytes, decoded.nbytes - strip_bytes * np.arange(len(ends))) % _ADLER_MODULUS
    byte_sums = first - 1
    before = (np.cumsum(byte_sums) - byte_sums) % _ADLER_MODULUS
    combined_first = (1 + byte_sums.sum()) % _ADLER_MODULUS
    combined_second = (second + lengths * before).sum() % _ADLER_MODULUS
    return (
        imagecodecs.deflate_adler32(cast(bytes, decoded.reshape(-1)))
        == combined_second << 16 | combined_first
    )


def _inflate_each(
    file: np.ndarray, offsets: np.ndarray, lengths: np.ndarray, out: np.ndarray, strip_bytes: int
) -> None:
    """Inflate and verify strip by strip. Only the last may hold more than its rows: some writers pad it."""
    import imagecodecs

    flat = out.reshape(-1)
    for index, (offset, length) in enumerate(zip(offsets.tolist(), lengths.tolist(), strict=True)):
        room = 2 * strip_bytes if index == len(offsets) - 1 else strip_bytes
        data = imagecodecs.deflate_decode(file[offset : offset + length].tobytes(), out=room)
        rows = flat[index * strip_bytes : (index + 1) * strip_bytes]
        rows[:] = np.frombuffer(data, np.uint8, len(rows))
