"""Gatan's DM3 and DM4 files: a tree of tags, of which the last entry of ImageList is the image."""

import struct
from dataclasses import dataclass

import numpy as np

from relion_mc.errors import InputError
from relion_mc.formats.limits import MAX_DM_TAGS, check_limit, check_movie_size
from relion_mc.formats.source import Source

_GROUP, _ARRAY, _STRUCT, _STRING = 20, 20, 15, 18
_MAX_DEPTH, _MAX_TYPE_WORDS = 50, 1000
_NUMBER_TYPES = {
    2: "i2",
    3: "i4",
    4: "u2",
    5: "u4",
    6: "f4",
    7: "f8",
    8: "u1",
    9: "i1",
    10: "u1",
    11: "i8",
    12: "u8",
}
_PIXEL_TYPES = {1: "i2", 2: "f4", 6: "u1", 7: "i4", 9: "i1", 10: "u2", 11: "u4", 12: "f8"}


@dataclass(frozen=True)
class _Value:
    """A tag's type code, and where its bytes lie."""

    kind: int
    offset: int
    length: int


class _Tags:
    """All values by their path. Unnamed tags are known by their place in their group."""

    def __init__(self, source: Source) -> None:
        self._source, self._position, self._count = source, 0, 0
        (self._version,) = self._unpack("I")
        if self._version not in (3, 4):
            raise self.damaged("version 3 or 4", self._version)
        self._word = "Q" if self._version == 4 else "I"
        self.order = "<" if self._unpack(self._word + "I")[1] else ">"
        self.values: dict[tuple[str | int, ...], _Value] = {}
        self._group(())

    def damaged(self, expected: str, found: object) -> InputError:
        return InputError(f"{self._source.path}: not a sound DM file: expected {expected}, found {found}")

    def _unpack(self, fields: str) -> tuple:
        data = self._source.read(self._position, struct.calcsize(">" + fields))
        self._position += len(data)
        return struct.unpack(">" + fields, data)

    def _group(self, path: tuple[str | int, ...]) -> None:
        check_limit(self._source.path, "levels of tags", len(path), _MAX_DEPTH)
        (count,) = self._unpack("2x" + self._word)
        self._count += count
        check_limit(self._source.path, "tags", self._count, MAX_DM_TAGS)
        for index in range(count):
            kind, name_bytes = self._unpack("BH")
            (name,) = self._unpack(f"{name_bytes}s")
            if self._version == 4:
                self._unpack("Q")  # The tag's size.
            child = (*path, name.decode("latin-1") or index)
            if kind == _GROUP:
                self._group(child)
            else:
                self.values[child] = self._value()

    def _value(self) -> _Value:
        mark, words = self._unpack("4s" + self._word)
        if mark != b"%%%%" or not 0 < words <= _MAX_TYPE_WORDS:
            raise self.damaged("a tag", f"other data before byte {self._position}")
        types = self._unpack(f"{words}{self._word}")
        value = _Value(types[0], self._position, self._bytes_of(types))
        self._position += value.length
        self._source.require(self._position)
        return value

    def _bytes_of(self, types: tuple[int, ...]) -> int:
        if types[0] == _ARRAY and len(types) > 2 and types[1] != _ARRAY:
            return self._bytes_of(types[1:-1]) * types[-1]
        if types[0] == _STRING:
            return types[-1]
        fields = types[4::2] if types[0] == _STRUCT else types[:1]
        if not set(fields) <= _NUMBER_TYPES.keys():
            raise self.damaged("a known type of tag", types[:8])
        return sum(np.dtype(_NUMBER_TYPES[field]).itemsize for field in fields)

    def integer(self, *path: str | int) -> int:
        value = self.values.get(path)
        if value is None or value.kind not in _NUMBER_TYPES:
            raise self.damaged("a tag " + "/".join(map(str, path)), "none")
        data = self._source.read(value.offset, value.length)
        return int.from_bytes(data, "little" if self.order == "<" else "big")


def read_dm_image(source: Source) -> np.ndarray:
    """The (y, x) image in stored order, top row first. Of a stack, the first image."""
    tags = _Tags(source)
    images = [
        path[:3] for path in tags.values if path[0] == "ImageList" and path[2:] == ("ImageData", "Data")
    ]
    if not images:
        raise tags.damaged("an image", "none")
    image = images[-1]
    pixel_type = tags.integer(*image, "DataType")
    if pixel_type not in _PIXEL_TYPES:
        raise tags.damaged("real pixels", f"data type {pixel_type}")
    dtype = np.dtype(tags.order + _PIXEL_TYPES[pixel_type])
    width, height = (tags.integer(*image, "Dimensions", axis) for axis in range(2))
    check_movie_size(source.path, (1, height, width), dtype.itemsize)
    data = tags.values[(*image, "Data")]
    if data.length < height * width * dtype.itemsize:
        raise tags.damaged(f"{width} x {height} pixels", f"{data.length:,} bytes")
    pixels = np.empty((height, width), dtype)
    source.read_into(data.offset, pixels)
    return pixels.astype(dtype.newbyteorder("="), copy=False)
