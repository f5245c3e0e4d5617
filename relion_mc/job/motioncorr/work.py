"""Motion correction as a kind of work."""

import functools
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path

from relion_mc.engine.task import MovieTask
from relion_mc.errors import InputError
from relion_mc.formats.movies.readers import open_movie
from relion_mc.formats.summary import MovieSummary
from relion_mc.job.inputs.listing import Listing
from relion_mc.job.inputs.optics import ASSUMED_OPTICS
from relion_mc.job.motioncorr import cautions, ctf, tables
from relion_mc.job.motioncorr.dose import dose_remarks, mixed_doses_warning
from relion_mc.job.motioncorr.facts import describe_job
from relion_mc.job.motioncorr.patterns import Patterns
from relion_mc.job.motioncorr.processor import MovieProcessor, open_calibration, open_entry
from relion_mc.job.motioncorr.provenance import JobProvenance
from relion_mc.job.motioncorr.summaries import read_result
from relion_mc.job.outcome import Entry
from relion_mc.job.outputs import naming
from relion_mc.job.outputs.results import JobResults
from relion_mc.job.outputs.table_files import JobTable
from relion_mc.job.outputs.tables import write_output_nodes
from relion_mc.job.settings import JobSettings
from relion_mc.job.work import MOVIES_TO_TRY, Ask, Obstacle, Work
from relion_mc.report.events import Event, JobStarted, JobWarning, Note
from relion_mc.timing.timers import Timers


