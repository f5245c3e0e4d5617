"""What `--ctf` adds to motion correction: a fit of each micrograph, as it is made or after the event."""

import functools
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from relion_mc.ctf.result import CtfFit
from relion_mc.ctf.tiles import Spectra
from relion_mc.device.backend import Backend
from relion_mc.device.runtime import Array
from relion_mc.engine.task import MovieTask
from relion_mc.errors import InputError
from relion_mc.formats import mrc
from relion_mc.formats.atomic import write_text
from relion_mc.formats.relion import labels
from relion_mc.formats.relion.star import Table
from relion_mc.formats.summary import MovieSummary
from relion_mc.job.ctf import files
from relion_mc.job.ctf.fitting import (
    Fitter,
    ImageTask,
    describe_plan,
    measure,
    microscope_of,
    open_image,
    write_fit,
)
from relion_mc.job.ctf.record import (
    IMAGE_SUFFIX,
    RECORD_SUFFIX,
    FitPlan,
    FitRecord,
    format_plan,
    format_record,
    read_record,
)
from relion_mc.job.ctf.series import fit_series
from relion_mc.job.ctf.tables import joint_path
from relion_mc.job.outcome import Answer, Entry, Failed, Query, Staged
from relion_mc.job.outputs import naming
from relion_mc.job.outputs.identity import file_stamp
from relion_mc.job.outputs.movie_files import stage_record, withdraw_record
from relion_mc.job.outputs.results import JobResults
from relion_mc.job.settings import JobSettings
from relion_mc.job.work import Ask
from relion_mc.motion.frames import Frames
from relion_mc.motion.result import Correction
from relion_mc.report.events import Event, JobWarning, MoviesRevised, Note
from relion_mc.timing.interface import Timer

SUFFIXES = (RECORD_SUFFIX, IMAGE_SUFFIX, files.PROFILES_SUFFIX, files.SPECTRA_SUFFIX)
MICROGRAPH_SUFFIX = naming.IMAGE_SUFFIXES["micrograph"]
FITTED_OPTICS = (labels.SPHERICAL_ABERRATION, labels.AMPLITUDE_CONTRAST)
MOST_LISTED = 10
REVISED_AT_ONCE = 64


def plan_for(job: JobSettings, entry: Entry) -> FitPlan | None:
    """None without --ctf."""
    if job.ctf is None:
        return None
    pixel_size = entry.pixel_size_angstrom * job.correction.bin_factor
    return FitPlan(microscope=microscope_of(entry), search=job.ctf, pixel_size_angstrom=pixel_size)


def facts(plan: FitPlan | None) -> list[tuple[str, str]]:
    return [("CTF", describe_plan(plan))] if plan else []


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedMovieTask(MovieTask):
    """Computes the correction, and with a plan also the micrograph's spectra or why there are none."""

    ctf_plan: FitPlan | None

    def compute(
        self, backend: Backend, frames: Frames, defects: Array | None, flat_field: Array | None, timer: Timer
    ) -> tuple[Correction, Spectra | InputError | None]:
        correction = super().compute(backend, frames, defects, flat_field, timer)
        if self.ctf_plan is None:
            return correction, None
        # The pixels are those that the file will hold, so that a later fit of that file gives the same.
        pixels = correction.micrograph.data
        with timer.stage("ctf spectra"):
            try:
                return correction, measure(backend, backend.upload(pixels, pixels.dtype), self.ctf_plan)
            except InputError as error:
                return correction, InputError(str(error))


class MicrographFit:
    """The fit of a micrograph that has just been made. One that cannot be fitted does not fail its movie.

    Attributes:
        fit: None without --ctf, or after a fault.
        warnings: That fault.
        record: The fit's record, once it is written.
        files: The paths that were written.
    """

    def __init__(
        self, movie: str, spectra: Spectra | InputError | None, plan: FitPlan | None, fitter: Fitter
    ) -> None:
        self._spectra, self._plan = spectra, plan
        self.fit: CtfFit | None = None
        self.warnings: list[str] = []
        self.record: FitRecord | None = None
        self.files: list[str] = []
        try:
            if isinstance(spectra, InputError):
                raise spectra
            if spectra and plan:
                self.fit = fitter.fit(movie, spectra, plan)
        except InputError as error:
            self.warnings.append(f"its CTF cannot be fitted: {error}")

    def write(self, root: str, entry: Entry, shape: tuple[int, int]) -> None:
        """Replace the files of any earlier fit, or remove them."""
        if not (self.fit and self._plan and isinstance(self._spectra, Spectra)):
            if Path(root + RECORD_SUFFIX).exists():
                for suffix in SUFFIXES:
                    Path(root + suffix).unlink(missing_ok=True)
            return
        spectra = self._spectra if entry.series else None
        record, written = write_fit(root, self.fit, spectra, root + MICROGRAPH_SUFFIX, shape, self._plan)
        write_text(root + RECORD_SUFFIX, format_record(record))
        self.record, self.files = record, [*written, root + RECORD_SUFFIX]


