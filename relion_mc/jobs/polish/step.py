"""The steps of a polishing job: measuring a movie of the sample, and polishing a movie."""

import functools
import math
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from relion_mc.engine.polishing import PolishTask, SampleTask
from relion_mc.errors import InputError
from relion_mc.formats import mrc
from relion_mc.formats.atomic import write_text
from relion_mc.formats.relion import labels
from relion_mc.formats.relion.polishing import format_tracks, read_tracks
from relion_mc.formats.relion.star import Table, format_star
from relion_mc.formats.summary import Level, Summary
from relion_mc.jobs.polish import recorded, report, rows
from relion_mc.jobs.polish.groups import OpticsGroup
from relion_mc.jobs.polish.half_maps import SAME_PIXEL_TOLERANCE, HalfMaps
from relion_mc.jobs.polish.micrographs import without_job
from relion_mc.jobs.polish.settings import PolishSettings
from relion_mc.jobs.polish.source import Micrograph
from relion_mc.polish.inputs import ParticleMovie
from relion_mc.polish.model import Model
from relion_mc.polish.reference import Reference
from relion_mc.polish.results import PolishedMovie
from relion_mc.runner.items import Finished, Staged
from relion_mc.runner.step import Computed, Step, StoredStep, shared_in_process
from relion_mc.runner.store.fingerprint import CONTENT, Fingerprint, compare, parse_fingerprint

TRACKS_SUFFIX = "_tracks.star"
# In the fingerprint of a run that was not told to write particles. Another run may cut them anew.
UNASKED = "particles by default"


def output_name(micrograph: str, keeps_job: bool) -> str:
    """Where a micrograph's results lie within a job's folder, without their suffixes."""
    name = os.path.splitext(micrograph if keeps_job else without_job(micrograph))[0]  # noqa: PTH122 (it is faster)
    return "/".join("__" if part == ".." else part for part in name.split("/") if part not in ("", "."))


@dataclass(frozen=True)
class Learned:
    """What a sample has shown of one kind of exposure.

    Attributes:
        model: The prior, the signal and the frame weights.
        on_image_pixels: The origins of rescaled particles count from a whole pixel of their own images, as
            RELION's polishing has it, and not from one of the micrograph, as its extraction does.
    """

    model: Model = field(default_factory=Model)
    on_image_pixels: bool = False


