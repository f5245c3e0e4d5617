"""Finds out which movies are finished.

A movie's own files are the truth. The index only spares reading them: it is a log of their summaries, and
a line counts as long as the record and the images have the stamps and sizes that they had then.
"""

import contextlib
import dataclasses
import functools
import json
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from relion_mc.errors import InputError
from relion_mc.formats.atomic import is_temporary, write_text
from relion_mc.formats.summary import CtfSummary, MovieSummary, Provenance
from relion_mc.job.outputs.identity import file_stamp, input_stamp, movie_identity
from relion_mc.report.events import Event, MovieFinished

INDEX_NAME = ".relion_mc.index"
INDEX_VERSION = 2
# A line holds the values of these fields. With any other heading, the index is made anew.
FIELDS: dict[type, list[str]] = {
    kind: [f.name for f in dataclasses.fields(kind)] for kind in (MovieSummary, CtfSummary, Provenance)
}
MOVIE_BYTES_IN_VERSION_1 = 5


def clear_temporary_files(folders: Iterable[str]) -> None:
    """Remove what a killed job was writing."""
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as files:
            for file in files:
                if is_temporary(file.name):
                    Path(file.path).unlink(missing_ok=True)


def is_untouched(summary: MovieSummary, record_suffix: str) -> bool:
    """Whether a movie's output files are still those that the summary was made from."""
    made = summary.provenance
    return file_stamp(summary.root + record_suffix) == made.record_stamp and all(
        file_stamp(summary.root + suffix)[0] == size for suffix, size in made.images
    )


def read_index(output_dir: str) -> dict[str, MovieSummary]:
    """The summaries in a folder's index, by movie, unchecked. Nothing is written."""
    heading, lines = _read_lines(Path(output_dir, INDEX_NAME))
    return _decode_all(lines) if heading[:-1] == _heading(0.0)[:-1] else {}


class Index:
    """The index of one output folder. `load` and the look-ups belong to one thread, `notify` to any."""

    def __init__(
        self,
        output_dir: str,
        cutoff_e_per_a2: float,
        record_suffix: str,
        read_result: Callable[[str], MovieSummary | None],
        is_same_movie: Callable[[MovieSummary], bool],
    ) -> None:
        self._output_dir, self._path = output_dir, Path(output_dir, INDEX_NAME)
        self._heading, self._record_suffix = _heading(cutoff_e_per_a2), record_suffix
        self._read_result, self._is_same_movie = read_result, is_same_movie
        self._known: dict[str, MovieSummary] = {}
        self._released_bytes: dict[str, int] = {}

    def load(self) -> None:
        """Read the index, and rewrite it if it is new, cut, out of date or full of repeats."""
        heading, lines = _read_lines(self._path)
        if heading == self._heading:
            self._known = _decode_all(lines)
        elif heading[:1] == [1]:
            self._released_bytes = dict(_movie_sizes_in_version_1(lines))
        if heading != self._heading or len(lines) != len(self._known) + 1 or lines[-1]:
            write_text(
                self._path, "\n".join([json.dumps(self._heading), *map(_encode, self._known.values()), ""])
            )

    def look_up(self, movie: str, root: str) -> MovieSummary | None:
        """A movie's results, if its files mark it finished and it has not been replaced since."""
        known = self._known.pop(movie, None)
        if known and known.root == root and is_untouched(known, self._record_suffix):
            summary = known
        elif (read := self._read_result(root)) and Path(read.movie) == Path(movie):
            summary = replace(read, movie=movie)
        else:
            return None
        checked = self._check_movie(summary, known.provenance.movie_identity if known else "")
        if checked is not None and checked is not known:
            self._append(checked)
        return checked

    def archived(self, present: Sequence[str], root_of: Callable[[str], str]) -> list[str]:
        """The movies that have results in the folder and no longer exist, here or in another folder."""
        normal = os.path.normpath
        by_root = {normal(summary.root): summary for summary in self._known.values()}
        present_roots, movies = {normal(root_of(movie)) for movie in present}, []
        namesakes = _Namesakes(present)
        for folder, _, names in os.walk(self._output_dir):
            for name in (name for name in names if name.endswith(self._record_suffix)):
                root = normal(f"{folder}/{name}").removesuffix(self._record_suffix)
                if root in present_roots:
                    continue
                summary = by_root.get(root)
                if summary is None or not is_untouched(summary, self._record_suffix):
                    summary = self._read_result(root)
                if not summary or normal(root_of(summary.movie)) != root or input_stamp(summary.movie):
                    continue
                if not namesakes.include(summary):
                    movies.append(summary.movie)
        return movies

    def notify(self, event: Event) -> None:
        if isinstance(event, MovieFinished):
            self._append(event.summary)

    def _check_movie(self, summary: MovieSummary, identity_seen_before: str) -> MovieSummary | None:
        """None if the movie has other content now. One that was moved away is taken to be the same."""
        made, stamp = summary.provenance, input_stamp(summary.movie)
        if not stamp or stamp == made.movie_stamp:
            return summary
        try:
            identity = movie_identity(summary.movie)
        except InputError:
            return summary
        if expected := made.movie_identity or identity_seen_before:
            is_same = identity == expected
        else:  # The records of RELION and of release 0.1 hold no identity.
            size = self._released_bytes.get(summary.movie) or stamp[0]
            is_same = size == stamp[0] and self._is_same_movie(summary)
        if not is_same:
            return None
        return replace(summary, provenance=replace(made, movie_identity=identity, movie_stamp=stamp))

    def _append(self, summary: MovieSummary) -> None:
        with contextlib.suppress(OSError), self._path.open("a") as file:  # A lost line only costs time.
            file.write(_encode(summary) + "\n")


