"""What a lane is given, and what comes of it. These records pass between processes."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from relion_mc.formats.summary import MovieSummary


class Entry(NamedTuple):
    """One row of the input.

    Attributes:
        movie: The file, as listed. No two entries of a job share it.
        optics_group: Row of the optics table, or the tilt series, counted from 1.
        pixel_size_angstrom: Size of a movie pixel.
        voltage_kv: Accelerating voltage.
        pre_exposure_e_per_a2: Dose before the first frame, the job's and the row's together.
        group_name: Name of its optics group, if it has one.
        series: Name of its tilt series, if it belongs to one.
        stage_tilt_deg: Its nominal tilt angle, if the input gives one.
        acquired_s: When it was recorded, in seconds since 1970, if the input says.
        recorded_dose_e_per_a2: Exposure of the whole movie, if the input says; else 0.
        frame_shares: Numbers in proportion to each frame's dose, if the input says that they differ.
        patterns: For each (y, x) frame shape that has one, the file of its detector's learned pattern.
        cs_mm: Spherical aberration, in a job that fits the CTF.
        amplitude_contrast: The same for the amplitude contrast.
        nominal_defocus_um: The defocus that was asked of the microscope for a tilt; 0 if it is not known.
        micrograph: Its micrograph, where the input lists micrographs or their spectra.
    """

    movie: str
    optics_group: int
    pixel_size_angstrom: float
    voltage_kv: float
    pre_exposure_e_per_a2: float
    group_name: str = ""
    series: str = ""
    stage_tilt_deg: float = math.nan
    acquired_s: float = math.nan
    recorded_dose_e_per_a2: float = 0.0
    frame_shares: tuple[float, ...] = ()
    patterns: tuple[tuple[tuple[int, int], str], ...] = ()
    cs_mm: float = math.nan
    amplitude_contrast: float = math.nan
    nominal_defocus_um: float = 0.0
    micrograph: str = ""

    def describe(self, summary: MovieSummary) -> MovieSummary:
        """The summary, with what only the input knows of the movie."""
        return replace(
            summary,
            optics_group=self.group_name,
            series=self.series,
            stage_tilt_deg=self.stage_tilt_deg,
            acquired_s=summary.acquired_s if math.isnan(self.acquired_s) else self.acquired_s,
        )


@dataclass(frozen=True)
class Query:
    """Something that the plan needs to know of a movie before work goes on. Subclasses say what.

    Attributes:
        lane: The (rank, lane) that is to answer, if it is not any.
    """

    movie: str
    lane: tuple[int, int] | None = field(default=None, kw_only=True)


Item = Entry | Query


class Finished(NamedTuple):
    """A movie whose files are all on the disk.

    Attributes:
        summary: Its results.
        warnings: Faults of this movie that were tolerated.
        cautions: (topic, text) of things that hold for many movies, and are said once for each topic.
    """

    summary: MovieSummary
    warnings: tuple[str, ...] = ()
    cautions: tuple[tuple[str, str], ...] = ()

    @property
    def movie(self) -> str:
        return self.summary.movie


class Answer(NamedTuple):
    """What a Query asked for. The dispatcher adds the (rank, lane) that answered."""

    movie: str
    value: Any
    lane: tuple[int, int] | None = None


class Failed(NamedTuple):
    """A movie that is skipped."""

    movie: str
    cause: str


Outcome = Finished | Answer | Failed


@dataclass(frozen=True)
class Staged:
    """An outcome whose files are written, but may not have reached the disk.

    Attributes:
        outcome: What to report once they have.
        files: The files that the record vouches for.
        record: The temporary name and the true name of the file that marks the movie finished.
    """

    outcome: Outcome
    files: tuple[str, ...] = ()
    record: tuple[str, str] | None = None
