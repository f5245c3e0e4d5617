"""What the job runner needs to know of a kind of work. MPI, resuming, watching and markers are its own."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Generator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from relion_mc.engine.task import MovieTask
from relion_mc.errors import InputError
from relion_mc.formats.movies.readers import open_movie
from relion_mc.formats.summary import MovieSummary
from relion_mc.job.inputs import movie_list
from relion_mc.job.inputs.listing import Listing
from relion_mc.job.outcome import Answer, Entry, Failed, Item, Query, Staged
from relion_mc.job.outputs import naming
from relion_mc.job.outputs.results import JobResults
from relion_mc.job.outputs.table_files import JobTable
from relion_mc.job.settings import JobSettings
from relion_mc.report.events import Event
from relion_mc.timing.timers import Timers

# The settings are blamed, and not the movies, if they fit none of this many readable ones at either
# end of the list.
MOVIES_TO_TRY = 5

# Has the queries answered by all lanes of all ranks, and gives the outcomes in the queries' order.
Ask = Callable[[Sequence[Query]], Iterator[Answer | Failed]]


class Processor(Protocol):
    """The two ends of one item's way through a lane. Any number of threads may call them."""

    def prepare(self, item: Item) -> MovieTask:
        """Open the item's file. InputError fails this item alone."""

    def finish(self, item: Item, task: MovieTask, result: Any) -> Staged:
        """Write what the task's `compute` returned."""

    def recipe(self) -> Callable[[Timers], "Processor"]:
        """A picklable function that makes an equal processor in another process."""


class Obstacle(NamedTuple):
    """Why a movie's earlier results are to be redone.

    Attributes:
        reason: Such as "--bin_factor was 1, is 2".
        falsifies_table: This job's tables would be untrue of those results, so they cannot be kept even
            if the movie is gone.
    """

    reason: str
    falsifies_table: bool


class Work(ABC):
    """A kind of work, as rank 0 sees it. The planning thread calls all but the last three.

    Attributes:
        job: Its settings.
        import_warnings: What the import of its input has printed, for the reports. A watch adds to them.
        doing: The verb in "Correcting 24 movies".
        done: The verb in "24 movies corrected".
        noun: What it calls an input file.
        record_suffix: The ending of the file that marks a movie finished.
        finishes_movies: Each movie gets results of its own, so a job in which all fail has failed.
    """

    doing, done, noun = "Correcting", "corrected", "movie"
    record_suffix = naming.RECORD_SUFFIX
    finishes_movies = True

    def __init__(self, job: JobSettings, import_warnings: Sequence[str] = ()) -> None:
        self.job, self.import_warnings = job, import_warnings

    def read_table(self) -> Listing:
        """The input, if it is a STAR file."""
        return movie_list.read_table(self.job)

    def matching_files(self, known: Container[str] = ()) -> list[str]:
        """What the input's wildcards match. Names in `known` need no second look."""
        return movie_list.matching_files(self.job.inputs, self.other_inputs(), known)

    def list_files(self, files: list[str]) -> Listing:
        """The input, if it consists of these files."""
        return movie_list.list_files(self.job, files)

    def frame_count(self, entry: Entry) -> int:
        """Raises InputError for a file that is not whole."""
        return open_movie(entry.movie, self.job.eer_grouping, self.job.eer_upsampling).shape[0]

    def first_readable(self, entries: Iterable[Entry]) -> list[Entry]:
        """The first few whose files open."""

        def is_readable(entry: Entry) -> bool:
            try:
                return self.frame_count(entry) > 0
            except InputError:
                return False

        return list(itertools.islice(filter(is_readable, entries), MOVIES_TO_TRY))

    def other_inputs(self) -> list[str]:
        """Files that are read besides the movies and their lists, such as the gain."""
        return []

    def root(self, movie: str) -> str:
        """The start of the names of a movie's own files."""
        return naming.output_root(self.job.output_dir, movie)

    def suffixes(self) -> list[str]:
        """The endings of a movie's own files."""
        return []

    def job_files(self, listing: Listing) -> Iterable[tuple[str, str]]:
        """Each file that covers the job or a tilt series, with its owner for messages."""
        return ()

    def read_result(self, root: str) -> MovieSummary | None:
        """What the files with this root say, if they mark a movie finished."""
        return None

    def is_same_movie(self, summary: MovieSummary) -> bool:
        """Whether results that hold no identity of their movie may have been made from the present file."""
        return True

    def obstacle(self, entry: Entry, summary: MovieSummary) -> Obstacle | None:
        """Why a finished movie cannot stay as it is."""
        return None

    def keep(self, entry: Entry, summary: MovieSummary, listing: Listing) -> MovieSummary:
        """Take note of a finished movie that stays listed. Returns what is still true of it."""
        return entry.describe(summary)

    def has_work_on_kept(self) -> bool:
        """Whether `before_work` has something to do for finished movies, even if none is pending."""
        return False

    def compare_settings(self, kept: Iterable[tuple[Entry, MovieSummary]]) -> str:
        """A warning if kept results were made with other settings; else empty."""
        return ""

    @abstractmethod
    def open(self, timers: Timers) -> Processor:
        """Read what all movies need. It is called once, before `preflight`."""

    def preflight(self, listing: Listing, entries: list[Entry]) -> Generator[Event, None, MovieTask | None]:
        """Raise InputError if the settings fit none of the first entries, else say what was understood.

        Returns a typical task, by whose size the number of lanes is chosen.
        """
        yield from ()
        return None

    def before_work(
        self, listing: Listing, pending: list[Entry], ask: Ask
    ) -> Generator[Event, None, list[Entry]]:
        """The entries as they are to be handed out. A watch calls it for each batch that has come."""
        yield from ()
        return pending

    def review(self, entries: list[Entry]) -> Iterator[Event]:
        """Slower checks, made once while the first movies are in work."""
        yield from ()

    @abstractmethod
    def tables(self, is_tomography: bool) -> list[JobTable]:
        """The tables that list the finished movies, the one that later jobs need most first."""

    def revise(self, results: JobResults) -> Iterator[Event]:
        """Improve results with what all of them together show, before the last tables are written."""
        yield from ()

    def conclude(self, results: JobResults, timers: Timers) -> Iterator[Event]:
        """Write what a job that was not cut short leaves besides its tables."""
        yield from ()
