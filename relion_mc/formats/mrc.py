"""MRC headers, and single images written as MRC2014 (Cheng et al. 2015)."""

import struct
from dataclasses import dataclass

import numpy as np

from relion_mc.errors import InputError
from relion_mc.formats.atomic import replacing
from relion_mc.formats.pixels import unpack_4bit
from relion_mc.formats.source import PathName, Source, open_source

HEADER_BYTES = 1024
PACKED_MODE = 101
PIXEL_TYPES = {0: "i1", 1: "i2", 2: "f4", 6: "u2", 12: "f2", PACKED_MODE: "u1"}

Statistics = tuple[float, float, float, float]

_MODES = {np.dtype(code): mode for mode, code in PIXEL_TYPES.items() if mode != PACKED_MODE}
_UNKNOWN_STATISTICS = (0.0, -1.0, -2.0, -1.0)


@dataclass(frozen=True)
class Header:
    """What is needed to find and decode the (section, y, x) pixels of a file."""

    shape: tuple[int, int, int]
    mode: int
    big_endian: bool
    data_offset: int
    pixel_size_angstrom: float

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(PIXEL_TYPES[self.mode])

    @property
    def section_bytes(self) -> int:
        _, height, width = self.shape
        return height * ((width + 1) // 2 if self.mode == PACKED_MODE else width * self.dtype.itemsize)

    @property
    def file_bytes(self) -> int:
        return self.data_offset + self.shape[0] * self.section_bytes

    def buffer_for(self, out: np.ndarray) -> np.ndarray:
        """Where to put a section's stored bytes so that `decode` can turn them into (y, x) `out`."""
        return np.empty((len(out), (out.shape[1] + 1) // 2), np.uint8) if self.mode == PACKED_MODE else out

    def decode(self, stored: np.ndarray, out: np.ndarray) -> None:
        if self.mode == PACKED_MODE:
            unpack_4bit(stored, out)
        elif self.big_endian:
            out.byteswap(inplace=True)


def parse_header(data: bytes, path: str) -> Header:
    """Read a header. Real files have wrong machine stamps, so the sizes decide the byte order."""
    if len(data) < HEADER_BYTES:
        raise InputError(
            f"{path}: the file is cut short: expected a 1,024-byte header, found {len(data)} bytes"
        )
    little, big = struct.unpack_from("<4I", data), struct.unpack_from(">4I", data)
    order = ">" if sum(big) < sum(little) else "<"
    width, height, sections, mode = struct.unpack_from(order + "4i", data)
    (extension_bytes,) = struct.unpack_from(order + "i", data, 92)
    if mode not in PIXEL_TYPES:
        raise InputError(f"{path}: expected an MRC file of mode 0, 1, 2, 6, 12 or 101, found mode {mode}")
    if min(width, height, sections) < 1 or extension_bytes < 0:
        raise InputError(
            f"{path}: expected positive sizes in the MRC header, found {width} x {height} x {sections} "
            f"and an extended header of {extension_bytes} bytes"
        )
    samples, cell_angstrom = struct.unpack_from(order + "i8xf", data, 28)
    pixel_size = cell_angstrom / samples if samples > 0 else 0.0
    return Header((sections, height, width), mode, order == ">", HEADER_BYTES + extension_bytes, pixel_size)


def read_header(source: Source) -> Header:
    return parse_header(source.read(0, min(HEADER_BYTES, source.size)), source.path)


def read_section(source: Source, header: Header, index: int, out: np.ndarray) -> None:
    """Decode one section into (y, x) `out`."""
    stored = header.buffer_for(out)
    source.read_into(header.data_offset + index * header.section_bytes, stored)
    header.decode(stored, out)


def is_complete(path: PathName) -> bool:
    """Whether a file has a sound header and all the pixels that it announces."""
    try:
        with open_source(path) as source:
            return read_header(source).file_bytes <= source.size
    except InputError:
        return False


def mode_of(dtype: np.dtype) -> int:
    if dtype not in _MODES:
        raise InputError(f"MRC pixel type: expected int8, int16, uint16, float16 or float32, found {dtype}")
    return _MODES[dtype]


def format_header(
    shape: tuple[int, ...],
    mode: int,
    pixel_size_angstrom: float,
    statistics: Statistics = _UNKNOWN_STATISTICS,
) -> bytes:
    """The little-endian header of a (section, y, x) stack of images. It holds no date."""
    sections, height, width = shape
    minimum, maximum, mean, standard_deviation = statistics
    cell_angstrom = [size * pixel_size_angstrom for size in (width, height, 1)]
    header = bytearray(HEADER_BYTES)
    struct.pack_into("<4i12x3i", header, 0, width, height, sections, mode, width, height, 1)
    struct.pack_into("<6f3i3f", header, 40, *cell_angstrom, 90, 90, 90, 1, 2, 3, minimum, maximum, mean)
    struct.pack_into("<i", header, 108, 20141)
    struct.pack_into("<8sfi80s", header, 208, b"MAP DA", standard_deviation, 1, b"relion_mc".ljust(80))
    return bytes(header)


def write_image(
    path: PathName, data: np.ndarray, pixel_size_angstrom: float, statistics: Statistics | None = None
) -> None:
    """Write a (y, x) image, then rename it into place.

    `statistics` are its minimum, maximum, mean and standard deviation; they are measured if absent.
    """
    mode = mode_of(data.dtype)
    header = format_header((1, *data.shape), mode, pixel_size_angstrom, statistics or _measure(data))
    with replacing(path) as file:
        file.write(header)
        file.write(np.ascontiguousarray(data).reshape(-1).view(np.uint8).data)


def _measure(data: np.ndarray) -> Statistics:
    mean = float(data.mean(dtype=np.float64))
    deviation = np.subtract(data, mean, dtype=np.float32)
    variance = np.square(deviation, out=deviation).mean(dtype=np.float64)
    return float(data.min()), float(data.max()), mean, float(np.sqrt(variance))
