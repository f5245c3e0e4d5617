"""The one summary of a finished movie, which the tables, the index, resuming and the reports all read."""

import math
from dataclasses import dataclass

# How the reason starts of a CTF fit that is the right one, but less precise than fits usually are.
IMPRECISE_FIT = "the rings are weak or one-sided"


@dataclass(frozen=True, slots=True, kw_only=True)
class CtfSummary:
    """A movie's CTF fit, in RELION's conventions. A value that is not known is NaN.

    Attributes:
        defocus_u_angstrom: The larger defocus; positive is underfocus.
        defocus_v_angstrom: The smaller defocus.
        defocus_angle_deg: Direction of the larger defocus.
        phase_shift_deg: Phase shift of a phase plate.
        figure_of_merit: Correlation of the fit with the spectrum, on CTFFIND's scale.
        resolution_angstrom: How far the rings fit.
        ice_ring_density: Spectrum between 4 and 3.6 A, on RELION's scale.
        tilt_angle_deg: Slope of the defocus plane.
        tilt_axis_deg: Direction of the line along which the defocus does not change.
        reason: Why the fit is doubtful; empty for a good one.
        image: The diagnostic image, with the fit beside the spectrum.
    """

    defocus_u_angstrom: float
    defocus_v_angstrom: float
    defocus_angle_deg: float
    phase_shift_deg: float = math.nan
    figure_of_merit: float = math.nan
    resolution_angstrom: float = math.nan
    ice_ring_density: float = math.nan
    tilt_angle_deg: float = math.nan
    tilt_axis_deg: float = math.nan
    reason: str = ""
    image: str = ""

    @property
    def defocus_angstrom(self) -> float:
        return (self.defocus_u_angstrom + self.defocus_v_angstrom) / 2

    @property
    def astigmatism_angstrom(self) -> float:
        return abs(self.defocus_u_angstrom - self.defocus_v_angstrom)


@dataclass(frozen=True, slots=True, kw_only=True)
class Provenance:
    """What a movie's results were made from, and the marks by which a change to its files is noticed.

    Attributes:
        flags: Its settings, and the identities of the gain and defect files, as a JSON object.
        movie_identity: Of the movie's content; empty if unknown.
        movie_stamp: Size and times of the movie's file when its identity was last taken.
        record_stamp: Size and modification time of the record.
        images: Suffix and size of each image that was written with the record.
        ctf_plan: How a motion job fitted its CTF, as a JSON object; empty if it did not.
    """

    flags: str = "{}"
    movie_identity: str = ""
    movie_stamp: tuple[int, ...] = ()
    record_stamp: tuple[int, int] = (0, 0)
    images: tuple[tuple[str, int], ...] = ()
    ctf_plan: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class MovieSummary:
    """What is known of a movie whose files are all written. A value that is not known is NaN or empty.

    Paths are relative to the RELION project. A folder that RELION made has no verdict and no measures.

    Attributes:
        movie: The input file, as listed.
        root: Its output files without their suffixes: `root + ".mrc"` is the micrograph.
        frames: Frames in the whole movie.
        pixel_size_angstrom: Size of a movie pixel, before binning.
        bin_factor: Binning of the micrograph.
        voltage_kv: Accelerating voltage.
        dose_e_per_a2: Exposure of the whole movie.
        acquired_s: When it was recorded, in seconds since 1970: from its metadata, else its file's time.
        optics_group: Name of its optics group.
        series: Name of its tilt series.
        stage_tilt_deg: Its nominal tilt angle.
        motion_px: Total, early and late accumulated motion, in movie pixels.
        model: The motion that was applied: "local", "global" or "none".
        score: Signal-to-noise of the aligned sum. Higher is better.
        flagged: The micrograph is doubtful.
        reason: Why it is flagged, or got a simpler model than was asked for.
        mean_counts: Mean gain-corrected counts in a pixel of the sum.
        motion_error_angstrom: Estimated error of the motion.
        usable_fraction: Share of the frame that is neither dark, blank nor repaired.
        ice_ring: Strength of the ring of crystalline ice; 1 is none.
        ctf: Its CTF fit, if there is one.
        provenance: What it was made from.
    """

    movie: str
    root: str
    frames: int = 0
    pixel_size_angstrom: float = math.nan
    bin_factor: float = 1.0
    voltage_kv: float = math.nan
    dose_e_per_a2: float = math.nan
    acquired_s: float = math.nan
    optics_group: str = ""
    series: str = ""
    stage_tilt_deg: float = math.nan
    motion_px: tuple[float, float, float] = (math.nan, math.nan, math.nan)
    model: str = ""
    score: float = math.nan
    flagged: bool = False
    reason: str = ""
    mean_counts: float = math.nan
    motion_error_angstrom: float = math.nan
    usable_fraction: float = math.nan
    ice_ring: float = math.nan
    ctf: CtfSummary | None = None
    provenance: Provenance = Provenance()

    @property
    def motion_angstrom(self) -> float:
        return self.motion_px[0] * self.pixel_size_angstrom
