"""The correlation search of whole frames and patches, which brings shifts within the refinement's reach."""

from functools import lru_cache

import numpy as np

from relion_mc.device.backend import Backend
from relion_mc.device.band import Band
from relion_mc.device.runtime import Array
from relion_mc.motion.estimation.signal import ratio
from relion_mc.motion.estimation.tiles import Tiles, cut_tiles
from relion_mc.motion.frames import Frames
from relion_mc.motion.geometry import SEARCH_FILTER_FLOOR, whole_frame_tiling
from relion_mc.motion.model import Motion
from relion_mc.motion.settings import Settings
from relion_mc.timing.interface import Timer

# Frequencies below this fraction of the cutoff hold the illumination's shading rather than the specimen.
HIGH_PASS = 0.05
# A peak must stand higher the farther it is, by more than noise would reach in so large an area. There
# is thus no cap on shifts, and a frame with no peak stays where it is. The radius is in map pixels.
NEAR_RADIUS = 1.5
DISTANCE_PENALTY = 2.0
# A whole frame moves on its own only for a peak that beats its present place by these log odds, and by this
# many standard deviations. Weak frames would otherwise each find a peak of noise, also on top of a bead's
# broad peak, and then seem to share a signal; the refinement moves them together instead.
WHOLE_FRAME_MARGINS = (7.0, 2.6)
NO_MARGINS = (0.0, 0.0)
# The whole-frame search levels any frequency whose power is more than this many times the noise.
LOUDEST = 3.0
# A shadow's edge and its fringes stand still, and would hold the frames. Where there is one, the search also
# levels what has this many times the noise in the unaligned sum.
# A limit that noise reaches would push the frames apart.
LOUDEST_STILL = 12.0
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
    """Correlates groups of frames in all patches at once. A patch's map sums those of its tiles.

    `pattern` is the (tile, ring) power of the fixed pattern, whose expected share is taken off the maps.
    """

    def __init__(
        self,
        backend: Backend,
        tiles: Tiles,
        outlier_weights: Array,
        pattern: np.ndarray,
        group_starts: np.ndarray,
        timer: Timer,
    ) -> None:
        self._backend, self._tiles, self._timer = backend, tiles, timer
        self._outlier_weights, self._pattern = outlier_weights, pattern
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
                tiles.spectra, *bands, shifts, self._group_starts, self._outlier_weights, self._pattern
            )

    def _maps(self, cross_spectra: Array) -> Array:
        with self._timer.stage("align - iFFT CCF (in thread)"):
            return self._backend.irfft2(cross_spectra, self._tiles.tiling.map_shape)

    def _peaks(self, maps: Array, margins: tuple[float, float] = NO_MARGINS) -> np.ndarray:
        with self._timer.stage("align - argmax CCF (in thread)"):
            return self._backend.find_peaks(maps, NEAR_RADIUS, DISTANCE_PENALTY, *margins)

    def _steps(self, shifts_px: np.ndarray, members: range, margins: tuple[float, float]) -> np.ndarray:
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
        return self._peaks(self._maps(cross_spectra), margins).reshape(len(groups), -1, 2)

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
        count, margins = len(sizes), WHOLE_FRAME_MARGINS if whole_frames else NO_MARGINS
        found = np.zeros((count, len(patch_sizes), 2))
        for round_ in range(rounds):
            shifts = start_px + found.repeat(sizes, axis=0).repeat(patch_sizes, axis=1)
            if whole_frames and round_ == 0:
                steps = self._steps(shifts, range(count // 2, count // 2 + 1), margins)
                steps[count // 2] = 0
                found += steps * self._map_pixel_px
                continue
            steps = self._steps(shifts, range(count), margins)
            # Within one peak, a group's own move shifts the mean of all groups as well.
            near = np.linalg.norm(steps, axis=-1, keepdims=True) < NEAR_RADIUS
            steps *= np.where(near | (count == 2), 1 - 1 / count, 1)
            found += steps * self._map_pixel_px
            if np.sqrt(2 * np.mean(steps**2)) < SETTLED_MAP_PX:
                break
        return found


def search_whole_frames(
    backend: Backend,
    frames: Frames,
    noise_variance: float,
    white_pattern: float | None,
    has_edge: bool,
    settings: Settings,
    timer: Timer,
) -> np.ndarray:
    """(frame, xy) shifts, given the variances of a pixel's noise and of its pattern.

    Without the latter, all that the unaligned frames share is taken for pattern. Only a steady drift is then
    sought, since single frames would jump to wherever the pattern resembles itself.
    """
    count, shape = frames.shape[0], frames.shape[1:]
    tiling = whole_frame_tiling(shape, settings)
    band, binned_pixels = tiling.band, tiling.binning**2
    with timer.stage("global FFT"):
        whole = cut_tiles(backend, frames, tiling, Motion(shape, np.zeros((count, 2))))
    with timer.stage("global alignment"):
        limits = np.full((2, 1, band.rings), np.inf)
        limits[0] = LOUDEST * noise_variance * binned_pixels
        if has_edge:
            limits[1] = LOUDEST_STILL * noise_variance * binned_pixels
        weights = backend.outlier_weights(whole.powers, band, limits)
        if white_pattern is None:
            power, sum_power = backend.ring_sums(whole.powers, band, weights)
            pattern = ratio(np.maximum(sum_power - power, 0), (count - 1) * backend.ring_sums(weights, band))
        else:
            pattern = np.full((1, band.rings), white_pattern * binned_pixels)
        search = Search(backend, whole, weights, pattern, np.arange(count + 1), timer)
        drift = search.steady_drift()
        rounds = 0 if white_pattern is None else settings.max_iterations
        shifts = drift + search.align(drift, rounds, whole_frames=True)
    return shifts[:, 0] - shifts[0, 0]
