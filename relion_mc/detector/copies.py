"""Converted copies of the gain and the defects, which the records name for RELION's polishing."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from relion_mc.errors import InputError
from relion_mc.formats import mrc
from relion_mc.formats.atomic import write_text
from relion_mc.formats.defects import format_rectangles
from relion_mc.formats.images import read_image
from relion_mc.formats.source import PathName

DIGEST_CHARACTERS = 8


class Copies:
    """Writes copies into a folder, and returns their names. Without a folder it writes nothing.

    Finished movies may name a file that is there, so other content goes under a name with its own digest.
    Names and bytes depend on the content alone, so any number of ranks may write them.
    """

    def __init__(self, folder: PathName | None, inputs: Iterable[str]) -> None:
        self._is_wanted = folder is not None
        self._prefix = str(folder).rstrip("/") + "/" if folder else ""
        self._inputs = [Path(path).resolve() for path in inputs]

    def gain(self, file_name: str, values: np.ndarray) -> str:
        """Copy a contiguous (y, x) float32 image."""
        if not self._is_wanted:
            return ""
        name, is_there = self._free_name(file_name, values.data, lambda path: _holds_image(path, values))
        if not is_there:
            mrc.write_image(name, values, 1.0)
        return name

    def defects(self, mask: np.ndarray) -> str:
        """Copy a (y, x) bool map, as RELION's list of rectangles."""
        if not self._is_wanted:
            return ""
        text, file_name = format_rectangles(mask), f"defects_{mask.shape[1]}x{mask.shape[0]}.txt"
        content = text.encode()
        name, is_there = self._free_name(file_name, content, lambda path: path.read_bytes() == content)
        if not is_there:
            write_text(name, text)
        return name

    def _free_name(
        self, file_name: str, content: bytes | memoryview, holds: Callable[[Path], bool]
    ) -> tuple[str, bool]:
        """A name that is no input and holds no other content, and whether it `holds` this content already."""
        while Path(self._prefix + file_name).resolve() in self._inputs:
            file_name = "converted_" + file_name
        path = Path(self._prefix + file_name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists() or holds(path):
            return self._prefix + file_name, path.exists()
        file_name = f"{path.stem}_{hashlib.sha256(content).hexdigest()[:DIGEST_CHARACTERS]}{path.suffix}"
        path = path.with_name(file_name)
        return self._prefix + file_name, path.exists() and holds(path)


def _holds_image(path: Path, values: np.ndarray) -> bool:
    try:
        return np.array_equal(read_image(path), values)
    except InputError:
        return False
