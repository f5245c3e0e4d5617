"""From frames to motion: search, refine, and keep the richest model that the data support."""

from dataclasses import dataclass, field

import numpy as np

from relion_mc.device.backend import Backend
from relion_mc.motion.frames import Frames
from relion_mc.motion.geometry import MIN_ALIGNED_SIDE_PX, Shape, fine_tiling, whole_frame_tiling
from relion_mc.motion.likelihood import Alignment, Likelihood
from relion_mc.motion.model import POLYNOMIAL_TERMS, Motion
from relion_mc.motion.pixels import Survey
from relion_mc.motion.polynomial import closest_polynomial, fit_patches
from relion_mc.motion.prior import FieldSolver
from relion_mc.motion.refine import Fit, refine
from relion_mc.motion.result import Quality
from relion_mc.motion.search import Search, frame_groups
from relion_mc.motion.settings import Settings
from relion_mc.motion.tiles import Tiles, cut_tiles
from relion_mc.motion.timer import Timer
from relion_mc.motion.verdict import has_signal, helps, score

# The whole-frame search levels any frequency whose power is more than this many times the noise.
LOUDEST_IN_SEARCH = 3.0
PATCH_ROUNDS = 2
MAX_STEPS = 14


@dataclass(frozen=True, eq=False)
class Finding:
    motion: Motion
    quality: Quality
    patch_shifts: np.ndarray = field(default_factory=lambda: np.empty((0, 5)))


def _unaligned(frames: Frames, quality: Quality) -> Finding:
    return Finding(Motion(frames.shape[1:], np.zeros((frames.shape[0], 2))), quality)


def _search_whole_frames(
    backend: Backend, frames: Frames, survey: Survey, settings: Settings, timer: Timer
) -> np.ndarray:
    count, tiling = frames.shape[0], whole_frame_tiling(frames.shape[1:], settings)
    with timer.stage("global FFT"):
        whole = cut_tiles(backend, frames, tiling, np.zeros((count, 2)), (1, 1), survey.pattern_power)
    with timer.stage("global alignment"):
        limit = LOUDEST_IN_SEARCH * survey.noise_power * tiling.binning**2
        trust = backend.trust(whole.power, np.full(tiling.band.size, limit, np.float32))
        search = Search(backend, whole, trust, np.arange(count + 1), timer)
        drift = search.steady_drift()
        shifts = drift + search.align(drift, settings.max_iterations, whole_frames=True)
    return shifts[:, 0] - shifts[0, 0]


def _patch_table(
    times: np.ndarray, centres_px: np.ndarray, shifts_px: np.ndarray, frames: int, by_frame: bool
) -> np.ndarray:
    """The rows of `Correction.patch_shifts`, from (group, patch, xy) shifts at these times."""
    wanted = np.arange(frames) if by_frame else times
    at = np.concatenate([[0], wanted])
    before = np.clip(np.searchsorted(times, at, side="right") - 1, 0, len(times) - 2)
    fraction = ((at - times[before]) / np.diff(times)[before])[:, None, None]
    shifts = (1 - fraction) * shifts_px[before] + fraction * shifts_px[before + 1]
    table = np.empty((len(centres_px), len(wanted), 5))
    table[..., 0], table[..., 1:3], table[..., 3:] = (
        wanted,
        centres_px[:, None],
        (shifts[1:] - shifts[0]).swapaxes(0, 1),
    )
    return table.reshape(-1, 5)


