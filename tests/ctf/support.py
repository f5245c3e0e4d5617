"""Fits of simulated scenes, and their errors."""

import math

import pytest

import relion_mc
from tests.support import REAL

SAMPLES = REAL.parent / "samples" / "ctf"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs the real spectra")


def fit_scene(image, scene, **settings):
    return relion_mc.fit_ctf(
        image,
        pixel_size_angstrom=scene.pixel_size_angstrom,
        voltage_kv=scene.voltage_kv,
        cs_mm=scene.cs_mm,
        amplitude_contrast=scene.amplitude_contrast,
        **{"threads": 1, **settings},
    )


def angle_between(first_deg, second_deg, period=180):
    return abs((first_deg - second_deg + period / 2) % period - period / 2)


def defocus_error(fit, scene):
    """The largest error of the defocus, over all directions."""
    turn = math.radians(2 * (fit.defocus_angle_deg - scene.angle_deg))
    fitted, true = fit.astigmatism_angstrom, scene.astigmatism_angstrom
    astigmatism = math.hypot(fitted * math.cos(turn) - true, fitted * math.sin(turn))
    return abs(fit.defocus_angstrom - scene.defocus_angstrom) + astigmatism / 2
