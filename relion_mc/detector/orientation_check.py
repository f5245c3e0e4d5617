"""A gain's orientation tested against a few frames of a movie, and what to tell the user of it."""

import numpy as np

from relion_mc.detector.gain import fits, multiplier_for
from relion_mc.detector.orientation import Orientation, best_orientation, sample
from relion_mc.errors import InputError
from relion_mc.formats.gain import GainFile
from relion_mc.formats.movies.eer import EerMovie
from relion_mc.formats.movies.movie import Movie

CHECK_PIXELS = 20_000_000
AUTO_PIXELS = 128_000_000


def wrong_way_warning(gain: GainFile, given: Orientation, movie: Movie) -> str:
    """A warning if another orientation fits the movie clearly better; else nothing."""
    best = supported_orientation(gain, given, movie)
    if best is None or best == given:
        return ""
    remedy = best.flags
    if best.reciprocal:
        remedy = f"its reciprocal with {best.flags}, which --gain_rot auto applies"
    return (
        f"{gain.path} seems to be the wrong way round with {given.flags}: "
        f"{movie.path} fits clearly better with {remedy}"
    )


def choose_orientation(gain: GainFile, given: Orientation, movie: Movie) -> tuple[Orientation, str]:
    """The orientation for `--gain_rot auto`, and a message that names it."""
    if best := supported_orientation(gain, given, movie, AUTO_PIXELS):
        source = f"the reciprocal of {gain.path}" if best.reciprocal else gain.path
        return best, f"--gain_rot auto: using {source} with {best.flags}"
    if fits(gain.values.shape, movie):
        return given, (
            f"--gain_rot auto: no orientation of {gain.path} clearly fits {movie.path}; using {given.flags}"
        )
    if fits(gain.values.shape[::-1], movie):
        raise InputError(
            f"{gain.path}: --gain_rot auto cannot tell from {movie.path} which way to turn the gain; "
            "give --gain_rot 1 or 3, and --gain_flip"
        )
    return given, ""


def supported_orientation(
    gain: GainFile, given: Orientation, movie: Movie, pixel_budget: int = CHECK_PIXELS
) -> Orientation | None:
    """The orientation that the counts support, as `best_orientation` finds it."""
    if isinstance(movie, EerMovie):
        movie = EerMovie(movie.path, movie.grouping, 1)
    if not (fits(gain.values.shape, movie) or fits(gain.values.shape[::-1], movie)):
        return None
    multiplier = multiplier_for(gain, gain.values, movie) if movie.is_eer else gain.values
    return best_orientation(_sample_counts(movie, pixel_budget), movie.shape[1:], multiplier, given)


def _sample_counts(movie: Movie, pixel_budget: int) -> np.ndarray:
    """Counts from the middle of the movie, since the first frames may have caught the shutter."""
    frames, height, width = movie.shape
    count = min(max(pixel_budget // (height * width), 1), frames)
    middle = range((frames - count) // 2, (frames - count) // 2 + count)
    return sample(movie.rough_sum(middle) if isinstance(movie, EerMovie) else movie.read(middle))
