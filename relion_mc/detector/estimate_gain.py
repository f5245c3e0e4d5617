"""A gain reference made from the movies themselves: over many movies, the specimen averages out."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from relion_mc.errors import InputError
from relion_mc.formats import mrc
from relion_mc.formats.gain import reciprocal
from relion_mc.formats.movies.movie import Movie
from relion_mc.formats.movies.readers import open_movie
from relion_mc.formats.source import PathName

CHUNK_BYTES = 1 << 30

# Pixels this many times brighter or darker than the median are defects, once the counts can tell.
DEFECT_RATIO = 4.0
MIN_COUNTS_FOR_DEFECTS = 50.0


@dataclass(frozen=True)
class GainEstimate:
    """What went into an estimated gain.

    Attributes:
        path: The gain, for --gainref with no rotation or flip.
        movies: Movies that were summed.
        skipped: Why each of the others was left out.
        counts_per_pixel: Mean of the sum. With one count an electron, the gain's relative noise is
            one over its square root.
        defects: Pixels that are zero in the gain, and so will be repaired.
    """

    path: str
    movies: int
    skipped: tuple[str, ...]
    counts_per_pixel: float
    defects: int


def estimate_gain(
    movie_paths: Sequence[PathName],
    output_path: PathName,
    *,
    eer_grouping: int = 40,
    eer_upsampling: int = 1,
    threads: int = 1,
    advance: Callable[[], object] = lambda: None,
) -> GainEstimate:
    """Sum raw movies and write their gain as MRC. `advance` is called after each movie.

    Bad movies, and those unlike the first sound one, are skipped. As RELION expects of an MRC gain,
    it is a sensitivity for EER movies and a multiplier for all others.
    """
    output = Path(output_path)
    _check_output(output, movie_paths)
    total, first, skipped = np.zeros(()), None, []
    for path in movie_paths:
        try:
            movie = open_movie(path, eer_grouping, eer_upsampling)
            _check_alike(movie, first or movie)
            total = total + _sum_frames(movie, threads)
            first = first or movie
        except InputError as error:
            skipped.append(str(error))
        advance()
    if first is None:
        raise InputError(
            "expected at least one readable movie, found none" + "".join(f": {s}" for s in skipped[:1])
        )
    counts = np.where(np.isfinite(total) & (total > 0), total, 0)
    sensitivity = _sensitivity(counts, first.path)
    output.parent.mkdir(parents=True, exist_ok=True)
    mrc.write_image(output, sensitivity if first.is_eer else reciprocal(sensitivity), 1.0)
    used, defects = len(movie_paths) - len(skipped), int(np.count_nonzero(sensitivity == 0))
    return GainEstimate(os.fspath(output_path), used, tuple(skipped), float(counts.mean()), defects)


def _check_output(output: Path, movie_paths: Sequence[PathName]) -> None:
    if output.suffix != ".mrc":
        raise InputError(f"{output}: expected a name that ends in .mrc for the gain, found {output.suffix!r}")
    if output.resolve() in (Path(path).resolve() for path in movie_paths):
        raise InputError(f"{output}: the gain would overwrite one of the movies")


def _check_alike(movie: Movie, first: Movie) -> None:
    expected, found = (
        f"{'EER ' * each.is_eer}frames of {each.shape[2]} x {each.shape[1]}" for each in (first, movie)
    )
    if expected != found:
        raise InputError(f"{movie.path}: expected {expected} as in {first.path}, found {found}")


def _sum_frames(movie: Movie, threads: int) -> np.ndarray:
    frames, height, width = movie.shape
    chunk = max(CHUNK_BYTES // (height * width * movie.dtype.itemsize), 1)
    total = np.zeros((height, width))
    for start in range(0, frames, chunk):
        with np.errstate(over="ignore", invalid="ignore"):
            pixels = movie.read(range(start, min(start + chunk, frames)), threads=threads)
            total += pixels.sum(axis=0, dtype=np.float32)
    return total


def _sensitivity(counts: np.ndarray, first_path: str) -> np.ndarray:
    """Counts over their mean among sound pixels, and zero elsewhere: (y, x) float32."""
    median = float(np.median(counts))
    if median <= 0:
        raise InputError(f"{first_path}: expected counts in most pixels, found too few; give more movies")
    sound = counts > 0
    if median >= MIN_COUNTS_FOR_DEFECTS:
        sound = (counts > median / DEFECT_RATIO) & (counts < median * DEFECT_RATIO)
    return (counts * sound / counts[sound].mean()).astype(np.float32)
