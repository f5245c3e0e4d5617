"""The search in patches: a start for the local field, and the observations that the record lists."""

from dataclasses import dataclass

import numpy as np

from relion_mc.device.backend import Backend
from relion_mc.motion.estimation.likelihood import Likelihood
from relion_mc.motion.estimation.newton import Fit
from relion_mc.motion.estimation.search import Search, frame_groups
from relion_mc.motion.estimation.tiles import Tiles
from relion_mc.motion.geometry import Shape
from relion_mc.motion.model import Motion
from relion_mc.motion.polynomial import fit_patches
from relion_mc.motion.settings import Settings
from relion_mc.timing.interface import Timer

PATCH_ROUNDS = 2


@dataclass(frozen=True, eq=False)
class Patches:
    """What the search found.

    Attributes:
        group_starts: The first frame of each group, then the frame count.
        centres_px: (patch, xy).
        shifts_px: (group, patch, xy), on top of `track_px`.
        track_px: (frame, xy) whole-frame shifts from which the search started.
    """

    group_starts: np.ndarray
    centres_px: np.ndarray
    shifts_px: np.ndarray
    track_px: np.ndarray

    @property
    def times(self) -> np.ndarray:
        return (self.group_starts[:-1] + self.group_starts[1:] - 1) / 2

    def table(self, global_px: np.ndarray, by_frame: bool) -> np.ndarray:
        """The rows of `Correction.patch_shifts`: on top of these whole-frame shifts, and zero at time 0."""
        times, starts = self.times, self.group_starts
        moved = np.add.reduceat(self.track_px - global_px, starts[:-1]) / np.diff(starts)[:, None]
        found = self.shifts_px + moved[:, None]
        wanted = np.arange(len(global_px)) if by_frame else times
        at = np.concatenate([[0], wanted])
        before = np.clip(np.searchsorted(times, at, side="right") - 1, 0, len(times) - 2)
        fraction = ((at - times[before]) / np.diff(times)[before])[:, None, None]
        shifts = (1 - fraction) * found[before] + fraction * found[before + 1]
        table = np.empty((len(self.centres_px), len(wanted), 5))
        table[..., 0], table[..., 1:3] = wanted, self.centres_px[:, None]
        table[..., 3:] = (shifts[1:] - shifts[0]).swapaxes(0, 1)
        return table.reshape(-1, 5)


def search_patches(
    backend: Backend, tiles: Tiles, likelihood: Likelihood, track: Fit, settings: Settings, timer: Timer
) -> Patches:
    starts = frame_groups(tiles.frame_count, settings.group_frames)
    centres = np.add.reduceat(tiles.centres_px, tiles.patch_tiles[:, 0]) / np.diff(tiles.patch_tiles)
    with timer.stage("patch alignment"):
        search = Search(
            backend,
            tiles,
            likelihood.outlier_weights,
            likelihood.pattern_in_tiles(track.signal.pattern),
            starts,
            timer,
        )
        found = search.align(track.global_px[:, None], min(settings.max_iterations, PATCH_ROUNDS))
    return Patches(starts, centres, found, track.global_px)


def polynomial_start(patches: Patches, tiles: Tiles, shape: Shape) -> np.ndarray:
    """(frame, tile, xy) shifts of the polynomial that best fits the patches."""
    polynomial = fit_patches(patches.times, patches.centres_px, patches.shifts_px, shape)
    return Motion(shape, patches.track_px, polynomial=polynomial).shifts_px(tiles.centres_px)
