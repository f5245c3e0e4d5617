"""The two ends of one movie's way through the pipeline: opening it, and writing its files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from relion_mc.detector.calibration import Calibration
from relion_mc.engine.task import MovieTask
from relion_mc.errors import InputError
from relion_mc.formats import mrc
from relion_mc.formats.atomic import replacing, write_text
from relion_mc.formats.movies.movie import Movie
from relion_mc.formats.movies.readers import open_movie
from relion_mc.formats.relion.record import MotionRecord, Verdict, format_record
from relion_mc.formats.relion.star import format_value, quote
from relion_mc.job.outcome import Corrected, Entry, Finished
from relion_mc.job.outputs import naming
from relion_mc.job.outputs.movie_log import format_log
from relion_mc.job.outputs.provenance import BLOCK, own_labels
from relion_mc.job.outputs.resume import file_stamp, summarize
from relion_mc.job.scheduling.helper_process import HelperProcess
from relion_mc.job.settings import JobSettings
from relion_mc.motion.geometry import binned_shape, check_shape
from relion_mc.motion.result import Correction, Image
from relion_mc.report.pdf.shown_movies import MAX_SHOWN
from relion_mc.report.preview import PREVIEW_SUFFIX, encode_preview
from relion_mc.report.track_plot import format_track_plot
from relion_mc.timing.timers import Timers

SHIFT_DECIMALS = 6
PIXEL_SIZE_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False, kw_only=True)
class JobTask(MovieTask):
    """A task, with what its record is to say of the input files."""

    gain_name: str
    defect_name: str
    movie_bytes: int


def open_calibration(job: JobSettings) -> Calibration:
    return Calibration(job.gain_path, job.gain_rot, job.gain_flip, job.defect_path, job.output_dir)


def open_entry(job: JobSettings, entry: Entry) -> Movie:
    return open_movie(entry.movie, job.eer_grouping, job.eer_upsampling)


class MovieWork:
    """The pipeline's `prepare` and `finish`, which any number of its threads may call.

    Attributes:
        records: Those of the first movies, which spares a short job reading them for its report.
    """

    def __init__(self, job: JobSettings, calibration: Calibration, timers: Timers) -> None:
        self._job, self._calibration, self._timers = job, calibration, timers
        self.records: dict[Finished, MotionRecord] = {}
        self.helper = HelperProcess()
        self._own_blocks = {BLOCK: own_labels(job)}

    def prepare(self, entry: Entry) -> JobTask:
        job = self._job
        quote(entry.movie)  # Refuses a name that the tables could not hold.
        movie_bytes = file_stamp(entry.movie)[0]
        movie = open_entry(job, entry)
        count = movie.shape[0]
        if count == 1:
            _check_not_calibration(job, entry.movie)
        frames = range(job.first_frame - 1, min(job.last_frame or count, count))
        if not frames:
            raise InputError(
                f"{entry.movie}: --first_frame_sum is {job.first_frame}, but it has {count} frames"
            )
        settings = replace(
            job.correction, pixel_size_angstrom=entry.pixel_size_angstrom, voltage_kv=entry.voltage_kv
        )
        try:
            check_shape((len(frames), *movie.shape[1:]), settings)
        except InputError as error:
            raise InputError(f"{entry.movie}: {error}") from None
        calibrated = self._calibration.for_movie(movie)
        return JobTask(
            movie,
            frames,
            settings,
            calibrated.gain,
            calibrated.defects,
            gain_name=calibrated.gain_name,
            defect_name=calibrated.defect_name,
            movie_bytes=movie_bytes,
        )

    def finish(self, entry: Entry, task: MovieTask, correction: Correction) -> Corrected:
        """Write the files. The record marks a movie finished, so an old one goes first and the new last."""
        assert isinstance(task, JobTask)
        root = naming.output_root(self._job.output_dir, entry.movie)
        record, record_path = self._record(entry, task, correction), Path(root + naming.RECORD_SUFFIX)
        images: dict[str, Image] = {
            root + naming.IMAGE_SUFFIXES[name]: getattr(correction, name)
            for name in naming.requested_images(task.settings)
        }
        nbytes = sum(image.data.nbytes for image in images.values())
        with self._timers.movie(entry.movie).stage("write outputs", nbytes):
            record_path.parent.mkdir(parents=True, exist_ok=True)
            record_path.unlink(missing_ok=True)
            for path, image in images.items():
                statistics = (image.minimum, image.maximum, image.mean, image.standard_deviation)
                mrc.write_image(path, image.data, image.pixel_size_angstrom, statistics)
            draft = self.helper.call(_draft, record, correction.thumbnail, correction.spectrum)
            cautions = _cautions(task) | _write_preview(root + PREVIEW_SUFFIX, draft.preview)
            write_text(root + naming.LOG_SUFFIX, format_log(task, correction, record, list(images)))
            write_text(naming.track_plot(self._job.output_dir, entry.movie), draft.track_plot)
            write_text(record_path, draft.record)
        finished = summarize(self._job, entry.movie, record, task.movie_bytes)
        if len(self.records) < MAX_SHOWN:
            self.records[finished] = replace(record, hot_pixels=np.empty((0, 2), np.int64))
        return Corrected(finished, tuple(task.movie.warnings), tuple(cautions.items()))

    def _record(self, entry: Entry, task: JobTask, correction: Correction) -> MotionRecord:
        """What the tables use is rounded as in the file, so that a continued job writes the same ones."""
        motion, quality, is_eer = correction.motion, correction.quality, task.movie.is_eer
        reason = " ".join(quality.reason.split())
        return MotionRecord(
            movie_name=entry.movie,
            movie_shape=task.movie.shape,
            pixel_size_angstrom=entry.pixel_size_angstrom,
            bin_factor=task.settings.bin_factor,
            dose_per_frame_e_per_a2=_as_written(task.settings.dose_per_frame_e_per_a2),
            pre_exposure_e_per_a2=_as_written(entry.pre_exposure_e_per_a2),
            voltage_kv=entry.voltage_kv,
            first_frame=task.frames.start + 1,
            gain_name=task.gain_name,
            defect_name=task.defect_name,
            eer_grouping=self._job.eer_grouping if is_eer else None,
            eer_upsampling=self._job.eer_upsampling if is_eer else None,
            global_px=np.round(motion.global_px.astype(float), SHIFT_DECIMALS),
            polynomial=motion.polynomial,
            field_px=motion.field_px,
            hot_pixels=correction.hot_pixels,
            patch_shifts=correction.patch_shifts,
            extra_blocks=self._own_blocks,
            verdict=Verdict(quality.model, _as_written(quality.score), bool(quality.flagged), reason),
        )


def _check_not_calibration(job: JobSettings, movie: str) -> None:
    """A wildcard often takes the gain in with the movies, where it would pass for one of a single frame."""
    for kind, path in (("gain reference", job.gain_path), ("defect map", job.defect_path)):
        if path and Path(path).resolve() == Path(movie).resolve():
            raise InputError(f"{movie}: expected a movie, found the job's {kind}")


def _as_written(number: float) -> float:
    return float(format_value(float(number)))


class _Draft(NamedTuple):
    """The contents of a movie's small files. A preview that could not be drawn is the fault's description."""

    record: str
    track_plot: str
    preview: bytes | str


def _draft(record: MotionRecord, thumbnail: np.ndarray, spectrum: Image | None) -> _Draft:
    preview: bytes | str
    try:
        if spectrum is None:
            preview = encode_preview(thumbnail, None)
        else:
            preview = encode_preview(thumbnail, spectrum.data, spectrum.pixel_size_angstrom)
    except Exception as error:
        preview = repr(error)
    return _Draft(format_record(record), format_track_plot(record), preview)


def _write_preview(path: str, preview: bytes | str) -> dict[str, str]:
    """A fault in drawing becomes a caution; one in writing is a fault of the job."""
    if isinstance(preview, str):
        Path(path).unlink(missing_ok=True)
        return {"preview": f"{path} could not be drawn: {preview}"}
    with replacing(path) as file:
        file.write(preview)
    return {}


def _cautions(task: MovieTask) -> dict[str, str]:
    cautions = {}
    if obstacle := task.movie.polishing_obstacle:
        cautions["polishing"] = (
            f"RELION's polishing will not be able to read {task.movie.path} and movies like it: {obstacle}"
        )
    if "  " in task.movie.path or "\t" in task.movie.path:
        cautions["blanks"] = (
            f"RELION's programs will not find the files of {task.movie.path!r} and names like it: "
            "they read a tab or a run of blanks as one blank"
        )
    (height, width), factor = task.movie.shape[1:], task.settings.bin_factor
    binned_height, binned_width = binned_shape((height, width), factor)
    error = max(abs(height / binned_height / factor - 1), abs(width / binned_width / factor - 1))
    if error > PIXEL_SIZE_TOLERANCE:
        cautions[f"binning {width} {height}"] = (
            f"--bin_factor {factor:g} takes {width} x {height} pixels to {binned_width} x {binned_height}, "
            f"so the true pixel size differs by up to {100 * error:.2g} % from the one recorded"
        )
    return cautions
