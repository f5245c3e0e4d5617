"""MRC headers (Cheng et al. 2015) through mrcfile's definition, and the pixels that they describe.

mrcfile's own reader is not used: it knows neither 4-bit pixels nor IMOD's bytes, and it cannot read into
a given buffer.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from mrcfile.dtypes import HEADER_DTYPE
from mrcfile.mrcobject import MrcObject
from mrcfile.utils import dtype_from_mode, mode_from_dtype

from relion_mc.errors import InputError
from relion_mc.formats.atomic import replacing
from relion_mc.formats.pixels import PACKED_TITLE, unpack_4bit
from relion_mc.formats.source import PathName, Source, open_source
from relion_mc.formats.tiff import MAGIC_NUMBERS

HEADER_BYTES = HEADER_DTYPE.itemsize
PACKED_MODE = 101
MODES = (0, 1, 2, 6, 12, PACKED_MODE)

# Minimum, maximum, mean and standard deviation.
Statistics = tuple[float, float, float, float]

# IMOD and SerialEM put a stamp and flags at bytes 152 and 156 (IMOD's mrc_format.txt).
_IMOD_STAMP, _IMOD_STAMP_AT = 1146047817, 152
_IMOD_SIGNED_BYTES, _IMOD_PACKED_BYTES = 1, 16

_WRITTEN_TYPES = tuple(map(np.dtype, ("i1", "i2", "u2", "f2", "f4")))
_RELION_MACHINE_STAMP = (0x44, 0x41, 0, 0)


@dataclass(frozen=True, eq=False)
class Header:
    """What is needed to find and decode the pixels of a file.

    Attributes:
        fields: The header as mrcfile names its fields, in the file's byte order.
        shape: (section, y, x) of the decoded pixels.
        dtype: Native type of a decoded pixel.
        packed_4bit: Each stored byte holds two pixels, low nibble first; rows start on a byte.
        minus_128: Each stored byte is signed, and 128 less than its value.
    """

    fields: np.void
    shape: tuple[int, int, int]
    dtype: np.dtype
    packed_4bit: bool = False
    minus_128: bool = False

    @property
    def mode(self) -> int:
        return int(self.fields["mode"])

    @property
    def big_endian(self) -> bool:
        return self.fields.dtype["mode"] == np.dtype(">i4")

    @property
    def pixel_size_angstrom(self) -> float:
        """0 if the header gives none."""
        samples = int(self.fields["mx"])
        return float(self.fields["cella"]["x"]) / samples if samples > 0 else 0.0

    @property
    def data_offset(self) -> int:
        return HEADER_BYTES + int(self.fields["nsymbt"])

    @property
    def section_bytes(self) -> int:
        _, height, width = self.shape
        return height * ((width + 1) // 2 if self.packed_4bit else width * self.dtype.itemsize)

    @property
    def file_bytes(self) -> int:
        return self.data_offset + self.shape[0] * self.section_bytes

    @property
    def relion_obstacle(self) -> str:
        """Why RELION would not get the same pixels from the file; else empty."""
        if self.mode == PACKED_MODE:
            return "4-bit MRC of odd width" if self.shape[2] % 2 else ""
        if self.packed_4bit:
            return "4-bit pixels in MRC mode 0, which it does not unpack"
        if self.minus_128:
            return "IMOD's signed bytes, to which it does not add 128"
        if self.dtype == np.uint8 and not 0 < self.fields["dmax"] <= 127:
            return "unsigned bytes in MRC, of which it takes those over 127 as negative"
        return ""

    def buffer_for(self, out: np.ndarray) -> np.ndarray:
        """Where to put a section's stored bytes so that `decode` can turn them into (y, x) `out`."""
        return np.empty((len(out), (out.shape[1] + 1) // 2), np.uint8) if self.packed_4bit else out

    def decode(self, stored: np.ndarray, out: np.ndarray) -> None:
        if self.minus_128:
            stored ^= 0x80
        if self.packed_4bit:
            unpack_4bit(stored, out)
        elif self.big_endian:
            out.byteswap(inplace=True)


def parse_header(data: bytes, path: str) -> Header:
    """Read a header. Real files have wrong machine stamps, so the sizes decide the byte order."""
    if data.startswith(MAGIC_NUMBERS):
        raise InputError(f"{path}: expected an MRC file, found a TIFF file; name it .tif, .eer or .gain")
    if len(data) < HEADER_BYTES:
        raise InputError(
            f"{path}: the file is cut short: expected a 1,024-byte header, found {len(data)} bytes"
        )
    order = min("<>", key=lambda order: sum(np.frombuffer(data, order + "u4", 4).tolist()))
    fields = np.frombuffer(data, HEADER_DTYPE.newbyteorder(order), 1)[0]
    width, height, sections, mode = (int(fields[name]) for name in ("nx", "ny", "nz", "mode"))
    if mode not in MODES:
        raise InputError(f"{path}: expected an MRC file of mode 0, 1, 2, 6, 12 or 101, found mode {mode}")
    if min(width, height, sections) < 1 or fields["nsymbt"] < 0:
        raise InputError(
            f"{path}: expected positive sizes in the MRC header, found {width} x {height} x {sections} "
            f"and an extended header of {fields['nsymbt']} bytes"
        )
    shape = (sections, height, width)
    if mode == PACKED_MODE:
        return Header(fields, shape, np.dtype(np.uint8), packed_4bit=True)
    if mode == 0:
        stamp, flags = np.frombuffer(data, order + "i4", 2, _IMOD_STAMP_AT).tolist()
        return _header_of_bytes(fields, shape, flags if stamp == _IMOD_STAMP else None)
    return Header(fields, shape, dtype_from_mode(mode))


def _header_of_bytes(fields: np.void, shape: tuple[int, int, int], imod_flags: int | None) -> Header:
    """Mode 0 is signed, unless IMOD's flags, a title or the header's own maximum say otherwise."""
    minus_128 = bool((imod_flags or 0) & _IMOD_SIGNED_BYTES)
    if (imod_flags or 0) & _IMOD_PACKED_BYTES or any(PACKED_TITLE in title for title in titles_of(fields)):
        sections, height, width = shape
        return Header(fields, (sections, height, 2 * width), np.dtype(np.uint8), True, minus_128)
    is_unsigned = imod_flags is not None or (fields["dmin"] >= 0 and 127 < fields["dmax"] <= 255)
    return Header(fields, shape, np.dtype(np.uint8 if is_unsigned else np.int8), minus_128=minus_128)


def titles_of(fields: np.void) -> list[str]:
    """The labels that a header counts."""
    return [label.decode("latin-1").strip() for label in fields["label"][: max(int(fields["nlabl"]), 0)]]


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
    if dtype not in _WRITTEN_TYPES:
        raise InputError(f"MRC pixel type: expected int8, int16, uint16, float16 or float32, found {dtype}")
    return int(mode_from_dtype(dtype))


class _HeaderOnly(MrcObject):
    """mrcfile's default header with no data. Its `set_data` would go over all pixels for their statistics."""

    def __init__(self) -> None:
        super().__init__()
        self._create_default_attributes()


def format_header(
    shape: tuple[int, ...], mode: int, pixel_size_angstrom: float, statistics: Statistics | None = None
) -> bytes:
    """The header of a (section, y, x) stack of images. It holds no date, so equal images are equal files."""
    file = _HeaderOnly()
    header = file.header
    header.nz, header.ny, header.nx = shape
    header.mz, header.my, header.mx = 1, *shape[1:]
    header.mode, header.ispg, header.machst = mode, 0, _RELION_MACHINE_STAMP
    header.label[0] = "relion_mc".ljust(80)
    file.voxel_size = pixel_size_angstrom
    if statistics:
        header.dmin, header.dmax, header.dmean, header.rms = statistics
    return bytes(header.tobytes())


def write_image(
    path: PathName, data: np.ndarray, pixel_size_angstrom: float, statistics: Statistics | None = None
) -> None:
    """Write a (y, x) image or a (section, y, x) stack, then rename it into place.

    `statistics` are measured if absent.
    """
    mode, shape = mode_of(data.dtype), data.shape if data.ndim == 3 else (1, *data.shape)
    with replacing(path) as file:
        file.write(format_header(shape, mode, pixel_size_angstrom, statistics or _measure(data)))
        _write_pixels(file, data)


def write_stack(path: PathName, images: Iterable[np.ndarray], pixel_size_angstrom: float) -> None:
    """Write (y, x) images of one size and type as they come, then rename the stack into place."""
    measured: list[Statistics] = []
    with replacing(path) as file:
        file.seek(HEADER_BYTES)
        for image in images:
            if not measured:
                shape, dtype, mode = image.shape, image.dtype, mode_of(image.dtype)
            if (image.shape, image.dtype) != (shape, dtype):
                raise InputError(
                    f"{path}: expected every image to be {shape[1]} x {shape[0]} {dtype}, "
                    f"found {image.shape[1]} x {image.shape[0]} {image.dtype} as image {len(measured) + 1}"
                )
            measured.append(_measure(image))
            _write_pixels(file, image)
        if not measured:
            raise InputError(f"{path}: expected at least one image to write, found none")
        file.seek(0)
        file.write(
            format_header((len(measured), *shape), mode, pixel_size_angstrom, combine_statistics(measured))
        )


def _write_pixels(file: BinaryIO, image: np.ndarray) -> None:
    file.write(np.ascontiguousarray(image).reshape(-1).view(np.uint8).data)


def _measure(data: np.ndarray) -> Statistics:
    mean = float(data.mean(dtype=np.float64))
    deviation = np.subtract(data, mean, dtype=np.float32)
    variance = np.square(deviation, out=deviation).mean(dtype=np.float64)
    return float(data.min()), float(data.max()), mean, float(np.sqrt(variance))


def combine_statistics(measured: list[Statistics]) -> Statistics:
    """The statistics of images of one size, taken together."""
    minima, maxima, means, deviations = np.array(measured).T
    return minima.min(), maxima.max(), means.mean(), math.sqrt(np.mean(deviations**2) + means.var())
