"""Corrects movies on GPUs, holding each whole where memory allows and streaming it where not."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from cupy.cuda.memory import OutOfMemoryError

from relion_mc.device.gpu.cuda import CUDA_ERRORS
from relion_mc.device.gpu.lanes import CONTEXT_BYTES, Gpu, Lane, Maps
from relion_mc.device.gpu.staging import Staging
from relion_mc.device.runtime import Array
from relion_mc.device.select import Devices
from relion_mc.engine.array_movie import ArrayMovie
from relion_mc.engine.encoded import EncodedMovie, decode_into, read_encoded
from relion_mc.engine.interface import Watch
from relion_mc.engine.resident import ResidentMovie
from relion_mc.engine.task import MovieTask
from relion_mc.errors import DeviceError, InputError
from relion_mc.motion.correct import correct_frames
from relion_mc.motion.frames import Chunks, Frames, whole_frames
from relion_mc.motion.memory import working_bytes
from relion_mc.motion.result import Correction
from relion_mc.timing.interface import Timer

LANES_PER_GPU = 2
# After running out of memory, ever longer pauses let other programs give some back: a minute in all.
RETRIES = 16
RETRY_PAUSE_S = 0.5
# Workspaces grow in such steps, so that movies of slightly different sizes share one.
WORKSPACE_STEP_BYTES = 32 << 20

Loaded = EncodedMovie | ResidentMovie


@dataclass(frozen=True)
class Fitting:
    """How many frames are held at once, and the workspace that this takes."""

    chunk_frames: int
    streamed: bool
    workspace_bytes: int


def fit_movie(encoded: Loaded, room_bytes: int) -> Fitting:
    """The whole movie if it fits, else the longest chunks that do, or at the least single frames."""
    task = encoded.task
    count, frame_bytes = len(task.frames), math.prod(task.movie.shape[1:]) * encoded.dtype.itemsize
    shape = (count, *task.movie.shape[1:])
    whole = count * frame_bytes + max(
        working_bytes(shape, task.settings, False), encoded.decoding_bytes(count)
    )
    whole = -(-whole // WORKSPACE_STEP_BYTES) * WORKSPACE_STEP_BYTES
    if whole <= room_bytes:
        return Fitting(count, False, whole)
    working = working_bytes(shape, task.settings, True)
    for frames in range(count, 0, -1):
        needed = working + frames * frame_bytes + encoded.decoding_bytes(frames)
        if needed <= room_bytes:
            return Fitting(frames, True, room_bytes)
    return Fitting(1, True, needed)


def _fill(lane: Lane, loaded: Loaded, frames: slice, out: Array, timer: Timer) -> None:
    if isinstance(loaded, ResidentMovie):
        loaded.copy_into(lane.cuda, frames, out, timer)
    else:
        decode_into(lane.cuda, loaded, frames, out, timer)


def _correct(lane: Lane, encoded: Loaded, maps: Maps, fitting: Fitting, timer: Timer) -> Correction:
    task, frame_shape = encoded.task, encoded.task.movie.shape[1:]
    count, room = len(task.frames), lane.cuda.empty((fitting.chunk_frames, *frame_shape), encoded.dtype)

    def chunks() -> Chunks:
        for first in range(0, count, len(room)):
            held = slice(first, min(first + len(room), count))
            _fill(lane, encoded, held, room, timer)
            yield held, room[: held.stop - first]

    if fitting.streamed:
        frames = Frames((count, *frame_shape), chunks, maps.gain, streamed=True)
    else:
        _fill(lane, encoded, slice(0, count), room, timer)
        frames = whole_frames(room, maps.gain)
    return correct_frames(
        lane.backend, frames, maps.defects, task.settings, timer, maps.flat_field, task.motion
    )


@contextmanager
def _gpu_faults() -> Iterator[None]:
    try:
        yield
    except CUDA_ERRORS as error:
        if "out of memory" in str(error):
            raise OutOfMemoryError(0, 0) from error
        raise DeviceError(f"the GPU failed ({error}). Check it with: nvidia-smi") from error


class GpuEngine:
    """Implements `Engine`, which documents the methods."""

    def __init__(self, devices: Devices, io_threads: int) -> None:
        self._staging, self._io_threads = Staging(), io_threads
        self._reading = ThreadPoolExecutor(io_threads, "disk")
        self._cap_gb = devices.memory_cap_gb
        self._gpus: list[Gpu] = []
        try:
            for gpu_id, mentions in Counter(devices.gpu_ids).items():
                lanes = mentions * LANES_PER_GPU
                self._gpus += [Gpu(gpu_id, lanes, self._staging, devices.ranks_per_gpu, self._cap_gb)] * lanes
        except (MemoryError, *CUDA_ERRORS) as error:
            raise DeviceError(
                f"GPU {gpu_id} does not start ({error}). See what uses it with: nvidia-smi"
            ) from error
        self.lanes = len(self._gpus)

    def load(self, task: MovieTask, timer: Timer) -> Loaded:
        with _gpu_faults():
            self._gpus[0].bind_thread()
        if isinstance(task.movie, ArrayMovie) and task.movie.gpu_id is not None:
            return ResidentMovie(task, task.movie.array[task.frames.start : task.frames.stop])
        return read_encoded(task, self._staging.take, self._reading, self._io_threads, timer)

    def compute(self, lane_index: int, loaded: Loaded, watch: Watch) -> Correction:
        gpu, task = self._gpus[lane_index], loaded.task
        host_maps = [task.gain, task.defects, task.flat_field]
        maps_bytes = 4 * math.prod(task.movie.shape[1:])  # Without a gain, the device holds one of ones.
        maps_bytes += sum(host.nbytes for host in host_maps[1:] if host is not None)
        for attempt in range(RETRIES):
            fitting = fit_movie(loaded, gpu.allowed(max(gpu.share_bytes, gpu.turn_bytes)) - maps_bytes)
            needed_bytes = fitting.workspace_bytes + maps_bytes
            self._check_fit(gpu, task, needed_bytes)
            try:
                with (
                    _gpu_faults(),
                    gpu.lane(fitting.workspace_bytes, maps_bytes) as lane,
                    watch(lane.cuda) as timer,
                ):
                    maps = gpu.maps(lane, task.movie.shape[1:], *host_maps)
                    correction = _correct(lane, loaded, maps, fitting, timer)
                    lane.cuda.stream.synchronize()
                return correction
            except OutOfMemoryError:
                gpu.ran_out(needed_bytes)
            time.sleep(attempt * RETRY_PAUSE_S)
        raise DeviceError(
            f"the GPU ran out of memory on {task.movie.path}, which needs about "
            f"{needed_bytes / 1e9:.1f} GB. Start fewer ranks on it, or give --device cpu"
        )

    def _check_fit(self, gpu: Gpu, task: MovieTask, needed_bytes: int) -> None:
        needed_gb = (needed_bytes + CONTEXT_BYTES) / 1e9
        if needed_gb > gpu.total_bytes / 1e9:
            raise InputError(
                f"{task.movie.path}: expected a movie that fits the GPU's {gpu.total_bytes / 1e9:.0f} GB, "
                f"found one that needs {needed_gb:.0f} GB even frame by frame; correct it with --device cpu"
            )
        if self._cap_gb is not None and needed_gb > self._cap_gb + 1e-6:
            task.movie.warnings.append(
                f"--gpu_memory is {self._cap_gb:g}, but single frames need {needed_gb:.1f} GB"
            )
            self._cap_gb = None

    def close(self) -> None:
        self._reading.shutdown(wait=False, cancel_futures=True)
        for gpu in dict.fromkeys(self._gpus):
            with suppress(DeviceError, *CUDA_ERRORS):  # A lost GPU has been reported already.
                gpu.close()
