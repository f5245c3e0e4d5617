"""What rank 0 prints."""

import contextlib
import io
import sys
from collections.abc import Sequence
from typing import TextIO, cast

from relion_mc.job.control.launcher import detect_launch
from relion_mc.job.outputs import naming
from relion_mc.job.settings import JobSummary
from relion_mc.report.progress import Progress

MAX_LISTED_MOVIES = 50


class _Log(io.TextIOBase):
    """A standard stream whose loss, as when a pipe's reader has gone, does not cost the job."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream

    def isatty(self) -> bool:
        """A launcher shows its ranks a terminal even when it writes to a file."""
        return self._stream is not None and self._stream.isatty() and not detect_launch().launcher

    def write(self, text: str) -> int:
        if self._stream is not None:
            with contextlib.suppress(OSError):
                self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        if self._stream is not None:
            with contextlib.suppress(OSError, ValueError):
                self._stream.flush()


class Console:
    def __init__(self) -> None:
        self._errors = cast(TextIO, _Log(sys.stderr))
        self._progress = Progress(0, cast(TextIO, _Log(sys.stdout)))
        self._to_go = 0
        self._topics: set[str] = set()

    def count(self, answered: int, to_go: int) -> None:
        """Move the progress bar on by some movies, after which `to_go` are left."""
        self._progress.add(answered + to_go - self._to_go)
        self._to_go = to_go
        if answered:
            self._progress.advance(answered)

    def end_count(self) -> None:
        self._progress.close()

    def say(self, text: str) -> None:
        self._progress.message(text)

    def warn(self, text: str) -> None:
        self._progress.message(f"WARNING: {text}", self._errors)

    def warn_once(self, topic: str, text: str) -> None:
        if topic not in self._topics:
            self._topics.add(topic)
            self.warn(text)

    def list_doubts(self, summary: JobSummary, odd_frame_counts: Sequence[tuple[str, str]]) -> None:
        if odd_frame_counts:
            self.warn(_listed("these movies have an unusual number of frames", odd_frame_counts))
        if summary.fell_back:
            self.say(_listed(f"Fell back to a simpler model (see {naming.QUALITY_TABLE})", summary.fell_back))
        if summary.flagged:
            self.say(_listed(f"Flagged, and left out of {naming.unflagged(summary.table)}", summary.flagged))


def count_line(summary: JobSummary) -> str:
    """Such as `24 movies corrected, 0 failed, 1 flagged`."""
    optional = {
        "finished earlier": summary.finished - summary.corrected,
        "flagged": len(summary.flagged),
        "not yet done": summary.remaining,
    }
    movies = "movie" if summary.corrected == 1 else "movies"
    counts = [f"{summary.corrected} {movies} corrected", f"{len(summary.failed)} failed"]
    return ", ".join(counts + [f"{count} {what}" for what, count in optional.items() if count])


def _listed(heading: str, movies: Sequence[tuple[str, str]]) -> str:
    lines = [f"  {movie}: {remark}" for movie, remark in movies[:MAX_LISTED_MOVIES]]
    if len(movies) > MAX_LISTED_MOVIES:
        lines.append(f"  and {len(movies) - MAX_LISTED_MOVIES} more")
    return "\n".join([f"{heading}:", *lines])
