"""What the pipeline needs of a device, and the CPU's way of providing it."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np

from relion_mc.device.select import Devices
from relion_mc.errors import InputError
from relion_mc.formats.movie import Movie
from relion_mc.formats.source import for_each
from relion_mc.job import host
from relion_mc.job.order import Order
from relion_mc.motion.correct import correct_frames
from relion_mc.motion.frames import whole_frames
from relion_mc.motion.memory import working_bytes
from relion_mc.motion.result import Correction
from relion_mc.motion.timer import Timer
from relion_mc.report.timers import Clock

# What the CPU needs at the least besides the frames: the gain, two half sums and a result.
LEAST_BYTES_PER_PIXEL = 16

# Gives the timer of a movie's computing, on a GPU lane's clock or (None) on the host's.
Watch = Callable[[Clock | None], AbstractContextManager[Timer]]


class Engine(Protocol):
    lanes: int

    def load(self, order: Order, timer: Timer) -> Any:
        """Do what can be done ahead of computing, on any thread."""

    def compute(self, lane_index: int, loaded: Any, watch: Watch) -> Correction:
        """Correct a loaded movie. Each of the `lanes` has a thread of its own."""

    def close(self) -> None: ...


def _read_narrow(
    movie: Movie, frames: range, threads: int, empty: Callable[..., np.ndarray] = np.empty
) -> np.ndarray:
    """The frames, as bytes where 16 bits hold only small counts, which halves the memory."""
    may_narrow = movie.dtype == np.uint16 and movie.layout(frames) is not None
    if may_narrow and (data := _narrowed(movie, frames, threads, empty)) is not None:
        return data
    data = movie.read(frames, empty((len(frames), *movie.shape[1:]), movie.dtype), threads)
    return data.astype(np.float32) if data.dtype == np.float16 else data


def _narrowed(
    movie: Movie, frames: range, threads: int, empty: Callable[..., np.ndarray]
) -> np.ndarray | None:
    """None if the first frame already needs 16 bits: widening such a movie would hold it twice."""
    data = empty((len(frames), *movie.shape[1:]), np.uint8)
    wide: dict[int, np.ndarray] = {}

    def narrow(index: int) -> None:
        if 0 in wide:
            return
        (frame,) = movie.read(frames[index : index + 1], empty((1, *movie.shape[1:]), np.uint16))
        data[index] = frame
        if frame.max() > np.iinfo(np.uint8).max:
            wide[index] = frame

    for_each(narrow, len(frames), threads)
    if 0 in wide:
        return None
    if wide:
        data = data.astype(np.uint16)
        while wide:
            index, data[index] = wide.popitem()
    return data


def _check_memory(order: Order) -> None:
    """Refuse a movie that the CPU cannot hold, before the system kills the whole job over it."""
    dtype, (_, height, width) = order.movie.dtype, order.movie.shape
    stored_bytes = 1 if dtype == np.uint16 else dtype.itemsize  # Small counts are narrowed.
    needed_bytes = height * width * (len(order.frames) * stored_bytes + LEAST_BYTES_PER_PIXEL)
    if needed_bytes > host.memory_bytes():
        raise InputError(
            f"{len(order.frames)} frames of {width} x {height} need at least {needed_bytes / 1e9:.1f} GB "
            f"of memory, and this job has {host.memory_bytes() / 1e9:.1f} GB"
        )


class CpuEngine:
    """One movie at a time on all threads, so that memory holds one movie however many there are."""

    lanes = 1

    def __init__(self, threads: int) -> None:
        from relion_mc.device.cpu import CpuBackend

        self._backend = CpuBackend(threads)

    def load(self, order: Order, timer: Timer) -> Order:
        _check_memory(order)
        return order

    def compute(self, lane_index: int, loaded: Order, watch: Watch) -> Correction:
        order, backend = loaded, self._backend
        shape = (len(order.frames), *order.movie.shape[1:])
        frames_bytes = math.prod(shape) * order.movie.dtype.itemsize
        backend.reserve(frames_bytes + working_bytes(shape, order.settings, False))
        with watch(None) as timer:
            with timer.stage("read movie"), timer.stage("decode movie"):  # The readers do both at once.
                data = _read_narrow(order.movie, order.frames, backend.threads, backend.empty)
            gain = backend.upload(np.ones(data.shape[1:], np.float32) if order.gain is None else order.gain)
            defects = (
                None if order.defects is None else backend.upload(order.defects.view(np.uint8), np.uint8)
            )
            return correct_frames(backend, whole_frames(data, gain), defects, order.settings, timer)

    def close(self) -> None:
        self._backend.close()


def open_engine(devices: Devices, io_threads: int) -> Engine:
    if not devices.is_gpu:
        return CpuEngine(devices.threads)
    from relion_mc.job.gpu_engine import GpuEngine

    return GpuEngine(devices, io_threads)