class _Namesakes:
    """The present movies by file name, among which one whose folder has moved is found again."""

    def __init__(self, movies: Iterable[str]) -> None:
        self._paths: defaultdict[str, list[str]] = defaultdict(list)
        for movie in movies:
            self._paths[movie.rpartition("/")[2]].append(movie)
        self._identities = functools.cache(self._read_identities)

    def include(self, summary: MovieSummary) -> bool:
        """Where the record holds no identity, the name alone decides."""
        name, identity = summary.movie.rpartition("/")[2], summary.provenance.movie_identity
        return name in self._paths and (not identity or identity in self._identities(name))

    def _read_identities(self, name: str) -> set[str]:
        identities = set()
        for path in self._paths[name]:
            with contextlib.suppress(InputError):
                identities.add(movie_identity(path))
        return identities


def _heading(cutoff_e_per_a2: float) -> list[Any]:
    return [INDEX_VERSION, *FIELDS.values(), cutoff_e_per_a2]


def _read_lines(path: Path) -> tuple[list[Any], list[str]]:
    try:
        heading, *lines = path.read_text("ascii", "replace").split("\n")
        return list(json.loads(heading)), lines
    except (OSError, ValueError, TypeError):
        return [], []


def _movie_sizes_in_version_1(lines: list[str]) -> Iterator[tuple[str, int]]:
    for line in lines:
        with contextlib.suppress(ValueError, TypeError, LookupError):
            values = json.loads(line.partition("\t")[0])
            yield str(values[0]), int(values[MOVIE_BYTES_IN_VERSION_1])


def _encode(summary: MovieSummary) -> str:
    return json.dumps(
        summary, default=lambda record: [getattr(record, name) for name in FIELDS[type(record)]]
    )


def _decode_all(lines: list[str]) -> dict[str, MovieSummary]:
    summaries = {}
    for line in lines:
        with contextlib.suppress(ValueError, TypeError):
            summary = _decode(json.loads(line))
            summaries[summary.movie] = summary
    return summaries


def _decode(values: list[Any]) -> MovieSummary:
    fields = _named(MovieSummary, values)
    made = _named(Provenance, fields["provenance"])
    made["flags"] = sys.intern(made["flags"])  # Most of a line, and the same for nearly all movies.
    made["images"] = tuple((suffix, size) for suffix, size in made["images"])
    ctf = CtfSummary(**_named(CtfSummary, fields["ctf"])) if fields["ctf"] else None
    fields.update(provenance=Provenance(**made), ctf=ctf)
    return MovieSummary(**fields)


def _named(kind: type, values: Iterable[Any]) -> dict[str, Any]:
    pairs = zip(FIELDS[kind], values, strict=True)
    return {name: tuple(value) if type(value) is list else value for name, value in pairs}
