"""What a job is asked to do, and what it did."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Literal

from relion_mc.conversion import changed_fields_repr, convert_fields, short_repr
from relion_mc.ctf.settings import CtfSearch
from relion_mc.errors import SettingError, require
from relion_mc.motion.settings import Settings
from relion_mc.report.selection.limits import Selection

DEVICES = ("auto", "cpu", "gpu")
MAX_LANES = 64
# A job's records could not say what these did.
SINGLE_MOVIE_SETTINGS = ("frame_doses_e_per_a2", "partial_sums", "reference_frame")


def _by_rank(gpus: object) -> object:
    """One GPU number, or a flat sequence of them, is one tuple for all ranks."""
    if gpus is None:
        return ()
    numbers = tuple(gpus) if isinstance(gpus, Iterable) else (gpus,)
    return (numbers,) if numbers and all(isinstance(number, Integral) for number in numbers) else numbers


@dataclass(frozen=True, kw_only=True)
class JobSettings:
    """The settings of one job. Paths are relative to the working folder, which is the RELION project.

    Attributes:
        inputs: One movie or tilt-series STAR file, or any number of movie files and wildcards.
        output_dir: Where the results go.
        pixel_size_angstrom: Size of a movie pixel, for inputs that do not state it.
        voltage_kv: Accelerating voltage, for inputs that do not state it.
        correction: How to correct. Its pixel size, voltage and pre-exposure serve where the job has none.
        first_frame: First frame to use, counted from 1.
        last_frame: Last frame to use; None is the movie's last.
        pre_exposure_e_per_a2: Dose before the first frame. A row's own pre-exposure adds to it.
        total_dose_e_per_a2: Exposure of a whole movie, in place of the correction's dose of a frame.
        dose_from_input: Where the input records a movie's dose, take that in place of the correction's.
        integration_path: MotionCor's integration file, which says how to add up raw frames.
        eer_fraction_dose_e_per_a2: Dose that an EER fraction is to have, in place of `eer_grouping`.
        early_motion_cutoff_e_per_a2: Dose that parts early from late motion in the joint table.
        gain_path: Gain reference, if any.
        gain_rot: Quarter turns of the gain, or "auto" to take the orientation that fits the data.
        gain_flip: 1 flips the turned gain top to bottom, 2 left to right.
        defect_path: Defect list or map, if any.
        dark_path: Dark reference, which is subtracted from each frame, if any.
        pattern_movies: The most movies from which the detector's pattern is learned; 0 learns none.
        eer_grouping: Raw EER frames in a fraction.
        eer_upsampling: EER rendering grid: 1, 2 or 3 for 1, 2 or 4 times the detector's side, -1 for half.
        ctf: Where to search for each micrograph's CTF; None fits none.
        cs_mm: Spherical aberration, for inputs that do not state it.
        amplitude_contrast: The same for the amplitude contrast.
        only_unfinished: Keep the movies that an earlier run finished.
        at_most: Correct no more movies than this; None is no limit.
        strict: Fail the job, once the other movies are done, if any movie fails.
        watch: Follow the inputs as they grow.
        watch_timeout_s: End a watch after this long with no new data; None is never.
        watch_settle_s: How long a watched file must stay unchanged to count as written.
        device: "auto" takes a GPU if there is one.
        gpus: GPU numbers: one tuple that the ranks of a node share out, or one tuple for each rank.
        gpu_memory_gb: Cap on the GPU memory of each process.
        lanes: Processes that share each device; None is as many as pay.
        threads: Threads that compute on the CPU.
        max_io_threads: Cap on the threads that read and write; 0 is none.
        movie_pages: Show single movies in logfile.pdf, after its summary.
        selection: What the tables in the job's selection/ folder are to keep; None for no such tables.
        timing: Time the stages, and write the timing reports.
        inline: Do everything in turn on the calling thread, for debugging.
        pipeline_control: Prefix of RELION's abort file; empty for no such check.
        declare_outputs: Write RELION_OUTPUT_NODES.star, as an External job must.
    """

    inputs: tuple[str, ...]
    output_dir: str = "MotionCorr/"
    pixel_size_angstrom: float | None = None
    voltage_kv: float | None = None
    correction: Settings = Settings(pixel_size_angstrom=1.0)  # noqa: RUF009 (it is frozen)
    first_frame: int = 1
    last_frame: int | None = None
    pre_exposure_e_per_a2: float = 0.0
    total_dose_e_per_a2: float | None = None
    dose_from_input: bool = False
    integration_path: str = ""
    eer_fraction_dose_e_per_a2: float | None = None
    early_motion_cutoff_e_per_a2: float = 4.0
    gain_path: str = ""
    gain_rot: int | Literal["auto"] = 0
    gain_flip: int = 0
    defect_path: str = ""
    dark_path: str = ""
    pattern_movies: int = 64
    eer_grouping: int = 40
    eer_upsampling: int = 1
    ctf: CtfSearch | None = None
    cs_mm: float | None = None
    amplitude_contrast: float | None = None
    only_unfinished: bool = False
    at_most: int | None = None
    strict: bool = False
    watch: bool = False
    watch_timeout_s: float | None = None
    watch_settle_s: float = 5.0
    device: Literal["auto", "cpu", "gpu"] = "auto"
    gpus: tuple[tuple[int, ...], ...] = ()
    gpu_memory_gb: float | None = None
    lanes: int | None = None
    threads: int = 1
    max_io_threads: int = 0
    movie_pages: bool = True
    selection: Selection | None = None
    timing: bool = False
    inline: bool = False
    pipeline_control: str = ""
    declare_outputs: bool = False

    def __post_init__(self) -> None:
        require(
            [(self.device in DEVICES, "device (--device, RELION_MC_DEVICE)", "auto, cpu or gpu", self.device)]
        )
        if isinstance(self.inputs, str | bytes | os.PathLike):
            object.__setattr__(self, "inputs", (self.inputs,))
        object.__setattr__(self, "gpus", _by_rank(self.gpus))
        convert_fields(self)
        self._check()
        for name in SINGLE_MOVIE_SETTINGS:
            if value := getattr(self.correction, name):
                raise SettingError(
                    name, "no value in a job, since it serves single movies only", short_repr(value)
                )
        object.__setattr__(self, "output_dir", self.output_dir.removesuffix("/") + "/")

    def __repr__(self) -> str:
        return changed_fields_repr(self)

    def _check(self) -> None:
        first, last, timeout = self.first_frame, self.last_frame, self.watch_timeout_s
        dose, memory, turns = self.pre_exposure_e_per_a2, self.gpu_memory_gb, self.gain_rot
        total, fraction = self.total_dose_e_per_a2, self.eer_fraction_dose_e_per_a2
        sample = self.pattern_movies
        checks = [
            (self.inputs and all(self.inputs), "input (--i)", "a STAR file or movies", "none"),
            (self.output_dir, "output (--o)", "a folder", "none"),
            (first >= 1, "first frame (--first_frame_sum)", "1 or more", first),
            (last is None or last >= first, "last frame (--last_frame_sum)", f"{first} or more", last),
            (0 <= dose < math.inf, "pre-exposure (--preexposure)", "0 or more", dose),
            (total is None or 0 < total < math.inf, "--total_dose", "more than 0", total),
            (fraction is None or 0 < fraction < math.inf, "--eer_fraction_dose", "more than 0", fraction),
            (turns in (0, 1, 2, 3, "auto"), "gain rotation (--gain_rot)", "0, 1, 2, 3 or auto", turns),
            (self.gain_flip in (0, 1, 2), "gain flip (--gain_flip)", "0, 1 or 2", self.gain_flip),
            (sample == 0 or sample >= 4, "--pattern_movies", "0, or 4 or more", sample),
            (self.eer_grouping >= 1, "--eer_grouping", "1 or more", self.eer_grouping),
            (self.eer_upsampling in (-1, 1, 2, 3), "--eer_upsampling", "-1, 1, 2 or 3", self.eer_upsampling),
            (self.at_most is None or self.at_most >= 0, "limit (--do_at_most)", "0 or more", self.at_most),
            (timeout is None or timeout > 0, "--watch_timeout", "more than 0 s", timeout),
            (self.watch_settle_s > 0, "--watch_settle", "more than 0 s", self.watch_settle_s),
            (memory is None or memory > 0, "--gpu_memory", "more than 0 GB", memory),
            (self.lanes is None or 1 <= self.lanes <= MAX_LANES, "--lanes", f"1 to {MAX_LANES}", self.lanes),
            (self.threads >= 1, "threads (--j)", "1 or more", self.threads),
        ]
        require(checks)
        if self.selection:
            self.selection.check_job(corrects_motion=True, fits_ctf=bool(self.ctf))


@dataclass(frozen=True, kw_only=True)
class JobSummary:
    """How a job ended. Under MPI every rank gets the same one.

    Attributes:
        table: The joint table, which lists all finished movies.
        corrected: Movies corrected in this run.
        finished: Movies in the joint table, those of earlier runs included.
        remaining: Movies neither finished nor failed, because of a limit or a stop.
        failed: (movie, cause) of each movie that was skipped.
        flagged: (movie, reason) of each finished movie whose micrograph is doubtful.
        fell_back: (movie, reason) of each other one that got a simpler motion model than was asked for.
        stopped_by: The signal or abort file that cut the job short; else empty.
    """

    table: str
    corrected: int
    finished: int
    remaining: int
    failed: tuple[tuple[str, str], ...]
    flagged: tuple[tuple[str, str], ...]
    fell_back: tuple[tuple[str, str], ...]
    stopped_by: str = ""

    def __repr__(self) -> str:
        stop = f", stopped by {self.stopped_by}" if self.stopped_by else ""
        return (
            f"<JobSummary of {self.table}: {self.finished} finished, {len(self.flagged)} flagged, "
            f"{len(self.failed)} failed, {self.remaining} remaining{stop}>"
        )
