"""The correlation search of whole frames and patches, which brings shifts within the refinement's reach."""

from functools import lru_cache

import numpy as np

from relion_mc.device.backend import Backend
from relion_mc.device.band import Band
from relion_mc.device.runtime import Array
from relion_mc.motion.estimation.tiles import Tiles
from relion_mc.motion.geometry import SEARCH_FILTER_FLOOR
from relion_mc.timing.interface import Timer

# Frequencies below this fraction of the cutoff hold the illumination's shading rather than the specimen.
HIGH_PASS = 0.05
# A peak must stand higher the farther it is, by more than noise would reach in so large an area. There
# is thus no cap on shifts, and a frame with no peak stays where it is. The radius is in map pixels.
NEAR_RADIUS = 1.5
DISTANCE_PENALTY = 2.0
# The log odds that a whole frame needs to move on its own. Weak frames would otherwise each find a peak
# of noise, and then seem to share a signal; the refinement moves them together instead.
WHOLE_FRAME_HURDLE = 7.0
LONGEST_LAG = 12
SETTLED_MAP_PX = 0.15


@lru_cache(maxsize=16)
def _filter(low: Band) -> np.ndarray:
    squared = (low.frequency / low.cutoff) ** 2
    return (SEARCH_FILTER_FLOOR**squared * squared / (squared + HIGH_PASS**2)).astype(np.float32)


def frame_groups(frames: int, group_frames: int) -> np.ndarray:
    """The first frame of each group, then the frame count. The later groups take the spare frames."""
    groups = max(frames // group_frames, min(frames, 3))
    sizes = frames // groups + (np.arange(groups) >= groups - frames % groups)
    return np.concatenate([[0], sizes.cumsum()])


class Search:
    """Correlates groups of frames in all patches at once. A patch's map sums those of its tiles."""

    def __init__(
        self, backend: Backend, tiles: Tiles, trust: Array, group_starts: np.ndarray, timer: Timer
    ) -> None:
        self._backend, self._tiles, self._trust, self._timer = backend, tiles, trust, timer
        self._group_starts = group_starts
        self._map_pixel_px = np.divide(tiles.tiling.extent_px, tiles.tiling.map_shape[::-1])
        with timer.stage("align - prep weight"):
            self._weight = backend.upload(_filter(tiles.tiling.low))

    def _shifted(self, shifts_px: np.ndarray) -> Array:
        tiles = self._tiles
        with self._timer.stage("align - shift in Fourier space"):
            shifts = self._backend.upload(tiles.in_tile_units(shifts_px))
            bands = tiles.tiling.band, tiles.tiling.low
            return self._backend.shift_groups(
                tiles.spectra, *bands, shifts, self._group_starts, self._trust, tiles.pattern
            )

    def _maps(self, cross_spectra: Array) -> Array:
        with self._timer.stage("align - iFFT CCF (in thread)"):
            return self._backend.irfft2(cross_spectra, self._tiles.tiling.map_shape)

    def _peaks(self, maps: Array, hurdle: float = 0.0) -> np.ndarray:
        with self._timer.stage("align - argmax CCF (in thread)"):
            return self._backend.find_peaks(maps, NEAR_RADIUS, DISTANCE_PENALTY, hurdle)

    def _steps(self, shifts_px: np.ndarray, members: range, hurdle: float) -> np.ndarray:
        """(group, patch, xy) peaks, in map pixels, of each group against the sum of the other members."""
        backend, tiling, groups = self._backend, self._tiles.tiling, self._shifted(shifts_px)
        with self._timer.stage("align - make reference"):
            reference = backend.empty(groups.shape[1:])
            backend.sum_frames(groups[members.start : members.stop], reference)
        with self._timer.stage("align - calc CCF (in thread)"):
            cross_spectra = backend.cross_spectra(
                groups,
                reference,
                members,
                tiling.low,
                self._weight,
                self._tiles.patch_tiles,
                tiling.map_shape,
            )
        return self._peaks(self._maps(cross_spectra), hurdle).reshape(len(groups), -1, 2)

    def steady_drift(self) -> np.ndarray:
        """The (frame, 1, xy) shifts of the best straight track, judged on all pairs of frames together.

        This finds fast drift in frames too weak to be correlated one by one.
        """
        frames, tiling = self._tiles.frame_count, self._tiles.tiling
        lags, groups = min(frames - 1, LONGEST_LAG), self._shifted(np.zeros((frames, 1, 2)))
        with self._timer.stage("align - calc CCF (in thread)"):
            cross_spectra = self._backend.lag_spectra(
                groups, tiling.low, self._weight, lags, tiling.map_shape
            )
        velocity_px = (
            self._peaks(self._backend.drift_map(self._maps(cross_spectra))) * self._map_pixel_px / lags
        )
        return np.arange(frames)[:, None, None] * velocity_px

    def align(self, start_px: np.ndarray, rounds: int, whole_frames: bool = False) -> np.ndarray:
        """The (group, patch, xy) shifts to add to the (frame, 1, xy) start.

        Whole frames are first compared with the middle one alone: frames that are far apart would
        otherwise swap places for ever.
        """
        sizes, patch_sizes = np.diff(self._group_starts), np.diff(self._tiles.patch_tiles).ravel()
        count, hurdle = len(sizes), WHOLE_FRAME_HURDLE if whole_frames else 0.0
        found = np.zeros((count, len(patch_sizes), 2))
        for round_ in range(rounds):
            shifts = start_px + found.repeat(sizes, axis=0).repeat(patch_sizes, axis=1)
            if whole_frames and round_ == 0:
                steps = self._steps(shifts, range(count // 2, count // 2 + 1), hurdle)
                steps[count // 2] = 0
                found += steps * self._map_pixel_px
                continue
            steps = self._steps(shifts, range(count), hurdle)
            # Within one peak, a group's own move shifts the mean of all groups as well.
            near = np.linalg.norm(steps, axis=-1, keepdims=True) < NEAR_RADIUS
            steps *= np.where(near | (count == 2), 1 - 1 / count, 1)
            found += steps * self._map_pixel_px
            if np.sqrt(2 * np.mean(steps**2)) < SETTLED_MAP_PX:
                break
        return found
