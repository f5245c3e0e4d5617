"""Tilt series from mdocs: their tilts in the order of acquisition, each with its movie and its dose."""

import itertools
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from relion_mc.acquisition.files import base_name, movie_key, movie_stem, nearest_path
from relion_mc.acquisition.findings import Findings
from relion_mc.acquisition.readers.mdoc import Exposure, Mdoc
from relion_mc.errors import InputError

SAME_ANGLE_DEG = 0.2
# More repeated angles than this are not retaken tilts, but several series or untilted exposures.
MAX_REPEATED_SHARE = 0.5

# SerialEM names a tilt's movie after the series, a running number and the angle.
_TILT_MOVIE_NAME = re.compile(r"(.+?)_\d{3,5}_-?\d+\.\d")
_ADDED_WORD = re.compile(r"_[A-Za-z]")


@dataclass(frozen=True)
class Tilt:
    """One row of a series' table."""

    movie: str
    exposure: Exposure
    pre_exposure_e_per_a2: float
    dose_e_per_a2: float


def series_name(mdoc: Mdoc, prefix: str, taken: Container[str]) -> str:
    """As in RELION, the file's name up to its first dot; if that is taken, its whole path.

    It becomes the name of a STAR block and of a file, so it holds no blank or slash.
    """
    path = PurePath(mdoc.path)
    for words in ([path.name.partition(".")[0]], re.split(r"[/.]", movie_stem(str(path.with_suffix(""))))):
        name = "_".join(" ".join([prefix, *words]).split())
        if name not in taken:
            return name
    raise InputError(f"{mdoc.path}: another mdoc is already the series {name}; rename one of them")


def share_out_movies(mdocs: Sequence[Mdoc], files: Iterable[str]) -> dict[str, dict[str, str]]:
    """For each mdoc's path, the file of each movie that it names. Their formats may differ.

    Series of several grids may use the same names, and a series may have a second mdoc. A file then goes
    to the mdoc that lies nearest to it. A file whose name has gained a word, such as `_aligned`, serves
    if it is the only one of its movie.
    """
    wanted: dict[str, dict[str, str]] = defaultdict(dict)
    for mdoc in sorted(mdocs, key=lambda mdoc: mdoc.path):
        for exposure in mdoc.exposures:
            wanted[movie_key(exposure.movie_name)][mdoc.path] = exposure.movie_name
    candidates: dict[tuple[str, str], list[str]] = defaultdict(list)
    derived: dict[tuple[str, str], list[str]] = defaultdict(list)
    for file in files:
        key = movie_key(base_name(file))
        keys = (key, *(movie_key(key[: ending.start()]) for ending in _ADDED_WORD.finditer(key)))
        names = next((wanted[one] for one in keys if one and one in wanted), {})
        if owner := nearest_path(list(names), file):
            (candidates if key in wanted else derived)[owner, names[owner]].append(file)
    movies: dict[str, dict[str, str]] = {mdoc.path: {} for mdoc in mdocs}
    for (owner, name), paths in derived.items():
        if len(paths) == 1:
            movies[owner][name] = paths[0]
    for (owner, name), paths in candidates.items():
        exact = [path for path in paths if base_name(path) == name]
        movies[owner][name] = nearest_path(exact or paths, owner) or paths[0]
    return movies


def join_movie_mdocs(mdocs: Iterable[Mdoc]) -> list[Mdoc]:
    """The series that the mdocs of single movies belong to, by the names that SerialEM gives to tilts."""
    members: dict[str, list[Mdoc]] = defaultdict(list)
    for mdoc in mdocs:
        path = PurePath(mdoc.path)
        if not mdoc.is_series and (match := _TILT_MOVIE_NAME.match(path.name)):
            members[str(path.with_name(f"{match[1]}.mdoc"))].append(mdoc)
    return [
        replace(parts[0], path=path, is_series=True, exposures=tuple(part.exposures[0] for part in parts))
        for path, parts in members.items()
    ]


def why_not_tilt_series(mdoc: Mdoc) -> str:
    """What an mdoc is instead; empty if it is a tilt series, or can be the start of one."""
    if mdoc.is_montage:
        return "a montage"
    if not mdoc.is_series:
        return "the mdoc of a single movie"
    if any(exposure.tilt_deg is None for exposure in mdoc.exposures):
        return "a section without TiltAngle"
    if not any(exposure.movie_name for exposure in mdoc.exposures):
        return "no SubFramePath, so no frames were saved"
    angles = sorted(exposure.tilt_deg or 0 for exposure in mdoc.exposures)
    repeats = sum(high - low < SAME_ANGLE_DEG for low, high in itertools.pairwise(angles))
    if repeats >= max(MAX_REPEATED_SHARE * len(angles), 1):
        return f"{len(angles)} images at only {len(angles) - repeats} different angles"
    return ""


def in_acquisition_order(exposures: Sequence[Exposure]) -> list[Exposure]:
    """The sections of an mdoc may be sorted by angle."""
    if all(exposure.metadata.acquired_s for exposure in exposures):
        return sorted(exposures, key=lambda e: (e.metadata.acquired_s, e.prior_dose_e_per_a2 or 0))
    return sorted(exposures, key=lambda exposure: exposure.prior_dose_e_per_a2 or 0)


def doses(
    mdoc: Mdoc, exposures: Sequence[Exposure], tilt_dose: float | None, frame_dose: float | None
) -> tuple[list[float], list[float]]:
    """The pre-exposure and the dose of each tilt, in e/A^2. Either flag wins over the mdoc."""
    if tilt_dose is not None:
        own = [tilt_dose] * len(exposures)
    elif frame_dose is not None:
        if any((exposure.metadata.frames or 1) == 1 for exposure in exposures):
            raise InputError(
                f"{mdoc.path}: NumSubFrames does not count the frames of these movies; "
                "give --dose-per-tilt-image instead of --dose-per-movie-frame"
            )
        own = [frame_dose * (exposure.metadata.frames or 1) for exposure in exposures]
    else:
        own = [exposure.metadata.dose_e_per_a2 or 0 for exposure in exposures]
        if not any(own):
            raise InputError(f"{mdoc.path}: its ExposureDose is 0 or absent; give --dose-per-tilt-image")
        # PriorRecordDose also counts the images that were taken and thrown away.
        priors = [exposure.prior_dose_e_per_a2 or 0 for exposure in exposures]
        if all(earlier < later for earlier, later in itertools.pairwise(priors)):
            return priors, own
    return [0.0, *itertools.accumulate(own[:-1])], own


def without_retaken(tilts: Sequence[Tilt], findings: Findings) -> list[Tilt]:
    """Of tilts at one angle the last is kept. The others still count towards the pre-exposures."""
    kept: list[Tilt] = []
    for tilt in reversed(tilts):
        angle = tilt.exposure.tilt_deg or 0
        later = next(
            (one for one in kept if abs((one.exposure.tilt_deg or 0) - angle) < SAME_ANGLE_DEG), None
        )
        if later:
            findings.warn(
                f"{tilt.movie} is left out: {later.movie} took {angle:.1f} degrees again", "retakes"
            )
        else:
            kept.append(tilt)
    return kept[::-1]
