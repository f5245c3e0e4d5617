"""The step that corrects one movie: it opens the movie for the device, and writes its files afterwards."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from relion_mc.acquisition.dose import with_doses
from relion_mc.ctf.result import CtfFit
from relion_mc.detector.calibration import Calibration
from relion_mc.detector.orientation import Orientation
from relion_mc.errors import InputError
from relion_mc.formats import mrc
from relion_mc.formats.atomic import write_text
from relion_mc.formats.identity import input_stamp
from relion_mc.formats.movie_summary import MovieSummary
from relion_mc.formats.movies.eer import EerMovie
from relion_mc.formats.movies.movie import Movie
from relion_mc.formats.movies.readers import open_movie
from relion_mc.formats.relion.record import format_record
from relion_mc.inputs.listing import Entry
from relion_mc.jobs.motioncorr import fingerprint
from relion_mc.jobs.motioncorr.candidates import Candidates
from relion_mc.jobs.motioncorr.cautions import movie_cautions, result_cautions
from relion_mc.jobs.motioncorr.ctf import plan_for
from relion_mc.jobs.motioncorr.dose import ask_for_dose, check_total, dose_plan, frame_exposures
from relion_mc.jobs.motioncorr.flags import with_flag_names
from relion_mc.jobs.motioncorr.gain_history import earlier_versions
from relion_mc.jobs.motioncorr.movie_files import (
    CorrectionTask,
    check_not_raw,
    make_record,
    write_ctf_files,
    write_preview,
)
from relion_mc.jobs.motioncorr.movie_log import format_log
from relion_mc.jobs.motioncorr.pattern_files import FlatFields
from relion_mc.jobs.motioncorr.settings import JobSettings
from relion_mc.jobs.motioncorr.summaries import read_result, summarize, with_fit
from relion_mc.jobs.steps import naming, older_folders
from relion_mc.jobs.steps.ctf.files import FIT_SUFFIXES
from relion_mc.jobs.steps.ctf.fitting import Fitter
from relion_mc.jobs.steps.gain_files import GainVersion
from relion_mc.motion.geometry import check_shape, spectrum_grid
from relion_mc.motion.settings import Settings
from relion_mc.report.preview import PREVIEW_SUFFIX
from relion_mc.report.track_plot import format_track_plot
from relion_mc.runner.items import Finished, Staged
from relion_mc.runner.step import Computed, StoredStep
from relion_mc.runner.store.fingerprint import CONTENT, Change, Fingerprint, compare, parse_fingerprint, spell

# The fields of an entry that differ from movie to movie, and shape no result.
OWN_FIELDS: dict[str, Any] = {"key": "", "acquired_s": 0.0}


@dataclass(frozen=True, eq=False)
class CorrectMovie(StoredStep[Entry]):
    """Corrects a movie, fits its micrograph's CTF if the job asks for that, and writes RELION's files.

    Attributes:
        job: The job's settings.
        flag_labels: The block of flags that the records get.
        gain: The gain of the movies that it corrects; or None.
        defect_path: Their defect file; or empty.
        orientation: How the gain is turned, if the movies have proved another way than the flags'; else None.
    """

    job: JobSettings
    flag_labels: dict[str, str]
    gain: GainVersion | None
    defect_path: str
    orientation: Orientation | None = None

    record_suffix = naming.RECORD_SUFFIX
    summary_type = MovieSummary
    stated_in_tables = fingerprint.IN_TABLES

    @functools.cached_property
    def calibration(self) -> Calibration:
        """The gain, dark reference and defects, which are read at the first use."""
        job, gain = self.job, self.gain.read() if self.gain else ""
        return Calibration(
            gain,
            job.gain_rot,
            job.gain_flip,
            self.defect_path,
            self.folder,
            job.dark_path,
            proven=self.orientation,
        )

    @functools.cached_property
    def _image_suffixes(self) -> list[str]:
        return naming.image_suffixes(self.job.correction)

    @functools.cached_property
    def _flat_fields(self) -> FlatFields:
        return FlatFields(self.folder)

    @functools.cached_property
    def _fitter(self) -> Fitter:
        return Fitter.for_lane(self.job)

    @functools.cached_property
    def _flags_fingerprint(self) -> dict[str, str]:
        return fingerprint.from_labels(self.flag_labels)

    @functools.cached_property
    def _candidates(self) -> tuple[Candidates, Candidates]:
        return Candidates.of(self.job.gain_path), Candidates.of(self.job.defect_path)

    @functools.cached_property
    def _versions(self) -> Callable[[str], list[GainVersion]]:
        """Gives the present content of a file, and any that a watch of this job has seen replaced."""
        return functools.cache(lambda path: [GainVersion.of(path), *earlier_versions(self.folder, path)])

    @functools.cached_property
    def _unchanged(self) -> set[tuple[object, ...]]:
        """The cases in which `changes` has found none. Most movies of a job are alike in all that counts."""
        return set()

    def warm_up(self) -> None:
        _ = self.job.ctf and self._fitter, self.calibration

    def file_to_fetch(self, item: Entry) -> str:
        """The movie; but none with --last_frame_sum, since the used frames may be a small part of it."""
        return "" if self.job.last_frame else item.key

    def prepare(self, item: Entry) -> CorrectionTask:
        job, movie_path = self.job, item.key
        plan = dose_plan(job, item)
        movie, doses = plan.open(movie_path)
        count = movie.shape[0]
        if count == 1:
            self._check_not_calibration(movie_path)
        if not (frames := range(job.first_frame - 1, min(job.last_frame or count, count))):
            raise InputError(
                f"{movie_path}: --first_frame_sum is {job.first_frame}, but it has {count} frames"
            )
        settings = self._settings_for(item, movie, doses, frames)
        for suffix in self.result_suffixes():
            check_not_raw(self.root(movie_path) + suffix)
        calibrated = self.calibration.for_movie(movie)
        pattern_name, refined = next(
            (one[1:] for one in item.patterns if one[0] == movie.shape[1:]), ("", "")
        )
        return CorrectionTask(
            self.calibration.subtract_dark(movie),
            frames,
            settings,
            gain=calibrated.gain,
            defects=calibrated.defects,
            flat_field=self._flat_fields.named(pattern_name),
            pattern_name=pattern_name,
            refinement=self._flat_fields.refinement(refined, calibrated, movie),
            refined_gain_name=refined and self.folder + refined,
            calibrated=calibrated,
            frame_exposures=frame_exposures(movie, doses),
            has_dose=plan.has_dose or not job.dose_from_input,
            eer_grouping=movie.grouping if isinstance(movie, EerMovie) else None,
            ctf_plan=plan_for(job, item),
        )

    def write(self, done: Computed[Entry]) -> Staged:
        entry, task, (correction, spectra) = done.item, done.task, done.result
        if not self.job.gain_as_given:
            correction = task.calibrated.with_verdict(correction)
            done = replace(done, result=(correction, spectra))
        root, timer, warnings = self.root(entry.key), done.timers.movie(entry.key), [*task.movie.warnings]
        images = {
            naming.IMAGE_SUFFIXES[n]: getattr(correction, n) for n in naming.requested_images(task.settings)
        }
        fit: CtfFit | None = None
        try:
            fit = spectra and self._fitter.fit(spectra, task.ctf_plan, timer)
        except InputError as error:  # The micrograph is worth having without a fit.
            warnings.append(f"its CTF cannot be fitted: {error}")
        record = make_record(done, self.job, self.flag_labels, list(images))
        texts = {
            root + naming.LOG_SUFFIX: format_log(
                task, correction, record, [root + suffix for suffix in images]
            ),
            naming.track_plot(self.folder, entry.key): format_track_plot(record),
        }
        with timer.stage("write outputs", sum(image.data.nbytes for image in images.values())):
            for suffix, image in images.items():
                mrc.write_image(root + suffix, image.data, image.pixel_size_angstrom, image.statistics)
            fit_summary, files = write_ctf_files(root, done, fit)
            preview_fault = write_preview(root + PREVIEW_SUFFIX, correction, fit)
            for path, text in texts.items():
                write_text(path, text)
            files += [*texts, *([] if preview_fault else [root + PREVIEW_SUFFIX])]
            copies = task.calibrated.gain_name, task.calibrated.defect_name
            files += [name for name in copies if name.startswith(self.folder)]
            summary = summarize(record, root, self.job.early_motion_cutoff_e_per_a2, list(images))
            cautions = movie_cautions(task) | result_cautions(task, correction) | preview_fault
            finished = Finished(
                entry.describe(with_fit(summary, fit_summary)), tuple(warnings), (*cautions.items(),)
            )
            return self.stage(done, finished, format_record(record), files)

    def result_suffixes(self) -> list[str]:
        return self._image_suffixes

    def outputs(self, item: Entry) -> Iterable[str]:
        root = self.root(item.key)
        others = (naming.LOG_SUFFIX, PREVIEW_SUFFIX, *(FIT_SUFFIXES if self.job.ctf else ()))
        return [*super().outputs(item), *(root + suffix for suffix in others)]

    def fingerprint(self, item: Entry) -> Fingerprint:
        return fingerprint.entry_fingerprint(self.job, item) | self._flags_fingerprint

    def changes(self, item: Entry, earlier: Any) -> list[Change]:
        """Compare the fingerprints of a finished movie, with today's taken for its own gain and defect file.

        A dose that now follows from the input counts as a change too, as does a fit that is no longer wanted.
        """
        case = earlier.provenance.fingerprint, earlier.frames, bool(earlier.ctf), item._replace(**OWN_FIELDS)
        if case in self._unchanged:
            return []
        then, job = parse_fingerprint(earlier.provenance.fingerprint), self.job
        changes = compare(then, {**self.fingerprint(item), **self._own_files(item, then)})
        is_idle = older_folders.has_unused_dose(then, bool(item.series), job.correction.dose_weighting)
        is_grouped = job.integration_path or "--eer_grouping" in then
        if not (is_idle or is_grouped) and (total := dose_plan(job, item).total):
            changes += compare(then, {"--dose_per_frame": spell(total / earlier.frames)})
        changes += [Change("--ctf", "on", "off")] if earlier.ctf and not job.ctf else []
        if not changes and input_stamp(item.key):  # Only an archived movie may lack its gain.
            self._unchanged.add(case)
        return changes

    def read(self, root: str, key: str = "") -> MovieSummary | None:
        return read_result(root, self.job.early_motion_cutoff_e_per_a2)

    def describe(self, item: Entry, summary: MovieSummary) -> MovieSummary:
        """Add what the input says of a movie, and drop a fit made with another Cs or amplitude contrast."""
        used = parse_fingerprint(summary.ctf.plan) if summary.ctf else {}
        stated = {"--CS": item.cs_mm, "--AmpCnst": item.amplitude_contrast}
        if compare(used, {name: spell(value) for name, value in stated.items() if not math.isnan(value)}):
            summary = with_fit(summary, None)
        return item.describe(summary)

    def index_tag(self) -> str:
        return f"early motion ends at {self.job.early_motion_cutoff_e_per_a2:g} e/A^2"

    def read_older_index(self, heading: list[Any], lines: list[str]) -> Iterable[MovieSummary]:
        return older_folders.read_index(heading, lines)

    def could_be_same_input(self, summary: MovieSummary) -> bool:
        try:
            movie = open_movie(summary.key)
        except InputError:
            return True
        return movie.is_eer or bool(self.job.integration_path) or movie.shape[0] == summary.frames

    def _settings_for(self, item: Entry, movie: Movie, doses: Sequence[float], frames: range) -> Settings:
        """The job's correction with one movie's optics and doses. Raises InputError if it does not fit."""
        job = self.job
        settings = replace(
            job.correction, pixel_size_angstrom=item.pixel_size_angstrom, voltage_kv=item.voltage_kv
        )
        ask_for_dose(job, [item])
        check_total(job, item, doses)
        settings = with_doses(settings, movie, doses, frames)
        if job.shrinks_spectra:
            largest = spectrum_grid(movie.shape[1:], settings).kept // 2 * 2
            settings = replace(settings, spectrum_size=min(settings.spectrum_size, largest))
        try:
            check_shape((len(frames), *movie.shape[1:]), settings)
        except InputError as error:
            raise InputError(f"{item.key}: {with_flag_names(error)}") from None
        return settings

    def _own_files(self, item: Entry, then: Fingerprint) -> dict[str, str]:
        """Today's fingerprint of a movie's gain and defect file: of its candidates, the ones that it had."""
        own, named = {}, (item.gain_path, item.defect_path)
        for flag, candidates, name in zip(
            ("--gainref", "--defect_file"), self._candidates, named, strict=True
        ):
            files = [one for path in candidates.allowed(name) for one in self._versions(path)]
            files.sort(key=lambda one: (one.identity != then.get(flag + CONTENT), one.path != then.get(flag)))
            is_lost = flag + CONTENT in then and not (files and files[0].identity == then[flag + CONTENT])
            if is_lost and not (Path(then[flag]).exists() or Path(item.key).exists()):
                files = [GainVersion(then[flag], then[flag + CONTENT])]  # It was archived with the movie.
            own[flag] = spell(files[0].path if files else "")
            if files:
                own[flag + CONTENT] = files[0].identity
        return own

    def _check_not_calibration(self, movie: str) -> None:
        """Refuse the job's gain as a movie: a table often takes it in, and it passes for a single frame."""
        references = {
            "gain reference": self._candidates[0].paths,
            "defect map": self._candidates[1].paths,
            "dark reference": [self.job.dark_path],
        }
        for kind, paths in references.items():
            if any(path and Path(path).resolve() == Path(movie).resolve() for path in paths):
                raise InputError(f"{movie}: expected a movie, found the job's {kind}")
