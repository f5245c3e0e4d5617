"""Timings as a trace in Chrome's JSON format, which Perfetto opens: a process a rank, a track a worker."""

from collections.abc import Iterator, Sequence

import numpy as np

from relion_mc.report.timers import Timings

MAX_SPANS = 200_000  # Over all ranks; about 30 MB.


def trace_document(exports: Sequence[Timings]) -> dict[str, object]:
    """The trace of a job, or of the start of a long one."""
    epoch_s = min((timings.epoch_s for timings in exports), default=0.0)
    limit = MAX_SPANS // max(len(exports), 1)
    return {
        "displayTimeUnit": "ms",
        "otherData": {"spans_left_out": sum(max(len(timings.spans) - limit, 0) for timings in exports)},
        "traceEvents": [event for timings in exports for event in _events(timings, epoch_s, limit)],
    }


def _events(timings: Timings, epoch_s: float, limit: int) -> Iterator[dict[str, object]]:
    process = timings.rank + 1  # Viewers reserve the number 0, and want thread numbers to be unique.
    first_thread = process << 16
    yield {"ph": "M", "name": "process_name", "pid": process, "args": {"name": f"rank {timings.rank}"}}
    for thread, worker in enumerate(timings.workers, first_thread):
        yield {"ph": "M", "name": "thread_name", "pid": process, "tid": thread, "args": {"name": worker.name}}
    spans = timings.spans[np.lexsort((-timings.spans["seconds"], timings.spans["start_s"]))[:limit]]
    offset_s = timings.epoch_s - epoch_s
    for movie, label, worker_number, waiting, start_s, seconds, nbytes in spans.tolist():
        # Both ends are rounded to whole microseconds, so that nested stages stay nested.
        start_us, end_us = round((offset_s + start_s) * 1e6), round((offset_s + start_s + seconds) * 1e6)
        yield {
            "ph": "X",
            "name": timings.labels[label],
            "cat": "waiting" if waiting else "stage",
            "pid": process,
            "tid": first_thread + worker_number,
            "ts": start_us,
            "dur": end_us - start_us,
            "args": {"movie": timings.movies[movie], "bytes": nbytes},
        }
