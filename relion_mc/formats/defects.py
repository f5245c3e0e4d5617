"""Lists of bad pixels: RELION's rectangles, SerialEM's keywords and the XML in a Falcon gain.

A rectangle is a row of x, y, width and height, counted from 0.
"""

import os
import re
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from relion_mc.errors import InputError
from relion_mc.formats.images import IMAGE_SUFFIXES, read_image_file
from relion_mc.formats.limits import MAX_SIDE_PX
from relion_mc.formats.source import PathName, decode_text, read_text_bytes

_INTEGER = re.compile(r"[+-]?[0-9]{1,9}")
_PLAIN_RECTANGLES = re.compile(rb"[0-9 \t\n]*[0-9]\n?")
_FALCON_ITEM = re.compile(r"<(point|area|col|row)>([^<]*)<")
_FALCON_VALUES = {"point": (2,), "area": (4,), "col": (1, 2), "row": (1, 2)}

# By SerialEM keyword: the values of one entry. A line may hold several entries.
_SERIALEM_VALUES = {
    "camerasizex": 1,
    "camerasizey": 1,
    "usablearea": 4,
    "badcolumns": 1,
    "badrows": 1,
    "partialbadcolumn": 4,
    "partialbadrow": 4,
    "badpixels": 2,
    "rotationandflip": 1,
    "wasscaled": 1,
    "k2type": 1,
    "falcontype": 1,
    "numtoavgsuperres": 1,
}

Rectangle = tuple[int, int, int, int]


@dataclass(frozen=True, eq=False)
class DefectFile:
    """The bad pixels that a file names.

    Attributes:
        path: The file.
        relion_reads: RELION reads the file as it is, to the same pixels.
        rectangles: In MRC row order.
        camera_shape: The (height, width) that the rectangles refer to, if the file gives one.
        pixels: (y, x) bool, for a map.
    """

    path: str
    relion_reads: bool
    rectangles: tuple[Rectangle, ...] = ()
    camera_shape: tuple[int, int] | None = None
    pixels: np.ndarray | None = None

    def mask(self, shape: tuple[int, int], movie_path: str) -> np.ndarray:
        """The bad pixels of a movie's frames: (y, x) bool."""
        if self.pixels is not None:
            if self.pixels.shape != shape:
                raise self._wrong_size(self.pixels.shape, shape, movie_path)
            return self.pixels
        camera = self.camera_shape or shape
        if not is_rescaling(camera, shape):
            raise self._wrong_size(camera, shape, movie_path)
        return draw_rectangles(self.rectangles, camera, shape)

    def _wrong_size(self, own: tuple[int, ...], shape: tuple[int, int], movie_path: str) -> InputError:
        return InputError(
            f"{self.path}: expected defects for the {shape[1]} x {shape[0]} frames of {movie_path}, "
            f"found {own[1]} x {own[0]}"
        )


