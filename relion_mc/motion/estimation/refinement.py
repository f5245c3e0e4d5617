"""Refinement on tiles whose windows keep up with the motion."""

import numpy as np

from relion_mc.device.backend import Backend
from relion_mc.motion.bad_pixels import Survey
from relion_mc.motion.estimation.likelihood import Likelihood
from relion_mc.motion.estimation.newton import Fit, refine
from relion_mc.motion.estimation.priors import FieldSolver
from relion_mc.motion.estimation.tiles import Tiles, cut_tiles
from relion_mc.motion.frames import Frames
from relion_mc.motion.geometry import fine_tiling
from relion_mc.motion.model import Motion
from relion_mc.motion.settings import Settings
from relion_mc.timing.interface import Timer

MAX_STEPS = 14
MAX_RECUTS = 4
# The windows' pull may be this part of the noise's error, or this many pixels.
HARMLESS_BIAS = 0.5
NEGLIGIBLE_BIAS_PX = 0.005


class Refiner:
    """Holds a movie's tiles, and cuts them anew when the motion has left their windows behind."""

    tiles: Tiles
    likelihood: Likelihood

    def __init__(
        self, backend: Backend, frames: Frames, survey: Survey, settings: Settings, timer: Timer
    ) -> None:
        self._backend, self._frames, self._survey = backend, frames, survey
        self._settings, self._timer, self._shape = settings, timer, frames.shape[1:]

    def cut(self, motion: Motion) -> None:
        vars(self).pop("tiles", None)  # The old spectra make room first.
        vars(self).pop("likelihood", None)
        settings, tiling = self._settings, fine_tiling(self._shape, self._settings)
        with self._timer.stage("prepare patch"):
            self.tiles = cut_tiles(
                self._backend, self._frames, tiling, motion, settings.patches, self._survey.pattern_power
            )
            self.likelihood = Likelihood(self._backend, self.tiles, settings)

    def fit(self, start_px: np.ndarray, local: bool, steps: int = MAX_STEPS) -> Fit:
        pixel = self._settings.pixel_size_angstrom
        with self._timer.stage("refine motion"):
            solver = FieldSolver(self.tiles, self._shape, pixel) if local else None
            return refine(self.likelihood, start_px, solver, steps, pixel)

    def settle(self, start_px: np.ndarray, local: bool) -> Fit:
        """Fit until the windows' pull is lost in the noise. At realistic noise the first fit does."""
        fit = self.fit(start_px, local)
        for _ in range(MAX_RECUTS):
            share, lag_px = self.likelihood.window_bias(fit.signal, fit.shifts_px)
            if share * lag_px < max(HARMLESS_BIAS * fit.error_px, NEGLIGIBLE_BIAS_PX):
                break
            self.cut(Motion(self._shape, fit.global_px, fit.field_px))
            fit = self.fit(self.tiles.followed_px, local)
        return fit

    def gain(self, fit: Fit, shifts_px: np.ndarray) -> float:
        """By how much the log likelihood of other (frame, tile or 1, xy) shifts exceeds the fit's."""
        with self._timer.stage("refine motion"):
            return fit.signal.log_likelihood(self.likelihood.align(shifts_px).products - fit.products)