@dataclass(frozen=True, eq=False)
class _ParticleStep(Step[Micrograph]):
    """Opens a micrograph's movie and particles, for the sample and for polishing alike.

    Attributes:
        job: The job's settings, with the last frame that all movies have if it asks for that.
        maps: The half maps.
        groups: The optics groups by number.
        learned: What has been learned so far, for each kind of exposure.
        run_id: Random bytes that all steps of one run have.
    """

    job: PolishSettings
    maps: HalfMaps
    groups: dict[int, OpticsGroup]
    learned: tuple[Learned, ...]
    run_id: bytes

    @functools.cached_property
    def reference(self) -> Reference:
        """The transformed half maps, of which a process holds one copy."""
        return shared_in_process(HalfMaps.load, self.maps)

    @functools.cached_property
    def _detectors(self) -> recorded.Detectors:
        return shared_in_process(recorded.Detectors, self.run_id)

    def warm_up(self) -> None:
        _ = self.reference, self._detectors

    def file_to_fetch(self, item: Micrograph) -> str:
        """The movie, if most of its frames are polished."""
        with suppress(InputError):  # `prepare` reports it.
            record, job = item.read_record(), self.job
            if (
                2 * len(recorded.frames_to_use(record, job.first_frame, job.last_frame))
                > record.movie_shape[0]
            ):
                return recorded.find_movie(record)
        return ""

    def _open(self, item: Micrograph) -> tuple[dict[str, Any], Table]:
        """The keyword arguments of the movie's task, and the rows that its polished particles will have."""
        job, group, record = self.job, self.groups[item.group], item.read_record()
        if not job.movie_pixel_angstrom and not math.isclose(
            record.pixel_size_angstrom, group.recorded_pixel_angstrom, rel_tol=SAME_PIXEL_TOLERANCE
        ):
            raise InputError(
                f"{item.record}: expected the pixel size {group.recorded_pixel_angstrom:g} A of the other "
                f"movies in {group.name}, found {record.pixel_size_angstrom:g}; give it an optics group of "
                "its own"
            )
        if job.eer_grouping and record.eer_grouping not in (None, job.eer_grouping):
            record = recorded.regrouped(record, job.eer_grouping)
        movie, doses = recorded.open_recorded_movie(record)
        frames = recorded.frames_to_use(record, job.first_frame, job.last_frame)
        if not (job.dose_per_frame_e_per_a2 or (record.has_dose and max(doses) > 0)):
            raise InputError(f"{item.record}: expected the dose of a frame, found none; give it as --fdose")
        doses = [job.dose_per_frame_e_per_a2 or doses[frame] for frame in frames]
        calibration = self._detectors.calibration(record)
        calibrated = calibration.for_movie(movie)
        movie = recorded.ClippedMovie(movie, job.highest_value) if job.highest_value else movie

        pixel, table = group.movie_pixel_angstrom, item.rows.read()
        unit = job.coordinate_pixel_angstrom or pixel * record.bin_factor
        learned = self.learned[item.kind]
        grid = group.image_pixel_angstrom / unit if learned.on_image_pixels else 1.0
        scales = np.full(2, unit / pixel) if job.coordinate_pixel_angstrom else recorded.binning_of(record)
        particles = rows.to_particles(table, self.groups, scales, grid)
        _check_inside(particles.box_centres_px, movie.shape[1:], group.boxes.window_px, movie.path)
        if job.recenter_px is not None:
            point_angstrom = np.array(job.recenter_px) * self.maps.pixel_angstrom
            table, particles = rows.recentre(table, particles, point_angstrom, (pixel, unit))
        particle_movie = ParticleMovie(
            particles=particles,
            settings=recorded.recorded_settings(record, pixel, group.optics.voltage_kv, doses),
            motion=recorded.motion_of(record),
            first_frame=frames.start - (record.first_frame - 1),
            hot_pixels=record.hot_pixels,
        )
        fields = {
            "movie": calibration.subtract_dark(movie),
            "frames": frames,
            "gain": calibrated.gain,
            "defects": calibrated.defects,
            "flat_field": self._detectors.flat_field(record, item.record),
            "particle_movie": particle_movie,
            "reference": self.reference,
            "model": learned.model,
        }
        return fields, table


def _check_inside(centres_px: np.ndarray, shape: tuple[int, ...], window_px: int, movie: str) -> None:
    """Refuse coordinates so far outside the frame that a box would hold nothing of it."""
    is_outside = (centres_px < -window_px / 2) | (centres_px > np.array(shape[::-1]) + window_px / 2)
    for x, y in centres_px[is_outside.any(axis=1)][:1]:
        raise InputError(
            f"{movie}: expected particles within its {shape[1]} x {shape[0]} pixels, found one at {x:.0f}, "
            f"{y:.0f}. If they were picked from micrographs of another binning, give that pixel size as --cps"
        )


@dataclass(frozen=True, eq=False)
class SampleMovie(_ParticleStep):
    """Gives the `Evidence` of a movie of the sample."""

    def prepare(self, item: Micrograph) -> SampleTask:
        return SampleTask(**self._open(item)[0])


@dataclass(frozen=True, eq=False, kw_only=True)
class _TaskWithRows(PolishTask):
    """A movie's task, with the rows that its polished particles are to have."""

    rows: Table


