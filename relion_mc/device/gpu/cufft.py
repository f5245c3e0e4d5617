"""Real 2D transforms by cuFFT.

CuPy's plans each keep a work area of their own, as large as the image. These borrow one from the
workspace for each call, which saves gigabytes on super-resolution movies.
"""

import ctypes
from collections import OrderedDict
from functools import cache

import cupy

from relion_mc.errors import DeviceError

REAL_TO_COMPLEX, COMPLEX_TO_REAL = 0x2A, 0x2C
# With little memory left, loading a plan's kernels fails as an internal error.
OUT_OF_MEMORY_STATUSES = (2, 5)
MAX_PLANS = 48


@cache
def _library() -> ctypes.CDLL:
    """CuPy's extension, whose symbols include those of the cuFFT that it is linked with."""
    return ctypes.CDLL(cupy.cuda.cufft.__file__)


def _call(name: str, *arguments: object) -> None:
    status = getattr(_library(), name)(*arguments)
    if status in OUT_OF_MEMORY_STATUSES:
        raise cupy.cuda.memory.OutOfMemoryError(0, 0)
    if status:
        raise DeviceError(f"cuFFT failed in {name} with status {status}. Check the GPU with: nvidia-smi")


class Plan:
    def __init__(self, kind: int, shape: tuple[int, ...], batch: int) -> None:
        self.handle, work_bytes = ctypes.c_int(), ctypes.c_size_t()
        self._execute = "cufftExecR2C" if kind == REAL_TO_COMPLEX else "cufftExecC2R"
        _call("cufftCreate", ctypes.byref(self.handle))
        _call("cufftSetAutoAllocation", self.handle, 0)
        sizes, packed = (ctypes.c_int * 2)(*shape), (None, 1, 0)
        try:
            _call(
                "cufftMakePlanMany",
                self.handle,
                2,
                sizes,
                *packed,
                *packed,
                kind,
                batch,
                ctypes.byref(work_bytes),
            )
        except Exception:
            _library().cufftDestroy(self.handle)
            raise
        self.work_bytes, self._stream = work_bytes.value, 0

    def run(self, source: int, target: int, work: int, stream: int) -> None:
        """The first three are device addresses."""
        if stream != self._stream:
            _call("cufftSetStream", self.handle, ctypes.c_void_p(stream))
            self._stream = stream
        if self.work_bytes:
            _call("cufftSetWorkArea", self.handle, ctypes.c_void_p(work))
        _call(self._execute, self.handle, ctypes.c_void_p(source), ctypes.c_void_p(target))


class Plans:
    """The plans of one stream. The one unused for longest makes way."""

    def __init__(self) -> None:
        self._plans: OrderedDict[tuple, Plan] = OrderedDict()

    def get(self, kind: int, shape: tuple[int, ...], batch: int) -> Plan:
        key = kind, shape, batch
        if key not in self._plans:
            self.trim(MAX_PLANS - 1)
            self._plans[key] = Plan(*key)
        self._plans.move_to_end(key)
        return self._plans[key]

    def trim(self, count: int) -> None:
        while len(self._plans) > count:
            _call("cufftDestroy", self._plans.popitem(last=False)[1].handle)
