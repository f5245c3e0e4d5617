"""What a movie tells before it is aligned: its faulty frames and pixels, its noise, pattern and ice."""

import math
from dataclasses import dataclass

import numpy as np

from relion_mc.device.backend import Backend
from relion_mc.device.runtime import Array
from relion_mc.motion.bad_pixels import (
    ONLY_NOT_FINITE,
    SumStatistics,
    find_bad_pixels,
    repaired,
    sum_statistics,
)
from relion_mc.motion.dose import frame_doses
from relion_mc.motion.estimation.tiles import cut_tiles
from relion_mc.motion.faulty_frames import FaultyFrames, find_faulty_frames, sampled_windows
from relion_mc.motion.frames import Frames, flattened, groups_in_chunks, selected, whole_frames
from relion_mc.motion.geometry import MIN_ALIGNED_SIDE_PX, survey_tiling
from relion_mc.motion.model import Motion
from relion_mc.motion.settings import Settings
from relion_mc.timing.interface import Timer

# The noise and the white pattern are measured from this share of the band's radius outwards.
OUTER_BAND = 0.6
# Of about this many squares along the frame, one is dark below this share of the bright ones' counts.
SQUARES_ACROSS = 96
LEAST_SQUARE_PX = 16
DARK_SHARE = 0.25
BRIGHT_QUANTILE = 0.99
MOST_TILE_SAY = 0.5
# Hexagonal and cubic ice reflect at 3.90, 3.67 and 3.44 A.
ICE_RING_ANGSTROM = (4.0, 3.4)
ICE_BACKGROUND_ANGSTROM = ((4.6, 4.1), (3.3, 3.0))


@dataclass(frozen=True, eq=False)
class HalfSums:
    """What the spectra of the sums of the early and of the late frames show.

    Attributes:
        white_pattern: Power that the two sums share in the outer rings, where the specimen has least, as
            the variance of a pixel in one frame.
        dark_fraction: Share of the frame that got few electrons.
        ice_ring: Power at the spacings of crystalline ice over that on either side; NaN for coarse pixels.
    """

    white_pattern: float
    dark_fraction: float
    ice_ring: float

    @property
    def has_edge(self) -> bool:
        """Whether the edge of the beam, or of a shadow, crosses the frame."""
        return self.dark_fraction > 0


BAND_ROWS = 128
UNMEASURED = HalfSums(0.0, 0.0, math.nan)


@dataclass(frozen=True, eq=False)
class Survey:
    """What is known of a movie before it is aligned.

    Attributes:
        faulty_frames: Those that the statistics and the estimate leave out.
        sums: Statistics of the unaligned sum.
        half_sums: What its two halves show.
        frame_noise_variance: Of a pixel in a typical frame.
        hot_pixels: (pixel, xy) positions of the bad pixels that were not known before.
        flattened_coherence: The share by which the flat field raises what the two halves have in common:
            below 0 if the movie has the pattern that it takes out, and 0 if none was given.
        raw_band: (row, x) sum of the `middle_band` of all frames, before the gain and any repair.
    """

    faulty_frames: FaultyFrames
    sums: SumStatistics
    half_sums: HalfSums
    frame_noise_variance: float
    hot_pixels: np.ndarray
    flattened_coherence: float
    raw_band: np.ndarray

    @property
    def uses_flat_field(self) -> bool:
        return self.flattened_coherence < 0


def middle_band(height: int) -> slice:
    """The rows of a frame in which a movie's counts are compared with its gain."""
    top = max(height - BAND_ROWS, 0) // 2
    return slice(top, top + BAND_ROWS)


