"""From frames to motion: search, refine, and keep the richest model that the data support."""

from dataclasses import dataclass, field

import numpy as np

from relion_mc.device.backend import Backend
from relion_mc.motion.bad_pixels import Survey
from relion_mc.motion.estimation.newton import Fit
from relion_mc.motion.estimation.patches import polynomial_start, search_patches
from relion_mc.motion.estimation.refinement import Refiner
from relion_mc.motion.estimation.search import Search
from relion_mc.motion.estimation.tiles import cut_tiles
from relion_mc.motion.estimation.verdict import has_signal, helps, score
from relion_mc.motion.frames import Frames
from relion_mc.motion.geometry import MIN_ALIGNED_SIDE_PX, Shape, whole_frame_tiling
from relion_mc.motion.model import POLYNOMIAL_TERMS, Motion
from relion_mc.motion.polynomial import closest_polynomial
from relion_mc.motion.result import Quality
from relion_mc.motion.settings import Settings
from relion_mc.timing.interface import Timer

# The whole-frame search levels any frequency whose power is more than this many times the noise.
LOUDEST_IN_SEARCH = 3.0


@dataclass(frozen=True, eq=False)
class Finding:
    motion: Motion
    quality: Quality
    patch_shifts: np.ndarray = field(default_factory=lambda: np.empty((0, 5)))


def _still(frames: Frames) -> Motion:
    return Motion(frames.shape[1:], np.zeros((frames.shape[0], 2)))


def _unaligned(frames: Frames, quality: Quality) -> Finding:
    return Finding(_still(frames), quality)


def _search_whole_frames(
    backend: Backend, frames: Frames, survey: Survey, settings: Settings, timer: Timer
) -> np.ndarray:
    count, tiling = frames.shape[0], whole_frame_tiling(frames.shape[1:], settings)
    with timer.stage("global FFT"):
        whole = cut_tiles(backend, frames, tiling, _still(frames), (1, 1), survey.pattern_power)
    with timer.stage("global alignment"):
        limit = LOUDEST_IN_SEARCH * survey.noise_power * tiling.binning**2
        trust = backend.trust(whole.power, np.full(tiling.band.size, limit, np.float32))
        search = Search(backend, whole, trust, np.arange(count + 1), timer)
        drift = search.steady_drift()
        shifts = drift + search.align(drift, settings.max_iterations, whole_frames=True)
    return shifts[:, 0] - shifts[0, 0]


def _local_motion(fit: Fit, shape: Shape, settings: Settings) -> Motion:
    assert fit.field_px is not None
    if settings.local_model == "polynomial":
        return Motion(
            shape, fit.global_px, polynomial=closest_polynomial(fit.field_px, shape, free_origin=True)
        )
    return Motion(shape, fit.global_px, fit.field_px, closest_polynomial(fit.field_px, shape))


def estimate_motion(
    backend: Backend, frames: Frames, survey: Survey, settings: Settings, timer: Timer
) -> Finding:
    count, shape = frames.shape[0], frames.shape[1:]
    if settings.max_iterations == 0:
        return _unaligned(frames, Quality("none", 0.0))
    if count == 1 or min(shape) < MIN_ALIGNED_SIDE_PX:
        return _unaligned(frames, Quality("none", 0.0, reason="too few frames or pixels to align"))
    if survey.standard_deviation == 0:
        return _unaligned(frames, Quality("none", 0.0, True, "the frames are blank"))

    refiner = Refiner(backend, frames, survey, settings, timer)
    searched = Motion(shape, _search_whole_frames(backend, frames, survey, settings, timer))
    refiner.cut(searched)
    fit = refiner.fit(refiner.tiles.followed_px, local=False, steps=1)
    if not has_signal(fit):
        return _unaligned(frames, Quality("none", score(fit), True, "the frames share no signal"))

    reason = ""
    if settings.wants_local_motion:
        patches = search_patches(backend, refiner.tiles, refiner.likelihood, fit, settings, timer)
        with timer.stage("fit polynomial"):
            start = polynomial_start(patches, refiner.tiles, shape)
        if refiner.gain(fit, start) < 2 * POLYNOMIAL_TERMS:  # The patches found only noise.
            start = fit.global_px[:, None]
        fit = refiner.settle(start, local=True)
        if helps(-refiner.gain(fit, fit.global_px[:, None]), fit.field_freedom):
            table = patches.table(fit.global_px, settings.interpolate_shifts)
            return Finding(_local_motion(fit, shape, settings), Quality("local", score(fit)), table)
        reason = "local motion does not help"
    fit = refiner.settle(fit.global_px[:, None], local=False)
    if helps(-refiner.gain(fit, np.zeros((count, 1, 2))), fit.track_freedom):
        return Finding(Motion(shape, fit.global_px), Quality("global", score(fit), reason=reason))
    return _unaligned(frames, Quality("none", score(fit), reason="alignment does not beat the plain sum"))
