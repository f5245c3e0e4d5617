"""CTF estimation as a kind of work."""

import json
from collections.abc import Container, Generator, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from relion_mc.engine.task import MovieTask
from relion_mc.errors import InputError
from relion_mc.formats.summary import MovieSummary
from relion_mc.job.ctf import files
from relion_mc.job.ctf.fitting import describe_plan
from relion_mc.job.ctf.record import IMAGE_SUFFIX, RECORD_SUFFIX, FitRecord, format_plan
from relion_mc.job.ctf.series import fit_series
from relion_mc.job.ctffind import inputs, processor, tables
from relion_mc.job.ctffind.flags import Sources
from relion_mc.job.inputs.listing import Listing
from relion_mc.job.outcome import Entry
from relion_mc.job.outputs import naming
from relion_mc.job.outputs.results import JobResults
from relion_mc.job.outputs.table_files import JobTable
from relion_mc.job.settings import JobSettings
from relion_mc.job.work import Obstacle, Work
from relion_mc.report.events import Event, JobStarted
from relion_mc.timing.timers import Timers

# The tables state these parts of a plan for all the rows of an optics group.
IN_TABLES = ("microscope", "pixel_size_angstrom")


class CtfEstimation(Work):
    """Implements `Work`, which documents the methods."""

    doing, done, noun = "Fitting", "fitted", "micrograph"
    record_suffix = RECORD_SUFFIX
    _processor: processor.ImageProcessor

    def __init__(self, job: JobSettings, sources: Sources) -> None:
        if any(
            Path(job.output_dir, name).exists() for name in (naming.JOINT_TABLE, naming.TILT_SERIES_TABLE)
        ):
            raise InputError(
                f"--o: {job.output_dir} holds a motion correction job. Choose another folder, or continue "
                "that job with `relion_mc motioncorr --ctf --only_do_unfinished`"
            )
        super().__init__(job)
        self._sources = sources
        self._images_by_root: dict[str, str] = {}

    def read_table(self) -> Listing:
        return inputs.read_table(self.job, self._sources)

    def matching_files(self, known: Container[str] = ()) -> list[str]:
        """Wildcards that reach into the job's own folder would match its links to the micrographs."""
        folder = Path(self.job.output_dir).resolve()
        names = super().matching_files(known)
        return [
            n
            for n in names
            if n in known or not (Path(n).is_symlink() and Path(n).parent.resolve().is_relative_to(folder))
        ]

    def list_files(self, files: list[str]) -> Listing:
        return inputs.list_files(self.job, self._sources, files)

    def root(self, movie: str) -> str:
        root = processor.output_root(self.job.output_dir, movie)
        self._images_by_root[root] = movie
        return root

    def suffixes(self) -> list[str]:
        texts = [files.PROFILES_SUFFIX, files.RESULT_SUFFIX, files.LOG_SUFFIX]
        return [RECORD_SUFFIX, IMAGE_SUFFIX, processor.LINK_SUFFIX, *texts]

    def job_files(self, listing: Listing) -> Iterator[tuple[str, str]]:
        return tables.table_files(self.job, listing)

    def read_result(self, root: str) -> MovieSummary | None:
        image = self._images_by_root.get(root, "")
        return processor.read_result(root) or (processor.read_ctffind_result(root, image) if image else None)

    def _changes(self, entry: Entry, summary: MovieSummary) -> list[str]:
        """The parts of the plan that differ from those of an earlier fit of ours."""
        now = format_plan(processor.plan_for(entry, self.job, self._sources))
        if summary.provenance.flags in ("", "{}", now):
            return []
        then = json.loads(summary.provenance.flags)
        return [name for name, value in json.loads(now).items() if then.get(name) != value]

    def obstacle(self, entry: Entry, summary: MovieSummary) -> Obstacle | None:
        if set(self._changes(entry, summary)) & set(IN_TABLES):
            return Obstacle("the microscope's settings or the pixel size have changed", falsifies_table=True)
        return None

    def compare_settings(self, kept: Iterable[tuple[Entry, MovieSummary]]) -> str:
        count = sum(bool(self._changes(entry, summary)) for entry, summary in kept)
        if not count:
            return ""
        return (
            f"{count} finished micrographs were fitted with another search, and are kept as they are. "
            "To redo them, leave out --only_do_unfinished."
        )

    def open(self, timers: Timers) -> processor.ImageProcessor:
        self._processor = processor.ImageProcessor(self.job, self._sources, timers)
        return self._processor

    def preflight(self, listing: Listing, entries: list[Entry]) -> Generator[Event, None, MovieTask | None]:
        errors = []
        for entry in self.first_readable(entries):
            try:
                task = self._processor.prepare(entry)
            except InputError as error:
                errors.append(error)
                continue
            _, rows, columns = task.movie.shape
            kind = "given spectra" if self._sources.given_spectra else "micrographs"
            yield JobStarted(
                (
                    ("Input", self.job.inputs[0] + (" ..." if len(self.job.inputs) > 1 else "")),
                    ("Images", f"{kind} of {columns} x {rows}"),
                    ("Pixel size", f"{task.settings.pixel_size_angstrom:g} A"),
                    ("Voltage", f"{entry.voltage_kv:g} kV"),
                    ("CTF", describe_plan(task.plan)),
                )
            )
            return task
        if errors:
            raise errors[0]
        return None

    def tables(self, is_tomography: bool) -> list[JobTable]:
        return tables.job_tables(self.job, self._sources, is_tomography)

    def revise(self, results: JobResults) -> Iterator[Event]:
        return fit_series(results, self.job, _with_fit, with_texts=True)


def _with_fit(summary: MovieSummary, record: FitRecord) -> MovieSummary:
    new = processor.summarize(summary.root, record)
    provenance = replace(summary.provenance, record_stamp=new.provenance.record_stamp)
    return replace(summary, ctf=new.ctf, flagged=new.flagged, reason=new.reason, provenance=provenance)
