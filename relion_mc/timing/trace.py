"""Timings as a trace in Chrome's JSON format, which Perfetto opens: a process a rank, a track a worker."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from relion_mc.timing.timers import Timings

MAX_SPANS = 200_000  # Over all ranks; about 30 MB.


def format_trace(exports: Sequence[Timings]) -> str:
    """The trace of a job, or of the start of a long one."""
    epoch_s = min((timings.epoch_s for timings in exports), default=0.0)
    limit = MAX_SPANS // max(len(exports), 1)
    left_out = sum(max(len(timings.spans) - limit, 0) for timings in exports)
    events = [event for timings in exports for event in _events(timings, epoch_s, limit)]
    document = {"displayTimeUnit": "ms", "otherData": {"spans_left_out": left_out}, "traceEvents": events}
    return json.dumps(document, separators=(",", ":"), check_circular=False) + "\n"


def _events(timings: Timings, epoch_s: float, limit: int) -> Iterator[dict[str, Any]]:
    """The names of a rank and its workers, then its first `limit` spans."""
    # Viewers reserve the process number 0, and want thread numbers to be unique over all processes.
    process = timings.rank + 1
    first_thread = process << 16
    yield {"ph": "M", "name": "process_name", "pid": process, "args": {"name": f"rank {timings.rank}"}}
    for thread, worker in enumerate(timings.workers, first_thread):
        yield {"ph": "M", "name": "thread_name", "pid": process, "tid": thread, "args": {"name": worker.name}}
    spans = timings.spans[np.lexsort((-timings.spans["seconds"], timings.spans["start_s"]))[:limit]]
    starts_s = spans["start_s"] + (timings.epoch_s - epoch_s)
    # Both ends are rounded to whole microseconds, so that nested stages stay nested.
    starts_us, ends_us = np.rint(1e6 * np.array([starts_s, starts_s + spans["seconds"]])).astype(int).tolist()
    rows = spans[["movie", "label", "worker", "waiting", "nbytes"]].tolist()
    for (movie, label, number, is_wait, nbytes), start_us, end_us in zip(
        rows, starts_us, ends_us, strict=True
    ):
        yield {
            "ph": "X",
            "name": timings.labels[label],
            "cat": "waiting" if is_wait else "stage",
            "pid": process,
            "tid": first_thread + number,
            "ts": start_us,
            "dur": end_us - start_us,
            "args": {"movie": timings.movies[movie], "bytes": nbytes},
        }
