"""Where a job's files go: RELION's names, and those of our own files."""

import os
import re
from collections.abc import Iterable, Iterator

from relion_mc.errors import InputError
from relion_mc.motion.settings import Settings
from relion_mc.report.preview import PREVIEW_SUFFIX

JOINT_TABLE = "corrected_micrographs.star"
TILT_SERIES_TABLE = "corrected_tilt_series.star"
QUALITY_TABLE = "quality.star"
FAILED_TABLE = "failed_movies.star"
OUTPUT_NODES = "RELION_OUTPUT_NODES.star"
PDF_REPORT = "logfile.pdf"

MAX_LINKS = 40

RECORD_SUFFIX = ".star"
LOG_SUFFIX = ".log"
# By the name of the image in a Correction.
IMAGE_SUFFIXES = {
    "micrograph": ".mrc",
    "unweighted": "_noDW.mrc",
    "spectrum": "_PS.mrc",
    "even": "_EVN.mrc",
    "odd": "_ODD.mrc",
    "stack": "_Stk.mrcs",
}


def output_root(output_dir: str, movie: str) -> str:
    """The start of a movie's output names. As in RELION its dots become `_`, so `..` cannot lead out."""
    stem, dot, extension = movie.rpartition(".")
    return output_dir + (stem if dot and "/" not in extension else movie).replace(".", "_")


def track_plot(output_dir: str, movie: str) -> str:
    """The plot of a movie's track, beside its other files. As in RELION, its own name keeps the dots."""
    folder = output_root(output_dir, movie).rpartition("/")[0]
    return f"{folder}/{movie.rpartition('/')[2].rpartition('.')[0]}_shifts.eps"


def requested_images(settings: Settings) -> list[str]:
    """The keys of IMAGE_SUFFIXES that these settings give."""
    wanted = {
        "micrograph": True,
        "unweighted": settings.dose_weighting and settings.keep_unweighted,
        "spectrum": settings.spectrum_group_frames > 0,
        "even": settings.even_odd,
        "odd": settings.even_odd,
        "stack": settings.stack_group_frames > 0,
    }
    return [image for image, is_wanted in wanted.items() if is_wanted]


def image_suffixes(settings: Settings) -> list[str]:
    return [IMAGE_SUFFIXES[image] for image in requested_images(settings)]


def movie_suffixes(settings: Settings) -> list[str]:
    """The endings of the files that start with a movie's root."""
    return [*image_suffixes(settings), RECORD_SUFFIX, LOG_SUFFIX, PREVIEW_SUFFIX]


def series_table(output_dir: str, input_table: str) -> str:
    """Where a tilt series' table goes: its input path, less any leading `<Type>/jobNNN/`."""
    parts = re.sub(r"^(\./)*[^/]+/job\d+/", "", input_table).split("/")
    return output_dir + "/".join("__" if part == ".." else part for part in parts if part not in ("", "."))


def unflagged(table: str) -> str:
    """The name of a table's twin that leaves out the flagged movies."""
    return table.removesuffix(".star") + "_unflagged.star"


class Places:
    """Finds what files really are, through links and `..`, asking the disk once for each folder."""

    def __init__(self) -> None:
        self._folders: dict[str, str] = {}

    def of_name(self, path: str) -> str:
        """The directory entry that a write to `path` would replace."""
        folder, slash, name = path.rpartition("/")
        if (real := self._folders.get(folder + slash)) is None:
            real = self._folders[folder + slash] = os.path.realpath(folder + slash).rstrip("/")
        return f"{real}/{name}"

    def of_input(self, path: str) -> Iterator[str]:
        """The entry that `path` names, and each one that it leads to through links."""
        for _ in range(MAX_LINKS):
            yield (place := self.of_name(path))
            try:
                target = os.readlink(place)  # noqa: PTH115 (a Path for each of many thousand movies is slow)
            except OSError:
                return
            path = target if target.startswith("/") else f"{place.rpartition('/')[0]}/{target}"


class NameCheck:
    """Refuses outputs that would overwrite an input or each other."""

    def __init__(self) -> None:
        self._places = Places()
        self._inputs: dict[str, str] = {}
        self._owners: dict[str, str] = {}

    def protect(self, inputs: Iterable[str]) -> None:
        self._inputs |= {place: path for path in inputs for place in self._places.of_input(path)}

    def claim(self, path: str, owner: str) -> None:
        place = self._places.of_name(path)
        if place in self._inputs:
            raise InputError(f"{path} would overwrite the input {self._inputs[place]}; choose another --o")
        if (first := self._owners.setdefault(place, owner)) != owner:
            raise InputError(f"{first} and {owner} would share the output {path}; rename one of them")