def _sum_halves(backend: Backend, frames: Frames, halves: Array) -> Array:
    """Sum the early and the late frames into `halves`. Returns the totals of the sampled windows."""
    count, (corners, window_shape) = frames.shape[0], sampled_windows(frames.shape[1:])
    samples, done = backend.empty((count, len(corners), 2), float), 0
    for half, part, opens, _ in groups_in_chunks(frames, [0, (count + 1) // 2, count]):
        backend.sum_frames(part, halves[half], add=not opens)
        backend.sample_windows(part, corners, window_shape, samples[done : done + len(part)])
        done += len(part)
    return samples


def _raw_band(backend: Backend, halves: Array) -> np.ndarray:
    bands = [halves[half][middle_band(halves.shape[1])] for half in (0, 1)]
    total = backend.empty(bands[0].shape)
    for half, band in enumerate(bands):
        backend.sum_frames(band.reshape(1, *band.shape), total, add=half > 0)
    return backend.download(total)


def _dark_fraction(backend: Backend, raw_sum: Array) -> float:
    side = max(max(raw_sum.shape) // SQUARES_ACROSS, LEAST_SQUARE_PX)
    side = min(side, *raw_sum.shape)
    shape = raw_sum.shape[0] // side, raw_sum.shape[1] // side
    counts = backend.download(backend.shrink(raw_sum, (0, 0), shape, side)).ravel()
    rank = int(BRIGHT_QUANTILE * len(counts))
    limit = DARK_SHARE * np.partition(counts, rank)[rank]
    if counts.min() < -limit:  # The frames' mean was taken off, so their values do not count electrons.
        return 0.0
    return float(np.mean(counts < limit))


def _ice_ring(spacing_angstrom: np.ndarray, power: np.ndarray) -> float:
    ring, *sides = (
        (spacing_angstrom <= coarse) & (spacing_angstrom >= fine)
        for coarse, fine in (ICE_RING_ANGSTROM, *ICE_BACKGROUND_ANGSTROM)
    )
    if not all(rings.any() for rings in (ring, *sides)) or not power[sides[0] | sides[1]].all():
        return math.nan
    frequency = 1 / spacing_angstrom
    background = np.interp(
        frequency[ring], [frequency[side].mean() for side in sides], [power[side].mean() for side in sides]
    )
    return float(np.mean(power[ring] / background))


def _measure_half_sums(
    backend: Backend, halves: Array, gain: Array, pairs: int, settings: Settings
) -> HalfSums:
    """`pairs` is the number of early frames times that of late ones."""
    shape = halves.shape[1:]
    if min(shape) < MIN_ALIGNED_SIDE_PX:
        return UNMEASURED
    tiling = survey_tiling(shape, settings)
    tiles = cut_tiles(backend, whole_frames(halves, gain), tiling, Motion(shape, np.zeros((2, 2))))
    sizes = np.diff(tiling.band.ring_starts)
    rings = np.flatnonzero(sizes)
    power, sum_power = backend.ring_sums(tiles.powers, tiling.band)[..., rings]
    frequency_per_px, outer = rings / tiling.extent_px[0], rings >= OUTER_BAND * rings[-1]

    shared = (sum_power - power).mean(axis=0) / (max(pairs, 1) * tiling.binning**2 * sizes[rings])
    return HalfSums(
        white_pattern=max(float(np.median(shared[outer])), 0.0),
        dark_fraction=_dark_fraction(backend, halves[0]),
        ice_ring=_ice_ring(settings.pixel_size_angstrom / frequency_per_px, power.sum(axis=0) / sizes[rings]),
    )


def _coherence(backend: Backend, halves: Array, gain: Array, settings: Settings) -> np.ndarray:
    """(tile,) squared share of their power that the two sums have in common, summed over coefficients."""
    shape = halves.shape[1:]
    tiling = survey_tiling(shape, settings)
    tiles = cut_tiles(backend, whole_frames(halves, gain), tiling, Motion(shape, np.zeros((2, 2))))
    power, sum_power = backend.ring_sums(tiles.powers, tiling.band)
    share = np.divide(sum_power - power, power, out=np.zeros_like(power), where=power > 0)
    return share**2 @ np.diff(tiling.band.ring_starts)


def _flattened_coherence(
    backend: Backend, halves: Array, gain: Array, flat_gain: Array, settings: Settings
) -> float:
    """A flat field would print its negative on a movie that lacks its pattern, and raise the coherence."""
    if min(halves.shape[1:]) < MIN_ALIGNED_SIDE_PX:
        return 0.0
    flat, raw = (_coherence(backend, halves, factors, settings) for factors in (flat_gain, gain))
    # Each tile has a limited say, since the few in which the flat field fades out gain much.
    change = float(np.clip(flat - raw, -MOST_TILE_SAY * raw, MOST_TILE_SAY * raw).sum())
    return change and change / float(raw.sum())


def _frame_noise_variance(
    backend: Backend, frames: Frames, faulty: FaultyFrames, sums: SumStatistics, scratch: Array
) -> float:
    """An odd frame, such as a camera's first, may hold most of the noise. Two usual ones then tell it."""
    sound = faulty.sound
    usual = sound[faulty.intensities[sound] == 1]
    if not 2 <= len(usual) < len(sound):
        return sums.noise_variance / len(sound)
    _sum_halves(backend, selected(frames, usual[-2:]), scratch)
    return sum_statistics(backend, scratch, 1.0, frames.gain, None).noise_variance / 2


def survey_and_repair(
    backend: Backend,
    frames: Frames,
    defects: Array | None,
    flat_field: Array | None,
    settings: Settings,
    timer: Timer,
    will_align: bool = True,
) -> tuple[Frames, Survey]:
    """Replace the pixels that are not finite and, if the settings ask for it, the listed and the hot ones.

    Unless the caller `will_align` the frames, the survey's `half_sums` and `raw_band` are not measured.
    """
    count, _, width = frames.shape
    known, not_finite = defects if settings.repair_defects else None, np.empty(0, int)
    gain = backend.empty(frames.shape[1:])  # It outlives the sums, so it goes before them in the workspace.
    halves = backend.zeros((2, *frames.shape[1:]))
    with timer.stage("initial sum"):
        samples = backend.download(_sum_halves(backend, frames, halves))
        faulty = find_faulty_frames(
            samples, frame_doses(count, settings) if settings.has_dose else np.ones(count)
        )
        sound = faulty.sound
        if len(sound) < count:  # The faulty frames would pass for noise or pattern, so the sums are redone.
            known, not_finite = backend.find_bad(halves, frames.gain, known, ONLY_NOT_FINITE)
            del halves
            halves = backend.zeros((2, *frames.shape[1:]))
            _sum_halves(backend, selected(frames, sound), halves)
        half_sums, raw_band = UNMEASURED, np.empty((0, width), np.float32)
        if will_align:
            raw_band = _raw_band(backend, halves)
    early, late = (len(sound) + 1) // 2, len(sound) // 2
    with timer.stage("detect hot pixels"):
        ratio = early / late if late else 0.0
        bad, hot, sums = find_bad_pixels(backend, halves, ratio, frames.gain, known, settings.repair_defects)
    with timer.stage("fix defects"):
        if len(hot) or known is not None:
            frames = repaired(backend, frames, bad, gain)
            backend.repair(halves, 0, bad)
    with timer.stage("initial sum"):
        flat_gain = flattened(backend, frames, flat_field).gain
        change = 0.0
        if flat_field is not None:
            change = _flattened_coherence(backend, halves, frames.gain, flat_gain, settings)
        if will_align:
            best_gain = flat_gain if change < 0 else frames.gain
            half_sums = _measure_half_sums(backend, halves, best_gain, early * late, settings)
        noise_variance = _frame_noise_variance(backend, frames, faulty, sums, halves)
    hot = np.sort(np.concatenate([not_finite, hot]))
    hot_pixels = np.stack([hot % width, hot // width], axis=1)
    return frames, Survey(faulty, sums, half_sums, noise_variance, hot_pixels, change, raw_band)
