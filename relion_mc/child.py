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


def tune_process() -> None:
    """Set up the interpreter and the heap for a long job. Call it only in a process of relion_mc's own."""
    # Threads that start CUDA or queue kernels need the interpreter lock briefly; its usual turns are 5 ms.
    sys.setswitchinterval(1e-3)
    # A long job keeps a million objects, and a search of all for cycles stops every thread for 0.1 s.
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, 10 * old)
    # Fetching freed memory from the system again, page by page, would take a third of a CTF fit's time.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for setting, value in HEAP_SETTINGS.items():
            mallopt(setting, value)


def send(pipe: IO[bytes] | None, message: object) -> None:
    """Write one object to a pipe, for `pickle.load` to read at the other end."""
    assert pipe is not None
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()
