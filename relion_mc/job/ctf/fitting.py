"""One image's way through a lane: its spectra are made on the device, and fitted by the writer."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from relion_mc.ctf.fit import fit_spectra
from relion_mc.ctf.result import CtfFit
from relion_mc.ctf.settings import Microscope
from relion_mc.ctf.symmetry import check_is_micrograph, middle
from relion_mc.ctf.tiles import Spectra, half_spectrum, measure_tiles, tile_bytes
from relion_mc.device.backend import Backend
from relion_mc.device.runtime import Array
from relion_mc.engine.guards import guarded
from relion_mc.engine.task import MovieTask
from relion_mc.errors import InputError
from relion_mc.formats import mrc
from relion_mc.formats.movies.readers import open_movie
from relion_mc.formats.source import open_source
from relion_mc.job.ctf import files
from relion_mc.job.ctf.processes import FitProcesses
from relion_mc.job.ctf.record import FitPlan, FitRecord, values_of
from relion_mc.job.outcome import Entry
from relion_mc.job.settings import JobSettings
from relion_mc.motion.frames import Frames
from relion_mc.motion.settings import Settings
from relion_mc.timing.interface import Timer
from relion_mc.timing.timers import Timers

SPECTRA_ADVICE = "to fit spectra, give motion correction's STAR file with --use_given_ps"


def microscope_of(entry: Entry) -> Microscope:
    return Microscope(
        voltage_kv=entry.voltage_kv, cs_mm=entry.cs_mm, amplitude_contrast=entry.amplitude_contrast
    )


def describe_plan(plan: FitPlan) -> str:
    """For the facts that a job prints at its start."""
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


def measure(backend: Backend, image: Array, plan: FitPlan) -> Spectra:
    return measure_tiles(backend, image, plan.pixel_size_angstrom, plan.microscope, plan.search, plan.window)


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageTask(MovieTask):
    """A micrograph or a spectrum in a file, as a movie of one frame. It computes the `Spectra`."""

    plan: FitPlan

    def compute(
        self, backend: Backend, frames: Frames, defects: Array | None, flat_field: Array | None, timer: Timer
    ) -> Spectra:
        _, chunk = next(frames.chunks())
        with timer.stage("ctf spectra"):
            if self.plan.is_spectrum:
                return half_spectrum(backend.download(chunk)[0], self.settings.pixel_size_angstrom)
            _, rows, columns = chunk.shape
            if rows == columns:
                check_is_micrograph(backend.download(chunk[0][middle(rows)]), SPECTRA_ADVICE)
            if chunk.dtype == np.float32:
                return measure(backend, chunk[0], self.plan)
            image = backend.empty(chunk.shape[1:])
            backend.sum_frames(chunk, image)
            return measure(backend, image, self.plan)

    def working_bytes(self, streamed: bool) -> int:
        _, rows, columns = self.movie.shape
        return 4 * rows * columns + tile_bytes(
            (rows, columns), self.plan.pixel_size_angstrom, self.plan.search
        )


def _header_pixel_size(path: str) -> float:
    with open_source(path) as source:
        pixel_size = mrc.read_header(source).pixel_size_angstrom
    if not 0.05 <= pixel_size <= 100:
        raise InputError(f"{path}: expected the spectrum's pixel size in its header, found {pixel_size:g}")
    return pixel_size


def open_image(path: str, plan: FitPlan) -> ImageTask:
    image = open_movie(path)
    if image.shape[0] != 1:
        raise InputError(
            f"{path}: expected one image, found {image.shape[0]} frames; "
            "`relion_mc motioncorr --ctf` fits movies"
        )
    pixel_size = _header_pixel_size(path) if plan.is_spectrum else plan.pixel_size_angstrom
    return ImageTask(image, range(1), Settings(pixel_size_angstrom=pixel_size), plan=plan)


def _guarded_fit(spectra: Spectra, plan: FitPlan) -> CtfFit:
    with guarded():
        return fit_spectra(spectra, plan.microscope, plan.search)


class Fitter:
    """Fits the images of one lane. Beside a GPU it does so in other processes."""

    def __init__(self, job: JobSettings, timers: Timers) -> None:
        may_use_gpu = job.ctf is not None and job.device != "cpu" and not job.inline
        self._processes, self._timers = FitProcesses(1 if may_use_gpu else 0), timers

    def fit(self, name: str, spectra: Spectra, plan: FitPlan) -> CtfFit:
        """Raises InputError if the image cannot be fitted."""
        with self._timers.movie(name).stage("ctf fit"):
            return self._processes.call(_guarded_fit, spectra, plan)


def write_fit(
    root: str, fit: CtfFit, series_spectra: Spectra | None, source: str, shape: tuple[int, int], plan: FitPlan
) -> tuple[FitRecord, list[str]]:
    """Write the diagnostics, and the spectra of an image in a tilt series. The caller writes the record."""
    record = FitRecord(source=source, shape=shape, plan=plan, fit=values_of(fit))
    Path(root).parent.mkdir(parents=True, exist_ok=True)
    written = files.write_diagnostics(root, record, fit)
    if series_spectra:
        written.append(files.write_spectra(root, series_spectra))
    return record, written
