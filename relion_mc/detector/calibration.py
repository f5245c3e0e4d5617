"""A job's gain and defects, fitted to each kind of movie in it, and the files that polishing gets."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from relion_mc.detector.orientation import Orientation, best_orientation, sample
from relion_mc.errors import InputError
from relion_mc.formats import mrc
from relion_mc.formats.atomic import write_text
from relion_mc.formats.defects import draw_rectangles, format_rectangles, is_rescaling, read_defects
from relion_mc.formats.gain import GainFile, read_gain, reciprocal, resample
from relion_mc.formats.movies.eer import EerMovie
from relion_mc.formats.movies.movie import Movie
from relion_mc.formats.source import PathName

CHECK_PIXELS = 20_000_000
AUTO_PIXELS = 128_000_000


@dataclass(frozen=True, eq=False)
class Calibrated:
    """What one kind of movie needs. All movies of the kind share these arrays: do not change them.

    Attributes:
        gain: (y, x) contiguous float32 multiplier of the frame's size; or None.
        defects: (y, x) contiguous bool map of known bad pixels, zeros of the gain included; or None.
        gain_name: The file from which RELION gets that gain with no rotation or flip; or empty.
        defect_name: The file from which RELION gets the defects that the gain's values do not mark; or empty.
    """

    gain: np.ndarray | None
    defects: np.ndarray | None
    gain_name: str
    defect_name: str


class Calibration:
    """Reads the gain and the defect file at once; an empty path means none. Threads may share it.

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
        output_dir: PathName = "",
    ) -> None:
        if gain_rot not in (0, 1, 2, 3, "auto"):
            raise InputError(f"--gain_rot: expected 0, 1, 2, 3 or auto, found {gain_rot}")
        if gain_flip not in (0, 1, 2):
            raise InputError(f"--gain_flip: expected 0, 1 or 2, found {gain_flip}")
        self.orientation = Orientation(0 if gain_rot == "auto" else gain_rot, gain_flip)
        self._automatic = gain_rot == "auto"
        self._gain = read_gain(gain_path) if gain_path else None
        self._defects = read_defects(defect_path) if defect_path else None
        self._output_dir = str(output_dir).rstrip("/") + "/" if output_dir else ""
        self._kinds: dict[tuple[object, ...], Calibrated] = {}
        self._lock = threading.Lock()

    def for_movie(self, movie: Movie) -> Calibrated:
        """The gain and defects of a movie; InputError if they do not fit it.

        The first movie of a kind writes the copies that RELION needs. Their names and bytes depend on
        the kind alone, so any number of ranks may write them.
        """
        grid = (movie.side, movie.upsampling) if isinstance(movie, EerMovie) else None
        kind = (movie.shape[1:], grid, self.orientation)
        with self._lock:
            if kind not in self._kinds:
                self._kinds[kind] = self._calibrate(movie)
            return self._kinds[kind]

    def check_orientation(self, movie: Movie) -> str:
        """Test the gain against a few frames of a movie. Returns a message for the user, or nothing.

        The message is a warning, or with `gain_rot="auto"` the choice. A damaged movie raises InputError.
        """
        gain = self._gain
        if gain is None:
            return ""
        if isinstance(movie, EerMovie):
            movie = EerMovie(movie.path, movie.grouping, 1)
        if not (_fits(gain.values.shape, movie) or _fits(gain.values.shape[::-1], movie)):
            return ""
        counts = _sample_counts(movie, AUTO_PIXELS if self._automatic else CHECK_PIXELS)
        multiplier = _multiplier(gain, gain.values, movie) if movie.is_eer else gain.values
        best = best_orientation(counts, movie.shape[1:], multiplier, self.orientation)
        if self._automatic:
            return self._adopt(best, gain, movie)
        if best is None or best == self.orientation:
            return ""
        remedy = (
            f"its reciprocal with {best.flags}, which --gain_rot auto applies"
            if best.reciprocal
            else best.flags
        )
        return (
            f"{gain.path} seems to be the wrong way round with {self.orientation.flags}: "
            f"{movie.path} fits clearly better with {remedy}"
        )

    def _adopt(self, best: Orientation | None, gain: GainFile, movie: Movie) -> str:
        if best is None:
            if not _fits(gain.values.shape, movie):
                raise InputError(
                    f"{gain.path}: --gain_rot auto cannot tell from {movie.path} which way to turn the gain; "
                    "give --gain_rot 1 or 3, and --gain_flip"
                )
            return (
                f"--gain_rot auto: no orientation of {gain.path} clearly fits {movie.path}; "
                f"using {self.orientation.flags}"
            )
        self.orientation = best
        return f"--gain_rot auto: using {'the reciprocal of ' * best.reciprocal}{gain.path} with {best.flags}"

    def _calibrate(self, movie: Movie) -> Calibrated:
        if self._gain and not _fits(self.orientation.apply(self._gain.values).shape, movie):
            raise self._wrong_size(self._gain, movie)
        defects, defect_name = self._fit_defects(movie)
        gain, gain_name = self._fit_gain(self._gain, movie) if self._gain else (None, "")
        if gain is not None and gain.min() == 0:
            defects = gain == 0 if defects is None else defects | (gain == 0)
        return Calibrated(gain, defects, gain_name, defect_name)

    def _wrong_size(self, gain: GainFile, movie: Movie) -> InputError:
        height, width = self.orientation.apply(gain.values).shape
        hint = f" after --gain_rot {self.orientation.rot}" if self.orientation.rot % 2 else ""
        if _fits((width, height), movie):
            turns = "0 or 2" if self.orientation.rot % 2 else "1 or 3"
            hint += f"; it would fit with --gain_rot {turns}, and --gain_rot auto finds which"
        return InputError(
            f"{gain.path}: expected a gain for the {movie.shape[2]} x {movie.shape[1]} frames of "
            f"{movie.path}, found {width} x {height}{hint}"
        )

    def _fit_gain(self, gain: GainFile, movie: Movie) -> tuple[np.ndarray, str]:
        values = np.ascontiguousarray(self.orientation.apply(gain.values))
        if self.orientation.reciprocal:
            values = reciprocal(values)
        multiplier = _multiplier(gain, values, movie)
        as_given = gain.relion_reads and self.orientation == Orientation()
        if not isinstance(movie, EerMovie):
            if as_given and not gain.is_falcon:
                return multiplier, gain.path
            return multiplier, self._write_gain(
                "gain_multiplier.mrc" if gain.is_falcon else "gain.mrc", values
            )
        side = movie.shape[1]
        relion_resamples = len(values) == side or (movie.upsampling, len(values) / side) in ((1, 2), (2, 0.5))
        if not relion_resamples:
            return multiplier, self._write_gain(f"gain_{side}x{side}.mrc", reciprocal(multiplier))
        # RELION sums a double-size .gain where it should average, which a sensitivity's normalisation undoes.
        if as_given and not (gain.is_falcon and len(values) > side):
            return multiplier, gain.path
        return multiplier, self._write_gain("gain.mrc", reciprocal(values) if gain.is_falcon else values)

    def _fit_defects(self, movie: Movie) -> tuple[np.ndarray | None, str]:
        shape = movie.shape[1:]
        mask = self._defects.mask(shape, movie.path) if self._defects else None
        if self._gain and self._gain.defects:
            unturned = shape[::-1] if self.orientation.rot % 2 else shape
            listed = self.orientation.apply(
                draw_rectangles(self._gain.defects, self._gain.values.shape, unturned)
            )
            mask = np.ascontiguousarray(listed if mask is None else listed | mask)
        elif self._defects and self._defects.relion_reads:
            return mask, self._defects.path
        if mask is None or not mask.any():
            return None, ""
        name = self._copy_name(f"defects_{shape[1]}x{shape[0]}.txt")
        write_text(name, format_rectangles(mask))
        return mask, name

    def _write_gain(self, file_name: str, values: np.ndarray) -> str:
        name = self._copy_name(file_name)
        mrc.write_image(name, values, 1.0)
        return name

    def _copy_name(self, file_name: str) -> str:
        """Where a converted copy goes: never onto an input."""
        name = self._output_dir + file_name
        inputs = [Path(given.path).resolve() for given in (self._gain, self._defects) if given]
        while Path(name).resolve() in inputs:
            file_name = "converted_" + file_name
            name = self._output_dir + file_name
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        return name


def _fits(shape: tuple[int, ...], movie: Movie) -> bool:
    """An EER gain may also have the detector's size, or a finer one."""
    if isinstance(movie, EerMovie) and shape[0] >= movie.side:
        return is_rescaling(shape, movie.shape[1:])
    return shape == movie.shape[1:]


def _multiplier(gain: GainFile, values: np.ndarray, movie: Movie) -> np.ndarray:
    """What to multiply a movie's frames by, given the file's values once oriented."""
    fitted = resample(values, movie.shape[1:])
    return reciprocal(fitted) if gain.is_sensitivity(movie.is_eer) else fitted


def _sample_counts(movie: Movie, pixel_budget: int) -> np.ndarray:
    """From the middle of the movie, since the first frames may have caught the shutter."""
    frames, height, width = movie.shape
    count = min(max(pixel_budget // (height * width), 1), frames)
    first = (frames - count) // 2
    if isinstance(movie, EerMovie):
        return sample(movie.rough_sum(range(first, first + count)))
    with np.errstate(over="ignore", invalid="ignore"):
        return np.add.reduce([sample(frame) for frame in movie.read(range(first, first + count))])