def is_rescaling(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Whether two (height, width) are the same grid, up to binning by 2, 4 or 8."""
    small, large = sorted((first, second))
    return any((small[0] * factor, small[1] * factor) == large for factor in (1, 2, 4, 8))


def draw_rectangles(
    rectangles: tuple[Rectangle, ...], own_shape: tuple[int, ...], shape: tuple[int, ...]
) -> np.ndarray:
    """Mark, on a (y, x) grid of `shape`, every pixel that rectangles on a grid of `own_shape` touch."""
    mask = np.zeros(shape, bool)
    scale, unit = shape[0], own_shape[0]
    for x, y, width, height in rectangles:
        top, left = (max(start * scale // unit, 0) for start in (y, x))
        bottom, right = (max(-(-stop * scale // unit), 0) for stop in (y + height, x + width))
        mask[top:bottom, left:right] = True
    return mask


def format_rectangles(mask: np.ndarray) -> str:
    """RELION's text for a (y, x) bool map: its runs along x, joined where they repeat along y."""
    rows = np.flatnonzero(mask.any(axis=1))
    steps = np.diff(mask[rows], axis=1, prepend=False, append=False)
    row, x = np.divmod(np.flatnonzero(steps), mask.shape[1] + 1)
    runs = np.stack([x[0::2], rows[row[0::2]], x[1::2] - x[0::2]], axis=1)
    runs = runs[np.lexsort((runs[:, 1], runs[:, 2], runs[:, 0]))]
    starts = np.flatnonzero((np.diff(runs, axis=0, prepend=-2) != (0, 1, 0)).any(axis=1))
    rectangles = np.column_stack([runs[starts], np.diff(starts, append=len(runs))])
    return "".join(f"{x} {y} {width} {height}\n" for x, y, width, height in rectangles.tolist())


def read_defects(path: PathName) -> DefectFile:
    """Read a map if the extension is an image's, and otherwise rectangles or a SerialEM list."""
    name, suffix = os.fspath(path), PurePath(path).suffix
    if suffix.lower() in IMAGE_SUFFIXES:
        image = read_image_file(path)
        plain = image.relion_reads and suffix != ".gain"
        return DefectFile(name, plain, pixels=np.ascontiguousarray(image.pixels != 0))
    data = read_text_bytes(path)
    words = [
        (f"{name}, line {number}", line.partition("#")[0].split())
        for number, line in enumerate(decode_text(data, path).split("\n"), 1)
    ]
    lines = [(where, line) for where, line in words if line]
    if lines and lines[0][1][0].lower() in _SERIALEM_VALUES:
        return _parse_serialem(name, lines)
    rectangles = tuple(rectangle for where, line in lines for rectangle in _parse_rectangles(where, line))
    return DefectFile(name, suffix == ".txt" and bool(_PLAIN_RECTANGLES.fullmatch(data)), rectangles)


def _entries(where: str, words: list[str], size: int, expected: str) -> list[list[int]]:
    if len(words) % size or not all(map(_INTEGER.fullmatch, words)):
        raise InputError(f"{where}: expected {expected}, found {' '.join(words)[:60]!r}")
    return [list(map(int, words[start : start + size])) for start in range(0, len(words), size)]


def _parse_rectangles(where: str, words: list[str]) -> list[Rectangle]:
    entries = _entries(where, words, 4, "four integers, x y width height")
    if any(min(entry[2:]) < 0 for entry in entries):
        raise InputError(f"{where}: expected a width and height of 0 or more, found {' '.join(words)[:60]!r}")
    return [(x, y, width, height) for x, y, width, height in entries]


def _parse_serialem(path: str, lines: list[tuple[str, list[str]]]) -> DefectFile:
    """SerialEM counts rows from the top and includes both ends of a range.

    RotationAndFlip and WasScaled tell what has been done to the list already, to match the saved frames.
    """
    found: dict[str, list[list[int]]] = {keyword: [] for keyword in _SERIALEM_VALUES}
    for where, (keyword, *words) in lines:
        size = _SERIALEM_VALUES.get(keyword.lower())
        if size is None:
            raise InputError(
                f"{where}: expected a keyword of SerialEM's defect lists, found {keyword[:60]!r}"
            )
        found[keyword.lower()] += _entries(where, words, size, f"integers in sets of {size} after {keyword}")
    width, height = (found[key][-1][0] if found[key] else 0 for key in ("camerasizex", "camerasizey"))
    if min(width, height) < 1:
        raise InputError(f"{path}: expected CameraSizeX and CameraSizeY, found {width} x {height}")
    from_top = [(x, 0, 1, height) for (x,) in found["badcolumns"]]
    from_top += [(0, y, width, 1) for (y,) in found["badrows"]]
    from_top += [(x, y, 1, 1) for x, y in found["badpixels"]]
    from_top += [(x, first, count, last + 1 - first) for x, count, first, last in found["partialbadcolumn"]]
    from_top += [(first, y, last + 1 - first, count) for y, count, first, last in found["partialbadrow"]]
    for top, left, bottom, right in found["usablearea"]:
        bottom, right = bottom or height, right or width
        from_top += [(0, 0, width, top), (0, bottom + 1, width, height)]
        from_top += [(0, 0, left, height), (right + 1, 0, width, height)]
    rectangles = tuple((x, height - y - h, w, h) for x, y, w, h in from_top if min(w, h) > 0)
    return DefectFile(path, False, rectangles, (height, width))


def parse_falcon_defects(xml: str, path: str) -> tuple[Rectangle, ...]:
    """Rectangles on the gain's own stored grid. Ranges include both ends."""
    rectangles = []
    for kind, text in _FALCON_ITEM.findall(xml):
        words = text.replace(",", " ").replace("-", " ").split()
        size = len(words) if len(words) in _FALCON_VALUES[kind] else len(words) + 1
        entries = _entries(path, words or [""], size, f"the coordinates of a defect {kind}")
        values = entries[0]
        if kind in ("point", "area"):
            left, top, right, bottom = values[0], values[1], values[-2], values[-1]
        elif kind == "col":
            left, top, right, bottom = values[0], 0, values[-1], MAX_SIDE_PX
        else:
            left, top, right, bottom = 0, values[0], MAX_SIDE_PX, values[-1]
        rectangles.append((left, top, right + 1 - left, bottom + 1 - top))
    return tuple(rectangles)
