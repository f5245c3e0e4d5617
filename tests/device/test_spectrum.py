"""Summed amplitudes against NumPy's transform, at sides with every kind of factor."""

import math

import numpy as np
import pytest

from relion_mc.device.cpu.backend import CpuBackend
from relion_mc.device.gpu.spectrum_operations import LONGEST_LINE, _plan_line, plan_lines
from tests.device.backends import every_gpu, gpu_backend


def check(backend, frame_shape, shape):
    rng = np.random.default_rng(0)
    counts, gain = rng.poisson(3, (5, *frame_shape)), rng.uniform(0.9, 1.1, frame_shape)
    groups = counts[:3], counts[3:]
    total = sum(np.abs(np.fft.fft2(group.sum(axis=0) * gain, norm="forward")) for group in groups)
    ky, kx = (np.arange(side) - side // 2 for side in shape)
    expected = total[np.ix_(ky, kx)]
    on_device = [backend.upload(group, np.uint8) for group in groups]
    found = backend.download(backend.summed_amplitudes(on_device, backend.upload(gain), shape))
    # The lowest row of a cropped spectrum has no mirror image within it.
    rows = slice(shape != frame_shape, None)
    np.testing.assert_allclose(found[rows], expected[rows], rtol=1e-4, atol=1e-2 * np.median(expected))


@every_gpu
@pytest.mark.parametrize(
    ("frame_shape", "shape", "by_kernels"),
    [
        ((3838, 33), (3838, 33), True),
        ((39, 3710), (20, 1855), True),
        ((31, 11520), (31, 11520), True),
        ((8184, 16), (2047, 16), True),
        ((48, 262), (24, 131), False),
    ],
)
def test_gpu_amplitudes_are_numpys(kind, frame_shape, shape, by_kernels):
    assert (plan_lines(frame_shape) is not None) == by_kernels
    check(gpu_backend(kind), frame_shape, shape)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(3838, 3710), (4092, 5760), (4096, 4096)])
def test_gpu_amplitudes_at_cameras_sizes(shape):
    check(gpu_backend("gpu"), shape, shape)


def test_cpu_amplitudes_are_numpys():
    check(CpuBackend(2), (101, 106), (50, 53))


def test_every_planned_prime_pass_fits_one_round_of_threads():
    for plan in filter(None, map(_plan_line, range(8, LONGEST_LINE + 1))):
        if plan.prime > 1:
            shares = math.ceil(plan.prime // 2 / plan.share)
            assert plan.length // plan.prime * shares <= plan.threads
            assert sorted(plan.powers[: plan.prime - 1]) == list(range(1, plan.prime))
