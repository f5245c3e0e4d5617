"""The spectra of tiles: against NumPy on the CPU, and the GPU against the CPU."""

from dataclasses import replace

import numpy as np
import pytest

from relion_mc.ctf.fit import fit_spectra
from relion_mc.ctf.settings import CtfSearch, Microscope
from relion_mc.ctf.tiles import Tiles, measure_tiles
from relion_mc.device.cpu.ctf_operations import CpuCtfOperations
from relion_mc.device.polar import polar_cells
from relion_mc.simulate.thon_rings import ThonScene, simulate_micrograph
from tests.ctf.support import defocus_error, fit_scene
from tests.device.backends import every_gpu, gpu_backend

TOPS, LEFTS, SIDE = np.array([0, 31], np.int32), np.array([0, 22, 41], np.int32), 80
CELLS = polar_cells(64, 40, 16)


def image_of(dtype):
    image = np.random.default_rng(0).normal(0, 3, (111, 121))
    image[::7, ::5] *= 1e-6  # These are subnormal in float16.
    return image.astype(dtype)


def test_tiles_are_summed_and_averaged_over_cells():
    image = image_of(np.float32)
    total, means = CpuCtfOperations(2).tile_amplitudes(image, TOPS, LEFTS, SIDE, CELLS)
    tiles = np.array([image[top : top + SIDE, left : left + SIDE] for top in TOPS for left in LEFTS])
    expected = np.abs(np.fft.fftshift(np.fft.rfft2(tiles), axes=1))[:, 8:72, :33]
    np.testing.assert_allclose(total, expected.sum(axis=0), rtol=1e-4)
    assert (CELLS.counts == 0).any()
    totals = [(tile * CELLS.counts).sum() for tile in means]
    np.testing.assert_allclose(totals, expected.reshape(6, -1)[:, CELLS.pixels].sum(axis=1), rtol=1e-4)


@every_gpu
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_gpu_agrees_with_cpu(kind, dtype):
    backend, image = gpu_backend(kind), image_of(dtype)
    found = backend.tile_amplitudes(backend.upload(image, dtype), TOPS, LEFTS, SIDE, CELLS)
    expected = CpuCtfOperations().tile_amplitudes(image, TOPS, LEFTS, SIDE, CELLS)
    for on_gpu, on_cpu in zip(found, expected, strict=True):
        np.testing.assert_allclose(on_gpu, on_cpu, rtol=1e-4, atol=1e-3)


@pytest.mark.gpu
def test_fit_ctf_takes_an_array_on_the_gpu():
    import cupy

    scene = ThonScene(pixel_size_angstrom=1.1, astigmatism_angstrom=800, angle_deg=20, signal=1)
    image = simulate_micrograph(scene, 0, (1500, 1700))
    fits = (
        fit_scene(cupy.asarray(image), scene),
        fit_scene(image, scene, device="gpu"),
        fit_scene(image, scene),
    )
    for fit in fits:
        assert defocus_error(fit, scene) < 100
        assert fit.defocus_angstrom == pytest.approx(fits[-1].defocus_angstrom, abs=1)


def test_the_overlap_of_tiles_is_discounted_once():
    scene = ThonScene(pixel_size_angstrom=2, defocus_angstrom=30000, slope=(1.0, 0.5), signal=0.5)
    microscope, search = Microscope(voltage_kv=300, cs_mm=2.7, amplitude_contrast=0.1), CtfSearch()
    image = simulate_micrograph(scene, 0, (1024, 1024))
    once = measure_tiles(CpuCtfOperations(1), image, 2, microscope, search)
    tiles = once.tiles
    copies = Tiles(
        np.tile(tiles.amplitudes, (4, 1, 1)), np.tile(tiles.places_angstrom, (4, 1)), 4 * tiles.repeats
    )
    first, second = (fit_spectra(one, microscope, search) for one in (once, replace(once, tiles=copies)))
    assert second.defocus_error_angstrom == pytest.approx(first.defocus_error_angstrom, rel=0.1)
