"""Keeps a job's tables and stored warnings current, on a thread that the work never waits for."""

import contextlib
import os
import shutil
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from relion_mc.job.control.durable import sync
from relion_mc.job.inputs.listing import Listing
from relion_mc.job.outcome import Entry
from relion_mc.job.outputs.notes import write_notes
from relion_mc.job.outputs.results import JobResults
from relion_mc.job.outputs.table_files import JobTable, TableState
from relion_mc.job.outputs.tables import write_failures
from relion_mc.job.settings import JobSettings
from relion_mc.report.events import Event, JobStarted, JobWarning, ListChanged, MovieFailed, MovieFinished

# Disk space that is set aside for the tables, so that they can be written when the disk is full.
RESERVE_NAME = ".relion_mc.reserve"
RESERVE_BYTES_PER_FILE = 16_384
RESERVE_BYTES_PER_ROW = 300
NAMES_PER_ROW = 12
ROWS_IN_WORK = 32
MOST_OF_FREE_SPACE = 0.25
# A longer table gains its rows at the end, as they come, and is put in input order when the job ends.
ROWS_KEPT_IN_ORDER = 200
# Writing the tables takes no more than this part of the time.
DUTY = 0.1
WATCH_INTERVAL_S = 0.25
INTERVAL_S = 5.0


class TableWriter:
    """A listener. It gathers events, and its thread adds them to results of its own before each write."""

    def __init__(self, job: JobSettings, make_tables: Callable[[bool], list[JobTable]]) -> None:
        self._job, self._make_tables = job, make_tables
        self._tables = make_tables(False)
        self._results = JobResults()
        self._entries: dict[str, Entry] = {}
        self._listing: Listing | None = None
        self._events: list[Event] = []
        self._is_due = self._has_written = self._has_appended = self._has_failures = False
        self._thread = None if job.inline else ThreadPoolExecutor(1, "tables")
        self._writing: Future[None] | None = None
        self._interval_s = WATCH_INTERVAL_S if job.watch else INTERVAL_S
        self._next_write_s = time.monotonic() + (0 if job.watch else INTERVAL_S)
        self._reserve = Path(job.output_dir, RESERVE_NAME)

    @property
    def main_table(self) -> str:
        return self._tables[0].path if self._tables else ""

    def set_listing(self, listing: Listing) -> None:
        if self._listing is None:
            self._tables = self._make_tables(listing.series is not None)
            self._set_space_aside(listing, 0)
        self._listing, self._is_due = listing, True

    def notify(self, event: Event) -> None:
        if isinstance(event, JobStarted | JobWarning | ListChanged | MovieFinished | MovieFailed):
            self._events.append(event)
            self._is_due = True

    def refresh(self) -> None:
        """Begin to bring the tables up to date, unless that was done a moment ago. Raises earlier faults."""
        if self._writing is not None and self._writing.done():
            self._wait()
        if self._writing is None and self._is_due and time.monotonic() >= self._next_write_s:
            self._begin()

    def write_now(self) -> None:
        self._wait()
        self._begin()
        self._wait()

    def withdraw_rows(self) -> None:
        """Write any tables that exist now, before the files of movies that they list are replaced."""
        self._wait()
        if any(Path(table.path).exists() for table in self._tables):
            self.write_now()

    def settle(self) -> None:
        """Write the tables of a job that is ending, in input order, in the space that was set aside."""
        with contextlib.suppress(OSError):  # A fault that lasts is met again below.
            self._wait()
        self._reserve.unlink(missing_ok=True)
        for table in self._tables:
            table.close()
        if self._listing is not None and (self._is_due or self._has_appended or not self._has_written):
            self._is_due, events, self._events = False, self._events, []
            self._write(self._listing, events, is_last=True)
        if self._thread is not None:
            self._thread.shutdown()
            self._thread = None

    def _wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing is not None:
            writing.result()

    def _begin(self) -> None:
        if self._listing is None:
            return
        self._is_due, events, self._events = False, self._events, []
        if self._thread is None:
            self._write(self._listing, events)
        else:
            self._writing = self._thread.submit(self._write, self._listing, events)

    def _write(self, listing: Listing, events: list[Event], is_last: bool = False) -> None:
        start_s, results = time.monotonic(), self._results
        added = self._apply(listing, events)
        is_long = len(results.finished) > ROWS_KEPT_IN_ORDER
        may_append = added is not None and self._has_written and not is_last and is_long
        rows = [(self._entries[m], results.finished[m]) for m in added or () if m in self._entries]
        warnings = sorted(warning.text for warning in results.warnings if warning.of_input)
        state = TableState(listing, results.finished, rows if may_append else None, warnings)
        self._has_written, self._has_appended = False, may_append
        for table in self._tables:
            table.write(state)
        if self._has_failures or not may_append:
            write_failures(self._job, listing, results.failed)
        if is_last or any(isinstance(event, JobStarted | JobWarning) for event in events):
            write_notes(self._job.output_dir, results.facts, results.warnings)
        sync(self._job.output_dir)
        self._has_written, self._has_failures = True, False
        if not is_last:
            self._set_space_aside(listing, len(results.finished))
        self._next_write_s = start_s + max(self._interval_s, (time.monotonic() - start_s) / DUTY)

    def _apply(self, listing: Listing, events: list[Event]) -> list[str] | None:
        """Take the changes in. Returns the movies that are newly finished, if no row changes or goes."""
        results, added, only_adds = self._results, [], True
        if listing is not results.listing:
            before, self._entries = self._entries, {entry.movie: entry for entry in listing.entries}
            is_listed_again = not results.finished.keys().isdisjoint(self._entries.keys() - before.keys())
            only_adds = before.items() <= self._entries.items() and not is_listed_again
            self._has_failures |= results.listing is None or listing.missing != results.listing.missing
            results.listing = listing
        for event in events:
            match event:
                case MovieFinished(summary):
                    gone, new = [summary.movie], [summary.movie]
                case MovieFailed(movie):
                    gone, new, self._has_failures = [movie], [], True
                case ListChanged():
                    new = [summary.movie for summary in event.kept]
                    gone = [*event.dropped, *new]
                    only_adds &= set(new).isdisjoint(event.dropped)
                case _:
                    gone, new = [], []
            only_adds &= not any(movie in results.finished for movie in gone)
            self._has_failures |= any(movie in results.failed for movie in gone)
            added += new
            results.notify(event)
        return added if only_adds else None

    def _set_space_aside(self, listing: Listing, finished: int) -> None:
        name_bytes = len(self._job.output_dir) + max((len(e.movie) for e in listing.entries[:100]), default=0)
        rows = min(finished + ROWS_IN_WORK, len(listing.entries))
        size = rows * (NAMES_PER_ROW * name_bytes + RESERVE_BYTES_PER_ROW)
        size += RESERVE_BYTES_PER_FILE * (4 + 2 * min(len(listing.series or ()), rows))
        with contextlib.suppress(OSError), self._reserve.open("ab") as file:
            most = int(MOST_OF_FREE_SPACE * (shutil.disk_usage(self._reserve).free + file.tell()))
            # Random bytes, as a file system that compresses would store zeros in no space.
            file.write(os.urandom(max(min(size, most) - file.tell(), 0)))
