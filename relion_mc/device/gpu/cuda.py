"""One CUDA stream with its workspace and FFT plans, by way of CuPy."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias

import cupy
import numpy as np
import numpy.typing as npt
from cupy.cuda import nvtx, runtime

from relion_mc.device.gpu.cufft import COMPLEX_TO_REAL, REAL_TO_COMPLEX, Plans
from relion_mc.device.gpu.modules import load_kernel
from relion_mc.device.gpu.staging import PORTABLE, Staging

Array: TypeAlias = cupy.ndarray

# Copies up to this size pass through a pinned mailbox, since one from ordinary memory waits for the
# stream. Larger ones have buffers of their own.
STAGED_BYTES = 4 << 20
MAILBOX_BYTES = 8 << 20
ALIGNMENT_BYTES = 256
STACK_SIZE_LIMIT = 0  # cudaLimitStackSize
COPY_THREADS = 256
COPY_BLOCK_BYTES = 16 * COPY_THREADS  # As in kernels/copy.cu.
# Smaller arrays come from a pool of their own, since they would cut the workspace into useless pieces.
SMALL_BYTES = 1 << 20
CUDA_ERRORS = (runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError)
_PYTHON_SCALARS = frozenset([int, bool, float])


@lru_cache(maxsize=1024, typed=True)
def _scalar(value: float) -> np.generic:
    return np.float32(value) if isinstance(value, float) else np.int32(value)


def _address(host: np.ndarray) -> int:
    return host.__array_interface__["data"][0]


class Cuda:
    """Implements `FourierRuntime`, which documents the methods, and the timers' clock.

    A thread calls `activate` before it uses one that another thread has used. `shared` says that other
    streams or processes of the job use the same GPU.
    """

    def __init__(
        self, gpu_id: int, staging: Staging | None = None, name: str = "GPU", shared: bool = False
    ) -> None:
        self.gpu_id, self.name, self._shared = gpu_id, name, shared
        runtime.setDevice(gpu_id)
        self._stack_bytes = runtime.deviceGetLimit(STACK_SIZE_LIMIT)
        if shared:  # The usual stacks take half of a context's memory. CUDA grows them if a kernel needs any.
            runtime.deviceSetLimit(STACK_SIZE_LIMIT, 0)
        self.stream = cupy.cuda.Stream(non_blocking=True)
        # Waiting for a stream spins, and takes a core. Those that share a GPU sleep on an event instead.
        self._awaited = cupy.cuda.Event(block=shared, disable_timing=True)
        self.workspace_bytes, self.has_unmarked_work = 0, False
        self._workspace, self._small = cupy.cuda.MemoryPool(), cupy.cuda.MemoryPool()
        self._staging = staging or Staging()
        mailbox = cupy.cuda.PinnedMemoryPointer(cupy.cuda.PinnedMemory(MAILBOX_BYTES, PORTABLE), 0)
        self._mailbox, self._mailbox_address = memoryview(mailbox).cast("B"), mailbox.ptr
        self._mailbox_used = 0
        self._plans = Plans()
        self._events: list[int] = []
        self._marks = self._complete_marks = 0
        self._marks_s: list[float] = []
        self.activate()

    def activate(self) -> None:
        runtime.setDevice(self.gpu_id)
        self.stream.use()  # The memory pools keep one arena a stream, so this stays the current one.

    def finish_movie(self) -> None:
        """Wait for a movie's work, and forget its timers' marks."""
        self._forget_marks()
        self.wait()

    def reserve(self, nbytes: int) -> None:
        """Make the workspace one block of this size, which `empty` cuts up. It grows if that is too small."""
        self.stream.synchronize()
        self._workspace.free_all_blocks()
        self.workspace_bytes = 0
        self._workspace.malloc(nbytes)
        self.workspace_bytes = nbytes

    def close(self) -> None:
        self.reserve(0)
        self._small.free_all_blocks()
        self._plans.trim(0)
        while self._events:
            runtime.eventDestroy(self._events.pop())
        if self._shared:
            runtime.deviceSetLimit(STACK_SIZE_LIMIT, self._stack_bytes)

    def empty(self, shape: int | Sequence[int], dtype: npt.DTypeLike) -> Array:
        count = shape if isinstance(shape, int) else math.prod(shape)
        nbytes = count * np.dtype(dtype).itemsize
        return cupy.ndarray(
            shape, dtype, (self._workspace if nbytes > SMALL_BYTES else self._small).malloc(nbytes)
        )

    def zeros(self, shape: int | Sequence[int], dtype: npt.DTypeLike) -> Array:
        array = self.empty(shape, dtype)
        self.clear(array)
        return array

    def clear(self, array: Array) -> None:
        self.has_unmarked_work = True
        if self._shared:
            self._copy_by_kernel(array.data.ptr, 0, array.nbytes)
        else:
            runtime.memsetAsync(array.data.ptr, 0, array.nbytes, self.stream.ptr)

    def copy_in(self, host: np.ndarray, array: Array) -> None:
        if not host.flags.c_contiguous or host.nbytes > array.nbytes:
            raise ValueError(f"expected at most {array.nbytes} contiguous bytes")
        if host.nbytes > STAGED_BYTES:
            self._copy(array.data.ptr, _address(host), host.nbytes, runtime.memcpyHostToDevice)
        elif host.nbytes:
            place = self._mailbox_place(host.nbytes)
            self._mailbox[place : place + host.nbytes] = host.reshape(-1).view(np.uint8).data
            self._copy(array.data.ptr, self._mailbox_address + place, host.nbytes, runtime.memcpyHostToDevice)

    def _copy(self, target: int, source: int, nbytes: int, kind: int) -> None:
        self.has_unmarked_work = True
        if self._shared and nbytes <= STAGED_BYTES:
            self._copy_by_kernel(target, source, nbytes)
        else:
            runtime.memcpyAsync(target, source, nbytes, kind, self.stream.ptr)

    def _copy_by_kernel(self, target: int, source: int, nbytes: int) -> None:
        """Between the device and the mailbox, or from address 0 for zeros."""
        if nbytes:
            arguments = np.uint64(target), np.uint64(source), np.int64(nbytes)
            kernel = load_kernel(self.gpu_id, "copy", "copy_or_clear", ())
            kernel((math.ceil(nbytes / COPY_BLOCK_BYTES),), (COPY_THREADS,), arguments, stream=self.stream)

    def _mailbox_place(self, nbytes: int) -> int:
        if self._mailbox_used + nbytes > MAILBOX_BYTES:
            self.wait()
        place = self._mailbox_used
        self._mailbox_used += math.ceil(nbytes / ALIGNMENT_BYTES) * ALIGNMENT_BYTES
        return place

    def wait(self) -> None:
        """Return once all queued work is done."""
        if self._complete_marks:  # The timers' earlier events are read now, while the GPU is at work.
            self._read_marks_up_to(self._complete_marks)
        self._awaited.record(self.stream)
        self._awaited.synchronize()
        self._mailbox_used, self.has_unmarked_work, self._complete_marks = 0, False, self._marks

    def upload(self, host: np.ndarray) -> Array:
        array = self.empty(host.shape, host.dtype)
        self.copy_in(np.ascontiguousarray(host), array)
        return array

    def keep(self, host: np.ndarray) -> Array:
        array = cupy.ndarray(host.shape, host.dtype, self._small.malloc(host.nbytes))
        self.copy_in(np.ascontiguousarray(host), array)
        self.stream.synchronize()
        return array

    def download(self, array: Array) -> np.ndarray:
        if array.nbytes > STAGED_BYTES:
            host = self._staging.take(array.nbytes).view(array.dtype).reshape(array.shape)
            self._copy(_address(host), array.data.ptr, array.nbytes, runtime.memcpyDeviceToHost)
            self.wait()
            return host
        place = self._mailbox_place(array.nbytes)
        self._copy(self._mailbox_address + place, array.data.ptr, array.nbytes, runtime.memcpyDeviceToHost)
        self.wait()
        return np.ndarray(array.shape, array.dtype, self._mailbox, place).copy()

    def launch(
        self,
        source: str,
        kernel: str,
        grid: int | tuple[int, ...],
        block: int | tuple[int, ...],
        *arguments: object,
        defines: tuple[str, ...] = (),
    ) -> None:
        self.has_unmarked_work = True
        values = tuple([_scalar(value) if type(value) in _PYTHON_SCALARS else value for value in arguments])
        load_kernel(self.gpu_id, source, kernel, defines)(
            grid if isinstance(grid, tuple) else (grid,),
            block if isinstance(block, tuple) else (block,),
            values,
            stream=self.stream,
        )

    def _transform(self, kind: int, shape: tuple[int, ...], source: Array, target: Array) -> Array:
        plan = self._plans.get(kind, shape, math.prod(source.shape[:-2]))
        if source.data.ptr % 8:  # An image of odd size in a stack; cuFFT needs complex alignment.
            aligned = self.empty(source.shape, source.dtype)
            aligned.data.copy_from_device_async(source.data, source.nbytes, self.stream)
            source = aligned
        work = self._workspace.malloc(plan.work_bytes)
        self.has_unmarked_work = True
        plan.run(source.data.ptr, target.data.ptr, work.ptr, self.stream.ptr)
        return target

    def rfft2(self, images: Array) -> Array:
        spectra = self.empty((*images.shape[:-1], images.shape[-1] // 2 + 1), np.complex64)
        return self._transform(REAL_TO_COMPLEX, images.shape[-2:], images, spectra)

    def irfft2(self, spectra: Array, shape: tuple[int, int]) -> Array:
        return self._transform(
            COMPLEX_TO_REAL, shape, spectra, self.empty((*spectra.shape[:-2], *shape), np.float32)
        )

    def mark(self) -> None:
        if self._marks == len(self._events):
            self._events.append(runtime.eventCreate())
        runtime.eventRecord(self._events[self._marks], self.stream.ptr)
        self._marks += 1
        self.has_unmarked_work = False

    def _read_marks_up_to(self, count: int) -> None:
        for event in self._events[len(self._marks_s) : count]:
            self._marks_s.append(runtime.eventElapsedTime(self._events[0], event) / 1000)

    def read_marks(self) -> list[float]:
        self._read_marks_up_to(self._marks)
        marks_s = self._marks_s
        self._forget_marks()
        return marks_s

    def _forget_marks(self) -> None:
        self._marks, self._complete_marks, self._marks_s = 0, 0, []

    push_range, pop_range = staticmethod(nvtx.RangePush), staticmethod(nvtx.RangePop)
