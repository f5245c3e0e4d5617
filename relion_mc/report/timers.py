"""Records when each stage of each movie ran, on which thread or GPU lane, and how many bytes it moved."""

import struct
import threading
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

# A job may time ten million stages, so they are kept packed and are summed only at the end.
SPAN = np.dtype(
    [
        ("movie", "<u4"),
        ("label", "<u2"),
        ("worker", "<u2"),
        ("waiting", "?"),
        ("start_s", "<f8"),
        ("seconds", "<f8"),
        ("nbytes", "<i8"),
    ]
)
_pack_span = struct.Struct("<IHH?ddq").pack
_UNTIMED = nullcontext()
# Stages that begin or end this close together, with no GPU work queued between, share one event.
SAME_MOMENT_S = 40e-6


class Clock(Protocol):
    """A GPU lane's clock. Its events complete in the order of the lane's work."""

    @property
    def name(self) -> str: ...

    @property
    def queued(self) -> int:
        """How many kernels, copies and transforms have been queued."""

    def mark(self) -> Any:
        """Queue an event behind the work queued so far."""

    def seconds_between(self, start: Any, end: Any, /) -> float:
        """The time between two completed events."""

    def recycle(self, event: Any, /) -> None:
        """Take back an event that is no longer needed."""

    def push_range(self, label: str, /) -> None:
        """Open an NVTX range."""

    def pop_range(self) -> None:
        """Close the innermost NVTX range."""


@dataclass(frozen=True)
class Worker:
    """A host thread, or a lane of a GPU."""

    name: str
    is_gpu: bool


@dataclass(frozen=True, eq=False)
class Timings:
    """All that one rank timed.

    Attributes:
        rank: The MPI rank, or 0.
        epoch_s: The Unix time from which the spans' starts count.
        spans: (span,) records of type SPAN, whose first three fields index the tuples below.
        movies: Names of movies; "" stands for the job as a whole.
        labels: Names of stages.
        workers: Where stages ran.
    """

    rank: int
    epoch_s: float
    spans: np.ndarray
    movies: tuple[str, ...]
    labels: tuple[str, ...]
    workers: tuple[Worker, ...]


class _Numbering(dict[Any, int]):
    """Numbers keys in the order in which they are first looked up."""

    def __missing__(self, key: Any) -> int:
        return self.setdefault(key, len(self))


class Timers:
    """The timers of one rank, for use from any thread. Disabled timers record nothing."""

    def __init__(self, enabled: bool, rank: int = 0) -> None:
        self.enabled = enabled
        self._rank = rank
        self._epoch_s, self._origin_s = time.time(), time.perf_counter()
        self._lock = threading.Lock()
        self._spans = bytearray()
        self._movies, self._labels, self._workers = _Numbering(), _Numbering(), _Numbering()

    def movie(self, name: str, clock: Clock | None = None) -> "MovieTimer":
        """A timer for a movie, or for the job if `name` is empty. With a clock it times that GPU lane."""
        if not self.enabled:
            return _DISABLED
        return _HostTimer(self, name) if clock is None else _LaneTimer(self, name, clock)

    def export(self) -> Timings:
        """A picklable copy of what has been recorded."""
        with self._lock:
            spans = np.frombuffer(bytearray(self._spans), SPAN)
            movies, labels = tuple(self._movies), tuple(self._labels)
            workers = tuple(Worker(*worker) for worker in self._workers)
        spans["start_s"] -= self._origin_s
        spans["seconds"] = np.fmax(spans["seconds"], 0)
        return Timings(self._rank, self._epoch_s, spans, movies, labels, workers)

    def _record(self, movie: str, worker: tuple[str, bool], spans: list[tuple]) -> None:
        """Keep (label, waiting, start, seconds, bytes) spans."""
        with self._lock:
            movie_number, worker_number = self._movies[movie], self._workers[worker]
            for label, waiting, start_s, seconds, nbytes in spans:
                self._spans += _pack_span(
                    movie_number, self._labels[label], worker_number, waiting, start_s, seconds, nbytes
                )


class MovieTimer:
    """Times the stages of one movie. This base class is the disabled timer."""

    def stage(self, label: str, nbytes: int = 0) -> AbstractContextManager[object]:
        """Time the enclosed work, which moves `nbytes` bytes. Stages may nest."""
        return self._span(label, False, nbytes)

    def waiting(self, label: str) -> AbstractContextManager[object]:
        """Time a wait for another thread. It does not count as busy, even inside a stage."""
        return self._span(label, True, 0)

    def flush(self) -> None:
        """Record the stages of a GPU lane. Call it on the lane's thread, once its stream is idle."""

    def _span(self, label: str, waiting: bool, nbytes: int) -> AbstractContextManager[object]:
        return _UNTIMED


_DISABLED = MovieTimer()


class _HostTimer(MovieTimer):
    def __init__(self, timers: Timers, movie: str) -> None:
        self.timers, self.movie = timers, movie

    def _span(self, label: str, waiting: bool, nbytes: int) -> AbstractContextManager[object]:
        return _HostSpan(self, label, waiting, nbytes)


@dataclass(slots=True)
class _HostSpan:
    timer: _HostTimer
    label: str
    waiting: bool
    nbytes: int
    start_s: float = 0.0

    def __enter__(self) -> None:
        self.start_s = time.perf_counter()

    def __exit__(self, *exception: object) -> None:
        span = (self.label, self.waiting, self.start_s, time.perf_counter() - self.start_s, self.nbytes)
        self.timer.timers._record(self.timer.movie, (threading.current_thread().name, False), [span])


class _LaneTimer(MovieTimer):
    """Brackets stages with events, which are read later, so that timing never stalls the GPU."""

    def __init__(self, timers: Timers, movie: str, clock: Clock) -> None:
        self.timers, self.movie, self.clock = timers, movie, clock
        self.finished: list[_LaneSpan] = []
        self._events: list[Any] = []
        self._queued, self._first_s, self._last_s = 0, 0.0, 0.0

    def _span(self, label: str, waiting: bool, nbytes: int) -> AbstractContextManager[object]:
        return _LaneSpan(self, label, waiting, nbytes)

    def mark(self) -> int:
        """The number of an event that stands for this moment."""
        clock, events = self.clock, self._events
        if not events or clock.queued != self._queued or time.perf_counter() > self._last_s + SAME_MOMENT_S:
            events.append(clock.mark())
            self._queued, self._last_s = clock.queued, time.perf_counter()
            if len(events) == 1:
                self._first_s = self._last_s
        return len(events) - 1

    def flush(self) -> None:
        events, finished, self._events, self.finished = self._events, self.finished, [], []
        times_s = [self.clock.seconds_between(events[0], event) for event in events]
        for event in events:
            self.clock.recycle(event)
        spans = [
            (
                s.label,
                s.waiting,
                self._first_s + times_s[s.start],
                times_s[s.end] - times_s[s.start],
                s.nbytes,
            )
            for s in finished
        ]
        if spans:
            self.timers._record(self.movie, (self.clock.name, True), spans)


@dataclass(slots=True)
class _LaneSpan:
    timer: _LaneTimer
    label: str
    waiting: bool
    nbytes: int
    start: int = 0
    end: int = 0

    def __enter__(self) -> None:
        self.timer.clock.push_range(self.label)
        self.start = self.timer.mark()

    def __exit__(self, *exception: object) -> None:
        self.timer.clock.pop_range()
        self.end = self.timer.mark()
        self.timer.finished.append(self)
