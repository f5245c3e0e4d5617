"""Chooses between the CPU and the GPUs. It imports neither NumPy nor, unless there is a GPU, CuPy."""

import importlib
import os
import threading
from dataclasses import dataclass

from relion_mc.caches import cache_folder
from relion_mc.device.gpu.driver import Driver, find_driver, has_driver, start_context
from relion_mc.errors import DeviceError, InputError

OLDEST_CUDA, NEWEST_CUDA = 12, 13
NEWEST_CUDA_CAPABILITY = 75  # CUDA 13 compiles for Turing and later.


@dataclass(frozen=True)
class Devices:
    """Where a process computes.

    Attributes:
        description: For people.
        threads: CPU threads that compute, if there is no GPU.
        gpu_ids: The GPUs; one that is named twice gets twice the lanes.
        ranks_per_gpu: Processes that share each GPU's memory. A lane counts once for each of its streams.
        memory_cap_gb: The most that this process, or each stream of a lane, may take on each GPU.
        notice: Why a GPU is not used although one is present or was asked for; else empty.
        exclusive_ids: The GPUs that take only one process, and so only one lane.
        ranks_on_host: The job's MPI ranks that share the host's memory.
        streams: Movies on which a GPU lane computes at once, each with its own thread and memory.
    """

    description: str
    threads: int = 1
    gpu_ids: tuple[int, ...] = ()
    ranks_per_gpu: int = 1
    memory_cap_gb: float | None = None
    notice: str = ""
    exclusive_ids: tuple[int, ...] = ()
    ranks_on_host: int = 1
    streams: int = 1

    @property
    def is_gpu(self) -> bool:
        return bool(self.gpu_ids)


def preload(kind: str) -> None:
    """Start the driver on another thread, and the context too where there is no choice of GPU."""

    def start() -> None:
        if len(find_driver().gpu_names) == 1:
            start_context(0)

    if kind != "cpu":
        threading.Thread(target=start, name="preload CUDA", daemon=True).start()


def preload_cpu_lane() -> None:
    """In a lane's process, while it waits for its job: import Numba and the kernels."""
    from relion_mc.compiler import load_numba_library

    importlib.import_module("relion_mc.device.cpu.backend")
    load_numba_library()


def preload_gpu_lane() -> None:
    """In a lane's process, which is not yet told its GPU: start the driver, and import CuPy meanwhile."""
    threading.Thread(target=find_driver, name="preload CUDA", daemon=True).start()
    _cupy_fault()


def _cupy_fault() -> str:
    if folder := cache_folder(os.environ.get("CUPY_CACHE_DIR") or "~/.cupy/kernel_cache"):
        os.environ["CUPY_CACHE_DIR"] = str(folder)
    else:
        os.environ |= {
            "CUPY_CACHE_DIR": os.sep,
            "CUPY_CACHE_IN_MEMORY": "1",
        }  # CuPy needs a folder that exists.
    try:
        import cupy

        cupy.cuda.cufft.getVersion()
        compiler_major, _ = cupy.cuda.nvrtc.getVersion()
        cupy.cuda.runtime.getDeviceCount()
    except Exception as error:  # A missing or mismatched CUDA library raises many kinds.
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return "CuPy is not installed"
        return f"CuPy does not start ({' '.join(str(error).split())[:300]})"
    if compiler_major >= NEWEST_CUDA and max(find_driver().capabilities, default=0) < NEWEST_CUDA_CAPABILITY:
        return f"CuPy's CUDA {compiler_major} cannot compile for GPUs older than Turing"
    return ""


