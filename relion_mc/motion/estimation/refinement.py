"""Refinement on tiles whose windows keep up with the motion."""

from dataclasses import replace

import numpy as np

from relion_mc.device.backend import Backend
from relion_mc.motion.estimation.likelihood import Assumptions, Likelihood
from relion_mc.motion.estimation.newton import Fit, refine
from relion_mc.motion.estimation.priors import FieldSolver, TrackSolver
from relion_mc.motion.estimation.signal import Signal
from relion_mc.motion.estimation.tiles import Times, cut_tiles
from relion_mc.motion.frames import Frames
from relion_mc.motion.geometry import fine_tiling
from relion_mc.motion.model import Motion
from relion_mc.motion.settings import Settings
from relion_mc.timing.interface import Timer

MAX_STEPS = 14
MAX_RECUTS = 4
# The windows may bias the shifts by this part of the noise's error, or by this many pixels.
HARMLESS_BIAS = 0.5
NEGLIGIBLE_BIAS_PX = 0.005


class Refiner:
    """Holds a movie's tiles and their likelihood, and cuts them anew when the motion leaves them behind."""

    def __init__(
        self,
        backend: Backend,
        frames: Frames,
        times: Times,
        start_px: np.ndarray,
        assumptions: Assumptions,
        settings: Settings,
        timer: Timer,
    ) -> None:
        """The windows first follow the (frame, xy) shifts `start_px`."""
        self._backend, self._frames, self._times, self._assumptions = backend, frames, times, assumptions
        self._settings, self._timer, self._shape = settings, timer, frames.shape[1:]
        self._spectra = backend.empty(fine_tiling(self._shape, settings).spectra_shape(frames.shape[0]))
        self._pattern: np.ndarray | None = None
        self._cut(Motion(self._shape, start_px))

    def _cut(self, motion: Motion) -> None:
        settings, tiling = self._settings, fine_tiling(self._shape, self._settings)
        with self._timer.stage("prepare patch"):
            self.tiles = cut_tiles(
                self._backend, self._frames, tiling, motion, settings.patches, self._spectra
            )
            self.likelihood = Likelihood(self._backend, self.tiles, self._times, self._assumptions, settings)

    def use_features(self, features: bool) -> None:
        """Let beads and the like count from now on, or leave them out again."""
        self._assumptions = replace(self._assumptions, features=features)
        with self._timer.stage("prepare patch"):
            self.likelihood = Likelihood(
                self._backend, self.tiles, self._times, self._assumptions, self._settings
            )

    def fit(self, start_px: np.ndarray, local: bool, steps: int = MAX_STEPS) -> Fit:
        """Refine (frame, tile or 1, xy) shifts. The pattern starts from that of the last fit."""
        pixel = self._settings.pixel_size_angstrom
        with self._timer.stage("refine motion"):
            track = TrackSolver(self._times, pixel)
            field = FieldSolver(self.tiles, self._times, self._shape, pixel) if local else None
            fit = refine(self.likelihood, start_px, self._pattern, track, field, steps, pixel)
        self._pattern = fit.signal.pattern
        return fit

    def settle(self, start_px: np.ndarray, local: bool) -> Fit:
        """Fit until the windows' bias is lost in the noise. At realistic noise the first fit does."""
        fit = self.fit(start_px, local)
        for _ in range(MAX_RECUTS):
            share, lag_px = self.likelihood.window_bias(fit.signal, fit.shifts_px)
            if share * lag_px < max(HARMLESS_BIAS * fit.error_px, NEGLIGIBLE_BIAS_PX):
                break
            self._cut(Motion(self._shape, fit.global_px, fit.field_px))
            fit = self.fit(self.tiles.followed_px, local)
        return fit

    def log_likelihood(self, signal: Signal, shifts_px: np.ndarray) -> float:
        """Of (frame, tile or 1, xy) shifts, under a model that was fitted before."""
        with self._timer.stage("refine motion"):
            return signal.log_likelihood(self.likelihood.rings, self.likelihood.align(shifts_px).products)
