"""Finds out which movies are finished.

A movie's own files are the truth. The index only spares reading them: it is a log of what they
said, and a line counts as long as the per-movie STAR file has the size and time that it had then.
"""

import contextlib
import functools
import json
import os
from collections.abc import Iterable
from pathlib import Path

from relion_mc.errors import InputError
from relion_mc.formats import mrc
from relion_mc.formats.atomic import is_temporary, write_text
from relion_mc.formats.relion.record import MotionRecord, Verdict, accumulated_motion, read_summary
from relion_mc.job.outcome import Finished
from relion_mc.job.outputs import naming
from relion_mc.job.outputs.provenance import recorded_flags
from relion_mc.job.settings import JobSettings

INDEX_NAME = ".relion_mc.index"
INDEX_VERSION = 1


def file_stamp(path: str) -> tuple[int, int]:
    """Size and modification time in ns; zeros if there is no such file."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path for each of many thousand files is slow)
    except (OSError, ValueError):
        return 0, 0
    return status.st_size, status.st_mtime_ns


def summarize(job: JobSettings, movie: str, record: MotionRecord, movie_bytes: int) -> Finished:
    """What the tables need of a movie whose files are on disk."""
    root = naming.output_root(job.output_dir, movie)
    return Finished(
        movie=movie,
        frames=record.movie_shape[0],
        motion_px=accumulated_motion(record, job.early_motion_cutoff_e_per_a2),
        verdict=record.verdict,
        settings=recorded_flags(record),
        movie_bytes=movie_bytes,
        record_stamp=file_stamp(root + naming.RECORD_SUFFIX),
        image_bytes=tuple(file_stamp(root + suffix)[0] for suffix in naming.image_suffixes(job.correction)),
    )


def clear_temporary_files(folders: Iterable[str]) -> None:
    """Remove what a killed job was writing."""
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as files:
            for file in files:
                if is_temporary(file.name):
                    Path(file.path).unlink(missing_ok=True)


class Index:
    """The index of one output folder. `load` and `look_up` belong to one thread, `append` to any."""

    def __init__(self, job: JobSettings) -> None:
        self._job = job
        self._path = Path(job.output_dir, INDEX_NAME)
        self._suffixes = naming.image_suffixes(job.correction)
        self._heading = json.dumps([INDEX_VERSION, job.early_motion_cutoff_e_per_a2, self._suffixes])
        self._known: dict[str, Finished] = {}

    def load(self) -> None:
        """Read the index, and rewrite it if it is new, cut, out of date or full of repeats."""
        try:
            heading, *lines = self._path.read_text("ascii", "replace").split("\n")
        except FileNotFoundError:
            heading, lines = "", []
        if heading == self._heading:
            self._known = {finished.movie: finished for finished in map(_decode, lines) if finished}
        if heading != self._heading or len(lines) != len(self._known) + 1 or lines[-1]:
            write_text(self._path, "\n".join([self._heading, *map(_encode, self._known.values()), ""]))

    def look_up(self, movie: str) -> Finished | None:
        """A movie's results, if they are all there and whole, and its file has not changed size."""
        root = naming.output_root(self._job.output_dir, movie)
        known = self._known.pop(movie, None)
        stamp = file_stamp(root + naming.RECORD_SUFFIX)
        movie_bytes = known.movie_bytes if known else 0
        if not stamp[0] or (movie_bytes and file_stamp(movie)[0] not in (0, movie_bytes)):
            return None
        sizes = tuple(file_stamp(root + suffix)[0] for suffix in self._suffixes)
        if known and (known.record_stamp, known.image_bytes) == (stamp, sizes):
            return known
        return self._read(movie, root, movie_bytes)

    def append(self, finished: Finished) -> None:
        with contextlib.suppress(OSError), self._path.open("a") as file:  # A lost line only costs time.
            file.write(_encode(finished) + "\n")

    def _read(self, movie: str, root: str, movie_bytes: int) -> Finished | None:
        try:
            record = read_summary(root + naming.RECORD_SUFFIX)
        except InputError:
            return None
        if Path(record.movie_name) != Path(movie):
            return None
        if not all(mrc.is_complete(root + suffix) for suffix in self._suffixes):
            return None
        finished = summarize(self._job, movie, record, movie_bytes)
        self.append(finished)
        return finished._replace(settings=_checked_settings(finished.settings))


def _encode(finished: Finished) -> str:
    """The settings, which are most of a line and seldom differ, follow a tab so that they need no parsing."""
    return f"{json.dumps(finished._replace(settings=''), default=vars)}\t{finished.settings}"


@functools.lru_cache
def _checked_settings(text: str) -> str:
    """One shared copy of the text, if it is a JSON object."""
    dict(json.loads(text))
    return text


def _decode(line: str) -> Finished | None:
    values, _, settings = line.partition("\t")
    try:
        movie, frames, (total, early, late), verdict, _, movie_bytes, stamp, sizes = json.loads(values)
        return Finished(
            str(movie),
            int(frames),
            (float(total), float(early), float(late)),
            Verdict(**verdict) if verdict else None,
            _checked_settings(settings),
            int(movie_bytes),
            tuple(stamp),
            tuple(sizes),
        )
    except (ValueError, TypeError):
        return None