def _obstacle(driver: Driver, cupy_fault: str) -> str:
    """Why a GPU that is present cannot be used, and what mends it; else empty."""
    if driver.fault:
        return f"the NVIDIA driver does not start ({driver.fault}). Check it with: nvidia-smi"
    if not driver.gpu_names:
        return ""
    if driver.cuda_major < OLDEST_CUDA:
        return f"the NVIDIA driver runs only CUDA {driver.cuda_major}. Install driver 525 or newer"
    if not cupy_fault:
        return ""
    if min(driver.capabilities) < NEWEST_CUDA_CAPABILITY or driver.cuda_major < NEWEST_CUDA:
        wanted, other = OLDEST_CUDA, NEWEST_CUDA
    else:
        wanted, other = NEWEST_CUDA, OLDEST_CUDA
    return (
        f"{cupy_fault}. Mend it with: python -m pip uninstall -y cupy-cuda{other}x; "
        f'python -m pip install --upgrade "cupy-cuda{wanted}x[ctk]<15"'
    )


def _on_cpu(threads: int, notice: str = "") -> Devices:
    return Devices(f"CPU, {threads} thread{'s' * (threads != 1)}", threads, notice=notice)


def select_devices(
    kind: str,
    gpu_ids: tuple[int, ...] = (),
    *,
    threads: int,
    local_rank: int = 0,
    local_ranks: int = 1,
    ranks_per_gpu: int | None = None,
    memory_cap_gb: float | None = None,
) -> Devices:
    """`kind` is "auto", "cpu" or "gpu". Without `gpu_ids`, a node's ranks take its GPUs in turn."""
    if kind not in ("auto", "cpu", "gpu"):
        raise InputError(f"device: expected auto, cpu or gpu, found {kind!r}")
    if kind == "cpu":
        return _on_cpu(threads)
    cupy_fault = _cupy_fault() if has_driver() else ""  # The driver may still be starting meanwhile.
    driver = find_driver()
    obstacle, count = _obstacle(driver, cupy_fault), len(driver.gpu_names)
    if obstacle or not count:
        reason = f"the GPU cannot be used: {obstacle}" if obstacle else "no NVIDIA GPU is visible"
        if kind == "gpu":
            raise DeviceError(f"{reason}. To run without a GPU, give --device cpu")
        return _on_cpu(threads, reason if obstacle or gpu_ids else "")
    if not gpu_ids:
        is_alone = local_ranks == 1
        gpu_ids = (_first_free_gpu(driver) if is_alone else local_rank % count,)
        ranks_per_gpu = 1 if is_alone else len(range(gpu_ids[0], local_ranks, count))
    if max(gpu_ids) >= count:
        raise DeviceError(
            f"--gpu: expected a number below {count}, the count of visible GPUs, found {max(gpu_ids)}"
        )
    exclusive_ids = tuple(gpu for gpu in dict.fromkeys(gpu_ids) if gpu in driver.exclusive_ids)
    for gpu in exclusive_ids:
        # The rank's own process drives its first GPU, and other processes need the others.
        _check_exclusive(gpu, ranks_per_gpu or 1, keep=gpu == gpu_ids[0])
    description = ", ".join(
        f"GPU {gpu} ({driver.gpu_names[gpu]}{', exclusive-process mode' * (gpu in exclusive_ids)})"
        for gpu in gpu_ids
    )
    return Devices(
        description, threads, gpu_ids, ranks_per_gpu or 1, memory_cap_gb, "", exclusive_ids, local_ranks
    )


def _first_free_gpu(driver: Driver) -> int:
    """The first GPU that takes another process; GPU 0 if none does."""
    gpu_ids = range(len(driver.gpu_names))
    return next((gpu for gpu in gpu_ids if gpu not in driver.exclusive_ids or not start_context(gpu)), 0)


def _check_exclusive(gpu: int, ranks: int, keep: bool) -> None:
    if ranks > 1:
        raise DeviceError(
            f"GPU {gpu} is in exclusive-process mode, and {ranks} ranks would share it; start one rank for "
            "each GPU"
        )
    if fault := start_context(gpu, keep=keep):
        raise DeviceError(
            f"GPU {gpu} takes at most one process, by its compute mode, and refuses ours ({fault}). See what "
            "uses it with nvidia-smi, choose another with --gpu, or give --device cpu"
        )
