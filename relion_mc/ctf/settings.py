"""The microscope that made an image, and where its CTF is searched for."""

import math
from dataclasses import dataclass

from relion_mc.errors import require

MAX_DEFOCUS_ANGSTROM = 500_000.0
MIN_BOX, MAX_BOX = 64, 4096


@dataclass(frozen=True, kw_only=True)
class Microscope:
    """The optics that shape the CTF.

    Attributes:
        voltage_kv: Accelerating voltage.
        cs_mm: Spherical aberration; near 0 with a corrector.
        amplitude_contrast: Share of the contrast that comes from absorption.
    """

    voltage_kv: float
    cs_mm: float
    amplitude_contrast: float

    def __post_init__(self) -> None:
        contrast = self.amplitude_contrast
        require(
            [
                (20 <= self.voltage_kv <= 3000, "voltage", "20 to 3000 kV", self.voltage_kv),
                (-1 <= self.cs_mm <= 20, "spherical aberration", "-1 to 20 mm", self.cs_mm),
                (0 <= contrast <= 1, "amplitude contrast", "a fraction from 0 to 1", contrast),
            ]
        )

    @property
    def wavelength_angstrom(self) -> float:
        volts = 1000 * self.voltage_kv
        return 12.2643247 / math.sqrt(volts * (1 + 0.978466e-6 * volts))


@dataclass(frozen=True, kw_only=True)
class CtfSearch:
    """Where the CTF is searched for. The defaults suit any image taken without a phase plate.

    Attributes:
        defocus_angstrom: Least and greatest mean defocus. A fit outside them is flagged.
        band_angstrom: Coarsest and finest spacing that is fitted. By default 30 to 5 A, made coarser
            for large pixels, and finer close to focus, where few rings lie in it.
        phase_shift_deg: Least and greatest phase shift of a phase plate, such as (0, 180).
        astigmatism_angstrom: Expected astigmatism, as a weak restraint; 0 is none.
        box: Side of the spectrum that is made from a micrograph.
    """

    defocus_angstrom: tuple[float, float] = (1000.0, 90_000.0)
    band_angstrom: tuple[float, float] | None = None
    phase_shift_deg: tuple[float, float] = (0.0, 0.0)
    astigmatism_angstrom: float = 0.0
    box: int = 512

    def __post_init__(self) -> None:
        band = self.band_angstrom
        require(
            [
                (
                    0 <= self.defocus_angstrom[0] < self.defocus_angstrom[1] <= MAX_DEFOCUS_ANGSTROM,
                    "defocus range",
                    f"a least and a greater defocus from 0 to {MAX_DEFOCUS_ANGSTROM:.0f} A",
                    self.defocus_angstrom,
                ),
                (
                    self.defocus_angstrom[1] >= 100,
                    "defocus range",
                    "angstroms, not micrometres",
                    self.defocus_angstrom,
                ),
                (
                    band is None or math.inf > band[0] > band[1] > 0,
                    "resolution band",
                    "a coarse and then a finer spacing in A",
                    band,
                ),
                (
                    -360 <= self.phase_shift_deg[0] <= self.phase_shift_deg[1] <= 360,
                    "phase shift range",
                    "a least and a greatest angle from -360 to 360 degrees",
                    self.phase_shift_deg,
                ),
                (
                    0 <= self.astigmatism_angstrom < math.inf,
                    "expected astigmatism",
                    "0 or more",
                    self.astigmatism_angstrom,
                ),
                (
                    MIN_BOX <= self.box <= MAX_BOX and self.box % 2 == 0,
                    "spectrum size",
                    f"an even number from {MIN_BOX} to {MAX_BOX}",
                    self.box,
                ),
            ]
        )

    @property
    def fits_phase(self) -> bool:
        return self.phase_shift_deg[0] < self.phase_shift_deg[1]

    @property
    def has_phase_plate(self) -> bool:
        return any(self.phase_shift_deg)
