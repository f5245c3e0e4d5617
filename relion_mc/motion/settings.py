"""How one movie is to be corrected."""

import math
from dataclasses import dataclass
from typing import Literal

from relion_mc.errors import require

MIN_PATCHES = 3
MIN_VOLTAGE_KV = 78.0
MAX_VOLTAGE_KV = 302.0


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings of one correction. Pixels are those of the movie, before any binning.

    Attributes:
        pixel_size_angstrom: Size of a movie pixel.
        voltage_kv: Accelerating voltage, 80 to 300.
        dose_per_frame_e_per_a2: Exposure of each frame.
        frame_doses_e_per_a2: Where frames differ in exposure, that of every frame that is corrected, in
            order. Dose weighting then uses these in place of `dose_per_frame_e_per_a2`.
        patches: Patches along (x, y). Local motion is estimated when both are 3 or more.
        local_model: "field" is a smooth field; "polynomial" is RELION's model.
        bfactor_a2: Low-pass filter of the correlation search.
        group_frames: Frames summed in the patch search.
        interpolate_shifts: Report patch shifts for every frame instead of every group.
        max_iterations: Cap on rounds of the search. 0 gives an unaligned sum.
        ccf_downsample: Size of the correlation map over that of the image; 0 is automatic.
        repair_defects: Replace hot, dead and listed pixels.
        bin_factor: Fourier binning of the sums; may be fractional.
        early_binning: Take the power spectrum on the binned grid.
        dose_weighting: Weight the main sum by dose.
        keep_unweighted: With dose weighting, also return the unweighted sum.
        even_odd: Also return unweighted sums of the even and the odd frames.
        float16: Return sums as float16.
        spectrum_group_frames: Frames per group of the power spectrum; 0 gives no spectrum.
        spectrum_size: Side of the power spectrum, even.
    """

    pixel_size_angstrom: float
    voltage_kv: float = 300.0
    dose_per_frame_e_per_a2: float = 1.0
    frame_doses_e_per_a2: tuple[float, ...] | None = None
    patches: tuple[int, int] = (1, 1)
    local_model: Literal["field", "polynomial"] = "field"
    bfactor_a2: float = 150.0
    group_frames: int = 1
    interpolate_shifts: bool = False
    max_iterations: int = 5
    ccf_downsample: float = 0.0
    repair_defects: bool = True
    bin_factor: float = 1.0
    early_binning: bool = True
    dose_weighting: bool = False
    keep_unweighted: bool = False
    even_odd: bool = False
    float16: bool = False
    spectrum_group_frames: int = 0
    spectrum_size: int = 512

    def __post_init__(self) -> None:
        if self.frame_doses_e_per_a2 is not None:
            object.__setattr__(self, "frame_doses_e_per_a2", tuple(map(float, self.frame_doses_e_per_a2)))
        doses = self.frame_doses_e_per_a2 or ()
        pixel, dose, size = self.pixel_size_angstrom, self.dose_per_frame_e_per_a2, self.spectrum_size
        voltage_known = MIN_VOLTAGE_KV <= self.voltage_kv <= MAX_VOLTAGE_KV
        checks = [
            (0.01 <= pixel <= 1000, "pixel size (--angpix)", "0.01 to 1000 A", pixel),
            (0 < self.voltage_kv < math.inf, "voltage (--voltage)", "more than 0 kV", self.voltage_kv),
            (
                voltage_known or not self.dose_weighting,
                "voltage (--voltage)",
                "80 to 300 kV for dose weighting",
                self.voltage_kv,
            ),
            (0 <= dose < math.inf, "dose per frame (--dose_per_frame)", "0 or more", dose),
            (all(0 <= each < math.inf for each in doses), "frame doses", "0 or more each", doses),
            (min(self.patches) >= 1, "patches (--patch_x, --patch_y)", "1 or more", self.patches),
            (
                self.local_model in ("field", "polynomial"),
                "local model (--local_model)",
                "field or polynomial",
                self.local_model,
            ),
            (0 <= self.bfactor_a2 < math.inf, "B-factor (--bfactor)", "0 or more", self.bfactor_a2),
            (self.group_frames >= 1, "frame grouping (--group_frames)", "1 or more", self.group_frames),
            (self.max_iterations >= 0, "iterations (--max_iter)", "0 or more", self.max_iterations),
            (self.ccf_downsample <= 1, "map size (--ccf_downsample)", "at most 1", self.ccf_downsample),
            (1 <= self.bin_factor < math.inf, "binning (--bin_factor)", "1 or more", self.bin_factor),
            (size > 0 and size % 2 == 0, "spectrum size (--ps_size)", "a positive even number", size),
        ]
        require(checks)

    @property
    def wants_local_motion(self) -> bool:
        return min(self.patches) >= MIN_PATCHES
