"""A movie as a job lists it, and what became of it. These records pass between ranks, and stay small."""

from typing import NamedTuple

from relion_mc.formats.relion.record import Verdict


class Entry(NamedTuple):
    """One row of the input.

    Attributes:
        movie: The file, as listed. No two entries of a job share it.
        optics_group: Row of the optics table, or the tilt series, counted from 1.
        pixel_size_angstrom: Size of a movie pixel.
        voltage_kv: Accelerating voltage.
        pre_exposure_e_per_a2: Dose before the first frame, the job's and the row's together.
    """

    movie: str
    optics_group: int
    pixel_size_angstrom: float
    voltage_kv: float
    pre_exposure_e_per_a2: float


class Finished(NamedTuple):
    """What the job's tables need of a movie whose files are all written.

    Attributes:
        movie: The movie's file.
        frames: Frames in the whole movie.
        motion_px: Total, early and late accumulated motion.
        verdict: None if RELION corrected the movie.
        settings: The flags that it was corrected with, as far as they are known, as a JSON object.
        movie_bytes: Size of the movie's file when it was read; 0 if unknown.
        record_stamp: Size and modification time in ns of the per-movie STAR file.
        image_bytes: Size of each requested image.
    """

    movie: str
    frames: int
    motion_px: tuple[float, float, float]
    verdict: Verdict | None
    settings: str
    movie_bytes: int
    record_stamp: tuple[int, int]
    image_bytes: tuple[int, ...]

    @property
    def is_flagged(self) -> bool:
        return self.verdict is not None and self.verdict.flagged


class Corrected(NamedTuple):
    """A movie that has just been finished.

    Attributes:
        finished: Its results.
        warnings: Faults of this movie that were tolerated.
        cautions: (topic, text) of things that hold for many movies, and are said once for each topic.
    """

    finished: Finished
    warnings: tuple[str, ...]
    cautions: tuple[tuple[str, str], ...]


class Failed(NamedTuple):
    """A movie that is skipped."""

    movie: str
    cause: str


Outcome = Corrected | Failed
