"""Timings as a trace in Chrome's JSON format, which Perfetto opens: a process a rank, a track a worker."""

import json
from collections.abc import Sequence

import numpy as np

from relion_mc.timing.timers import Timings, kind_keys

MAX_SPANS = 200_000  # Over all ranks; about 30 MB.


def format_trace(exports: Sequence[Timings]) -> str:
    """The trace of a job, or of the start of a long one."""
    epoch_s = min((timings.epoch_s for timings in exports), default=0.0)
    limit = MAX_SPANS // max(len(exports), 1)
    left_out = sum(max(len(timings.spans) - limit, 0) for timings in exports)
    events = ",\n".join(",\n".join(_events(timings, epoch_s, limit)) for timings in exports)
    return (
        f'{{"displayTimeUnit":"ms","otherData":{{"spans_left_out":{left_out}}},"traceEvents":[{events}]}}\n'
    )


def _name(kind: str, name: str, **place: int) -> str:
    return json.dumps({"ph": "M", "name": f"{kind}_name", **place, "args": {"name": name}})


def _events(timings: Timings, epoch_s: float, limit: int) -> list[str]:
    """Spans are put together from pieces of text, since json.dumps would take 1 % of a GPU job's time."""
    process = timings.rank + 1  # Viewers reserve the number 0, and want thread numbers to be unique.
    threads = list(enumerate(timings.workers, process << 16))
    names = [_name("thread", worker.name, pid=process, tid=thread) for thread, worker in threads]
    spans = timings.spans[np.lexsort((-timings.spans["seconds"], timings.spans["start_s"]))[:limit]]
    starts_s = spans["start_s"] + (timings.epoch_s - epoch_s)
    # Both ends are rounded to whole microseconds, so that nested stages stay nested.
    starts_us, ends_us = np.rint(1e6 * np.array([starts_s, starts_s + spans["seconds"]])).astype(int)
    heads = [
        f'{{"ph":"X","name":{json.dumps(label)},"cat":"{kind}","pid":{process},"tid":'
        for label in timings.labels
        for kind in ("stage", "waiting")
    ]
    tracks = [f'{thread},"ts":' for thread, _ in threads]
    movies = [f',"args":{{"movie":{json.dumps(movie)},"bytes":' for movie in timings.movies]
    columns = (
        kind_keys(spans), spans["worker"], starts_us, ends_us - starts_us, spans["movie"], spans["nbytes"]
    )  # fmt: skip
    events = [
        f'{heads[key]}{tracks[worker]}{start_us},"dur":{duration_us}{movies[movie]}{nbytes}}}}}'
        for key, worker, start_us, duration_us, movie, nbytes in zip(
            *(c.tolist() for c in columns), strict=True
        )
    ]
    return [_name("process", f"rank {timings.rank}", pid=process), *names, *events]
