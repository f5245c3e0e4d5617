"""The gain and the defects that a Python user gives, as arrays or as files, fitted to each movie."""

from typing import Any

import numpy as np

from relion_mc.api.arguments import as_host_array, as_path, is_path, warn_caller
from relion_mc.detector.calibration import Calibration
from relion_mc.errors import InputError
from relion_mc.formats.movies.eer import EerMovie
from relion_mc.formats.movies.movie import Movie

Maps = tuple[np.ndarray | None, np.ndarray | None]


class References:
    """Keeps its own copies of the arrays, or reads the files. None or an empty path stands for neither.

    Movies of one kind get the same arrays, so a device uploads them once.
    """

    def __init__(self, gain: Any, defects: Any) -> None:
        gain_path = as_path("gain", gain) if is_path(gain) and gain else ""
        defect_path = as_path("defects", defects) if is_path(defects) and defects else ""
        self._files = Calibration(gain_path=gain_path, defect_path=defect_path, output_dir=None)
        self._gain = None if gain is None or is_path(gain) else _gain_array(gain)
        self._defects = None
        if defects is not None and not is_path(defects):
            self._defects = np.ascontiguousarray(as_host_array("defects", defects, ("y", "x")) != 0)
        self._fitted: dict[tuple[object, ...], Maps] = {}

    def for_movie(self, movie: Movie) -> Maps:
        """The (y, x) float32 gain and bool defect map, each None where there is none."""
        kind = movie.rows_flipped, movie.shape[1:], movie.side if isinstance(movie, EerMovie) else None
        if kind not in self._fitted:
            self._fitted[kind] = self._fit(movie)
        return self._fitted[kind]

    def _fit(self, movie: Movie) -> Maps:
        for name, array in (("gain", self._gain), ("defects", self._defects)):
            if array is not None and array.shape != movie.shape[1:]:
                raise InputError(f"{name}: expected the frames' shape {movie.shape[1:]}, found {array.shape}")
        from_files = self._files.for_movie(movie)
        warn_caller(filter(None, [*from_files.warnings, self._files.check_orientation(movie)]))
        gain = from_files.gain if self._gain is None else self._gain
        marks = [mark for mark in (from_files.defects, self._defects) if mark is not None]
        if self._gain is not None and not self._gain.all():
            marks.append(self._gain == 0)
        return gain, np.logical_or.reduce(marks) if marks else None


def _gain_array(gain: Any) -> np.ndarray:
    """A copy in which each value that is not positive and finite is zero."""
    with np.errstate(over="ignore"):
        factors = np.array(as_host_array("gain", gain, ("y", "x")), np.float32, order="C")
    factors[~(np.isfinite(factors) & (factors > 0))] = 0
    if not factors.any():
        raise InputError("gain: expected positive values, found none")
    return factors
