"""Asks the NVIDIA driver what there is. These calls release the GIL, so CUDA starts beside the imports."""

import ctypes
import threading
from dataclasses import dataclass
from functools import cache

LIBRARY = "libcuda.so.1"
MANAGEMENT_LIBRARY = "libnvidia-ml.so.1"
NO_DEVICE = 100
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76
_lock = threading.Lock()


@dataclass(frozen=True)
class Driver:
    """The installed driver.

    Attributes:
        cuda_major: The newest CUDA release that it runs.
        gpu_names: The visible GPUs.
        capabilities: Their compute capabilities, as 10 * major + minor.
        fault: Why it does not start; else empty.
    """

    cuda_major: int = 0
    gpu_names: tuple[str, ...] = ()
    capabilities: tuple[int, ...] = ()
    fault: str = ""


def _error_name(library: ctypes.CDLL, status: int) -> str:
    text = ctypes.c_char_p()
    library.cuGetErrorString(status, ctypes.byref(text))
    return (text.value or b"error %d" % status).decode()


def has_driver() -> bool:
    try:
        ctypes.CDLL(LIBRARY)
    except OSError:
        return False
    return True


@cache
def _ask() -> Driver:
    if not has_driver():
        return Driver()
    library = ctypes.CDLL(LIBRARY)
    status, version, count = library.cuInit(0), ctypes.c_int(), ctypes.c_int()
    if status:
        return Driver(fault="" if status == NO_DEVICE else _error_name(library, status))
    library.cuDriverGetVersion(ctypes.byref(version))
    library.cuDeviceGetCount(ctypes.byref(count))
    names = [ctypes.create_string_buffer(256) for _ in range(count.value)]
    for index, name in enumerate(names):
        library.cuDeviceGetName(name, len(name), index)
    capabilities = tuple(_capability(library, index) for index in range(count.value))
    return Driver(version.value // 1000, tuple(name.value.decode() for name in names), capabilities)


def _capability(library: ctypes.CDLL, gpu_id: int) -> int:
    major, minor = ctypes.c_int(), ctypes.c_int()
    library.cuDeviceGetAttribute(ctypes.byref(major), CAPABILITY_MAJOR, gpu_id)
    library.cuDeviceGetAttribute(ctypes.byref(minor), CAPABILITY_MINOR, gpu_id)
    return 10 * major.value + minor.value


def find_driver() -> Driver:
    with _lock:
        return _ask()


def free_bytes(gpu_id: int) -> int:
    """A GPU's free memory, asked without making a context. It is 0 where NVML cannot tell, as under MIG."""
    find_driver()
    bus, device, total_free_used = ctypes.create_string_buffer(32), ctypes.c_void_p(), (ctypes.c_uint64 * 3)()
    try:
        ctypes.CDLL(LIBRARY).cuDeviceGetPCIBusId(bus, len(bus), gpu_id)
        nvml = ctypes.CDLL(MANAGEMENT_LIBRARY)
    except OSError:
        return 0
    if nvml.nvmlInit_v2() or nvml.nvmlDeviceGetHandleByPciBusId_v2(bus, ctypes.byref(device)):
        return 0
    nvml.nvmlDeviceGetMemoryInfo(device, total_free_used)
    return total_free_used[1]


def start_context(gpu_id: int) -> None:
    """Make the context that CuPy will use. A failure shows again, with its cause, when CuPy does."""
    ctypes.CDLL(LIBRARY).cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), gpu_id)
