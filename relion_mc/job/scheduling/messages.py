"""What ranks say to each other. Rank 0 also sends each Entry, and gets back its Outcome."""

from dataclasses import dataclass

from relion_mc.detector.orientation import Orientation
from relion_mc.job.settings import JobSummary
from relion_mc.timing.timers import Timings


@dataclass(frozen=True)
class Start:
    """From rank 0: the inputs are checked, and the gain is to be used this way round."""

    orientation: Orientation


@dataclass(frozen=True)
class Ready:
    """To rank 0: this rank takes movies, so many at a time."""

    capacity: int
    host: str
    devices: str
    notice: str


@dataclass(frozen=True)
class Signalled:
    """To rank 0: this rank got a signal."""

    name: str


@dataclass(frozen=True)
class Stop:
    """From rank 0: drop what is not being written, and answer with Stopping and then Stopped."""


@dataclass(frozen=True)
class Stopping:
    """To rank 0, at once: this rank is alive, and is ending its work."""


@dataclass(frozen=True)
class Stopped:
    """To rank 0: this rank writes nothing more."""

    timings: Timings


@dataclass(frozen=True)
class End:
    """From rank 0: the job is over. With no summary it failed, and rank 0 gives the cause."""

    summary: JobSummary | None
