"""Fits a CTF within a lane: a task measures the image's spectra on the device, and a `Fitter` fits them."""

from dataclasses import dataclass

import numpy as np

from relion_mc.ctf.fit import fit_spectra
from relion_mc.ctf.result import CtfFit
from relion_mc.ctf.settings import Microscope, is_pixel_size
from relion_mc.ctf.symmetry import check_is_micrograph, middle
from relion_mc.ctf.tiles import Spectra, half_spectrum, measure_tiles, tile_bytes
from relion_mc.device.backend import Backend
from relion_mc.device.runtime import Array
from relion_mc.engine.guards import guarded
from relion_mc.engine.task import FramesTask, MovieTask
from relion_mc.errors import InputError
from relion_mc.formats.movies.movie import Movie
from relion_mc.formats.movies.mrc import CompressedMrcMovie, MrcMovie
from relion_mc.formats.movies.readers import open_movie
from relion_mc.inputs.listing import Entry
from relion_mc.jobs.steps.ctf.processes import FitProcesses
from relion_mc.jobs.steps.ctf.record import FitPlan
from relion_mc.motion.frames import Frames
from relion_mc.motion.result import Correction
from relion_mc.runner.options import RunOptions
from relion_mc.runner.scheduling.placement import likely_uses_gpu
from relion_mc.runner.step import shared_in_process
from relion_mc.timing.interface import Timer

SPECTRA_ADVICE = "to fit spectra, give motion correction's STAR file with --use_given_ps"
# A lane's first movies end together, before a fitter that started only then would have loaded.
READY_FITTERS = 2


def microscope_of(entry: Entry) -> Microscope:
    """The optics with which an entry's image is fitted."""
    return Microscope(
        voltage_kv=entry.voltage_kv, cs_mm=entry.cs_mm, amplitude_contrast=entry.amplitude_contrast
    )


def describe_plan(plan: FitPlan) -> str:
    """A fit's optics and search in one line, for the facts that a job prints at its start."""
    microscope, search = plan.microscope, plan.search
    band = "{:g} to {:.3g} A".format(*search.band_angstrom) if search.band_angstrom else "automatic"
    parts = [
        f"Cs {microscope.cs_mm:g} mm, amplitude contrast {microscope.amplitude_contrast:g}",
        "defocus {:g} to {:g} A".format(*search.defocus_angstrom),
        f"band {band}",
    ]
    if any(search.phase_shift_deg):
        parts.append("phase shift {:g} to {:g} degrees".format(*search.phase_shift_deg))
    return "; ".join(parts)


def _measure(backend: Backend, image: Array, plan: FitPlan) -> Spectra:
    """Measure the spectra of a micrograph that is on the device."""
    return measure_tiles(backend, image, plan.pixel_size_angstrom, plan.microscope, plan.search, plan.window)


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageTask(FramesTask):
    """Measures the `Spectra` of a micrograph or a spectrum, whose file is read as a movie of one frame."""

    plan: FitPlan
    pixel_size_angstrom: float

    def compute(
        self, backend: Backend, frames: Frames, defects: Array | None, flat_field: Array | None, timer: Timer
    ) -> Spectra:
        _, chunk = next(frames.chunks())
        with timer.stage("ctf spectra"):
            if self.plan.is_spectrum:
                return half_spectrum(backend.download(chunk)[0], self.pixel_size_angstrom)
            _, rows, columns = chunk.shape
            if rows == columns:
                check_is_micrograph(backend.download(chunk[0][middle(rows)]), SPECTRA_ADVICE)
            if chunk.dtype == np.float32:
                return _measure(backend, chunk[0], self.plan)
            image = backend.empty(chunk.shape[1:])
            backend.sum_frames(chunk, image)
            return _measure(backend, image, self.plan)

    def working_bytes(self, streamed: bool) -> int:
        _, rows, columns = self.movie.shape
        return 4 * rows * columns + tile_bytes(
            (rows, columns), self.plan.pixel_size_angstrom, self.plan.search
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedMovieTask(MovieTask):
    """Corrects a movie, and measures the spectra of its sum for a CTF fit.

    The result is the correction, and the spectra or the error that prevented them.

    Attributes:
        ctf_plan: How the sum is fitted; None to measure nothing.
        fits_unweighted: Measure the sum without dose weighting, if there is one, in place of the micrograph.
    """

    ctf_plan: FitPlan | None
    fits_unweighted: bool = False

    def compute(
        self, backend: Backend, frames: Frames, defects: Array | None, flat_field: Array | None, timer: Timer
    ) -> tuple[Correction, Spectra | InputError | None]:
        correction = super().compute(backend, frames, defects, flat_field, timer)
        if self.ctf_plan is None:
            return correction, None
        # The pixels are those that the file will hold, so that a later fit of that file gives the same.
        pixels = ((self.fits_unweighted and correction.unweighted) or correction.micrograph).data
        with timer.stage("ctf spectra"):
            try:
                return correction, _measure(backend, backend.upload(pixels, pixels.dtype), self.ctf_plan)
            except InputError as error:
                return correction, InputError(str(error))


def header_pixel_size(image: Movie) -> float:
    """The pixel size in an image's MRC header; 0 if it gives none, or is in another format."""
    return image.header.pixel_size_angstrom if isinstance(image, MrcMovie | CompressedMrcMovie) else 0.0


def open_image(path: str, plan: FitPlan) -> ImageTask:
    """Open a micrograph or a spectrum, and return the task that measures it."""
    image = open_movie(path)
    if image.shape[0] != 1:
        raise InputError(
            f"{path}: expected one image, found {image.shape[0]} frames; "
            "`relion_mc motioncorr --ctf` fits movies"
        )
    pixel_size = header_pixel_size(image) if plan.is_spectrum else plan.pixel_size_angstrom
    if plan.is_spectrum and not is_pixel_size(pixel_size):
        raise InputError(f"{path}: expected the spectrum's pixel size in its header, found {pixel_size:g}")
    return ImageTask(image, range(1), plan=plan, pixel_size_angstrom=pixel_size)


def _guarded_fit(spectra: Spectra, plan: FitPlan) -> CtfFit:
    with guarded():
        return fit_spectra(spectra, plan.microscope, plan.search)


class Fitter:
    """Fits the images of one lane. Beside a GPU it does so in other processes, which end with it."""

    def __init__(self, in_processes: bool) -> None:
        self._processes = FitProcesses(READY_FITTERS if in_processes else 0)

    @classmethod
    def for_lane(cls, options: RunOptions) -> "Fitter":
        """The fitter that all steps of this lane share."""
        return shared_in_process(cls, likely_uses_gpu(options) and not options.inline)

    def fit(self, spectra: Spectra | InputError, plan: FitPlan, timer: Timer) -> CtfFit:
        """Fit what a task has measured. Raises InputError if that failed, or the image cannot be fitted."""
        if isinstance(spectra, InputError):
            raise spectra
        with timer.stage("ctf fit"):
            return self._processes.call(_guarded_fit, spectra, plan)
