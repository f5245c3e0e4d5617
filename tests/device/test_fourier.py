"""The CPU's own Fourier transforms, against NumPy's."""

import numpy as np
import pytest

from relion_mc.device.cpu.backend import CpuBackend

SHAPES = [(1, 1), (2, 3), (16, 32), (33, 31), (64, 30), (45, 250), (202, 106), (131, 257), (1024, 6)]


@pytest.mark.parametrize("shape", SHAPES)
def test_forward_transform_of_any_shape_on_any_threads(shape):
    image = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    spectrum = CpuBackend(1).rfft2(image)
    np.testing.assert_allclose(spectrum, np.fft.rfft2(image.astype(float)), atol=5e-6 * image.size**0.5)
    np.testing.assert_array_equal(CpuBackend(3).rfft2(image), spectrum)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("stack", [(), (3,)])
def test_inverse_transform_drops_what_no_real_image_has(shape, stack):
    parts = np.random.default_rng(0).normal(size=(*stack, shape[0], shape[1] // 2 + 1, 2))
    spectra = parts.view(complex)[..., 0]
    expected = np.fft.irfft2(spectra, shape, norm="forward")
    found = CpuBackend(2).irfft2(spectra.astype(np.complex64), shape)
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.prod(shape) ** 0.5)
