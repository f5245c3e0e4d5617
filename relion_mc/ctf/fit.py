"""The routine for one image: from its spectra to the CTF, the verdict and the diagnostics."""

import math
from dataclasses import dataclass

import numpy as np

from relion_mc.ctf.curves import running_mean
from relion_mc.ctf.flat import ENOUGH_RINGS, fit_flat, fitted_band
from relion_mc.ctf.merit import Merit, flattened
from relion_mc.ctf.model import (
    ASTIGMATISM,
    DEFOCUS,
    SHIFT,
    SLOPE,
    largest_difference,
    phase,
    principal_defoci,
)
from relion_mc.ctf.picture import diagnostic_image
from relion_mc.ctf.plane import PlaneFit, TileCells, merged_sectors, sectors_to_merge
from relion_mc.ctf.profiles import (
    COARSEST_RESOLUTION_ANGSTROM,
    RingProfile,
    equivalent_frequency,
    ice_ring_density,
    plain_average,
    profile_frequencies,
    ring_profile,
    standardised,
)
from relion_mc.ctf.refine import Optimum
from relion_mc.ctf.result import CtfFit
from relion_mc.ctf.samples import Band, Spectrum
from relion_mc.ctf.settings import CtfSearch, Microscope
from relion_mc.ctf.tiles import Spectra
from relion_mc.ctf.verdict import TOLERANCE_ANGSTROM, Choice, shows_rings, tolerance
from relion_mc.device.polar import half_plane
from relion_mc.errors import InputError

# A slope counts if it exceeds this many standard errors. With an error above the second it is not known.
SLOPE_STANDARD_ERRORS, MAX_SLOPE_ERROR = 3.5, 0.15
# Tilt matters to the fit once the outermost rings of the image's two sides differ by this many.
TILTED_RINGS = 0.5
# The figure of merit's own maximum is reported if it is within this many standard errors.
MERIT_STANDARD_ERRORS = 6.0


@dataclass(frozen=True, eq=False)
class Estimate:
    """An image's CTF, before its diagnostics.

    Attributes:
        choice: The optimum and its rivals.
        band: Where it was fitted.
        slope: (xy,) if it is known.
    """

    choice: Choice
    band: Band
    slope: np.ndarray | None = None


def _known_slope(plane: Optimum) -> np.ndarray | None:
    error = math.sqrt(np.abs(np.diag(plane.covariance)[SLOPE]).max())
    if not shows_rings(plane, 0.5) or error > MAX_SLOPE_ERROR * (1 + np.sum(plane.parameters[SLOPE] ** 2)):
        return None
    slope = plane.parameters[SLOPE]
    return slope if math.hypot(*slope) > SLOPE_STANDARD_ERRORS * error else np.zeros(2)


def _check_amplitudes(spectrum: Spectrum, band: Band) -> None:
    amplitudes = spectrum.amplitudes
    if not np.isfinite(amplitudes).all():
        raise InputError("expected finite pixels, found NaN or infinity")
    s = half_plane(spectrum.size).radius_squared / (spectrum.size * spectrum.pixel_size_angstrom) ** 2
    fitted = amplitudes.ravel()[half_plane(spectrum.size).off_axes & (s > band[0] ** 2) & (s < band[1] ** 2)]
    if (fitted < 0).mean() > 0.1:
        raise InputError("expected a spectrum of amplitudes, found one with many negative values")


def tile_cells(spectra: Spectra, band: Band) -> TileCells | None:
    """The tiles, if they can show a slope."""
    cells = TileCells(spectra.mean, spectra.tiles) if spectra.tiles else None
    return cells if cells and cells.show_slope(band) else None


def estimate(
    spectra: Spectra, cells: TileCells | None, microscope: Microscope, search: CtfSearch
) -> Estimate:
    flat, band = fit_flat(spectra.mean, microscope, search)
    if cells is None:
        return Estimate(flat, band)
    planes = PlaneFit(cells, band, microscope, search)
    near = planes.near(flat.best.parameters)
    heights = cells.places @ near.parameters[SLOPE]
    level = np.ptp(heights) * microscope.wavelength_angstrom * band[1] ** 2 < TILTED_RINGS
    agree = largest_difference(near.parameters, flat.best.parameters) < tolerance(flat.best) / 2
    if not flat.doubt(search) and level and agree:
        return Estimate(flat, band, _known_slope(near))
    tilted = planes.anywhere(flat, near)
    slope = _known_slope(tilted.best)
    if slope is not None and slope.any() and (tilted.has_rings or not flat.has_rings):
        return Estimate(tilted, band, slope)
    return Estimate(flat, band, slope if flat.has_rings else None)


