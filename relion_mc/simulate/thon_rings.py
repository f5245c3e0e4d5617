"""Micrographs and spectra with a known CTF. The formula is written out here, apart from the fitter's."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.fft

ICE_SPACINGS_ANGSTROM = (3.9, 3.66, 3.44)
GOLD_SPACINGS_ANGSTROM = (2.355, 2.04)
# A tilted specimen is imaged at defoci this many rings apart at its finest useful spacing, and blended.
TILT_STEP_IN_RINGS, TILT_FREQUENCY = 0.2, 0.25


@dataclass(frozen=True, kw_only=True)
class ThonScene:
    """A specimen of protein in ice, as one microscope images it.

    Attributes:
        defocus_angstrom: Mean defocus at the image's centre.
        astigmatism_angstrom: The larger defocus less the smaller.
        angle_deg: Direction of the larger defocus.
        slope: Change of the defocus along x and along y, in A per A.
        signal: Power of the specimen over that of the noise at 10 A. RELION's tutorial has about 0.5.
        bfactor_a2: Decay of the signal.
        thickness_angstrom: Range of heights in the specimen, which washes out the outer rings.
        ice: Power of the rings of crystalline ice over that of the noise.
        gold: The same for the reflections of a few gold crystals.
    """

    pixel_size_angstrom: float = 1.0
    voltage_kv: float = 300.0
    cs_mm: float = 2.7
    amplitude_contrast: float = 0.1
    defocus_angstrom: float = 15000.0
    astigmatism_angstrom: float = 0.0
    angle_deg: float = 0.0
    phase_shift_deg: float = 0.0
    slope: tuple[float, float] = (0.0, 0.0)
    signal: float = 0.5
    bfactor_a2: float = 40.0
    thickness_angstrom: float = 300.0
    ice: float = 0.0
    gold: float = 0.0

    @property
    def wavelength_angstrom(self) -> float:
        volts = 1000 * self.voltage_kv
        return 12.2643247 / math.sqrt(volts * (1 + 0.978466e-6 * volts))

    def phase(self, ky: np.ndarray, kx: np.ndarray) -> np.ndarray:
        s, wavelength = kx * kx + ky * ky, self.wavelength_angstrom
        direction = np.cos(2 * (np.arctan2(ky, kx) - math.radians(self.angle_deg)))
        defocus = self.defocus_angstrom + self.astigmatism_angstrom / 2 * direction
        constant = math.asin(self.amplitude_contrast) + math.radians(self.phase_shift_deg)
        return math.pi * wavelength * s * (defocus - self.cs_mm * 1e7 * wavelength**2 * s / 2) + constant


def _bump(k: np.ndarray, spacing_angstrom: float, width: float) -> np.ndarray:
    return np.exp(-0.5 * ((k - 1 / spacing_angstrom) / width) ** 2)


def _powers(
    scene: ThonScene, ky: np.ndarray, kx: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The power that the CTF multiplies, and the power that shows no rings."""
    k = np.hypot(ky, kx)
    structure = (
        0.35 + 0.45 * (0.1 / (k + 0.01)) ** 2.5 + 0.3 * _bump(k, 10, 0.012) + 0.2 * _bump(k, 4.6, 0.02)
    )
    specimen = scene.signal * structure * np.exp(-scene.bfactor_a2 * (k * k - 0.01) / 2)
    in_step = np.abs(np.sinc(scene.wavelength_angstrom * scene.thickness_angstrom * k * k))
    plain = 1 + 0.02 / (k + 0.01) + 0.08 * _bump(k, 3.7, 0.025) + specimen * (1 - in_step) / 2
    if scene.ice:
        plain += scene.ice * sum(_bump(k, spacing, 0.0015) for spacing in ICE_SPACINGS_ANGSTROM)
    if scene.gold:
        for spacing in GOLD_SPACINGS_ANGSTROM:
            near = np.abs(k - 1 / spacing) < 0.003
            off = np.arctan2(ky, kx)[near, None] - rng.uniform(0, math.pi, 6)
            plain[near] += scene.gold * (np.abs(np.sin(off)) < 0.01).sum(axis=1)
    detector = 1 - 0.5 * (k * scene.pixel_size_angstrom) ** 2
    return specimen * in_step * detector, plain * detector


def simulate_spectrum(scene: ThonScene, seed: int, size: int = 512, averaged: int = 100) -> np.ndarray:
    """A centred amplitude spectrum, as the mean of `averaged` others. Rings finer than its pixels alias."""
    rng = np.random.default_rng(seed)
    line = (np.arange(size, dtype=np.float32) - size // 2) / (size * scene.pixel_size_angstrom)
    ky, kx = np.meshgrid(line, line, indexing="ij")
    ringed, plain = _powers(scene, ky, kx, rng)
    noise = rng.standard_normal((size, size), np.float32)
    noise = (noise + np.roll(noise[::-1, ::-1], 1, (0, 1))) * math.sqrt((4 / math.pi - 1) / averaged / 2)
    return (np.sqrt(plain + ringed * np.sin(scene.phase(ky, kx)) ** 2) * np.abs(1 + noise)).astype(np.float32)


def simulate_micrograph(scene: ThonScene, seed: int, shape: tuple[int, int] = (2048, 2048)) -> np.ndarray:
    """A (y, x) micrograph with noise of about unit variance around a mean of 30."""
    rng, pixel = np.random.default_rng(seed), scene.pixel_size_angstrom
    frequencies = scipy.fft.fftfreq(shape[0], pixel), scipy.fft.rfftfreq(shape[1], pixel)
    ky, kx = np.meshgrid(*(line.astype(np.float32) for line in frequencies), indexing="ij")
    specimen, noise = (
        np.sqrt(power) * scipy.fft.rfft2(rng.standard_normal(shape, np.float32))
        for power in _powers(scene, ky, kx, rng)
    )
    y, x = ((np.arange(side, dtype=np.float32) - side / 2) * pixel for side in shape)
    height = scene.slope[0] * x + scene.slope[1] * y[:, None]
    step = TILT_STEP_IN_RINGS / (scene.wavelength_angstrom * min(TILT_FREQUENCY, 0.5 / pixel) ** 2)
    phase, by_defocus = scene.phase(ky, kx), math.pi * scene.wavelength_angstrom * (kx * kx + ky * ky)
    image = 30 + scipy.fft.irfft2(noise, shape)
    for level in range(math.floor(height.min() / step), math.ceil(height.max() / step) + 1):
        share = np.maximum(1 - np.abs(height / step - level), 0)
        image += share * scipy.fft.irfft2(specimen * np.sin(phase + by_defocus * (level * step)), shape)
    return image
