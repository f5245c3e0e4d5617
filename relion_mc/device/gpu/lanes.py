"""Shares one GPU's memory among this process's lanes, and with the other ranks that use it."""

import fcntl
import math
import os
import tempfile
import threading
import time
import traceback
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from cupy.cuda import runtime

from relion_mc.device.gpu.backend import GpuBackend
from relion_mc.device.gpu.cuda import Cuda
from relion_mc.device.gpu.staging import Staging
from relion_mc.device.runtime import Array

# What a process takes for its context, its kernels and cuFFT's.
CONTEXT_BYTES = 700_000_000
USABLE_FRACTION = 0.92
KEPT_MAPS = 3
# A budget that was cut for want of memory is tried in full again after this long.
RECOVERY_S = 120.0
RETREAT = 0.6


@dataclass(frozen=True, eq=False)
class Lane:
    """Corrects one movie at a time."""

    cuda: Cuda
    backend: GpuBackend


@dataclass(frozen=True, eq=False)
class Maps:
    """The (y, x) maps of a `MovieTask`, on the device. Without a gain, `gain` holds ones."""

    gain: Array
    defects: Array | None
    flat_field: Array | None


class Gpu:
    """Lends lanes. While one waits for the host, another keeps the GPU busy, if memory allows both.

    Attributes:
        total_bytes: The GPU's memory.
        share_bytes: What this process may allocate at any time.
        turn_bytes: What it may allocate while the other ranks on this GPU wait; 0 if there are none.
    """

    def __init__(self, gpu_id: int, lanes: int, staging: Staging, ranks: int, cap_gb: float | None) -> None:
        floor = threading.Lock()  # Without it lanes fall into step, and then all wait for the host at once.
        cudas = [Cuda(gpu_id, staging, f"GPU {gpu_id} lane {i}", floor) for i in range(lanes)]
        self._lanes = [Lane(cuda, GpuBackend(cuda)) for cuda in cudas]
        self._idle, self._reserved = list(self._lanes), dict.fromkeys(self._lanes, 0)
        self._changed, self._maps_lock = threading.Condition(), threading.Lock()
        self._maps: OrderedDict[tuple, tuple[Maps, tuple]] = OrderedDict()
        self._gpu_id, self._cut_bytes, self._cut_until = gpu_id, 0, 0.0
        free, self.total_bytes = runtime.memGetInfo()
        cap = math.inf if cap_gb is None else cap_gb * 1e9 - CONTEXT_BYTES
        usable = USABLE_FRACTION * self.total_bytes - ranks * CONTEXT_BYTES
        self.share_bytes = int(min(USABLE_FRACTION * free, usable / ranks, cap))
        self.turn_bytes = int(max(min(usable / 2, cap), 1)) if ranks > 1 else 0

    def allowed(self, nbytes: int) -> int:
        """That many bytes, or fewer for a while after running out of memory."""
        return min(nbytes, self._cut_bytes) if time.monotonic() < self._cut_until else nbytes

    def ran_out(self, nbytes: int) -> None:
        """Cut the budget after failing to get this much: first to one such lane, then below it."""
        with self._changed:
            had_others = (
                sum(map(bool, self._reserved.values())) > 1 and self.allowed(self.share_bytes) > nbytes
            )
            self._cut_bytes = nbytes if had_others else int(RETREAT * nbytes)
            self._cut_until = time.monotonic() + RECOVERY_S

    def _claim(self, nbytes: int, room_bytes: int) -> Lane | None:
        """An idle lane that may have this workspace, after taking idle ones' away if need be."""
        if not self._idle:
            return None
        lane = max(self._idle, key=self._reserved.__getitem__)
        if self._reserved[lane] < nbytes or sum(self._reserved.values()) > max(room_bytes, nbytes):
            busy = sum(self._reserved[other] for other in self._lanes if other not in self._idle)
            if busy and busy + nbytes > room_bytes:
                return None
            self._reserved[lane] = nbytes
            for other in self._idle:
                if other is not lane and sum(self._reserved.values()) > room_bytes:
                    self._release(other)
        self._idle.remove(lane)
        return lane

    def _release(self, lane: Lane) -> None:
        lane.cuda.activate()
        lane.cuda.reserve(0)
        self._reserved[lane] = 0

    @contextmanager
    def _turn(self, lane: Lane) -> Iterator[None]:
        """Ranks whose movies exceed their share take turns, and give the memory back after each."""
        bus = runtime.deviceGetPCIBusId(self._gpu_id).replace(":", "_")
        with (Path(tempfile.gettempdir()) / f"relion_mc-{os.getuid()}-{bus}.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                yield
            finally:
                self._release(lane)

    @contextmanager
    def lane(self, nbytes: int, maps_bytes: int) -> Iterator[Lane]:
        """A lane with a workspace of `nbytes`. The detector's maps take `maps_bytes` besides."""
        room_bytes = self.allowed(self.share_bytes) - maps_bytes
        with self._changed:
            while (lane := self._claim(nbytes, room_bytes)) is None:
                self._changed.wait()
        try:
            with ExitStack() as stack:
                lane.cuda.activate()
                if self.turn_bytes and nbytes > room_bytes:
                    stack.enter_context(self._turn(lane))
                if lane.cuda.workspace_bytes != self._reserved[lane]:
                    lane.cuda.reserve(self._reserved[lane])
                stack.callback(lane.cuda.rest)
                try:
                    yield lane
                except BaseException as error:
                    traceback.clear_frames(error.__traceback__)  # Their arrays would hold the workspace.
                    raise
        finally:
            with self._changed:
                self._idle.append(lane)
                self._changed.notify_all()

    def bind_thread(self) -> None:
        """Make this the thread's GPU, so that pinning memory there starts no context on another."""
        runtime.setDevice(self._gpu_id)

    def maps(
        self,
        lane: Lane,
        shape: tuple[int, int],
        gain: np.ndarray | None,
        defects: np.ndarray | None,
        flat_field: np.ndarray | None,
    ) -> Maps:
        """The detector's maps on the device, uploaded once for all movies that share them."""
        key = shape, id(gain), id(defects), id(flat_field)
        with self._maps_lock:
            if key not in self._maps:
                if len(self._maps) == KEPT_MAPS:
                    self._maps.popitem(last=False)
                uploaded = Maps(
                    lane.cuda.keep(np.ones(shape, np.float32) if gain is None else gain),
                    None if defects is None else lane.cuda.keep(defects.view(np.uint8)),
                    None if flat_field is None else lane.cuda.keep(flat_field),
                )
                # The host arrays stay alive here, so that their ids remain theirs.
                self._maps[key] = uploaded, (gain, defects, flat_field)
            self._maps.move_to_end(key)
            return self._maps[key][0]

    def close(self) -> None:
        with self._changed:
            self._maps.clear()
            for lane in self._idle:
                lane.cuda.activate()
                lane.cuda.close()
