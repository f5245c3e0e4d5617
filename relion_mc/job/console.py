"""What rank 0 prints."""

import contextlib
import io
import sys
from typing import TextIO, cast

from relion_mc.job.control.launcher import detect_launch
from relion_mc.report.events import (
    Event,
    JobEnded,
    JobStarted,
    JobWarning,
    ListChanged,
    MovieFailed,
    MovieFinished,
    Note,
)
from relion_mc.report.progress import Progress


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
    """The listener that prints."""

    def __init__(self) -> None:
        self._errors = cast(TextIO, _Log(sys.stderr))
        self._progress = Progress(0, cast(TextIO, _Log(sys.stdout)))
        self._to_do = 0

    def notify(self, event: Event) -> None:
        match event:
            case JobStarted(facts):
                lines = (f"  {name + ':':<12}{value}" for name, value in facts if name != "Device")
                self._progress.message("\n".join(lines))
            case ListChanged(to_do=to_do):
                self._progress.add(to_do - self._to_do)
                self._to_do = to_do
            case MovieFinished(summary, warnings):
                for warning in warnings:
                    self._warn(warning if summary.movie in warning else f"{summary.movie}: {warning}")
                self._progress.advance()
            case MovieFailed(movie, cause):
                self._warn(f"skipped {movie}: {cause}")
                self._progress.advance()
            case JobWarning(text) | Note(text, is_warning=True):
                self._warn(text)
            case Note(text):
                self._progress.message(text)
            case JobEnded():
                self._progress.close()

    def _warn(self, text: str) -> None:
        self._progress.message(f"WARNING: {text}", self._errors)