class MotionCorrection(Work):
    """Implements `Work`, which documents the methods."""

    _processor: MovieProcessor
    _timers: Timers

    def __init__(self, job: JobSettings, import_warnings: Sequence[str] = ()) -> None:
        super().__init__(job, import_warnings)
        self._unfitted: list[tuple[Entry, MovieSummary]] = []

    @functools.cached_property
    def _provenance(self) -> JobProvenance:
        return JobProvenance(self.job)

    @functools.cached_property
    def _patterns(self) -> Patterns:
        return Patterns(self.job, self._provenance.labels)

    def other_inputs(self) -> list[str]:
        return [path for path in (self.job.gain_path, self.job.defect_path, self.job.dark_path) if path]

    def suffixes(self) -> list[str]:
        return [*naming.movie_suffixes(self.job.correction), *(ctf.SUFFIXES if self.job.ctf else ())]

    def job_files(self, listing: Listing) -> Iterator[tuple[str, str]]:
        places, gain_copy = naming.Places(), self.job.output_dir + "gain.mrc"
        inputs = {place for path in self.other_inputs() for place in places.of_input(path)}
        if self.job.gain_path and places.of_name(gain_copy) not in inputs:
            yield gain_copy, "the gain"
        yield from tables.table_files(self.job, listing)

    def frame_count(self, entry: Entry) -> int:
        return open_entry(self.job, entry).shape[0]

    def read_result(self, root: str) -> MovieSummary | None:
        summary = read_result(root, self.job.early_motion_cutoff_e_per_a2)
        return summary and ctf.with_stored_fit(summary)

    def is_same_movie(self, summary: MovieSummary) -> bool:
        try:
            movie = open_movie(summary.movie)
        except InputError:
            return True
        return movie.is_eer or bool(self.job.integration_path) or movie.shape[0] == summary.frames

    def obstacle(self, entry: Entry, summary: MovieSummary) -> Obstacle | None:
        written, wanted = dict(summary.provenance.images), naming.image_suffixes(self.job.correction)
        if missing := [suffix for suffix in wanted if suffix not in written]:
            return Obstacle(f"they have no {missing[0]} file", falsifies_table=True)
        return self._provenance.obstacle(entry, summary)

    def keep(self, entry: Entry, summary: MovieSummary, listing: Listing) -> MovieSummary:
        summary = ctf.under_optics(entry.describe(summary), listing.optics, entry.optics_group)
        is_redone = not self.job.only_unfinished and Path(entry.movie).exists()
        if not is_redone and ctf.lacks_fit(self.job, entry, summary):
            self._unfitted.append((entry, summary))
        return summary

    def has_work_on_kept(self) -> bool:
        return bool(self._unfitted)

    def compare_settings(self, kept: Iterable[tuple[Entry, MovieSummary]]) -> str:
        return self._provenance.compare_settings(kept)

    def open(self, timers: Timers) -> MovieProcessor:
        with timers.movie("").stage("read gain"):
            calibration = open_calibration(self.job)
        self._processor = MovieProcessor(self.job, calibration, self._provenance.labels, timers)
        self._timers = timers
        return self._processor

    def preflight(self, listing: Listing, entries: list[Entry]) -> Generator[Event, None, MovieTask | None]:
        """An automatic gain orientation is settled here too."""
        calibration, errors = self._processor.calibration, []
        for entry in self._samples(entries):
            try:
                is_automatic = self.job.gain_rot == "auto"
                choice = calibration.check_orientation(open_entry(self.job, entry)) if is_automatic else ""
                task = self._processor.open_task(entry)
            except InputError as error:
                errors.append(error)
                continue
            calibrated = calibration.for_movie(task.movie)
            yield JobStarted(
                (*describe_job(self.job, listing, task, calibrated.description), *ctf.facts(task.ctf_plan))
            )
            yield from (JobWarning(text, of_input=True) for text in calibrated.warnings)
            yield from (Note(text) for text in (choice, listing.assumes_optics and ASSUMED_OPTICS) if text)
            for text in (*cautions.unusual_optics(listing.optics), *cautions.unusual_dose(task)):
                yield JobWarning(text, of_input=True)
            yield from dose_remarks(self.job, entry, task)
            for topic, text in cautions.movie_cautions(task).items():
                yield JobWarning(text, topic=topic)
            return task
        if errors:
            raise errors[0]
        return None

    def before_work(
        self, listing: Listing, pending: list[Entry], ask: Ask
    ) -> Generator[Event, None, list[Entry]]:
        """Fit the CTF of finished movies that lack it, and learn the detector's pattern."""
        unfitted, self._unfitted = self._unfitted, []
        yield from ctf.fit_finished(self.job, unfitted, pending, ask)
        for path in self._provenance.replaced_files():
            yield JobWarning(
                f"{path} was replaced after the job had read it, and polishing would get the new one. "
                "Put the old one back, or start the job again with --only_do_unfinished to redo its movies"
            )
        return (yield from self._patterns.assign(listing, pending, ask))

    def review(self, entries: list[Entry]) -> Iterator[Event]:
        """Check the gain's orientation."""
        if not self.job.gain_path or self.job.gain_rot == "auto":
            return
        calibration = self._processor.calibration
        for entry in self._samples(entries):
            try:
                calibration.for_movie(movie := open_entry(self.job, entry))
                with self._timers.movie("").stage("check gain"):
                    warning = calibration.check_orientation(movie)
            except InputError:
                continue
            if warning:
                yield JobWarning(warning, of_input=True)
            return

    def tables(self, is_tomography: bool) -> list[JobTable]:
        return tables.job_tables(self.job, is_tomography)

    def revise(self, results: JobResults) -> Iterator[Event]:
        lost = Counter(filter(None, map(self._provenance.lost_file, results.in_order())))
        for path, count in lost.items():
            yield JobWarning(
                f"the records of {count} movies name {path}, which is gone. RELION's polishing needs it "
                "under that name"
            )
        yield from ctf.revise(self.job, results)

    def conclude(self, results: JobResults, timers: Timers) -> Iterator[Event]:
        assert results.listing
        if self.job.declare_outputs:
            write_output_nodes(self.job.output_dir, tables.output_nodes(self.job, results.listing))
        yield from mixed_doses_warning(results.finished.values())

    def _samples(self, entries: list[Entry]) -> Iterator[Entry]:
        """The first few movies that open at either end of the list, which are the same for every run."""
        yield from self.first_readable(entries)
        yield from self.first_readable(reversed(entries[MOVIES_TO_TRY:]))