def with_fit(summary: MovieSummary, record: FitRecord | None) -> MovieSummary:
    """The index checks the sizes of the fit's files as it does those of the images."""
    if record is None:
        return summary
    images = [image for image in summary.provenance.images if image[0] not in SUFFIXES]
    images += [(suffix, file_stamp(summary.root + suffix)[0]) for suffix in (RECORD_SUFFIX, IMAGE_SUFFIX)]
    provenance = replace(summary.provenance, images=tuple(images), ctf_plan=format_plan(record.plan))
    return replace(summary, ctf=record.summary(summary.root), provenance=provenance)


def with_stored_fit(summary: MovieSummary) -> MovieSummary:
    is_whole = mrc.is_complete(summary.root + IMAGE_SUFFIX)
    return with_fit(summary, read_record(summary.root) if is_whole else None)


def without_fit(summary: MovieSummary) -> MovieSummary:
    images = tuple(image for image in summary.provenance.images if image[0] not in SUFFIXES)
    return replace(summary, ctf=None, provenance=replace(summary.provenance, images=images, ctf_plan=""))


def under_optics(summary: MovieSummary, optics: Table, group: int) -> MovieSummary:
    """Without its fit, unless that was made with the Cs and the amplitude contrast that the tables state."""
    if summary.ctf is None:
        return summary
    stated = (optics[label][group - 1] if label in optics else "" for label in FITTED_OPTICS)
    return summary if _is_fitted_with(summary.provenance.ctf_plan, *stated) else without_fit(summary)


@functools.lru_cache(maxsize=256)
def _is_fitted_with(plan: str, cs_mm: str, amplitude_contrast: str) -> bool:
    used = json.loads(plan)["microscope"]
    try:
        stated = {"cs_mm": float(cs_mm), "amplitude_contrast": float(amplitude_contrast)}
    except ValueError:
        return False
    return all(math.isclose(used[name], value, abs_tol=1e-6) for name, value in stated.items())


def lacks_fit(job: JobSettings, entry: Entry, summary: MovieSummary) -> bool:
    """Whether the job asks for a fit, and the movie has none with these settings."""
    plan = plan_for(job, entry)
    return plan is not None and summary.provenance.ctf_plan != format_plan(plan)


@dataclass(frozen=True)
class FitQuery(Query):
    """Asks for the fit of a finished movie's micrograph. The answer is its `FitRecord`."""

    root: str
    plan: FitPlan
    is_in_series: bool

    def prepare(self) -> ImageTask:
        return open_image(self.root + MICROGRAPH_SUFFIX, self.plan)

    def finish(self, task: MovieTask, spectra: Spectra, fitter: Fitter) -> Staged:
        fit, path = fitter.fit(self.movie, spectra, self.plan), Path(self.root + RECORD_SUFFIX)
        withdraw_record(path)
        kept = spectra if self.is_in_series else None
        record, written = write_fit(self.root, fit, kept, task.movie.path, task.movie.shape[1:], self.plan)
        return Staged(
            Answer(self.movie, record), tuple(written), (stage_record(path, format_record(record)), str(path))
        )


def fit_finished(
    job: JobSettings, unfitted: Sequence[tuple[Entry, MovieSummary]], pending: Sequence[Entry], ask: Ask
) -> Iterator[Event]:
    """Fit the micrographs of finished movies, unless they are about to be redone. No movie is needed."""
    redone = {entry.movie for entry in pending}
    wanted = [
        (FitQuery(entry.movie, summary.root, plan, bool(entry.series)), summary)
        for entry, summary in unfitted
        if entry.movie not in redone and (plan := plan_for(job, entry))
    ]
    if wanted:
        yield Note(f"Fitting the CTF of {len(wanted)} finished micrographs, which stay as they are")
    revised = []
    for (_, summary), outcome in zip(wanted, ask([query for query, _ in wanted]), strict=True):
        if isinstance(outcome, Failed):
            yield JobWarning(f"{outcome.movie}: its CTF cannot be fitted: {outcome.cause}")
            revised.append(without_fit(summary))
        else:
            revised.append(with_fit(summary, outcome.value))
        if len(revised) == REVISED_AT_ONCE:
            yield MoviesRevised(tuple(revised))
            revised = []
    if revised:
        yield MoviesRevised(tuple(revised))


def revise(job: JobSettings, results: JobResults) -> Iterator[Event]:
    """Fit the tilt series as wholes, and list the doubtful fits."""
    if job.ctf is None:
        yield from _warn_of_missing_fits(job, results)
        return
    yield from fit_series(results, job, with_fit, with_texts=False)
    doubts = [f"  {one.movie}: {one.ctf.reason}" for one in results.in_order() if one.ctf and one.ctf.reason]
    if doubts:
        more = [f"  and {len(doubts) - MOST_LISTED} more"] if len(doubts) > MOST_LISTED else []
        yield Note(
            "\n".join(
                [f"CTF fits that are flagged (see {naming.QUALITY_TABLE}):", *doubts[:MOST_LISTED], *more]
            )
        )


def _warn_of_missing_fits(job: JobSettings, results: JobResults) -> Iterator[Event]:
    table = joint_path(job.output_dir, bool(results.listing and results.listing.series is not None))
    if Path(table).exists() and (count := sum(one.ctf is None for one in results.in_order())):
        yield JobWarning(
            f"{table} leaves out {count} micrographs that have no CTF fit with the present optics; "
            "--ctf --only_do_unfinished fits them"
        )
