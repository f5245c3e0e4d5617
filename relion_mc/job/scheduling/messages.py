"""What lanes and ranks say to each other, besides the items and their outcomes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from relion_mc.errors import RelionMcError
from relion_mc.job.outcome import Item, Outcome
from relion_mc.job.settings import JobSummary

if TYPE_CHECKING:  # The command imports this module before NumPy.
    from relion_mc.job.work import Processor
    from relion_mc.timing.timers import Timers, Timings


class LeaderFailed(RelionMcError):
    """The job failed, and rank 0 reports why."""


@dataclass(frozen=True)
class Start:
    """From rank 0: the inputs are checked.

    Attributes:
        recipe: Makes the processor of a rank or a lane.
        lane_bytes: GPU memory that a typical movie needs, held whole; 0 if unknown.
        own_items: Items that the rank may get; 0 if unknown.
    """

    recipe: Callable[[Timers], Processor]
    lane_bytes: int = 0
    own_items: int = 0


@dataclass(frozen=True)
class Ready:
    """To rank 0: this lane of the rank takes items, so many at a time."""

    lane: int
    capacity: int
    host: str
    devices: str
    notice: str


class Assignment(NamedTuple):
    """From rank 0: an item for one of the rank's lanes."""

    lane: int
    item: Item


@dataclass(frozen=True)
class Written:
    """To rank 0: the lane has room again. The outcome follows once the movie's files are on the disk."""

    movie: str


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


# What a lane reports. An exception is a fault of the whole job.
LaneNews = Ready | Written | Outcome | BaseException
Post = Callable[[LaneNews], None]
