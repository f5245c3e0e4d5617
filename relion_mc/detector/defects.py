"""The defects that a job's files list, on the grid of a movie's frames."""

from dataclasses import dataclass

import numpy as np

from relion_mc.detector.copies import Copies
from relion_mc.detector.orientation import Orientation
from relion_mc.formats.defects import DefectFile, draw_rectangles
from relion_mc.formats.gain import GainFile
from relion_mc.formats.movies.movie import Movie


@dataclass(frozen=True, eq=False)
class ListedDefects:
    """The defects of a defect file and those that a Falcon's gain lists.

    Attributes:
        mask: (y, x) contiguous bool map; or None.
        name: The file from which RELION gets them; or empty.
    """

    mask: np.ndarray | None
    name: str


def fit_defects(
    listed: DefectFile | None, gain: GainFile | None, orientation: Orientation, movie: Movie, copies: Copies
) -> ListedDefects:
    shape, mask = movie.shape[1:], listed.mask(movie) if listed else None
    if gain and gain.defects:
        unturned = shape[::-1] if orientation.rot % 2 else shape
        in_gain = orientation.apply(draw_rectangles(gain.defects, gain.values.shape, unturned))
        mask = np.ascontiguousarray(in_gain if mask is None else in_gain | mask)
    elif listed and listed.relion_reads:
        return ListedDefects(mask, listed.path)
    if mask is None or not mask.any():
        return ListedDefects(None, "")
    return ListedDefects(mask, copies.defects(mask))
