"""What the PDF report is drawn from."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np


class Tracks(Protocol):
    """What the report needs of a movie's motion. Shifts are corrections, in unbinned pixels."""

    @property
    def frame_shape(self) -> tuple[int, int]:
        """(height, width) of the movie."""

    @property
    def global_px(self) -> np.ndarray:
        """(frame, xy) whole-frame shifts of the used frames."""

    def local_shifts_px(self, points_px: np.ndarray) -> np.ndarray:
        """The local part of the shifts at (point, xy) positions: (frame, point, xy)."""


@dataclass(frozen=True, slots=True)
class MovieRow:
    """A corrected movie's line in the job's tables.

    Attributes:
        name: The movie's path, as listed.
        total_px: Accumulated whole-frame motion, as in the joint table.
        early_px: Its early part.
        late_px: Its late part.
        model: "local", "global" or "none"; empty if unknown, as for a movie that RELION corrected.
        score: The quality figure; NaN if unknown.
        flagged: The micrograph is doubtful.
        reason: Why it is flagged or got a simpler model than was asked for; else empty.
    """

    name: str
    total_px: float
    early_px: float
    late_px: float
    model: str = ""
    score: float = math.nan
    flagged: bool = False
    reason: str = ""


@dataclass(frozen=True, eq=False)
class MovieDetail:
    """What is read from a movie's own files, for the few movies that the report draws.

    Attributes:
        motion: Its shifts.
        pixel_size_angstrom: Size of an unbinned pixel.
        dose_per_frame_e_per_a2: Exposure of each frame.
        prior_dose_e_per_a2: Exposure before the first used frame, skipped frames included.
        preview: Its preview file, if it has one.
    """

    motion: Tracks
    pixel_size_angstrom: float
    dose_per_frame_e_per_a2: float
    prior_dose_e_per_a2: float = 0.0
    preview: bytes | None = None


@dataclass(frozen=True, eq=False)
class Contents:
    """A finished job.

    Attributes:
        title: The job's name, such as its output folder.
        rows: The corrected movies, in input order.
        load: Reads the detail of `rows[index]`. If it raises, the report says so in that movie's place.
        failures: (name, cause) of each movie that could not be corrected.
        facts: (name, value) lines for the first page, such as the device and the main settings.
    """

    title: str
    rows: Sequence[MovieRow]
    load: Callable[[int], MovieDetail]
    failures: Sequence[tuple[str, str]] = ()
    facts: Sequence[tuple[str, str]] = ()
