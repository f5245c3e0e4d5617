"""What the benchmarks share: their common flags, their folders, and the log of results."""

import argparse
import contextlib
import json
import os
import platform
import shutil
import subprocess
import tempfile
import threading
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from relion_mc.version import __version__

CORES = sorted(os.sched_getaffinity(0))


def separate_cores() -> list[int]:
    """One of CORES for each physical core: hyperthreads of one core slow each other down."""
    by_siblings = {}
    for core in CORES:
        siblings = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
        by_siblings[siblings.read_text() if siblings.exists() else core] = core
    return sorted(by_siblings.values())


def common_parser(description: str, results: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    work = Path(tempfile.gettempdir(), "relion_mc_benchmarks")
    relion = os.environ.get("RELION_MOTIONCORR") or shutil.which("relion_run_motioncorr")
    parser.add_argument("--work", type=Path, default=work, help=f"keeps the simulated projects ({work})")
    parser.add_argument("--json", type=Path, default=results, help=f"results are added here ({results})")
    parser.add_argument(
        "--device", choices=("gpu", "cpu"), default="gpu", help="simulates and corrects (gpu)"
    )
    parser.add_argument("--relion", default=relion, help="relion_run_motioncorr ($RELION_MOTIONCORR, PATH)")
    parser.add_argument("--motioncor3", default=os.environ.get("MOTIONCOR3"), help="MotionCor3 ($MOTIONCOR3)")
    parser.add_argument("--flags", default="", help="more flags for relion_mc: --flags='--max_iter 3'")
    return parser


def machine() -> dict[str, Any]:
    gpu = None
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        gpu = subprocess.run(query, capture_output=True, text=True).stdout.strip()
    return {"relion_mc": __version__, "python": platform.python_version(), "cores": len(CORES), "gpu": gpu}


class Results:
    """Rows that are printed, and appended to a JSON Lines file, as they come from any thread."""

    def __init__(self, path: Path) -> None:
        self.rows: list[dict[str, Any]] = []
        self.failures = 0
        self._path, self._lock, self._start = path, threading.Lock(), time.perf_counter()
        path.parent.mkdir(parents=True, exist_ok=True)
        self.add("machine", machine())

    def add(self, case: str, figures: dict[str, Any], details: dict[str, Any] | None = None) -> None:
        """Record a row. Its details are written, but not printed."""
        row = {"case": case, **figures, **(details or {})}
        shown = (
            f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}"
            for key, value in figures.items()
        )
        with self._lock, self._path.open("a") as file:
            self.rows.append(row)
            file.write(json.dumps(row) + "\n")
            print(f"[{time.perf_counter() - self._start:4.0f} s] {case}:", *shown, flush=True)

    @contextlib.contextmanager
    def guard(self, case: str) -> Iterator[None]:
        """Record a failure of the enclosed case, and go on."""
        try:
            yield
        except Exception:
            self.failures += 1
            self.add(case, {"failed": traceback.format_exc(limit=-4)})