@dataclass(frozen=True, eq=False)
class PolishMovie(StoredStep[Micrograph], _ParticleStep):
    """Polishes a movie's particles, and writes RELION's files for them.

    Attributes:
        heading: The text of a table of polished particles before its block of particles.
        keeps_job: The outputs' names keep the micrographs' `<Type>/jobNNN/`, since they would else collide.
        settings_fingerprint: The part of the fingerprint that all movies share.
    """

    heading: str
    keeps_job: bool
    settings_fingerprint: dict[str, str]

    reads_key_file = False
    stated_in_tables = (
        *("--i", "--i" + CONTENT, "--o", "--only_group", "--angpix_ref", "--mps"),
        *("--window", "--scale", "--crop", "--ctf_multiply", "--recenter", "the boxes"),
    )

    @property
    def record_suffix(self) -> str:  # type: ignore[override]
        return f"{self.shiny}.json" if self.job.makes_particles else "_tracks.json"

    @property
    def shiny(self) -> str:
        """What follows the root in the names of a movie's stack and of its table."""
        return f"_shiny{self.job.suffix}"

    def root(self, key: str) -> str:
        return self.folder + output_name(key, self.keeps_job)

    def result_suffixes(self) -> list[str]:
        particles = [f"{self.shiny}.mrcs", f"{self.shiny}.star"] if self.job.makes_particles else []
        return [*particles, TRACKS_SUFFIX, report.DETAILS_SUFFIX]

    def fingerprint(self, item: Micrograph) -> Fingerprint:
        group = self.groups[item.group]
        boxes = f"{group.boxes.side_px} px of {group.output_pixel_angstrom:.6g} A"
        record_folder = item.record.rpartition("/")[0]
        return self.settings_fingerprint | {"the boxes": boxes, "the folder of the records": record_folder}

    def index_tag(self) -> str:
        return f"{self.record_suffix} {self.settings_fingerprint}"

    def read(self, root: str, key: str = "") -> Summary | None:
        """An earlier run's summary of a movie; None if the movie is to be polished again.

        RELION's users may fit tracks first, and choose their boxes when they continue with --combine_frames.
        So particles that were written without that flag are replaced if the settings differ.
        """
        if (summary := super().read(root, key)) is None or not self.job.write_particles:
            return summary
        then = parse_fingerprint(summary.provenance.fingerprint)
        return None if UNASKED in then and compare(then, self.settings_fingerprint) else summary

    def prepare(self, item: Micrograph) -> PolishTask:
        (fields, table), job, tracks = self._open(item), self.job, None
        if job.tracks_dir:
            tracks = read_tracks(
                path := job.tracks_dir + output_name(item.key, self.keeps_job) + TRACKS_SUFFIX
            )
            if tracks.shape[:2] != (len(table), len(fields["frames"])):
                raise InputError(
                    f"{path}: expected {len(table)} tracks of {len(fields['frames'])} frames, "
                    f"found {len(tracks)} of {tracks.shape[1]}"
                )
        boxes = self.groups[item.group].boxes if job.makes_particles else None
        return _TaskWithRows(**fields, boxes=boxes, tracks_angstrom=tracks, rows=table)

    def write(self, done: Computed[Micrograph]) -> Staged:
        item, task, root = done.item, done.task, self.root(done.item.key)
        result: PolishedMovie = done.result
        nbytes = 0 if result.images is None else result.images.nbytes
        with done.timers.movie(item.key).stage("write outputs", nbytes):
            if result.images is not None:
                stack, pixel = f"{root}{self.shiny}.mrcs", self.groups[item.group].output_pixel_angstrom
                mrc.write_image(stack, result.images, pixel, result.statistics)
                names = [f"{place}@{stack}" for place in range(1, len(task.rows) + 1)]
                table = Table(task.rows.columns | {labels.IMAGE: names})
                write_text(f"{root}{self.shiny}.star", self.heading + format_star({"particles": table}))
            write_text(root + TRACKS_SUFFIX, format_tracks(result.tracks_angstrom))
            report.write_details(root, task.particle_movie, result)
            summary = Summary(key=item.key, measures=report.measures_of(result))
            if result.reason and self.reference.has_signal:
                summary = replace(summary, level=Level.BAD, reason=f"{task.movie.path}: {result.reason}")
            return self.stage(done, Finished(summary, tuple(task.movie.warnings)))
