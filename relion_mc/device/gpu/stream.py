"""What a lane holds on a GPU for each movie that it computes on at once."""

import fcntl
import os
import tempfile
import traceback
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from cupy.cuda import runtime

from relion_mc.device.gpu.backend import GpuBackend
from relion_mc.device.gpu.budget import Budget
from relion_mc.device.gpu.cuda import Cuda
from relion_mc.device.gpu.staging import Staging
from relion_mc.device.runtime import Array

KEPT_MAPS = 4


@dataclass(frozen=True, eq=False)
class Maps:
    """The (y, x) maps of a `MovieTask`, on the device. Without a gain, `gain` holds ones."""

    gain: Array
    defects: Array | None
    flat_field: Array | None


class Stream:
    """A CUDA stream with its back end, a workspace within its budget, and the detector's maps.

    `sharers` is the number of the job's streams on the GPU, in all processes. Timings show the `name`.
    """

    def __init__(self, gpu_id: int, name: str, staging: Staging, sharers: int, cap_gb: float | None) -> None:
        self.cuda = Cuda(gpu_id, staging, name, shared=sharers > 1)
        self.backend = GpuBackend(self.cuda)
        free_bytes, total_bytes = runtime.memGetInfo()
        self.budget = Budget(free_bytes, total_bytes, sharers, cap_gb)
        self._maps: OrderedDict[object, tuple[Array, object]] = OrderedDict()

    @contextmanager
    def workspace(self, nbytes: int, maps_bytes: int) -> Iterator[None]:
        """Inside, the workspace has at least `nbytes`. The detector's maps take `maps_bytes` besides."""
        cuda = self.cuda
        with ExitStack() as stack:
            cuda.activate()
            if self.budget.needs_turn(nbytes + maps_bytes):
                stack.enter_context(self._turn())
            if not nbytes <= cuda.workspace_bytes <= max(nbytes, self.budget.room_bytes - maps_bytes):
                cuda.reserve(nbytes)
            stack.callback(cuda.finish_movie)
            try:
                yield
            except BaseException as error:
                traceback.clear_frames(error.__traceback__)  # Their arrays would hold the workspace.
                raise

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Streams whose movies exceed their share take turns, and give the memory back after each."""
        bus = runtime.deviceGetPCIBusId(self.cuda.gpu_id).replace(":", "_")
        with (Path(tempfile.gettempdir()) / f"relion_mc-{os.getuid()}-{bus}.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                yield
            finally:
                self.cuda.reserve(0)

    def maps(
        self,
        shape: tuple[int, int],
        gain: np.ndarray | None,
        defects: np.ndarray | None,
        flat_field: np.ndarray | None,
    ) -> Maps:
        """The detector's maps on the device. Each is uploaded once for all movies that share it."""
        return Maps(
            self._kept(gain, shape),
            None if defects is None else self._kept(defects, shape),
            None if flat_field is None else self._kept(flat_field, shape),
        )

    def _kept(self, host: np.ndarray | None, shape: tuple[int, int]) -> Array:
        """A host array's copy on the device, or ones for None."""
        key = id(host), shape
        if key not in self._maps:
            if len(self._maps) == KEPT_MAPS:
                self._maps.popitem(last=False)
            values = np.ones(shape, np.float32) if host is None else host
            uploaded = self.cuda.keep(values.view(np.uint8) if values.dtype == bool else values)
            self._maps[key] = (
                uploaded,
                host,
            )  # The host array stays alive here, so that its id remains its own.
        self._maps.move_to_end(key)
        return self._maps[key][0]

    def close(self) -> None:
        self._maps.clear()
        self.cuda.activate()
        self.cuda.close()
