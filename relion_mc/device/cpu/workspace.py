"""The CPU's workspace. Fresh pages cost more than most of the arithmetic done in them, so they are reused."""

import contextlib
import math
import mmap
import threading
import weakref
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

# Smaller arrays are left to the system's allocator, which reuses them by itself.
SMALL_BYTES = 4 << 20
ALIGNMENT_BYTES = 4096


class Workspace:
    """One block that arrays are cut from, at the first gap that fits. Only the pages in use take memory."""

    def __init__(self, nbytes: int = 0) -> None:
        self.nbytes = nbytes
        block = mmap.mmap(-1, max(nbytes, 1), mmap.MAP_PRIVATE)
        # With small pages, a walk down a column meets a new one at every row.
        with contextlib.suppress(AttributeError, OSError):
            block.madvise(mmap.MADV_HUGEPAGE)
        self._block = memoryview(block)
        self._taken: dict[int, int] = {}
        self._lock = threading.Lock()

    def empty(self, shape: Sequence[int], dtype: npt.DTypeLike) -> np.ndarray:
        """The array returns by itself when it and its views are dropped. With no gap, it lies outside."""
        nbytes = math.prod(shape) * np.dtype(dtype).itemsize
        if nbytes < SMALL_BYTES:
            return np.empty(shape, dtype)
        with self._lock:
            start = 0
            for first, stop in sorted(self._taken.copy().items()):
                if start + nbytes <= first:
                    break
                start = stop
            if start + nbytes > self.nbytes:
                return np.empty(shape, dtype)
            self._taken[start] = start + math.ceil(nbytes / ALIGNMENT_BYTES) * ALIGNMENT_BYTES
        array = np.frombuffer(self._block, np.uint8, nbytes, start)
        weakref.finalize(array, self._taken.pop, start).atexit = False
        return array.view(dtype).reshape(shape)
