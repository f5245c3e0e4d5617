"""Turns what happens in a job into one stream of events, and ends it with the job's summary."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from relion_mc.device.select import Devices
from relion_mc.errors import InputError, RelionMcError
from relion_mc.job.control.lock import is_claim_gone
from relion_mc.job.intake import Update
from relion_mc.job.outcome import Failed, Finished
from relion_mc.job.outputs import naming
from relion_mc.job.outputs.index import Index
from relion_mc.job.outputs.notes import INPUT_WARNINGS, read_notes
from relion_mc.job.outputs.results import JobResults
from relion_mc.job.outputs.selected_tables import with_selection
from relion_mc.job.outputs.table_writer import TableWriter
from relion_mc.job.scheduling.messages import Ready
from relion_mc.job.settings import JobSummary
from relion_mc.job.work import Work
from relion_mc.report.events import (
    Event,
    JobEnded,
    JobStarted,
    JobWarning,
    ListChanged,
    Listener,
    MovieFailed,
    MovieFinished,
    MoviesRevised,
    Note,
    Tick,
)
from relion_mc.report.measures import flag_reason
from relion_mc.report.reports import Reports
from relion_mc.report.selection.limits import AUTO
from relion_mc.report.settings import PAGE, ReportSettings
from relion_mc.timing.summary import write_reports
from relion_mc.timing.timers import Timers, Timings
from relion_mc.version import __version__

TICK_S = 1.0
MAX_LISTED_MOVIES = 50


class Account:
    """Emits every event to the job's results, index and tables, and then to the other listeners.

    Attributes:
        index: The output folder's.
    """

    def __init__(self, work: Work, timers: Timers, listeners: Sequence[Listener]) -> None:
        job = work.job
        self._work, self._job, self._timers = work, job, timers
        cutoff = job.early_motion_cutoff_e_per_a2
        self.index = Index(job.output_dir, cutoff, work.record_suffix, work.read_result, work.is_same_movie)
        self._results, self._tables = (
            JobResults(),
            TableWriter(job, lambda is_tomography: with_selection(job, work.tables(is_tomography))),
        )
        self._listeners: list[Listener] = [self._results, self.index, self._tables, *listeners]
        selection = job.selection or AUTO
        settings = ReportSettings(job.output_dir, ".", job.watch, job.movie_pages, selection)
        self._reports = Reports(settings, job.inline)
        if self._tables.main_table:
            self._listeners.append(self._reports)
        self._start_s = self._tick_s = time.perf_counter()
        self._devices: list[str] = []
        self._topics: set[str] = set()
        self._answered = self._to_do = 0
        self._earlier_notes = read_notes(job.output_dir, INPUT_WARNINGS)

    def emit(self, event: Event) -> None:
        if isinstance(event, JobStarted):
            event = JobStarted((*event.facts, ("Device", "; ".join(self._devices))))
        elif isinstance(event, MoviesRevised):
            for summary in event.summaries:
                self.index.notify(MovieFinished(summary))
            listed = len(self._results.listing.entries) if self._results.listing else 0
            event = ListChanged(listed, self._to_do, kept=event.summaries)
        elif isinstance(event, JobWarning):
            if (topic := event.topic or event.text) in self._topics:
                return
            self._topics.add(topic)
        for listener in self._listeners:
            listener.notify(event)

    def announce(self, devices: Devices, ranks: int) -> None:
        among = f" (rank 0 of {ranks})" if ranks > 1 else ""
        self.emit(Note(f"relion_mc {__version__} on {devices.description}{among}"))
        self._devices.append(devices.description)
        if devices.notice:
            self.emit(JobWarning(devices.notice))

    def greet(self, lane: Ready) -> None:
        if lane.devices not in self._devices:
            self._devices.append(lane.devices)
            self.emit(Note(f"Also on {lane.devices} ({lane.host})"))
        if lane.notice:
            self.emit(JobWarning(f"{lane.host}: {lane.notice}", topic=lane.notice))

    def update(self, update: Update) -> None:
        """Take in the input's changes. The tables lose the rows of pending movies before any is redone."""
        listing, results = update.listing, self._results
        is_first, results.listing = results.listing is None, listing
        self._tables.set_listing(listing)
        self.emit(ListChanged(len(listing.entries), self._to_do, kept=tuple(update.finished)))
        dropped = [
            e.movie for e in update.pending if e.movie in results.finished or e.movie in results.failed
        ]
        if dropped:
            self.emit(ListChanged(len(listing.entries), self._to_do, dropped=tuple(dropped)))
        if is_first:
            self.emit(Note(self._opening_line(update)))
            if self._job.watch and self._tables.main_table:
                self.emit(Note(f"To follow it, open {Path(self._job.output_dir, PAGE).absolute()}"))
        for note in update.notes:
            self.emit(Note(note))
        for warning in self._work.import_warnings:
            self.emit(JobWarning(warning, is_printed=True))
        for warning in (*update.warnings, *listing.warnings):
            self.emit(JobWarning(warning))
        for name, cause in listing.missing:
            self.emit(JobWarning(f"skipped {name}: {cause}"))
        for failed in update.failed:
            self.enter(failed, self._to_do - self._answered)
        if dropped or (is_first and (update.pending or self._job.watch)):
            self._tables.withdraw_rows()

    def expect(self, outstanding: int) -> None:
        """So many movies are still to be done."""
        if self._results.listing and self._to_do != self._answered + outstanding:
            self._to_do = self._answered + outstanding
            self.emit(ListChanged(len(self._results.listing.entries), self._to_do))

    def enter(self, outcome: Finished | Failed, outstanding: int) -> None:
        self._answered += 1
        self.expect(outstanding)
        if isinstance(outcome, Failed):
            self.emit(MovieFailed(*outcome))
            return
        self.check_folder()
        self.emit(MovieFinished(outcome.summary, outcome.warnings))
        for topic, text in outcome.cautions:
            self.emit(JobWarning(text, topic=topic))

    def pass_time(self) -> None:
        self._tables.refresh()
        if (now_s := time.perf_counter()) - self._tick_s >= TICK_S:
            self._tick_s = now_s
            self.emit(Tick())

    def hurry_tables(self) -> None:
        self._tables.write_now()

    def revise(self, is_stopped: Callable[[], bool]) -> None:
        """Let the work improve its results, now that it has them all."""
        for event in self._work.revise(self._results):
            self.emit(event)
            self.pass_time()
            if is_stopped():
                return

    def settle(self, stopped_by: str) -> None:
        """Write the last tables and the reports, with the earlier results whose redo never began."""
        try:
            listing = self._results.listing
            if listing and (untouched := self._results.untouched(self._work.record_suffix)):
                self.emit(ListChanged(len(listing.entries), self._to_do, kept=tuple(untouched)))
            self._repeat_earlier_notes()
            if odd := self._results.odd_frame_counts():
                self.emit(JobWarning(_listed("these movies have an unusual number of frames", odd)))
            if copies := self._results.copies():
                heading = (
                    f"these {self._work.noun}s are copies of others, so their particles would count twice"
                )
                self.emit(JobWarning(_listed(heading, copies)))
            self._tables.settle()
        finally:
            self.emit(JobEnded(stopped_by))
            with self._timers.movie("").stage("write report"):
                for problem in self._reports.close():
                    self.emit(Note(problem, is_warning=True))

    def conclude(self, stopped_by: str, by_abort_file: bool, other_ranks: list[Timings]) -> JobSummary:
        """Raises InputError if failed movies fail the job."""
        job, listing = self._job, self._results.listing
        summary = self._results.summary(self._tables.main_table, stopped_by)
        if job.watch and not (listing and listing.entries):
            text = f"no {self._work.noun} came in {' '.join(job.inputs)}; the working folder is {Path.cwd()}"
            self.emit(Note(text, is_warning=True))
        if listing is not None:
            self._list_doubts(summary)
        if stopped_by:
            first = " once that file is removed," if by_abort_file else ""
            text = f"stopped by {stopped_by};{first} --only_do_unfinished continues the job"
            self.emit(Note(text, is_warning=True))
        elif listing is not None:
            for event in self._work.conclude(self._results, self._timers):
                self.emit(event)
        wall_s = time.perf_counter() - self._start_s
        if job.timing:
            self.emit(Note(write_reports([self._timers.export(), *other_ranks], job.output_dir, wall_s)))
        self.emit(
            Note(f"{'Stopped' if stopped_by else 'Done'} in {wall_s:.1f} s: {self._count_line(summary)}")
        )
        has_none = self._work.finishes_movies and not summary.finished
        if summary.failed and not stopped_by and (job.strict or has_none):
            strict = f"--strict is set, and {len(summary.failed)} failed"
            why = strict if summary.finished else f"every {self._work.noun} failed"
            raise InputError(f"{why}; {job.output_dir}{naming.FAILED_TABLE} gives the causes")
        return summary

    def _repeat_earlier_notes(self) -> None:
        """A run that only keeps results has not looked at their movies, so what was found then stands."""
        results, (facts, warnings) = self._results, self._earlier_notes
        if not results.finished or results.summary("", "").corrected:
            return
        if facts and not results.facts:
            self._tables.notify(JobStarted(facts))
        said = {warning.text for warning in results.warnings}
        for text in warnings:
            if text not in said:
                self.emit(JobWarning(text, of_input=True))

    def _opening_line(self, update: Update) -> str:
        job, work = self._job, self._work
        if job.watch:
            return f"Watching {' '.join(job.inputs)}; results go to {job.output_dir}"
        count = len(update.pending) if job.at_most is None else min(len(update.pending), job.at_most)
        return f"{work.doing} {count} of {len(update.listing.entries)} {work.noun}s into {job.output_dir}"

    def check_folder(self) -> None:
        """Writers would make a deleted folder anew, and the tables would list files that are gone."""
        if is_claim_gone(self._job.output_dir):
            listed = len(self._results.listing.entries) if self._results.listing else 0
            self.emit(ListChanged(listed, self._to_do, dropped=tuple(self._results.finished)))
            raise RelionMcError(f"{self._job.output_dir} was removed while the job ran")

    def _list_doubts(self, summary: JobSummary) -> None:
        if summary.fell_back:
            heading = f"Fell back to a simpler model (see {naming.QUALITY_TABLE})"
            self.emit(Note(_listed(heading, summary.fell_back)))
        if summary.flagged:
            heading = f"Flagged, and left out of {naming.unflagged(summary.table)}"
            self.emit(Note(_listed(heading, summary.flagged)))
        if summary.table:
            self.emit(Note(f"Written: {summary.table}"))

    def _count_line(self, summary: JobSummary) -> str:
        """Such as `24 movies corrected, 0 failed, 1 flagged`."""
        optional = {
            "finished earlier": summary.finished - summary.corrected,
            "flagged": sum(one.flagged or bool(flag_reason(one)) for one in self._results.in_order()),
            "not yet done": summary.remaining,
        }
        nouns = self._work.noun + "s" * (summary.corrected != 1)
        counts = [f"{summary.corrected} {nouns} {self._work.done}", f"{len(summary.failed)} failed"]
        return ", ".join(counts + [f"{count} {what}" for what, count in optional.items() if count])


def _listed(heading: str, movies: Sequence[tuple[str, str]]) -> str:
    lines = [f"  {movie}: {remark}" for movie, remark in movies[:MAX_LISTED_MOVIES]]
    if len(movies) > MAX_LISTED_MOVIES:
        lines.append(f"  and {len(movies) - MAX_LISTED_MOVIES} more")
    return "\n".join([f"{heading}:", *lines])
