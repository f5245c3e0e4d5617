"""Timings as a trace in Chrome's JSON format, which Perfetto opens: a process a rank, a track a worker."""

import json
from collections.abc import Iterator, Sequence

import numpy as np

from relion_mc.report.timers import Timings

MAX_SPANS = 200_000  # Over all ranks; about 30 MB.


def format_trace(exports: Sequence[Timings]) -> str:
    """The trace of a job, or of the start of a long one."""
    epoch_s = min((timings.epoch_s for timings in exports), default=0.0)
    limit = MAX_SPANS // max(len(exports), 1)
    left_out = sum(max(len(timings.spans) - limit, 0) for timings in exports)
    events = ",\n".join(event for timings in exports for event in _events(timings, epoch_s, limit))
    return (
        f'{{"displayTimeUnit":"ms","otherData":{{"spans_left_out":{left_out}}},"traceEvents":[{events}]}}\n'
    )


def _name(kind: str, name: str, **place: int) -> str:
    return json.dumps({"ph": "M", "name": f"{kind}_name", **place, "args": {"name": name}})


def _events(timings: Timings, epoch_s: float, limit: int) -> Iterator[str]:
    """Spans are spelt out here, since json.dumps would take 1 % of a GPU job's time."""
    process = timings.rank + 1  # Viewers reserve the number 0, and want thread numbers to be unique.
    first_thread = process << 16
    yield _name("process", f"rank {timings.rank}", pid=process)
    for thread, worker in enumerate(timings.workers, first_thread):
        yield _name("thread", worker.name, pid=process, tid=thread)
    spans = timings.spans[np.lexsort((-timings.spans["seconds"], timings.spans["start_s"]))[:limit]]
    starts_s = spans["start_s"] + (timings.epoch_s - epoch_s)
    # Both ends are rounded to whole microseconds, so that nested stages stay nested.
    starts_us, ends_us = np.rint(1e6 * np.array([starts_s, starts_s + spans["seconds"]])).astype(int).tolist()
    movies, labels = list(map(json.dumps, timings.movies)), list(map(json.dumps, timings.labels))
    for (movie, label, worker_number, waiting, _, _, nbytes), start_us, end_us in zip(
        spans.tolist(), starts_us, ends_us, strict=True
    ):
        yield (
            f'{{"ph":"X","name":{labels[label]},"cat":"{"waiting" if waiting else "stage"}","pid":{process},'
            f'"tid":{first_thread + worker_number},"ts":{start_us},"dur":{end_us - start_us},'
            f'"args":{{"movie":{movies[movie]},"bytes":{nbytes}}}}}'
        )
