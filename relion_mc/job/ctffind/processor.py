"""The two ends of one image's way through a lane, and its summary from the files that they leave."""

import contextlib
import functools
import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from relion_mc.ctf.diagnostics.profiles import COARSEST_RESOLUTION_ANGSTROM
from relion_mc.ctf.tiles import Spectra
from relion_mc.engine.task import MovieTask
from relion_mc.errors import InputError
from relion_mc.formats import mrc
from relion_mc.formats.relion.star import quote
from relion_mc.formats.summary import CtfSummary, MovieSummary, Provenance
from relion_mc.job.ctf import files
from relion_mc.job.ctf.fitting import SPECTRA_ADVICE, Fitter, ImageTask, microscope_of, open_image, write_fit
from relion_mc.job.ctf.record import (
    IMAGE_SUFFIX,
    RECORD_SUFFIX,
    FitPlan,
    FitRecord,
    format_plan,
    format_record,
    read_record,
)
from relion_mc.job.ctffind.flags import Sources
from relion_mc.job.ctffind.inputs import search_for
from relion_mc.job.outcome import Entry, Finished, Item, Staged
from relion_mc.job.outputs import naming
from relion_mc.job.outputs.identity import file_stamp, input_stamp, movie_identity
from relion_mc.job.outputs.movie_files import stage_record, withdraw_record
from relion_mc.job.settings import JobSettings
from relion_mc.timing.timers import Timers

LINK_SUFFIX = ".mrc"


def output_root(output_dir: str, image: str) -> str:
    """As in RELION: the image's path without its `<Type>/jobNNN/` and its extension. Dots are kept."""
    return os.path.splitext(naming.series_table(output_dir, image))[0]  # noqa: PTH122 (a Path is slow)


def summarize(root: str, record: FitRecord, record_path: str = "") -> MovieSummary:
    stamp = file_stamp(record_path or root + RECORD_SUFFIX)
    modified_ns = file_stamp(record.source)[1]
    return MovieSummary(
        movie=record.source,
        root=root,
        pixel_size_angstrom=record.plan.pixel_size_angstrom,
        voltage_kv=record.plan.microscope.voltage_kv,
        acquired_s=modified_ns / 1e9 if modified_ns else math.nan,
        flagged=record.fit.flagged,
        reason=record.fit.reason,
        ctf=record.summary(root),
        provenance=Provenance(
            flags=format_plan(record.plan),
            movie_identity=record.source_identity,
            record_stamp=stamp,
            images=((IMAGE_SUFFIX, file_stamp(root + IMAGE_SUFFIX)[0]),),
        ),
    )


def read_result(root: str) -> MovieSummary | None:
    record = read_record(root)
    return summarize(root, record) if record and mrc.is_complete(root + IMAGE_SUFFIX) else None


def read_ctffind_result(root: str, image: str) -> MovieSummary | None:
    """What CTFFIND itself left in a job that RELION began."""
    try:
        lines = Path(root + files.RESULT_SUFFIX).read_bytes().splitlines()
        if b"CTFFind" not in lines[0]:
            return None
        _, larger, smaller, angle, shift, merit, resolution = map(float, lines[-1].split())
    except (OSError, ValueError, IndexError):
        return None
    fit = CtfSummary(
        defocus_u_angstrom=larger,
        defocus_v_angstrom=smaller,
        defocus_angle_deg=angle,
        phase_shift_deg=math.degrees(shift),
        figure_of_merit=merit,
        resolution_angstrom=min(resolution, COARSEST_RESOLUTION_ANGSTROM),
        ice_ring_density=files.read_ice_ring_density(root),
        image=root + IMAGE_SUFFIX,
    )
    size = file_stamp(root + files.RESULT_SUFFIX)[0]
    return MovieSummary(
        movie=image, root=root, ctf=fit, provenance=Provenance(images=((files.RESULT_SUFFIX, size),))
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class _StampedTask(ImageTask):
    identity: str
    stamp: tuple[int, ...]


def _link(root: str, image: str) -> None:
    """RELION's link to the fitted file. A file of that name is left alone, and so is a lack of links."""
    link = Path(root + LINK_SUFFIX)
    with contextlib.suppress(OSError):
        if link.is_symlink():
            link.unlink()
        link.symlink_to(Path(image).absolute())


class ImageProcessor:
    """Implements `Processor` for CTF estimation."""

    def __init__(self, job: JobSettings, sources: Sources, timers: Timers) -> None:
        self._job, self._sources, self._timers = job, sources, timers
        self._fitter = Fitter(job, timers)

    def recipe(self) -> Callable[[Timers], "ImageProcessor"]:
        return functools.partial(ImageProcessor, self._job, self._sources)

    def prepare(self, item: Item) -> ImageTask:
        assert isinstance(item, Entry)
        quote(item.movie)  # Refuses a name that the tables could not hold.
        if item.movie.endswith(naming.IMAGE_SUFFIXES["spectrum"]) and not self._sources.given_spectra:
            raise InputError(
                f"{item.movie}: expected a micrograph, found the name of a power spectrum; {SPECTRA_ADVICE}"
            )
        stamp = input_stamp(item.movie)
        task = open_image(item.movie, plan_for(item, self._job, self._sources))
        identity = movie_identity(item.movie)
        return _StampedTask(
            task.movie, task.frames, task.settings, plan=task.plan, identity=identity, stamp=stamp
        )

    def finish(self, item: Item, task: MovieTask, result: Spectra) -> Staged:
        assert isinstance(item, Entry) and isinstance(task, _StampedTask)
        root, timer = output_root(self._job.output_dir, item.movie), self._timers.movie(item.movie)
        fit, record_path = self._fitter.fit(item.movie, result, task.plan), Path(root + RECORD_SUFFIX)
        with timer.stage("write outputs"):
            withdraw_record(record_path)
            spectra = result if item.series else None
            record, written = write_fit(root, fit, spectra, item.movie, task.movie.shape[1:], task.plan)
            record = replace(record, source_identity=task.identity)
            written += files.write_ctffind_texts(root, record, fit)
            _link(root, item.movie)
            staged = stage_record(record_path, format_record(record))
        summary = summarize(root, record, staged)
        summary = replace(summary, provenance=replace(summary.provenance, movie_stamp=task.stamp))
        finished = Finished(item.describe(summary), tuple(task.movie.warnings))
        return Staged(finished, tuple(written), (staged, str(record_path)))


def plan_for(entry: Entry, job: JobSettings, sources: Sources) -> FitPlan:
    assert job.ctf
    return FitPlan(
        microscope=microscope_of(entry),
        search=search_for(entry, job.ctf, sources),
        pixel_size_angstrom=entry.pixel_size_angstrom,
        is_spectrum=sources.given_spectra,
        window=sources.window,
    )
