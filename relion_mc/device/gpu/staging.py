"""Pinned host buffers, which the GPU copies at full speed. Pinning is slow, so they are reused."""

import contextlib
import mmap
import threading
import weakref
from collections import deque

import numpy as np
from cupy.cuda import runtime

PORTABLE = 1
# Movies differ in size by a few per cent; a buffer this much larger serves the next one too.
HEADROOM = 1.1
# Pinning more than this at once would starve the rest of the machine.
LARGEST_PINNED_BYTES = 2 << 30
MAX_IDLE_BUFFERS = 24

_still_pinned: list[mmap.mmap] = []


def _unpin(address: int, block: mmap.mmap) -> None:
    """A block that stays pinned must stay mapped, or the GPU would mistake later memory there for it."""
    try:
        runtime.hostUnregister(address)
    except runtime.CUDARuntimeError:
        _still_pinned.append(block)


def _pinned(nbytes: int) -> memoryview:
    """Huge pages, pinned once they are touched. That is several times as fast as CUDA's own allocation."""
    block = mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):
        block.madvise(mmap.MADV_HUGEPAGE)
    array = np.frombuffer(block, np.uint8)
    array[:: mmap.PAGESIZE] = 0
    runtime.hostRegister(array.ctypes.data, nbytes, PORTABLE)
    weakref.finalize(array, _unpin, array.ctypes.data, block).atexit = False
    return array.data


class Staging:
    """Hands out byte arrays. One returns by itself when it and all its views are dropped."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[memoryview] = []
        self._returned: deque[memoryview] = deque()  # Filled by the garbage collector, so without the lock.

    def _reuse(self, nbytes: int) -> memoryview | None:
        with self._lock:
            while self._returned:
                self._idle.append(self._returned.popleft())
            del self._idle[:-MAX_IDLE_BUFFERS]
            fitting = [
                (len(idle), i) for i, idle in enumerate(self._idle) if nbytes <= len(idle) <= 2 * nbytes
            ]
            return self._idle.pop(min(fitting)[1]) if fitting else None

    def take(self, nbytes: int) -> np.ndarray:
        buffer = self._reuse(nbytes)
        if buffer is None:
            if nbytes > LARGEST_PINNED_BYTES:
                return np.empty(nbytes, np.uint8)
            try:
                buffer = _pinned(int(nbytes * HEADROOM))
            except (OSError, runtime.CUDARuntimeError):
                return np.empty(nbytes, np.uint8)
        array = np.frombuffer(buffer, np.uint8, nbytes)
        weakref.finalize(array, self._returned.append, buffer).atexit = False
        return array