def _search_patches(
    backend: Backend,
    tiles: Tiles,
    likelihood: Likelihood,
    track: Fit,
    shape: Shape,
    settings: Settings,
    timer: Timer,
) -> tuple[np.ndarray, np.ndarray]:
    """(frame, tile, xy) shifts from a polynomial through the patches' shifts, and the table of those."""
    starts = frame_groups(tiles.frame_count, settings.group_frames)
    times = (starts[:-1] + starts[1:] - 1) / 2
    centres = np.add.reduceat(tiles.centres_px, tiles.patch_tiles[:, 0]) / np.diff(tiles.patch_tiles)
    with timer.stage("patch alignment"):
        search = Search(backend, tiles, likelihood.trust, starts, timer)
        found = search.align(track.global_px[:, None], min(settings.max_iterations, PATCH_ROUNDS))
    with timer.stage("fit polynomial"):
        polynomial = fit_patches(times, centres, found, shape)
        start = Motion(shape, track.global_px, polynomial=polynomial).shifts_px(tiles.centres_px)
    return start, _patch_table(times, centres, found, tiles.frame_count, settings.interpolate_shifts)


def _local_motion(fit: Fit, shape: Shape, settings: Settings) -> Motion:
    assert fit.field_px is not None
    if settings.local_model == "polynomial":
        return Motion(
            shape, fit.global_px, polynomial=closest_polynomial(fit.field_px, shape, free_origin=True)
        )
    return Motion(shape, fit.global_px, fit.field_px, closest_polynomial(fit.field_px, shape))


def _track_or_nothing(
    likelihood: Likelihood, start: Alignment, frames: Frames, pixel_size_angstrom: float, reason: str
) -> Finding:
    track = refine(likelihood, start, None, MAX_STEPS, pixel_size_angstrom)
    plain = likelihood.align(np.zeros((frames.shape[0], 1, 2)))
    if helps(track.signal, track.products - plain.products, track.track_freedom):
        return Finding(
            Motion(frames.shape[1:], track.global_px), Quality("global", score(track), reason=reason)
        )
    return _unaligned(frames, Quality("none", score(track), reason="alignment does not beat the plain sum"))


def estimate_motion(
    backend: Backend, frames: Frames, survey: Survey, settings: Settings, timer: Timer
) -> Finding:
    shape, pixel = frames.shape[1:], settings.pixel_size_angstrom
    if settings.max_iterations == 0:
        return _unaligned(frames, Quality("none", 0.0))
    if frames.shape[0] == 1 or min(shape) < MIN_ALIGNED_SIDE_PX:
        return _unaligned(frames, Quality("none", 0.0, reason="too few frames or pixels to align"))
    if survey.standard_deviation == 0:
        return _unaligned(frames, Quality("none", 0.0, True, "the frames are blank"))

    searched = _search_whole_frames(backend, frames, survey, settings, timer)
    with timer.stage("prepare patch"):
        tiles = cut_tiles(
            backend, frames, fine_tiling(shape, settings), searched, settings.patches, survey.pattern_power
        )
        likelihood = Likelihood(backend, tiles, settings)
    with timer.stage("refine motion"):
        track = refine(likelihood, likelihood.align(searched[:, None]), None, 1, pixel)
    if not has_signal(track):
        return _unaligned(frames, Quality("none", score(track), True, "the frames share no signal"))

    if settings.wants_local_motion:
        start, patch_shifts = _search_patches(backend, tiles, likelihood, track, shape, settings, timer)
    with timer.stage("refine motion"):
        if not settings.wants_local_motion:
            return _track_or_nothing(
                likelihood, likelihood.align(track.global_px[:, None]), frames, pixel, ""
            )
        alignment = likelihood.align(start)
        if not helps(track.signal, alignment.products - track.products, 2 * POLYNOMIAL_TERMS):
            alignment = likelihood.align(track.global_px[:, None])
        local = refine(likelihood, alignment, FieldSolver(tiles, shape, pixel), MAX_STEPS, pixel)
        track_alone = likelihood.align(local.global_px[:, None])
        if not helps(local.signal, local.products - track_alone.products, local.field_freedom):
            return _track_or_nothing(likelihood, track_alone, frames, pixel, "local motion does not help")
        return Finding(_local_motion(local, shape, settings), Quality("local", score(local)), patch_shifts)
