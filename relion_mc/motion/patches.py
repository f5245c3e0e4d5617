"""The search in patches: a start for the local field, and the observations that the record lists."""

import numpy as np

from relion_mc.device.backend import Backend
from relion_mc.motion.geometry import Shape
from relion_mc.motion.likelihood import Likelihood
from relion_mc.motion.model import POLYNOMIAL_TERMS, Motion
from relion_mc.motion.polynomial import fit_patches
from relion_mc.motion.refine import Fit
from relion_mc.motion.search import Search, frame_groups
from relion_mc.motion.settings import Settings
from relion_mc.motion.tiles import Tiles
from relion_mc.motion.timer import Timer
from relion_mc.motion.verdict import helps

PATCH_ROUNDS = 2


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


def search_patches(
    backend: Backend,
    tiles: Tiles,
    likelihood: Likelihood,
    track: Fit,
    shape: Shape,
    settings: Settings,
    timer: Timer,
) -> tuple[np.ndarray, np.ndarray]:
    """(frame, tile, xy) shifts from a polynomial through the patches' shifts, and the table of those.

    Where the patches found only noise, the shifts are the track's.
    """
    starts = frame_groups(tiles.frame_count, settings.group_frames)
    times = (starts[:-1] + starts[1:] - 1) / 2
    centres = np.add.reduceat(tiles.centres_px, tiles.patch_tiles[:, 0]) / np.diff(tiles.patch_tiles)
    with timer.stage("patch alignment"):
        search = Search(backend, tiles, likelihood.trust, starts, timer)
        found = search.align(track.global_px[:, None], min(settings.max_iterations, PATCH_ROUNDS))
    with timer.stage("fit polynomial"):
        polynomial = fit_patches(times, centres, found, shape)
        start = Motion(shape, track.global_px, polynomial=polynomial).shifts_px(tiles.centres_px)
        if not helps(track.signal, likelihood.align(start).products - track.products, 2 * POLYNOMIAL_TERMS):
            start = track.global_px[:, None]
    return start, _patch_table(times, centres, found, tiles.frame_count, settings.interpolate_shifts)
