"""The base class of every kind of job."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from relion_mc.report.collection import Collection
from relion_mc.report.console import Console
from relion_mc.report.events import Event, JobWarning, Listener
from relion_mc.report.kinds import ReportKind
from relion_mc.report.settings import PAGE, PDF, ReportSettings
from relion_mc.runner.control.launcher import detect_launch
from relion_mc.runner.options import JobSummary, RunOptions
from relion_mc.runner.store.notes import NOTES_NAME
from relion_mc.runner.store.results import JobResults
from relion_mc.runner.store.table_files import FailureTable, JobTable, summary_table

if TYPE_CHECKING:
    from relion_mc.runner.context import Context

# Takes the paths of input files that a watch has found, and that are not listed yet.
Announce = Callable[[Iterable[str]], None]


class Job(ABC):
    """A kind of job: the passes over its input files, and the tables and reports that list the results.

    Subclass it, write `run`, and pass an instance to `run_job`. Only MPI rank 0 calls its methods.

    Attributes:
        options: How to run it.
        folder: Its output folder, ending in a slash, which the runner makes and locks. A job that leaves it
            empty has no tables or reports, and writes its files where it likes.
        doing: The verb in the line "Working on 24 files".
        done: The verb in the line "24 files done".
        noun: What those lines call an item.
        shares_folder: Runs on unrelated input files may use one folder, and replace each other's tables.
    """

    doing, done, noun = "Working on", "done", "file"
    shares_folder = False

    def __init__(self, options: RunOptions, folder: str = "") -> None:
        self.options, self.folder = options, folder

    @abstractmethod
    def run(self, context: Context) -> None:
        """List the input files and submit the work through `context`. The job ends once that work is done."""

    def tables(self, listing: Any) -> list[JobTable]:
        """Declare the STAR files that the runner keeps up to date as input files finish.

        The first is the main one, which later jobs read. `listing` is the job's input, as its `Source` gave
        it.
        """
        return [summary_table(self.folder + "results.star"), FailureTable(self.failure_table)]

    @property
    def failure_table(self) -> str:
        """The path of the STAR file that lists the failed input files with their causes."""
        return f"{self.folder}failed_{self.noun}s.star"

    @property
    def destination(self) -> str:
        """The place that the line "Working on 24 files into ..." names; by default the job's folder."""
        return self.folder

    def files(self, listing: Any) -> Iterable[tuple[str, str]]:
        """Yield the job's own output files, such as tables and the PDF, each as (path, name for messages).

        Before any work, the runner checks that none is an input, or a result of one. `listing` is the job's
        input.
        """
        if self.folder:
            yield from ((self.folder + name, "the job itself") for name in (PAGE, PDF, NOTES_NAME))
            for table in self.tables(listing):
                yield from table.files(listing)

    def report(self) -> ReportSettings | None:
        """What the job's page and PDF show; None for a job that has neither.

        By default they plot and list every figure in the summaries' `measures`. A `ReportKind` gives those
        labels and units, and adds pictures.
        """
        kind = ReportKind(noun=self.noun)
        return ReportSettings(self.folder, is_watch=self.options.watch, kind=kind) if self.folder else None

    def terminal(self) -> list[Listener]:
        """The listeners that print the job's progress. A quiet run does without them."""
        kind = report.kind if (report := self.report()) else ReportKind(noun=self.noun)
        return [Console(Collection(kind, self.options.watch), bool(detect_launch().launcher), self.noun)]

    def listeners(self) -> list[Listener]:
        """Objects whose `notify` gets every event of the job, also when nothing is printed. Default: none."""
        return []

    def refresh_input(self, announce: Announce) -> bool:
        """Rewrite the job's input table, and return True, if the job makes that itself.

        --watch calls it before each poll. Pass the new files to `announce` as soon as they are found, so
        that the time it takes to list them counts towards their settling.
        """
        return False

    def review(self, results: JobResults) -> Iterable[JobWarning]:
        """Return the warnings that need all results together, such as that one movie is unlike the rest.

        The runner calls it at the end, and often under --watch. A warning that is no longer returned leaves
        the page.
        """
        return ()

    def finish(self, results: JobResults) -> Iterable[Event]:
        """Do any last work that needs all the results, and yield notes and warnings about it.

        The runner calls it after the workers have stopped and before the last tables are written, unless a
        signal or an error ended the job early.
        """
        return ()

    def end(self, outcome: JobSummary | BaseException) -> None:  # noqa: B027 (most jobs have nothing to add)
        """Act on the job's summary, or the error that ended it, once its tables and reports are written."""
