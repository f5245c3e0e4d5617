"""Memory and kernel launches, on which the GPU's operations are built."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import numpy.typing as npt

from relion_mc.device.band import Band
from relion_mc.device.resampling import tap_table
from relion_mc.device.runtime import Array, FourierRuntime

THREADS = 256
PIXEL_TYPES = {
    "uint8": "unsigned char",
    "int8": "signed char",
    "uint16": "unsigned short",
    "int16": "short",
    "float32": "float",
}
PIXEL_DEFINES = {np.dtype(name): (f"PIXEL={c_type}",) for name, c_type in PIXEL_TYPES.items()}
FLOAT_DEFINES = PIXEL_DEFINES[np.dtype(np.float32)]


def blocks(count: int, size: int = THREADS) -> int:
    return math.ceil(count / size)


class GpuBase:
    """Allocates, copies and launches on one CUDA stream."""

    def __init__(self, runtime: FourierRuntime) -> None:
        self.runtime = runtime
        self._launch = runtime.launch
        self._taps = runtime.keep(tap_table())
        self._table = lru_cache(maxsize=64)(lambda band, name: runtime.keep(getattr(band, name)))

    def _frequencies(self, band: Band) -> tuple[Array, Array, int]:
        return self._table(band, "kx"), self._table(band, "ky"), band.size

    def empty(self, shape: Sequence[int], dtype: npt.DTypeLike = np.float32) -> Array:
        return self.runtime.empty(shape, dtype)

    def zeros(self, shape: Sequence[int], dtype: npt.DTypeLike = np.float32) -> Array:
        return self.runtime.zeros(shape, dtype)

    def upload(self, host: np.ndarray, dtype: npt.DTypeLike = np.float32) -> Array:
        return self.runtime.upload(np.ascontiguousarray(host, dtype))

    def download(self, array: Array) -> np.ndarray:
        return self.runtime.download(array)
