"""MotionCor's frame integration files, which say how raw frames are summed into fractions.

Each line holds a number of raw frames, the raw frames in each of their fractions, and optionally
the dose of one raw frame.
"""

import math
import os
from dataclasses import dataclass
from typing import NamedTuple

from relion_mc.errors import InputError
from relion_mc.formats.source import PathName, decode_text, read_text_bytes


class Stretch(NamedTuple):
    """One line: consecutive raw frames that are treated alike. A dose of 0 is one that is not given."""

    raw_frames: int
    fraction_frames: int
    raw_dose_e_per_a2: float


class Fractions(NamedTuple):
    """The raw frames in each fraction of a movie, and each fraction's dose if the file gives doses."""

    sizes: tuple[int, ...]
    doses_e_per_a2: tuple[float, ...] | None


@dataclass(frozen=True)
class Integration:
    """The lines of one file."""

    path: str
    stretches: tuple[Stretch, ...]

    @property
    def raw_frames(self) -> int:
        return sum(stretch.raw_frames for stretch in self.stretches)

    @property
    def has_doses(self) -> bool:
        return all(stretch.raw_dose_e_per_a2 > 0 for stretch in self.stretches)

    def fractions(self, raw_frames: int) -> Fractions:
        """The fractions of a movie. The last line is stretched or cut, so that they hold all its frames."""
        sizes: list[int] = []
        doses: list[float] = []
        left = raw_frames
        for line, stretch in enumerate(self.stretches, 1):
            count = left if line == len(self.stretches) else min(stretch.raw_frames, left)
            left -= count
            for size in _split(count, stretch.fraction_frames):
                sizes.append(size)
                doses.append(size * stretch.raw_dose_e_per_a2)
        return Fractions(tuple(sizes), tuple(doses) if self.has_doses else None)


def read_integration(path: PathName) -> Integration:
    """Read a file. Blank lines and comments after `#` are skipped."""
    name = os.fspath(path)
    stretches = []
    for number, line in enumerate(decode_text(read_text_bytes(path), path).split("\n"), 1):
        if words := line.partition("#")[0].split():
            stretches.append(_stretch(words, f"{name}, line {number}"))
    if not stretches:
        raise InputError(f"{name}: expected lines of raw frames, frames in a fraction and dose, found none")
    integration = Integration(name, tuple(stretches))
    if not integration.has_doses and any(stretch.raw_dose_e_per_a2 for stretch in stretches):
        raise InputError(f"{name}: expected a dose on every line or on none, found it on some")
    return integration


def _stretch(words: list[str], where: str) -> Stretch:
    try:
        stretch = Stretch(int(words[0]), int(words[1]), float(words[2]) if len(words) > 2 else 0.0)
    except (ValueError, IndexError):
        stretch = None
    if (
        stretch is None
        or len(words) > 3
        or min(stretch.raw_frames, stretch.fraction_frames) < 1
        or not 0 <= stretch.raw_dose_e_per_a2 < math.inf
    ):
        raise InputError(
            f"{where}: expected raw frames, frames in a fraction and the dose of a raw frame, "
            f"such as 1200 30 0.04, found {' '.join(words)[:60]!r}"
        )
    return stretch


def _split(raw_frames: int, fraction_frames: int) -> list[int]:
    """Sizes of the fractions. Frames that are left over go to the last ones."""
    if raw_frames == 0:
        return []
    count = max(raw_frames // fraction_frames, 1)
    size, larger = divmod(raw_frames, count)
    return [size] * (count - larger) + [size + 1] * larger
