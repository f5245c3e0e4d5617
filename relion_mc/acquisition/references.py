"""Finds the gain reference and the defect list that belong to a collection's movies."""

import filecmp
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePath

from relion_mc.acquisition.collection import Collection
from relion_mc.acquisition.files import GAIN_NAME
from relion_mc.acquisition.findings import Findings
from relion_mc.acquisition.metadata import file_name
from relion_mc.acquisition.readers import epu
from relion_mc.errors import InputError
from relion_mc.formats.defects import is_rescaling
from relion_mc.formats.images import FALCON_SUFFIX, IMAGE_SUFFIXES, read_image
from relion_mc.formats.metadata import read_metadata
from relion_mc.formats.movies.movie import Movie

# The movies whose metadata is asked for the names, and the gains that are compared with each other.
SAMPLES = 20
_DEFECT_NAME = re.compile(r"defect.*\.txt$", re.IGNORECASE)


def find_gain(collection: Collection, movies: Sequence[str], first: Movie, findings: Findings) -> str:
    """The gain that the metadata names, else the only one in the folder that fits; empty if there is none."""
    has_gain = _has_gain(collection, first)
    if has_gain:
        findings.lines["gain"] = "none: the camera has applied it"
        return ""
    names = _recorded_names(collection, movies)[0]
    if path := _find_named(collection, names, first.path, "gain", findings):
        return path
    candidates = [name for name in collection.names() if _may_be_gain(name, first)]
    paths = [path for name in _sample(sorted(candidates)) for path in _sample(collection.find_all(name))]
    fitting = _distinct([path for path in paths if path not in movies and _fits(path, first, findings)])
    if len(fitting) > 1:
        raise InputError(
            f"found several gain references, such as {fitting[0]} and {fitting[1]}; "
            "choose one with --gainref, or give --gainref none"
        )
    if fitting:
        findings.lines["gain"] = f"{fitting[0]}, assumed from its name"
        if names:
            findings.warn(f"the movies name the gain {names[0]}, which is missing; {fitting[0]} is used")
        return fitting[0]
    findings.lines["gain"] = "none found; --gainref sets one"
    if names or has_gain is False:
        findings.warn(
            f"these movies were saved without their gain, and {names[0] if names else 'it'} is not in the "
            "folder. They are corrected without it; give it as --gainref, or make one with estimate-gain"
        )
    return ""


def find_defects(collection: Collection, movies: Sequence[str], findings: Findings) -> str:
    """The defect list that the metadata names, else the only one in the folder; empty if there is none."""
    names = _recorded_names(collection, movies)[1]
    if path := _find_named(collection, names, movies[0], "defects", findings):
        return path
    lists = [name for name in collection.names() if _DEFECT_NAME.search(name)]
    paths = _distinct([path for name in _sample(sorted(lists)) for path in collection.find_all(name)])
    if len(paths) == 1:
        findings.lines["defects"] = f"{paths[0]}, assumed from its name"
        return paths[0]
    if paths or names:
        found = f"found several, such as {paths[0]}" if paths else f"{names[0]} is not in the folder"
        findings.warn(f"no defect list is used: {found}; --defect_file sets one")
    return ""


def _has_gain(collection: Collection, movie: Movie) -> bool | None:
    """Whether the frames were saved with the gain applied; None if nothing says."""
    if movie.is_eer:
        return False
    with suppress(InputError):
        if path := collection.find(PurePath(movie.path).stem + ".xml", movie.path):
            return epu.fractions_have_gain(path)
    with suppress(InputError):
        if path := collection.find(epu.SESSION_FILE, movie.path):
            return epu.session_has_gain(path)
    return None


def _recorded_names(collection: Collection, movies: Sequence[str]) -> tuple[list[str], list[str]]:
    """The names of the gains and of the defect lists that some of the movies ask for, the commonest first."""
    gains: Counter[str] = Counter()
    defects: Counter[str] = Counter()
    for movie in _sample(movies):
        metadata = collection.metadata(movie)[0]
        names = [metadata.gain_name, metadata.defect_name] if metadata else []
        with suppress(InputError):  # SerialEM lists both in a movie's titles.
            names += map(file_name, read_metadata(movie).titles)
        gains.update({name for name in names if _is_image_name(name) and _suits_format(name, movie)})
        defects.update({name for name in names if name.lower().endswith(".txt")})
    return [name for name, _ in gains.most_common()], [name for name, _ in defects.most_common()]


def _find_named(
    collection: Collection, names: list[str], movie: str, subject: str, findings: Findings
) -> str:
    """A gain may have been converted to MRC since it was named."""
    for name in names:
        if path := collection.find(name, movie) or collection.find(PurePath(name).stem + ".mrc", movie):
            findings.lines[subject] = f"{path}, named by the movies"
            if len(names) > 1:
                findings.warn(
                    f"the movies name different files for their {subject}, {names[0]} and {names[1]}; "
                    f"{path} is used for all"
                )
            return path
    return ""


def _is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def _suits_format(gain: str, movie: str) -> bool:
    """A Falcon names its `.gain` whatever it saves, but applies it to MRC fractions itself."""
    return not (gain.lower().endswith(FALCON_SUFFIX) and ".mrc" in PurePath(movie).name.lower())


def _may_be_gain(name: str, movie: Movie) -> bool:
    """Frames of floating-point numbers have had their gain applied."""
    is_named_so = _is_image_name(name) and GAIN_NAME.search(name) is not None
    return is_named_so and _suits_format(name, movie.path) and movie.dtype.kind != "f"


def _fits(path: str, movie: Movie, findings: Findings) -> bool:
    try:
        shape = read_image(path).shape
    except InputError as error:
        findings.warn(f"not used as the gain: {error}")
        return False
    if sorted(shape) == sorted(movie.shape[1:]) or (movie.is_eer and is_rescaling(shape, movie.shape[1:])):
        return True
    findings.warn(
        f"not used as the gain: {path} has {shape[1]} x {shape[0]} pixels, "
        f"and the frames {movie.shape[2]} x {movie.shape[1]}",
        "gains of another size",
    )
    return False


def _distinct(paths: list[str]) -> list[str]:
    """The files but for copies of an earlier one, and its conversions to another format."""
    kept: list[str] = []
    for path in paths:
        stem = PurePath(path).with_suffix("")
        if not any(PurePath(k).with_suffix("") == stem or filecmp.cmp(k, path, shallow=False) for k in kept):
            kept.append(path)
    return kept


def _sample(items: Sequence[str]) -> Sequence[str]:
    return items[:: max(len(items) // SAMPLES, 1)]
