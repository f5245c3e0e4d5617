"""Memory and threads, on which the CPU's operations are built."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import numpy as np
import numpy.typing as npt

from relion_mc.device import resources
from relion_mc.device.cpu.workspace import Workspace

SLICES_PER_THREAD = 3
# NumPy works on batches of pixels: small enough for the cache, and few enough for the GIL.
BATCH_PIXELS = 2**18


class CpuBase:
    """Shares work among threads. How the work is sliced never changes a result."""

    def __init__(self, threads: int = 1) -> None:
        self.threads, self._workspace = threads, Workspace()
        self._pool = ThreadPoolExecutor(threads - 1, "cpu") if threads > 1 else None

    def reserve(self, nbytes: int) -> None:
        """Make the workspace this large. Under a limit on address space, arrays take only what they need."""
        if nbytes > self._workspace.nbytes and not resources.limits_address_space():
            self._workspace = Workspace()
            with suppress(OSError):  # The system may refuse to promise so much.
                self._workspace = Workspace(nbytes)

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait=False)

    def _share(self, work: Callable[..., None], count: int, *arguments: object) -> None:
        """Call work(start, stop, *arguments) on slices of range(count)."""
        if self._pool is None or count == 1:
            work(0, count, *arguments)
            return
        step = max(1, math.ceil(count / (self.threads * SLICES_PER_THREAD)))
        starts = iter(range(0, count, step))

        def drain() -> None:
            for start in starts:
                work(start, min(start + step, count), *arguments)

        helpers = [self._pool.submit(drain) for _ in range(min(self.threads, count) - 1)]
        try:
            drain()
        finally:
            wait(helpers)
        for helper in helpers:
            helper.result()

    def empty(self, shape: Sequence[int], dtype: npt.DTypeLike = np.float32) -> np.ndarray:
        return self._workspace.empty(shape, dtype)

    def zeros(self, shape: Sequence[int], dtype: npt.DTypeLike = np.float32) -> np.ndarray:
        array = self.empty(shape, dtype)
        flat = array.reshape(-1)
        self._share(
            lambda start, stop: flat[start * BATCH_PIXELS : stop * BATCH_PIXELS].fill(0),
            math.ceil(flat.size / BATCH_PIXELS),
        )
        return array

    def upload(self, host: np.ndarray, dtype: npt.DTypeLike = np.float32) -> np.ndarray:
        return np.require(host, dtype, ["C", "W"])

    def download(self, array: np.ndarray) -> np.ndarray:
        return array
