"""Records when each stage of each movie ran, on which thread or GPU lane, and how many bytes it moved."""

import operator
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


class Clock(Protocol):
    """A GPU lane's clock. Its events complete in the order of the lane's work."""

    @property
    def name(self) -> str: ...

    @property
    def has_unmarked_work(self) -> bool:
        """Whether work has been queued since the last event, and since the last wait for the lane."""

    def mark(self) -> None:
        """Queue an event behind the work queued so far."""

    def read_marks(self) -> list[float]:
        """The seconds from this movie's first event to each. They must be complete, and are forgotten."""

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

    def absorb(self, timings: Timings, process: str) -> None:
        """Add what another process of this rank has timed. Its workers are told apart by that name."""
        spans = timings.spans.copy()
        spans["start_s"] += self._origin_s + timings.epoch_s - self._epoch_s
        workers = [(f"{worker.name}, {process}", worker.is_gpu) for worker in timings.workers]
        with self._lock:
            for field, numbering, keys in (
                ("movie", self._movies, timings.movies),
                ("label", self._labels, timings.labels),
                ("worker", self._workers, workers),
            ):
                spans[field] = np.array([numbering[key] for key in keys], int)[spans[field]]
            self._spans += spans.tobytes()

    def _record(self, movie: str, worker: tuple[str, bool], spans: list[tuple]) -> None:
        """Keep (label, waiting, start, seconds, bytes) spans."""
        with self._lock:
            movie_number, worker_number, labels = self._movies[movie], self._workers[worker], self._labels
            for label, waiting, start_s, seconds, nbytes in spans:
                self._spans += _pack_span(
                    movie_number, labels[label], worker_number, waiting, start_s, seconds, nbytes
                )


class MovieTimer:
    """Times the stages of one movie. This base class is the disabled timer."""

    def stage(self, label: str, nbytes: int = 0) -> AbstractContextManager[object]:
        """Time the enclosed work, which moves `nbytes` bytes. Stages may nest."""
        return _UNTIMED

    def waiting(self, label: str) -> AbstractContextManager[object]:
        """Time a host thread's wait for another. It does not count as busy, even inside a stage."""
        return _UNTIMED

    def flush(self) -> None:
        """Record the stages of a GPU lane. Call it on the lane's thread, once its stream is idle."""


_DISABLED = MovieTimer()


class _HostTimer(MovieTimer):
    """Times host threads by the wall clock."""

    def __init__(self, timers: Timers, movie: str) -> None:
        self.timers, self.movie = timers, movie

    def stage(self, label: str, nbytes: int = 0) -> AbstractContextManager[object]:
        return _HostSpan(self, label, False, nbytes)

    def waiting(self, label: str) -> AbstractContextManager[object]:
        return _HostSpan(self, label, True, 0)


@dataclass(slots=True)
class _HostSpan:
    """One stage or wait, which is recorded for the thread that leaves it."""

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
    """Times a GPU lane's stages without ever waiting for it.

    A stage begins or ends once both the host and the work queued so far have got there. So only new work
    needs an event. The timer is its own context manager, which saves making an object for each stage.
    """

    def __init__(self, timers: Timers, movie: str, clock: Clock) -> None:
        self._timers, self._movie, self._clock = timers, movie, clock
        self._marked_s: list[float] = []
        # Each beginning (with its label and bytes) and end (None), the host's time and the last event.
        self._moments: list[tuple[tuple[str, int] | None, float, int]] = []

    def _note(self, stage: tuple[str, int] | None) -> None:
        now_s, marked_s = time.perf_counter(), self._marked_s
        if self._clock.has_unmarked_work or not marked_s:
            self._clock.mark()
            marked_s.append(now_s)
        self._moments.append((stage, now_s, len(marked_s) - 1))

    def stage(self, label: str, nbytes: int = 0) -> AbstractContextManager[object]:
        self._clock.push_range(label)
        self._note((label, nbytes))
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self._clock.pop_range()
        self._note(None)

    def flush(self) -> None:
        if not self._marked_s:
            return
        events_s = self._clock.read_marks()
        # Put the events on the host's clock. None completes before it is queued, so the promptest one
        # gives the offset.
        offset_s = max(map(operator.sub, self._marked_s, events_s))
        begun, spans = [], []
        for stage, host_s, event in self._moments:
            time_s = max(host_s, offset_s + events_s[event])
            if stage:
                begun.append((stage, time_s))
            else:
                (label, nbytes), start_s = begun.pop()
                spans.append((label, False, start_s, time_s - start_s, nbytes))
        self._timers._record(self._movie, (self._clock.name, True), spans)
        self._marked_s, self._moments = [], []
