"""Turns the ranks' timings into RELION's timing report, a JSON file and a trace."""

import json
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from relion_mc.formats.atomic import write_text
from relion_mc.timing.bottleneck import describe_bound, measure_loads
from relion_mc.timing.timers import Timings, kind_keys
from relion_mc.timing.trace import format_trace

JSON_NAME = "timing.json"
TRACE_NAME = "timing_trace.json"
JSON_VERSION = 1
LABEL_WIDTH = 35
RELION_LABELS = (
    "read gain",
    "read movie",
    "apply gain",
    "initial sum",
    "detect hot pixels",
    "fix defects",
    "global FFT",
    "power spectrum",
    "power - sum",
    "power - square",
    "power - crop",
    "power - resize",
    "global alignment",
    "global iFFT",
    "prepare patch",
    "prep patch - clip (in thread)",
    "prep patch - FFT (in thread)",
    "patch alignment",
    "align - prep weight",
    "align - make reference",
    "align - calc CCF (in thread)",
    "align - iFFT CCF (in thread)",
    "align - argmax CCF (in thread)",
    "align - shift in Fourier space",
    "fit polynomial",
    "dose weighting",
    "dw - calc weight",
    "dw - iFFT",
    "real space interpolation",
    "binning",
)
OWN_LABELS = ("upload", "decode movie", "refine motion", "download", "write outputs", "write report")

Totals = dict[str, dict[str, float]]


def write_reports(exports: Sequence[Timings], output_dir: str | Path, wall_s: float) -> str:
    """Write the JSON file and the trace into `output_dir`, and return the report to print."""
    loads = measure_loads(exports)
    summary = _summarise(exports)
    document = {
        "format": "relion_mc timing",
        "version": JSON_VERSION,
        "wall_seconds": wall_s,
        "bound": loads[0].activity if loads else None,
        "loads": [vars(load) for load in loads],
        **summary,
        "ranks": [{"rank": timings.rank, **_summarise([timings])} for timings in exports],
    }
    movies = ", ".join(movie for timings in exports for movie in _movies(timings))
    json_path, trace_path = Path(output_dir, JSON_NAME), Path(output_dir, TRACE_NAME)
    write_text(json_path, f'{json.dumps(document)[:-1]}, "movies": [{movies}]}}\n')
    write_text(trace_path, format_trace(exports))
    totals = [*summary["stages"].items(), *summary["waiting"].items()]
    return "\n".join(
        [
            *(_line(label, total["seconds"], total["calls"]) for label, total in totals),
            _line("whole job", wall_s, 1),
            f"Details are in {json_path}; Perfetto opens {trace_path}.",
            describe_bound(loads),
        ]
    )


def _line(label: str, seconds: float, calls: float) -> str:
    microseconds = round(max(seconds, 0) * 1e6)
    total = f"{microseconds // 1000 / 1000:.3f}".rstrip("0").rstrip(".")
    return f"{label:<{LABEL_WIDTH}}: {total} sec ({int(microseconds / calls)} microsec/operation)"


def _place(label: str) -> tuple[int, bool]:
    """RELION's labels in its order, then ours, each followed by its parts, then any others."""
    if label in RELION_LABELS:
        return RELION_LABELS.index(label), False
    for index, own in enumerate(OWN_LABELS, len(RELION_LABELS)):
        if label == own or label.startswith(own.split()[0] + " - "):
            return index, label != own
    return len(RELION_LABELS) + len(OWN_LABELS), False


def _add(summary: dict[str, Totals], spans: np.ndarray, labels: Sequence[str]) -> None:
    key = kind_keys(spans)
    calls, seconds, nbytes = (np.bincount(key, w).tolist() for w in (None, spans["seconds"], spans["nbytes"]))
    for index in np.flatnonzero(calls).tolist():
        totals = summary["waiting" if index % 2 else "stages"]
        total = totals.setdefault(labels[index // 2], {"calls": 0, "seconds": 0.0, "bytes": 0})
        total["calls"] += calls[index]
        total["seconds"] = round(total["seconds"] + seconds[index], 9)
        total["bytes"] += int(nbytes[index])


def _summarise(exports: Sequence[Timings]) -> dict[str, Totals]:
    summary: dict[str, Totals] = {"stages": {}, "waiting": {}}
    for timings in exports:
        _add(summary, timings.spans, timings.labels)
    summary["stages"] = dict(sorted(summary["stages"].items(), key=lambda item: _place(item[0])))
    return summary


def _movies(timings: Timings) -> Iterator[str]:
    """Each movie's totals as JSON, spelt out here since json.dumps would take 0.5 % of a GPU job's time."""
    spans, labels = timings.spans, [json.dumps(label) for label in timings.labels]
    # Sorted keys run through each movie's stages, and then its waits.
    keys = (2 * spans["movie"].astype(int) + spans["waiting"]) * len(labels) + spans["label"]
    keys, place, calls = np.unique(keys, return_inverse=True, return_counts=True)
    nanoseconds = np.rint(1e9 * np.bincount(place, spans["seconds"]))
    nbytes = np.bincount(place, spans["nbytes"])
    columns = np.array([keys % max(len(labels), 1), calls, nanoseconds, nbytes], np.int64).tolist()
    totals = [
        f'{labels[label]}: {{"calls": {count}, "seconds": {total_ns}e-9, "bytes": {moved}}}'
        for label, count, total_ns, moved in zip(*columns, strict=True)
    ]
    bounds = np.searchsorted(keys, np.arange(2 * len(timings.movies) + 1) * len(labels)).tolist()
    parts = [", ".join(totals[start:stop]) for start, stop in pairwise(bounds)]
    for name, stages, waiting in zip(timings.movies, parts[::2], parts[1::2], strict=True):
        if name:
            yield (
                f'{{"name": {json.dumps(name)}, "rank": {timings.rank}, '
                f'"stages": {{{stages}}}, "waiting": {{{waiting}}}}}'
            )
