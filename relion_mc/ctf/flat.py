"""Fits one CTF to one spectrum."""

import math
from dataclasses import replace

import numpy as np

from relion_mc.ctf.model import ASTIGMATISM, DEFOCUS, PARAMETERS, SHIFT, SLOPE, rings_within
from relion_mc.ctf.refine import Freedom, Optimum, refine
from relion_mc.ctf.samples import Band, Spectrum, pixel_samples, ring_layout
from relion_mc.ctf.search import (
    SECTORS,
    Peak,
    Scores,
    correlate,
    defocus_step,
    disc,
    oscillation,
    sector_profiles,
)
from relion_mc.ctf.settings import DEFAULT_BAND_ANGSTROM, CtfSearch, Microscope
from relion_mc.ctf.tiles import Spectra
from relion_mc.ctf.verdict import SHIFT_MARGIN_DEG, Choice, choose, shows_rings, tolerance
from relion_mc.device.polar import sector_directions
from relion_mc.errors import InputError

# Whatever range is set, this much is searched, so that rings outside it cannot pass as others inside.
ALWAYS_SEARCHED_ANGSTROM = (800.0, 100_000.0)
MAX_HALF_ASTIGMATISM_ANGSTROM = 2000.0
DEFAULT_BAND, WIDE_FREQUENCY = (1 / DEFAULT_BAND_ANGSTROM[0], 1 / DEFAULT_BAND_ANGSTROM[1]), 1 / 3
MIN_BAND_RINGS = 12
# The default band is widened if it has fewer Thon rings, or if the standard error exceeds the second.
# A given spectrum keeps CTFFIND's band, and so its values, up to that share of the tolerance.
ENOUGH_RINGS, PRECISE_ANGSTROM, PRECISE_SHARE = 6, 15.0, 0.2
# Peaks of the search are refined if they reach this share of the best one's score.
RIVAL_SHARE, MAX_RIVALS = 0.7, 3
# A phase shift that was not asked for is tried if it raises the search's score by this factor.
SHIFT_GAIN = 1.03


def fitted_band(spectrum: Spectrum, search: CtfSearch) -> Band:
    """The band of the settings, as far as the spectrum holds it."""
    if search.band_angstrom is None:
        high = min(DEFAULT_BAND[1], spectrum.highest_frequency)
        low = min(DEFAULT_BAND[0], high / 4)
    else:
        low, high = 1 / search.band_angstrom[0], min(1 / search.band_angstrom[1], spectrum.highest_frequency)
    per_pixel = 1 / (spectrum.size * spectrum.pixel_size_angstrom)
    low = max(low, 3 * per_pixel)
    if (high**2 - low**2) / per_pixel**2 < MIN_BAND_RINGS**2 or high - low < 4 * per_pixel:
        raise InputError(
            f"a spectrum of side {spectrum.size} with pixels of {spectrum.pixel_size_angstrom:g} A holds too "
            f"little of the band from {1 / low:.1f} to {1 / high:.1f} A: "
            "expected a larger image or a wider band"
        )
    return low, high


def searched_range(search: CtfSearch) -> tuple[float, float]:
    least, most = search.defocus_angstrom
    return min(least, ALWAYS_SEARCHED_ANGSTROM[0]), max(most, ALWAYS_SEARCHED_ANGSTROM[1])


def freedom_for(search: CtfSearch, astigmatism: bool = True, slope: bool = False) -> Freedom:
    free = np.zeros(PARAMETERS, bool)
    free[DEFOCUS], free[ASTIGMATISM], free[SHIFT], free[SLOPE] = True, astigmatism, search.fits_phase, slope
    return Freedom(np.flatnonzero(free).tolist(), search.astigmatism_angstrom)


def astigmatisms(step: float) -> np.ndarray:
    """The grid of a search whose step in defocus is `step`."""
    return disc(MAX_HALF_ASTIGMATISM_ANGSTROM, max(2 * step, MAX_HALF_ASTIGMATISM_ANGSTROM / 12))


def leading_peaks(scores: Scores, search: CtfSearch) -> list[Peak]:
    """The best peak, its close rivals, and the best one inside the search range."""
    peaks = scores.peaks(None if search.fits_phase else math.radians(search.phase_shift_deg[0]))
    least, most = search.defocus_angstrom
    leading = [peak for peak in peaks[: 1 + MAX_RIVALS] if peak.score >= RIVAL_SHARE * peaks[0].score]
    inside = [peak for peak in peaks if least <= peak.defocus <= most]
    return leading + [peak for peak in inside[:1] if peak not in leading] or peaks[:1]


