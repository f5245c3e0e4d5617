"""Starts helper processes that run a module of this package, and exchanges Python objects with them."""

import ctypes
import gc
import os
import pickle
import subprocess
import sys
from typing import IO

# glibc's mallopt: blocks under 32 MB, its limit, come from the heap, of which up to 128 MB stay when freed.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
HEAP_SETTINGS = {M_MMAP_THRESHOLD: 32 << 20, M_TRIM_THRESHOLD: 128 << 20}


def start_child(module: str, *arguments: str, is_quiet: bool = False) -> subprocess.Popen[bytes]:
    """Run `python -m module` with pipes as its standard input and output, and with this process's imports.

    The child has a session of its own, so Ctrl+C reaches only the parent, which then ends it in good order.
    The standard error of a quiet child is discarded.
    """
    # "" in sys.path stands for the working folder, which PYTHONPATH spells ".".
    path = os.pathsep.join(folder or "." for folder in sys.path)
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        env=os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL if is_quiet else None,
        start_new_session=True,
    )


def tune_memory() -> None:
    """Make this process's memory management suit a long job. A program that imports us must not be changed.

    Python searches all its objects for cycles a tenth as often: a long job keeps a million, and each search
    stops every thread for a tenth of a second. And freed arrays' memory is kept for the next ones: fetching
    it from the system again, page by page, took a third of a CTF fit's time.
    """
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, 10 * old)
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for setting, value in HEAP_SETTINGS.items():
            mallopt(setting, value)


def send(pipe: IO[bytes] | None, message: object) -> None:
    """Write one object to a pipe, for `pickle.load` to read at the other end."""
    assert pipe is not None
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()