def _tile_profile(
    cells: TileCells, frequency: np.ndarray, band: Band, microscope: Microscope, parameters: np.ndarray
) -> RingProfile:
    """The average along the rings of all tiles, each at its own defocus."""
    factor = sectors_to_merge(cells.s.shape[1], microscope, float(cells.s.max()), parameters)
    relative, s, directions = merged_sectors(cells, cells.relative, cells.s, factor)
    ring_frequency = np.sqrt(s.mean(axis=1))
    level = running_mean(
        np.interp(frequency, ring_frequency, relative.mean(axis=(1, 2))), int(0.7 * band[0] / frequency[1])
    )
    values = relative - np.interp(np.sqrt(s), frequency, level).astype(np.float32)[:, None]
    offsets = (cells.places @ parameters[SLOPE])[:, None] + directions @ parameters[ASTIGMATISM]
    equivalent = equivalent_frequency(s[:, None], offsets.astype(np.float32), microscope, parameters[DEFOCUS])
    return ring_profile(frequency, equivalent.ravel(), values.ravel(), band, microscope, parameters)


def _at_best_merit(best: Optimum, merit: Merit, search: CtfSearch) -> np.ndarray:
    """The parameters to report for a given spectrum.

    Real rings stray a little from the model, so that the defocus depends on how the frequencies are weighed.
    Where the difference is within the noise, CTFFIND's weights are taken, and with them its values.
    """
    reach = MERIT_STANDARD_ERRORS * best.defocus_error
    if search.fits_phase or best.zeros < ENOUGH_RINGS or reach > tolerance(best):
        return best.parameters
    free = ASTIGMATISM.stop if best.covariance[ASTIGMATISM].any() else 1
    nearest = merit.nearest_maximum(best.parameters, free)
    is_near = largest_difference(nearest, best.parameters) < min(reach, TOLERANCE_ANGSTROM / 2)
    return nearest if is_near else best.parameters


def describe(
    found: Estimate, spectra: Spectra, cells: TileCells | None, microscope: Microscope, search: CtfSearch
) -> CtfFit:
    """Add the verdict, the measures of quality and the diagnostics to an estimate."""
    size, pixel = spectra.mean.size, spectra.mean.pixel_size_angstrom
    band, plane = fitted_band(spectra.mean, search), half_plane(spectra.mean.size)
    flat = flattened(spectra.mean, band[0])
    merit = Merit(flat, pixel, band, microscope, search)
    best = found.choice.best
    parameters = (best.parameters if spectra.tiles else _at_best_merit(best, merit, search)).copy()
    parameters[SLOPE] = 0 if found.slope is None else found.slope
    standard, frequency = (
        standardised(flat, pixel, band, microscope, parameters),
        profile_frequencies(size, pixel),
    )

    s = plane.radius_squared / np.float32(size * pixel) ** 2
    along, across = parameters[ASTIGMATISM].astype(np.float32)
    offsets = along * np.cos(2 * plane.azimuth) + across * np.sin(2 * plane.azimuth)
    equivalent = equivalent_frequency(s, offsets, microscope, parameters[DEFOCUS])
    values = standard.ravel()[plane.off_axes]
    profile = ring_profile(frequency, equivalent[plane.off_axes], values, band, microscope, parameters)
    if cells and parameters[SLOPE].any():
        tilted = _tile_profile(cells, frequency, band, microscope, parameters)
        profile = min(profile, tilted, key=lambda profile: profile.resolution_angstrom)
    phases = phase(microscope, s, offsets + float(parameters[DEFOCUS]), float(parameters[SHIFT]))
    side = search.box if spectra.tiles else size
    image = diagnostic_image(
        standard,
        phases.reshape(flat.shape),
        equivalent.reshape(flat.shape) / frequency[1],
        profile.average,
        side,
    )
    plain = plain_average(standard)
    larger, smaller, angle = principal_defoci(parameters)
    return CtfFit(
        defocus_u_angstrom=larger,
        defocus_v_angstrom=smaller,
        defocus_angle_deg=angle,
        phase_shift_deg=math.degrees(parameters[SHIFT]),
        defocus_error_angstrom=best.defocus_error,
        slope=None if found.slope is None else (float(found.slope[0]), float(found.slope[1])),
        figure_of_merit=merit.of(parameters),
        resolution_angstrom=profile.resolution_angstrom
        if found.choice.has_rings
        else COARSEST_RESOLUTION_ANGSTROM,
        ice_ring_density=ice_ring_density(frequency, plain) * side / size,
        reason=found.choice.doubt(search),
        band_angstrom=(1 / found.band[0], 1 / found.band[1]),
        spectrum_pixel_size_angstrom=pixel,
        image=image,
        profiles=np.stack(
            [frequency, plain, profile.average, profile.model, profile.correlation, profile.noise_level]
        ),
    )


def fit_spectra(spectra: Spectra, microscope: Microscope, search: CtfSearch) -> CtfFit:
    """Fit one image on its own."""
    band = fitted_band(spectra.mean, search)
    _check_amplitudes(spectra.mean, band)
    cells = tile_cells(spectra, band)
    return describe(estimate(spectra, cells, microscope, search), spectra, cells, microscope, search)
