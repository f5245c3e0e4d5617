"""Sorts the exposures of a collection into groups of like beam shift, one at a time.

An exposure never changes its group, and groups are numbered as they first occur, so the numbers stay
the same as a collection grows.
"""

import math
from collections import defaultdict
from pathlib import PurePath

from relion_mc.acquisition.readers.epu import exposure_name

# About 1 um, which is less than half the usual distance between holes. The first is in the units of
# EPU's XML and FEI's headers, the second in those of SerialEM's ImageShift.
EPU_RADIUS = 0.04
MDOC_RADIUS = 1.0

Shift = tuple[float, float]


class BeamShiftGroups:
    """The groups so far. A group is a place in the pattern of holes that is visited without moving the stage.

    EPU's names tell which exposures share a hole, and where in the hole each lies. So an exposure is
    compared only with those at the same position in their holes, and a hole is not split.

    Attributes:
        count: The highest group number.
    """

    def __init__(self, use_names: bool = True) -> None:
        self.count = 0
        self._use_names = use_names
        self._centres: dict[int, dict[str, _Centre]] = defaultdict(dict)
        self._holes: dict[tuple[str, str], int] = {}

    def add(self, movie: str, shift: Shift | None, group: int) -> None:
        """Enter an exposure whose group is known."""
        hole, position, _ = self._place(movie)
        self.count = max(self.count, group)
        if hole:
            self._holes[hole] = group
        if shift:
            self._centres[group].setdefault(position, _Centre()).add(shift)

    def assign(self, movie: str, shift: Shift | None, radius: float) -> int | None:
        """Enter a new exposure and return its group, or None if nothing tells where it belongs."""
        hole, position, is_numbered = self._place(movie)
        group = self._holes.get(hole) if hole else None
        if is_numbered:
            group = group or self.count + 1
        elif shift and (group is None or self._contradicts(group, position, shift, radius)):
            group = self._nearest(position, shift, radius) or self.count + 1
        if group:
            self.add(movie, shift, group)
        return group

    def _place(self, movie: str) -> tuple[tuple[str, str] | None, str, bool]:
        """What names the hole, the position in it, and whether EPU has numbered the group itself."""
        path = PurePath(movie)
        name = exposure_name(path.name) if self._use_names else None
        if name is None:
            return None, "", False
        if name.afis_group:
            return ("", name.afis_group), name.position, True
        return (str(path.parent), name.hole), name.position, False

    def _contradicts(self, group: int, position: str, shift: Shift, radius: float) -> bool:
        centre = self._centres[group].get(position)
        return centre is not None and centre.distance(shift) > radius

    def _nearest(self, position: str, shift: Shift, radius: float) -> int | None:
        nearest, least = None, radius
        for group, centres in self._centres.items():
            for centre in [centres[position]] if position in centres else centres.values():
                if (distance := centre.distance(shift)) <= least:
                    nearest, least = group, distance
        return nearest


class _Centre:
    """The running mean of some beam shifts."""

    def __init__(self) -> None:
        self._mean, self._count = (0.0, 0.0), 0

    def add(self, shift: Shift) -> None:
        self._count += 1
        x, y = self._mean
        self._mean = (x + (shift[0] - x) / self._count, y + (shift[1] - y) / self._count)

    def distance(self, shift: Shift) -> float:
        return math.dist(self._mean, shift)
