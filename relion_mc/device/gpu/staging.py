"""Pinned host buffers, which the GPU copies at full speed. Pinning is slow, so they are reused."""

import threading
import weakref
from collections import deque

import cupy
import numpy as np

PORTABLE = 1
# Movies differ in size by a few per cent; a buffer this much larger serves the next one too.
HEADROOM = 1.1
# Pinning more than this at once would starve the rest of the machine.
LARGEST_PINNED_BYTES = 2 << 30
MAX_IDLE_BUFFERS = 24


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
                pinned = cupy.cuda.PinnedMemory(int(nbytes * HEADROOM), PORTABLE)
            except cupy.cuda.runtime.CUDARuntimeError:
                return np.empty(nbytes, np.uint8)
            buffer = memoryview(cupy.cuda.PinnedMemoryPointer(pinned, 0)).cast("B")
        array = np.frombuffer(buffer, np.uint8, nbytes)
        weakref.finalize(array, self._returned.append, buffer).atexit = False
        return array
