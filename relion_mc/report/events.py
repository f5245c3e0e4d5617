"""What a job's leader tells its listeners: the console, the tables, the index and the page."""

from dataclasses import dataclass
from typing import Protocol

from relion_mc.formats.summary import MovieSummary


@dataclass(frozen=True)
class JobStarted:
    """The job has understood its input. `facts` are (name, value) lines, such as the frame size."""

    facts: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class ListChanged:
    """The input has been read, or has changed under a watch.

    Attributes:
        listed: Movies in the input now.
        to_do: Movies that this run has done, or is still to do.
        kept: Movies of earlier runs that were found finished since the last such event.
        dropped: Movies that no longer count as finished or failed: off the list, or to be redone.
    """

    listed: int
    to_do: int
    kept: tuple[MovieSummary, ...] = ()
    dropped: tuple[str, ...] = ()


@dataclass(frozen=True)
class MovieFinished:
    """A movie's files are all written. It replaces any earlier word on the same movie."""

    summary: MovieSummary
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class MoviesRevised:
    """Finished movies have new summaries, as after a later CTF fit. Listeners get them as a ListChanged."""

    summaries: tuple[MovieSummary, ...]


@dataclass(frozen=True)
class MovieFailed:
    """A movie is skipped. It replaces any earlier word on the same movie."""

    movie: str
    cause: str


@dataclass(frozen=True)
class JobWarning:
    """Something is wrong with the whole job, such as a stale gain. It is stored, for the reports.

    Attributes:
        text: What is wrong, and the remedy.
        topic: Only the first warning on a topic is sent; by default the topic is the text.
        of_input: It follows from the input and the settings alone, so that quality.star may hold it.
        is_printed: The terminal has shown it already.
    """

    text: str
    topic: str = ""
    of_input: bool = False
    is_printed: bool = False


@dataclass(frozen=True)
class Note:
    """A line for the terminal alone."""

    text: str
    is_warning: bool = False


@dataclass(frozen=True)
class Tick:
    """Sent about once a second, so that listeners can act on time that passes with no movie."""


@dataclass(frozen=True)
class JobEnded:
    """The tables are written, and only notes follow. `stopped_by` names what cut the job short."""

    stopped_by: str = ""


Event = (
    JobStarted
    | ListChanged
    | MovieFinished
    | MoviesRevised
    | MovieFailed
    | JobWarning
    | Note
    | Tick
    | JobEnded
)


class Listener(Protocol):
    def notify(self, event: Event) -> None:
        """Take one event, on the leader's thread, which also hands out the work: return at once."""
