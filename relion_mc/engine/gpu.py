"""Corrects movies on a GPU, holding each whole where memory allows and streaming it where not."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from cupy.cuda import runtime
from cupy.cuda.memory import OutOfMemoryError

from relion_mc.device.gpu.budget import CONTEXT_BYTES
from relion_mc.device.gpu.cuda import CUDA_ERRORS
from relion_mc.device.gpu.decode import can_narrow
from relion_mc.device.gpu.staging import Staging
from relion_mc.device.gpu.stream import Maps, Stream
from relion_mc.device.runtime import Array
from relion_mc.device.select import Devices
from relion_mc.engine.array_movie import ArrayMovie
from relion_mc.engine.encoded import EncodedMovie, TooWideError, decode_into, read_encoded
from relion_mc.engine.fitting import Fitting, fit_movie, maps_bytes
from relion_mc.engine.interface import Watch
from relion_mc.engine.resident import ResidentMovie
from relion_mc.engine.task import FramesTask
from relion_mc.errors import DeviceError, InputError
from relion_mc.motion.frames import Chunks, Frames, whole_frames
from relion_mc.timing.interface import Timer

# After running out of memory, ever longer pauses let other programs give some back: a minute in all.
RETRIES = 16
RETRY_PAUSE_S = 0.5

Loaded = EncodedMovie | ResidentMovie


def _fill(stream: Stream, loaded: Loaded, frames: slice, out: Array, timer: Timer) -> None:
    if isinstance(loaded, ResidentMovie):
        loaded.copy_into(stream.cuda, frames, out, timer)
    else:
        decode_into(stream.cuda, loaded, frames, out, timer)


def _correct(stream: Stream, encoded: Loaded, maps: Maps, fitting: Fitting, timer: Timer) -> Any:
    task, frame_shape = encoded.task, encoded.task.movie.shape[1:]
    count, room = len(task.frames), stream.cuda.empty((fitting.chunk_frames, *frame_shape), encoded.dtype)

    def chunks() -> Chunks:
        for first in range(0, count, len(room)):
            held = slice(first, min(first + len(room), count))
            _fill(stream, encoded, held, room, timer)
            yield held, room[: held.stop - first]

    if fitting.streamed:
        frames = Frames((count, *frame_shape), chunks, maps.gain, streamed=True)
    else:
        _fill(stream, encoded, slice(0, count), room, timer)
        frames = whole_frames(room, maps.gain)
    return task.compute(stream.backend, frames, maps.defects, maps.flat_field, timer)


@contextmanager
def _gpu_faults() -> Iterator[None]:
    try:
        yield
    except CUDA_ERRORS as error:
        if "out of memory" in str(error):
            raise OutOfMemoryError(0, 0) from error
        raise DeviceError(f"the GPU failed ({error}). Check it with: nvidia-smi") from error


class GpuEngine:
    """Implements `Engine`, which documents the methods, on the first of the devices' GPUs.

    A lane has one for each of its streams, which `number` counts from 0.
    """

    def __init__(self, devices: Devices, io_threads: int, number: int = 0) -> None:
        self._staging, self._io_threads = Staging(), io_threads
        self._reading = ThreadPoolExecutor(io_threads, "disk")
        self._cap_gb, self._pause_s = devices.memory_cap_gb, RETRY_PAUSE_S
        self._narrows = True
        gpu_id = devices.gpu_ids[0]
        name = f"GPU {gpu_id}, stream {number}" if number else f"GPU {gpu_id}"
        try:
            self._stream = Stream(gpu_id, name, self._staging, devices.ranks_per_gpu, self._cap_gb)
        except (MemoryError, *CUDA_ERRORS) as error:
            raise DeviceError(
                f"GPU {gpu_id} does not start ({error}). See what uses it with: nvidia-smi"
            ) from error

    def load(self, task: FramesTask, timer: Timer) -> Loaded:
        with _gpu_faults():
            runtime.setDevice(self._stream.cuda.gpu_id)  # Else pinning memory starts a context on GPU 0.
        if isinstance(task.movie, ArrayMovie) and task.movie.gpu_id is not None:
            return ResidentMovie(task, task.movie.array[task.frames.start : task.frames.stop])
        return read_encoded(task, self._staging.take, self._reading, self._io_threads, timer)

    def compute(self, loaded: Loaded, watch: Watch) -> Any:
        if self._narrows and isinstance(loaded, EncodedMovie) and can_narrow(loaded.layout):
            with suppress(TooWideError):
                return self._compute(replace(loaded, narrowed=True), watch)
            self._narrows = False  # The next movies are likely to be as bright.
        return self._compute(loaded, watch)

    def _compute(self, loaded: Loaded, watch: Watch) -> Any:
        stream, task = self._stream, loaded.task
        for attempt in range(RETRIES):
            room_bytes = stream.budget.room_bytes - maps_bytes(task)
            fitting = fit_movie(task, loaded.dtype, loaded.decoding_bytes, room_bytes)
            needed_bytes = fitting.workspace_bytes + maps_bytes(task)
            self._check_fit(task, needed_bytes)
            try:
                with (
                    _gpu_faults(),
                    stream.workspace(fitting.workspace_bytes, maps_bytes(task)),
                    watch(stream.cuda) as timer,
                ):
                    maps = stream.maps(task.movie.shape[1:], task.gain, task.defects, task.flat_field)
                    result = _correct(stream, loaded, maps, fitting, timer)
                    stream.cuda.wait()
                self._pause_s = RETRY_PAUSE_S
                return result
            except OutOfMemoryError:
                stream.budget.ran_out(needed_bytes)
            time.sleep(attempt * self._pause_s)
        self._pause_s = 0.0  # Waiting did not help, so the next movie that does not fit fails at once.
        raise InputError(
            f"{task.movie.path}: it needs about {needed_bytes / 1e9:.1f} GB of GPU memory even frame by "
            "frame, and less is free. See what uses the GPU with nvidia-smi, start fewer ranks on it, or "
            "give --device cpu"
        )

    def _check_fit(self, task: FramesTask, needed_bytes: int) -> None:
        needed_gb, total_gb = (needed_bytes + CONTEXT_BYTES) / 1e9, self._stream.budget.total_bytes / 1e9
        if needed_gb > total_gb:
            raise InputError(
                f"{task.movie.path}: expected a movie that fits the GPU's {total_gb:.0f} GB, "
                f"found one that needs {needed_gb:.0f} GB even frame by frame; correct it with --device cpu"
            )
        if self._cap_gb is not None and needed_gb > self._cap_gb + 1e-6:
            task.movie.warnings.append(
                f"--gpu_memory leaves a movie {self._cap_gb:g} GB, but single frames need {needed_gb:.1f} GB"
            )
            self._cap_gb = None

    def close(self) -> None:
        self._reading.shutdown(wait=False, cancel_futures=True)
        with suppress(DeviceError, *CUDA_ERRORS):  # A lost GPU has been reported already.
            self._stream.close()
