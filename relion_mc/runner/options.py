"""The options that say how to run a job of any kind, and the summary of how it ended."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Literal

from relion_mc.conversion import changed_fields_repr, convert_fields
from relion_mc.errors import require

DEVICES = ("auto", "cpu", "gpu")
IF_CHANGED = ("stop", "redo", "keep")
MAX_LANES = 64


def _by_rank(gpus: object) -> object:
    """Turn one GPU number, or a flat sequence of them, into one tuple that all ranks share."""
    if gpus is None:
        return ()
    numbers = tuple(gpus) if isinstance(gpus, Iterable) else (gpus,)
    return (numbers,) if numbers and all(isinstance(number, Integral) for number in numbers) else numbers


@dataclass(frozen=True, kw_only=True, repr=False)
class RunOptions:
    """How to run a job. No field changes the result of an input file; each kind of job's settings add those.

    Attributes:
        only_unfinished: Keep the results that an earlier run finished.
        if_changed: What a continued job does with results that were made with other settings: "stop"
            before any work, "redo" them, or "keep" them beside the new ones.
        at_most: Work on no more input files than this; None is no limit.
        strict: Fail the job, once the other input files are done, if any of them fails.
        watch: Follow the inputs as they grow.
        watch_timeout_s: End a watch after this long with no new data; None is never.
        watch_settle_s: How long a watched file must stay unchanged to count as written.
        device: "auto" takes a GPU if there is one.
        gpus: GPU numbers: one tuple that the ranks of a node share out, or one tuple for each rank.
        gpu_memory_gb: Cap on the GPU memory of each process.
        lanes: Processes that share each device, with one stream each; None is as many of both as pay.
        threads: Threads that compute on the CPU.
        max_io_threads: Cap on the threads that read and write; 0 is none.
        timing: Time the stages, and write the timing reports.
        inline: Do everything in turn on the calling thread, for debugging.
        pipeline_control: Prefix of RELION's abort file; empty for no such check.
    """

    only_unfinished: bool = False
    if_changed: Literal["stop", "redo", "keep"] = "stop"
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
    timing: bool = False
    inline: bool = False
    pipeline_control: str = ""

    def __post_init__(self) -> None:
        require(
            [(self.device in DEVICES, "device (--device, RELION_MC_DEVICE)", "auto, cpu or gpu", self.device)]
        )
        object.__setattr__(self, "gpus", _by_rank(self.gpus))
        convert_fields(self)
        timeout, memory = self.watch_timeout_s, self.gpu_memory_gb
        checks = [
            (self.at_most is None or self.at_most >= 0, "limit (--do_at_most)", "0 or more", self.at_most),
            (timeout is None or timeout > 0, "--watch_timeout", "more than 0 s", timeout),
            (self.watch_settle_s > 0, "--watch_settle", "more than 0 s", self.watch_settle_s),
            (memory is None or memory > 0, "--gpu_memory", "more than 0 GB", memory),
            (self.lanes is None or 1 <= self.lanes <= MAX_LANES, "--lanes", f"1 to {MAX_LANES}", self.lanes),
            (self.threads >= 1, "threads (--j)", "1 or more", self.threads),
        ]
        require(checks)

    def __repr__(self) -> str:
        return changed_fields_repr(self)

    @property
    def fixed_lanes(self) -> int | None:
        """The number of worker processes on each device, or None to let the runner choose.

        A subclass may override it, as where more workers would only fill the memory.
        """
        return self.lanes


@dataclass(frozen=True, kw_only=True)
class JobSummary:
    """How a job ended. Under MPI every rank gets the same one.

    Attributes:
        table: The job's main table, which lists all finished input files.
        corrected: Input files that were done in this run.
        finished: Input files in the main table, those of earlier runs included.
        remaining: Input files that are neither finished nor failed, because of a limit or a stop.
        failed: (file, cause) of each that was skipped.
        flagged: (file, reason) of each finished one whose results are not to be trusted.
        fell_back: (file, reason) of each other one that got a simpler model than was asked for.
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
