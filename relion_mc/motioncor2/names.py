"""Which movies a MotionCor command line means, and the names of their outputs."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePath

from relion_mc.errors import InputError
from relion_mc.motioncor2.options import Options

OUTPUT_EXTENSION = re.compile(r"\.(mrcs?|st)$", re.IGNORECASE)
IMAGE_SUFFIXES = ("", "_DW", "_DWS", "_ODD", "_EVN", "_Stk", "_Ctf")


@dataclass(frozen=True)
class Names:
    """The files of one movie.

    Attributes:
        movie: Its path.
        root: What the path of each image starts with.
        serial: With -Serial, the part of the movie's name between the prefix and the ending; else empty.
    """

    movie: str
    root: str
    serial: str = ""

    def image(self, suffix: str) -> str:
        return f"{self.root}{suffix}.mrc"

    @property
    def images(self) -> list[str]:
        """Every image that any command line could write for it."""
        return [self.image(suffix) for suffix in IMAGE_SUFFIXES]


def single_movie(options: Options) -> Names:
    if not os.path.basename(options.output_path):  # noqa: PTH119 (pathlib drops a trailing slash)
        raise InputError(
            f"-OutMrc: expected a file's name, as there is no -Serial, found {options.output_path}"
        )
    return Names(options.input_path, OUTPUT_EXTENSION.sub("", options.output_path))


def serial_movies(options: Options) -> list[Names]:
    """The movies now in the folder whose names start with the prefix, but for references and our outputs."""
    folder, prefix = os.path.split(options.input_path)
    root, found = OUTPUT_EXTENSION.sub("", options.output_path), {}
    for path in sorted(Path(folder).iterdir()):
        serial = _serial(path.name, prefix, options)
        if serial is not None and path.is_file():
            found[path.name] = Names(str(path), root + serial, serial)
    left_out = {Path(path).name for path in options.reference_paths if _lies_in(path, folder)}
    if _lies_in(f"{root}.mrc", folder):
        for name, names in found.items():
            left_out |= {Path(path).name for path in names.images} - {name}
    return [names for name, names in found.items() if name not in left_out]


def _lies_in(path: str, folder: str) -> bool:
    return Path(path).parent.resolve() == Path(folder).resolve()


def _serial(name: str, prefix: str, options: Options) -> str | None:
    """None if the file is not one of the movies."""
    extension, rest = PurePath(name).suffix, name[len(prefix) :]
    if name.startswith(".") or not name.startswith(prefix) or extension.lower() not in options.input_suffixes:
        return None
    if any(word in name for word in options.skipped_words):
        return None
    if not options.name_ending:
        return rest.removesuffix(extension)
    ending = re.search(re.escape(options.name_ending), rest, re.IGNORECASE)
    return rest[: ending.start()] if ending else None
