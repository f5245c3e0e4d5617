"""Opens the engine of the chosen devices. CuPy is imported only if a GPU is among them."""

from relion_mc.device.select import Devices
from relion_mc.engine.cpu import CpuEngine
from relion_mc.engine.interface import Engine


def open_engine(devices: Devices, io_threads: int, stream: int = 0) -> Engine:
    if not devices.is_gpu:
        return CpuEngine(devices.threads)
    from relion_mc.engine.gpu import GpuEngine

    return GpuEngine(devices, io_threads, stream)
