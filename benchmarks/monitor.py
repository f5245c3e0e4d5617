"""Samples what a job takes of the machine while it runs."""

import contextlib
import ctypes
import functools
import statistics
import threading
import time
from dataclasses import dataclass

import psutil

INTERVAL_S = 0.1


@dataclass(frozen=True)
class Sample:
    time_s: float
    host_gb: float
    gpu_gb: float
    gpu_busy: float


class Monitor:
    """Watches this process's descendants and the first GPU. Without a GPU, its figures are 0."""

    def __enter__(self) -> "Monitor":
        self._samples, self._done = [_sample()], threading.Event()
        self._sampler = threading.Thread(target=self._run)
        self._sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._sampler.join()

    def _run(self) -> None:
        while not self._done.wait(INTERVAL_S):
            self._samples.append(_sample())

    @property
    def host_gb(self) -> float:
        """Peak resident memory, summed over the processes."""
        return max(sample.host_gb for sample in self._samples)

    @property
    def gpu_gb(self) -> float:
        """Peak rise of the GPU's used memory, CUDA's own included."""
        return max(sample.gpu_gb for sample in self._samples) - self._samples[0].gpu_gb

    def gpu_busy(self, start_s: float, stop_s: float) -> float | None:
        """The share of time with a kernel running, between two values of `time.time`."""
        shares = [sample.gpu_busy for sample in self._samples if start_s <= sample.time_s <= stop_s]
        return statistics.median(shares) if shares else None


@functools.cache
def _nvml() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return None
    return None if library.nvmlInit_v2() else library


def _sample() -> Sample:
    resident_bytes = 0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            resident_bytes += process.memory_info().rss
    device, total_free_used, percents = ctypes.c_void_p(), (ctypes.c_ulonglong * 3)(), (ctypes.c_uint * 2)()
    if (nvml := _nvml()) and not nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(device)):
        nvml.nvmlDeviceGetMemoryInfo(device, total_free_used)
        nvml.nvmlDeviceGetUtilizationRates(device, percents)
    return Sample(time.time(), resident_bytes / 1e9, total_free_used[2] / 1e9, percents[0] / 100)
