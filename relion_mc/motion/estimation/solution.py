"""One fit of a movie from its start: the richest model that the data support."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from relion_mc.device.backend import Backend
from relion_mc.motion.estimation.newton import Fit
from relion_mc.motion.estimation.patches import Patches, polynomial_start, search_patches
from relion_mc.motion.estimation.refinement import Refiner
from relion_mc.motion.geometry import Shape
from relion_mc.motion.model import POLYNOMIAL_TERMS
from relion_mc.motion.settings import Settings
from relion_mc.timing.interface import Timer

# Once its drift and spectrum are fitted, pure noise seems to share a signal of up to 4 standard deviations.
SIGNAL_DEVIATIONS = 6.0
LEAST_LOG_LIKELIHOOD_RATIO = 3.0
# Features are tried when the specimen alone leaves a larger error than this.
PRECISE_ANGSTROM = 0.25
# A signal is clear at this many standard deviations. Only then can the specimen contradict the features,
CLEAR_DEVIATIONS = 15.0
# and then by more log likelihood than its parameters and the search's pick among peaks of noise explain.
SEARCH_LOG_LIKELIHOOD = 15.0
# Features replace the specimen if their error is below this share of its error.
BETTER_ERROR_RATIO = 0.9

Outcome = Literal["local", "global", "still", "no signal"]


@dataclass(frozen=True, eq=False)
class Solution:
    """A fit, and what it shows.

    Attributes:
        outcome: The motion that the data support; "still" if the frames share a signal that does not move.
        fit: The fit that gives the motion.
        specimen_fit: A fit in which features do not count, for judging the specimen; usually the same.
        error_px: RMS error of the motion, with any local motion that was too weak to be applied.
        patches: What the search in patches found, if there is local motion.
    """

    outcome: Outcome
    fit: Fit
    specimen_fit: Fit
    error_px: float
    patches: Patches | None = None

    @property
    def moves(self) -> bool:
        return self.outcome in ("local", "global")

    @property
    def is_weak(self) -> bool:
        return self.fit.deviations < CLEAR_DEVIATIONS

    @property
    def length_px(self) -> float:
        """The RMS distance of the track from its middle."""
        return math.sqrt(self.fit.global_px.var(axis=0).sum())


def _beats(refiner: Refiner, fit: Fit, simpler_px: np.ndarray, parameters: float) -> bool:
    """Whether a fit would also beat simpler shifts, with so many fewer parameters, on data not yet seen.

    Each parameter flatters the likelihood by one unit (Akaike 1974, IEEE Trans. Autom. Control 19, 716).
    """
    log_likelihood_ratio = fit.log_likelihood - refiner.log_likelihood(fit.signal, simpler_px)
    return log_likelihood_ratio > parameters + LEAST_LOG_LIKELIHOOD_RATIO


def solve(
    backend: Backend, refiner: Refiner, first: Fit, shape: Shape, settings: Settings, timer: Timer
) -> Solution:
    """Go on from the track's first step. The signal is judged there, since further steps fit noise too."""
    if first.deviations <= SIGNAL_DEVIATIONS:
        return Solution("no signal", first, first, first.error_px)
    fit, left_out_px2 = first, 0.0
    if settings.wants_local_motion:
        patches = search_patches(backend, refiner.tiles, refiner.likelihood, fit, settings, timer)
        with timer.stage("fit polynomial"):
            start_px = polynomial_start(patches, refiner.tiles, shape)
        if refiner.log_likelihood(fit.signal, start_px) < fit.log_likelihood + 2 * POLYNOMIAL_TERMS:
            start_px = fit.global_px[:, None]  # The patches found only noise.
        fit = refiner.settle(start_px, local=True)
        assert fit.field is not None
        if _beats(refiner, fit, fit.global_px[:, None], fit.field.degrees_of_freedom):
            return Solution("local", fit, fit, fit.error_px, patches)
        left_out_px2 = fit.field.variance_px2 + float(fit.field.shifts_px.var(axis=1).sum(axis=0).mean())
    fit = refiner.settle(fit.global_px[:, None], local=False)
    moves = _beats(refiner, fit, np.zeros_like(fit.global_px)[:, None], fit.track.degrees_of_freedom)
    return Solution("global" if moves else "still", fit, fit, math.sqrt(fit.error_px**2 + left_out_px2))


def with_features(
    backend: Backend, refiner: Refiner, specimen: Solution, shape: Shape, settings: Settings, timer: Timer
) -> Solution:
    """Follow beads or sparse particles instead, if the specimen needs them and does not contradict them.

    Frost that slides is thus left out, as long as the specimen has enough signal to show that.
    """
    has_signal = specimen.outcome != "no signal"
    precise = has_signal and specimen.error_px * settings.pixel_size_angstrom < PRECISE_ANGSTROM
    if precise or not refiner.likelihood.has_features.any():
        return specimen
    refiner.use_features(True)
    first = refiner.fit(
        specimen.fit.global_px[:, None] if has_signal else refiner.tiles.followed_px, False, steps=1
    )
    features = solve(backend, refiner, first, shape, settings, timer)
    refiner.use_features(False)
    if not features.moves or features.is_weak:
        return specimen
    if specimen.is_weak:
        return replace(features, specimen_fit=refiner.fit(features.fit.shifts_px, local=False, steps=1))
    signal = specimen.fit.signal
    loss = refiner.log_likelihood(signal, specimen.fit.shifts_px) - refiner.log_likelihood(
        signal, features.fit.shifts_px
    )
    agrees = loss < specimen.fit.degrees_of_freedom + SEARCH_LOG_LIKELIHOOD
    if agrees and features.error_px < BETTER_ERROR_RATIO * specimen.error_px:
        return replace(features, specimen_fit=specimen.fit)
    return specimen
