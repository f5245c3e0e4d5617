"""The GPU back end, on a real GPU and on the emulator."""

import numpy as np
import pytest
import scipy.fft

from relion_mc.device.gpu.backend import GpuBackend
from tests.emulator import EmulatedRuntime


class EmulatedFourierRuntime(EmulatedRuntime):
    keep = EmulatedRuntime.upload

    def copy_in(self, host, array):
        array.reshape(-1).view(np.uint8)[: host.nbytes] = host.reshape(-1).view(np.uint8)

    def rfft2(self, images):
        return self.upload(scipy.fft.rfft2(images))

    def irfft2(self, spectra, shape):
        return self.upload(scipy.fft.irfft2(spectra, shape, norm="forward"))


def gpu_backend(kind):
    if kind == "emulator":
        return GpuBackend(EmulatedFourierRuntime())
    from relion_mc.device.gpu.cuda import Cuda

    return GpuBackend(Cuda(0))


every_gpu = pytest.mark.parametrize("kind", ["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
