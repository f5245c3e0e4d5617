"""Correcting arrays, and reading movies and motion records, from Python."""

import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext

import numpy as np
from threadpoolctl import threadpool_limits

from relion_mc.device.resources import cores
from relion_mc.device.runtime import Array
from relion_mc.device.select import select_devices
from relion_mc.engine.opening import open_engine
from relion_mc.engine.task import MovieTask
from relion_mc.errors import InputError
from relion_mc.formats.movies.movie import Movie
from relion_mc.formats.movies.readers import open_movie
from relion_mc.formats.relion.record import read_record
from relion_mc.motion.model import Motion
from relion_mc.motion.result import Correction
from relion_mc.motion.settings import Settings
from relion_mc.timing.interface import NoTimer

STORED_TYPES = ("uint8", "int8", "uint16", "int16", "float32")


def _on_host(array: Array) -> np.ndarray:
    return array.get() if hasattr(array, "__cuda_array_interface__") else np.asarray(array)


class _ArrayMovie(Movie):
    """Frames in memory. They are copied as they are read, since repair writes to them."""

    def __init__(self, frames: np.ndarray) -> None:
        if frames.ndim != 3 or frames.dtype.kind not in "buif" or 0 in frames.shape:
            raise InputError(
                f"frames: expected real numbers of shape (frame, y, x), found {frames.dtype} {frames.shape}"
            )
        super().__init__(
            "frames",
            frames.shape,
            np.dtype(frames.dtype.name if frames.dtype.name in STORED_TYPES else "float32"),
        )
        self._frames = frames

    def read(self, frames: range, out: np.ndarray | None = None, threads: int = 1) -> np.ndarray:
        out = np.empty((len(frames), *self.shape[1:]), self.dtype) if out is None else out
        out[...] = self._frames[frames.start : frames.stop]
        return out


def _map(name: str, array: Array | None, dtype: type, shape: tuple[int, int]) -> np.ndarray | None:
    if array is None:
        return None
    host: np.ndarray = np.array(_on_host(array), dtype, order="C")
    if host.shape != shape:
        raise InputError(f"{name}: expected the frames' shape {shape}, found {host.shape}")
    return host


def _task(movie: Movie, settings: Settings, gain: Array | None, defects: Array | None) -> MovieTask:
    shape = movie.shape[1:]
    factors, known = _map("gain", gain, np.float32, shape), _map("defects", defects, bool, shape)
    if factors is not None and (dead := ~(np.isfinite(factors) & (factors > 0))).any():
        factors[dead] = 0
        known = dead if known is None else known | dead
    return MovieTask(movie, range(movie.shape[0]), settings, factors, known)


def correct(
    frames: Array,
    settings: Settings,
    *,
    gain: Array | None = None,
    defects: Array | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> Correction:
    """Correct one movie. The arguments are left as they are, and the result's arrays are NumPy's.

    Args:
        frames: (frame, y, x) NumPy or CuPy array.
        settings: How to correct it.
        gain: (y, x) multiplier of each frame. Pixels whose gain is not positive count as defects.
        defects: (y, x) map, non-zero at known bad pixels.
        device: "cpu", "gpu", or "auto" for a GPU if one is usable. A CuPy array's own GPU is used.
        threads: CPU threads; by default, all cores.
    """
    gpu_ids = (frames.device.id,) if hasattr(frames, "__cuda_array_interface__") else ()
    threads = max(threads or cores(), 1)
    task = _task(_ArrayMovie(_on_host(frames)), settings, gain, defects)
    devices = select_devices(device, gpu_ids, threads=threads)

    def work() -> Correction:
        with threadpool_limits(1, "blas"), closing(open_engine(devices, threads)) as engine:
            return engine.compute(0, engine.load(task, NoTimer()), lambda _: nullcontext(NoTimer()))

    if not devices.is_gpu:
        return work()
    with ThreadPoolExecutor(1) as pool:  # The caller's current GPU and stream belong to its thread.
        return pool.submit(work).result()


def read_movie(
    path: str | os.PathLike[str], *, eer_grouping: int = 40, eer_upsampling: int = 1
) -> np.ndarray:
    """All frames as (frame, y, x), in their stored type and in RELION's orientation, without gain."""
    movie = open_movie(path, eer_grouping, eer_upsampling)
    frames = movie.read(range(movie.shape[0]), threads=cores())
    for warning in movie.warnings:
        warnings.warn(warning, stacklevel=2)
    return frames


def read_motion(path: str | os.PathLike[str]) -> Motion:
    """The motion of the used frames in a per-movie STAR file, ours or RELION's."""
    record = read_record(path)
    return Motion(record.movie_shape[1:], record.global_px, record.field_px, record.polynomial)
