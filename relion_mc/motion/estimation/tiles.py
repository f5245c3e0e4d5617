"""Cutting a movie into tiles that follow the specimen, and keeping their spectra."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from relion_mc.device.backend import Backend
from relion_mc.device.runtime import Array
from relion_mc.motion.frames import Frames
from relion_mc.motion.geometry import Shape, Tiling
from relion_mc.motion.model import Motion

# Tiles crowd together to stay inside every frame, but give up at most this much of their room.
LARGEST_RETREAT = 0.5
# A tile that the frame's edge holds back by more than this part of its size is left out of that frame.
LARGEST_LAG = 0.03
FEWEST_TILES_TO_DROP = 9


@dataclass(frozen=True)
class Times:
    """Which frames of a movie are aligned.

    Attributes:
        frames: Their indices, rising.
        count: All frames of the movie.
    """

    frames: tuple[int, ...]
    count: int


@dataclass(frozen=True, eq=False)
class Tiles:
    """The spectra of a movie's tiles, ordered patch by patch.

    Attributes:
        tiling: Their size and bands.
        spectra: (frame, tile, 2, coefficient) on the device.
        powers: (2, tile, coefficient) on the device, as `Backend.unaligned_powers` gives them.
        centres_px: (tile, xy) positions in the first frame.
        followed_px: (frame, tile or 1, xy) shifts that their windows follow.
        patch_tiles: (patch, 2) first and past-the-last tile of each patch that has any.
    """

    tiling: Tiling
    spectra: Array
    powers: Array
    centres_px: np.ndarray
    followed_px: np.ndarray
    patch_tiles: np.ndarray

    @property
    def frame_count(self) -> int:
        return len(self.spectra)

    def in_tile_units(self, shifts_px: np.ndarray) -> np.ndarray:
        """Shifts of shape (frame, tile or 1, xy) as fractions of a tile: (frame, tile, xy)."""
        fractions = np.empty((self.frame_count, self.tiling.count, 2), np.float32)
        for axis, extent_px in enumerate(self.tiling.extent_px):
            fractions[..., axis] = shifts_px[..., axis] / extent_px
        return fractions


def _spread(count: int, room: int, offsets: np.ndarray) -> np.ndarray:
    """Even positions from 0 to `room` along one axis, which stay there when the offsets are added."""
    before, after = max(-offsets.min(), 0), max(offsets.max(), 0)
    if before + after > LARGEST_RETREAT * room:
        before, after = np.array([before, after]) * (LARGEST_RETREAT * room / (before + after))
    return before + (room - after - before) * (
        np.arange(count) / (count - 1) if count > 1 else np.full(1, 0.5)
    )


@lru_cache(maxsize=16)
def _sorted_into_patches(counts: Shape, patches: Shape) -> tuple[np.ndarray, np.ndarray]:
    """The (tile, xy) places in a grid of (x, y) counts, patch by patch, and each patch's range of tiles."""
    places = np.stack(np.meshgrid(*map(np.arange, counts)), axis=-1).reshape(-1, 2)
    patch_x, patch_y = ((places + 0.5) * np.minimum(patches, counts) // counts).T
    patch = patch_y * patches[0] + patch_x
    sizes = np.unique(patch, return_counts=True)[1]
    return places[np.argsort(patch, kind="stable")], np.stack(
        [sizes.cumsum() - sizes, sizes.cumsum()], axis=1
    )


def cut_tiles(
    backend: Backend,
    frames: Frames,
    tiling: Tiling,
    motion: Motion,
    patches: Shape = (1, 1),
    out: Array | None = None,
) -> Tiles:
    """Cut tiles whose windows move with the specimen, and sort them into (x, y) patches.

    A window that stood still would be a feature common to all frames, and would draw their shifts to zero.
    The spectra are written to `out`, if it is given.
    """
    binning, band, counts = tiling.binning, tiling.band, tiling.counts[::-1]
    room = np.array(frames.shape[:0:-1]) // binning - band.tile_shape[::-1]
    places, patch_tiles = _sorted_into_patches(counts, patches)
    to_centre = (np.array(tiling.extent_px) - 1) / 2
    shifts_px = motion.global_px[:, None]
    for _ in range(1 + (motion.field_px is not None)):  # The local shifts depend on where the tiles lie.
        spread = [_spread(counts[i], room[i], -shifts_px[..., i] / binning)[places[:, i]] for i in range(2)]
        corners = np.stack(spread, axis=1)
        if motion.field_px is not None:
            shifts_px = motion.shifts_px(corners * binning + to_centre)
    wanted = corners - shifts_px / binning
    origins = np.minimum(np.maximum(wanted, 0), room).astype(np.float32)
    astray = np.abs(origins - wanted) > LARGEST_LAG * np.array(band.tile_shape[::-1])
    if tiling.count >= FEWEST_TILES_TO_DROP:
        origins[astray[..., 0] | astray[..., 1]] = -1

    spectra = backend.empty(tiling.spectra_shape(frames.shape[0])) if out is None else out
    for held, chunk in frames.chunks():
        backend.tile_spectra(chunk, frames.gain, binning, held, origins, band, spectra)
    powers, centres = backend.unaligned_powers(spectra), corners * binning + to_centre
    return Tiles(tiling, spectra, powers, centres, shifts_px, patch_tiles)
