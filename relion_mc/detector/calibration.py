"""A job's gain, dark reference and defects, fitted to each kind of movie in it."""

import threading
from dataclasses import dataclass
from typing import Literal

import numpy as np

from relion_mc.detector.copies import Copies
from relion_mc.detector.dark import DarkReference
from relion_mc.detector.defects import fit_defects
from relion_mc.detector.gain import check_size, describe_gain, fit_gain
from relion_mc.detector.orientation import Orientation
from relion_mc.detector.orientation_check import choose_orientation, wrong_way_warning
from relion_mc.errors import InputError
from relion_mc.formats.defects import read_defects
from relion_mc.formats.gain import read_gain
from relion_mc.formats.movies.eer import EerMovie
from relion_mc.formats.movies.movie import Movie
from relion_mc.formats.source import PathName


@dataclass(frozen=True, eq=False)
class Calibrated:
    """What one kind of movie needs. All movies of the kind share these arrays: do not change them.

    Attributes:
        gain: (y, x) contiguous float32 multiplier of the frame's size; or None.
        defects: (y, x) contiguous bool map of known bad pixels, zeros of the gain included; or None.
        gain_name: The file from which RELION gets that gain with no rotation or flip; or empty.
        defect_name: The file from which RELION gets the defects that the gain's values do not mark; or empty.
        description: One line for the user on the gain and the dark reference, and how they are applied.
        warnings: What is doubtful about the files.
    """

    gain: np.ndarray | None
    defects: np.ndarray | None
    gain_name: str
    defect_name: str
    description: str
    warnings: tuple[str, ...]


class Calibration:
    """Reads the gain, the defect file and the dark reference at once; an empty path means none.

    Threads may share it. With `output_dir=None` it writes no copies for polishing.

    Attributes:
        orientation: What is applied to the gain. With `gain_rot="auto"`, `check_orientation` sets it;
            other ranks take that rank's value, before their first `for_movie`.
    """

    def __init__(
        self,
        gain_path: PathName = "",
        gain_rot: int | Literal["auto"] = 0,
        gain_flip: int = 0,
        defect_path: PathName = "",
        output_dir: PathName | None = "",
        dark_path: PathName = "",
    ) -> None:
        if gain_rot not in (0, 1, 2, 3, "auto"):
            raise InputError(f"--gain_rot: expected 0, 1, 2, 3 or auto, found {gain_rot}")
        if gain_flip not in (0, 1, 2):
            raise InputError(f"--gain_flip: expected 0, 1 or 2, found {gain_flip}")
        self.orientation = Orientation(0 if gain_rot == "auto" else gain_rot, gain_flip)
        self._automatic = gain_rot == "auto"
        self._gain = read_gain(gain_path) if gain_path else None
        self._defects = read_defects(defect_path) if defect_path else None
        self._dark = DarkReference(dark_path) if dark_path else None
        inputs = [given.path for given in (self._gain, self._defects, self._dark) if given]
        self._copies = Copies(output_dir, inputs)
        self._kinds: dict[tuple[object, ...], Calibrated] = {}
        self._lock = threading.Lock()

    def for_movie(self, movie: Movie) -> Calibrated:
        """The gain and defects of a movie; InputError if they do not fit it.

        The first movie of a kind writes the copies that RELION needs.
        """
        grid = (movie.side, movie.upsampling) if isinstance(movie, EerMovie) else None
        kind = (movie.shape[1:], grid, movie.rows_flipped, self.orientation)
        with self._lock:
            if kind not in self._kinds:
                self._kinds[kind] = self._calibrate(movie)
            return self._kinds[kind]

    def subtract_dark(self, movie: Movie) -> Movie:
        """The movie to correct in place of this one: itself, if there is no dark reference."""
        return self._dark.subtracted_from(movie) if self._dark else movie

    def check_orientation(self, movie: Movie) -> str:
        """Test the gain against a few frames of a raw movie. Returns a message for the user, or nothing.

        The message is a warning, or with `gain_rot="auto"` the choice. A damaged movie raises InputError.
        """
        if self._gain is None:
            return ""
        gain, movie = self._gain.for_movie(movie), self.subtract_dark(movie)
        if not self._automatic:
            return wrong_way_warning(gain, self.orientation, movie)
        self.orientation, message = choose_orientation(gain, self.orientation, movie)
        return message

    def _calibrate(self, movie: Movie) -> Calibrated:
        gain_file = self._gain.for_movie(movie) if self._gain else None
        if gain_file:
            check_size(gain_file, self.orientation, movie)
        listed = fit_defects(self._defects, gain_file, self.orientation, movie, self._copies)
        gain, gain_name, defects = None, "", listed.mask
        warnings = tuple(self._defects.warnings(movie)) if self._defects else ()
        if gain_file:
            gain, gain_name = fit_gain(gain_file, self.orientation, movie, self._copies)
            warnings += gain_file.warnings
            if gain.min() == 0:
                defects = gain == 0 if defects is None else defects | (gain == 0)
        return Calibrated(gain, defects, gain_name, listed.name, self._describe(movie), warnings)

    def _describe(self, movie: Movie) -> str:
        gain = describe_gain(self._gain, self.orientation, movie) if self._gain else "none"
        return f"{gain}; the dark reference {self._dark.path} is subtracted first" if self._dark else gain