def with_shift_in_range(optimum: Optimum, search: CtfSearch) -> Optimum:
    """Rings repeat every 180 degrees of phase shift. Take the equivalent that is nearest to the range."""
    least, most = search.phase_shift_deg
    first = math.radians(min((least + most) / 2 - 90, least - SHIFT_MARGIN_DEG))
    parameters = optimum.parameters.copy()
    parameters[SHIFT] = first + (parameters[SHIFT] - first) % math.pi
    return replace(optimum, parameters=parameters)


def _start(peak: Peak) -> np.ndarray:
    parameters = np.zeros(PARAMETERS)
    parameters[DEFOCUS], parameters[ASTIGMATISM], parameters[SHIFT] = peak.defocus, peak.vector, peak.shift
    return parameters


class _BandFit:
    """The search and the refinements in one band of a spectrum."""

    def __init__(
        self,
        spectrum: Spectrum,
        band: Band,
        microscope: Microscope,
        search: CtfSearch,
        astigmatism: np.ndarray | None,
    ) -> None:
        self.microscope, self.search, self.known_astigmatism = microscope, search, astigmatism
        self.layout = ring_layout(spectrum.size, spectrum.pixel_size_angstrom, band)
        self.samples = pixel_samples(spectrum.amplitudes, self.layout, microscope)

    def refine(self, start: np.ndarray, search: CtfSearch) -> Optimum:
        freedom = freedom_for(search, astigmatism=self.known_astigmatism is None)
        return with_shift_in_range(refine(self.samples, self.microscope, start, freedom), search)

    def scores(self, defocus_range: tuple[float, float], highest_frequency: float) -> Scores:
        rings = max(MIN_BAND_RINGS, int(np.searchsorted(self.samples.ring_s, highest_frequency**2)))
        weighted = oscillation(self.samples.power, self.samples.ring_s)[:rings]
        profiles = sector_profiles(weighted, self.layout, self.microscope, defocus_range[1])
        if self.known_astigmatism is None:
            vectors = astigmatisms(defocus_step(self.microscope, float(self.samples.ring_s[:rings][-1])))
        else:
            vectors = self.known_astigmatism[None]
        return correlate(profiles, self.microscope, defocus_range, sector_directions(SECTORS), vectors)

    def choose(self, scores: Scores, more_starts: list[np.ndarray]) -> Choice:
        peaks = leading_peaks(scores, self.search)
        optima = [self.refine(start, self.search) for start in [*map(_start, peaks), *more_starts]]
        shifted = None
        if not self.search.fits_phase and (free := scores.peaks(None)[0]).score > SHIFT_GAIN * peaks[0].score:
            shifted = self.refine(_start(free), replace(self.search, phase_shift_deg=(0, 180)))
        return choose(optima, self.search, shifted)


def fit_flat(
    spectra: Spectra, microscope: Microscope, search: CtfSearch, astigmatism: np.ndarray | None = None
) -> tuple[Choice, Band]:
    """The best CTF of the mean spectrum, and the band that was fitted. The astigmatism may be known."""
    spectrum = spectra.mean
    band, defocus_range = fitted_band(spectrum, search), searched_range(search)
    fit = _BandFit(spectrum, band, microscope, search, astigmatism)
    choice = fit.choose(fit.scores(defocus_range, max(DEFAULT_BAND[1], 2 * band[0])), [])
    wide = band[0], min(WIDE_FREQUENCY, spectrum.highest_frequency)
    rings = rings_within(microscope, fit.samples.ring_s, choice.best.parameters[DEFOCUS])[-1]
    wanted_error = PRECISE_ANGSTROM if spectra.tiles else PRECISE_SHARE * tolerance(choice.best)
    is_precise = choice.best.defocus_error < wanted_error
    has_enough_rings = choice.has_rings and rings >= ENOUGH_RINGS
    if search.band_angstrom or wide[1] <= band[1] or (has_enough_rings and is_precise):
        return choice, band
    fit = _BandFit(spectrum, wide, microscope, search, astigmatism)
    if has_enough_rings:
        best = fit.refine(choice.best.parameters, search)
        rival = choice.rival and fit.refine(choice.rival.parameters, search)
        wide_choice = choose([best, rival] if rival else [best], search, choice.shifted)
    else:
        near_focus = defocus_range[0], 1.5 * ENOUGH_RINGS / (microscope.wavelength_angstrom * band[1] ** 2)
        wide_choice = fit.choose(fit.scores(near_focus, wide[1]), [choice.best.parameters])
    return (wide_choice, wide) if shows_rings(wide_choice.best) else (choice, band)
