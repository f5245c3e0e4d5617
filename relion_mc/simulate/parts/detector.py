"""The detector: uneven sensitivity, its gain reference, its faults, and how it reads out."""

from dataclasses import dataclass
from types import ModuleType

import numpy as np

from relion_mc.simulate.arrays import Array, scipy_module
from relion_mc.simulate.effects import Effects, count
from relion_mc.simulate.noise import poisson, white
from relion_mc.simulate.parts.shapes import darken_by_balls, scatter_px
from relion_mc.simulate.workloads import Workload

PIXEL_UNEVENNESS = 0.02
LINE_UNEVENNESS = 0.01
SHADING = 0.03
# The range of a hot pixel's extra counts in a movie, in standard deviations of the movie's sum.
HOT_EXCESS = (12.0, 40.0)
SMOOTH_ERROR_BLUR_PX = 1.5
CHIP_BLOCKS = (2, 8)
DUST_DIAMETERS_PX = (4.0, 25.0)
DUST_DEPTH = 0.7
WILD_GAIN_FACTORS = (30.0, 300.0)
ANALOGUE_COUNTS_PER_ELECTRON = 100.0
# The mean of a dark level, and its parts that follow rows, columns, both and neither, over its RMS.
DARK_MEAN, DARK_ROWS, DARK_COLUMNS, DARK_BOTH, DARK_PIXELS = 7.0, 0.55, 0.48, 0.67, 0.13
# An offset of this many times the banding keeps the bands from being clipped at 0.
BANDING_OFFSET = 4.0
FAULT_STREAM, READOUT_STREAM = 2, 1000


@dataclass(frozen=True, eq=False)
class Detector:
    """One camera. Images are (y, x) float32, on the device that simulates.

    Attributes:
        sensitivity: Share of the electrons that each pixel counts.
        true_gain: The multiplier that undoes it.
        gain: The multiplier as it was measured, with errors.
        hot_pixels: Flat indices of the hot pixels.
        hot_rates: Their extra counts in a frame.
        bad_pixels: Flat indices of the hot and the dead pixels.
        effects: The workload's effects.
        counts_per_electron: The scale of the stored frames.
        dark: Counts that are added to each frame; it broadcasts to (y, x).
        loss_per_electron: Strength of the coincidence loss.
    """

    sensitivity: Array
    true_gain: Array
    gain: Array
    hot_pixels: np.ndarray
    hot_rates: np.ndarray
    bad_pixels: np.ndarray
    effects: Effects
    counts_per_electron: float
    dark: Array
    loss_per_electron: float

    def expose(self, electrons: Array, key: tuple[int, ...], xp: ModuleType) -> Array:
        """One frame, for the electrons expected at each pixel: uint16 if it counts them, else float32."""
        electrons = xp.maximum(electrons, np.float32(0))
        if self.loss_per_electron:
            electrons = electrons / (electrons * np.float32(self.loss_per_electron) + np.float32(1))
        counts = poisson(xp.maximum(electrons * self.sensitivity, np.float32(0)), key, xp)
        if len(self.hot_pixels):
            extra = np.random.default_rng(key).poisson(self.hot_rates).astype(np.uint16)
            counts.reshape(-1)[xp.asarray(self.hot_pixels)] += xp.asarray(extra)
        return self._read_out(counts, (*key, READOUT_STREAM), xp) if self.effects.is_analogue else counts

    def _read_out(self, counts: Array, key: tuple[int, ...], xp: ModuleType) -> Array:
        effects, signal = self.effects, counts.astype(np.float32)
        if effects.integrating:
            signal += xp.sqrt(signal) * white(signal.shape, key, xp) * np.float32(effects.integrating)
        if effects.mtf:
            signal = scipy_module(xp, "ndimage").gaussian_filter(signal, effects.mtf)
        if effects.scaled:
            signal *= self.gain
        if effects.banding:
            signal += white((len(signal), 1), (*key, 1), xp) * np.float32(effects.banding)
        return signal * np.float32(self.counts_per_electron) + self.dark

    def electrons(self, frame: Array, gain: Array | None) -> Array:
        """A stored frame as float32 electrons, under this gain in place of any that the camera applied."""
        image = frame.astype(np.float32)
        if self.effects.is_analogue:
            image = (image - self.dark) * np.float32(1 / self.counts_per_electron)
        if self.effects.scaled and gain is not None:
            image /= self.gain
        return image if gain is None else image * gain


def build_detector(workload: Workload, xp: ModuleType) -> Detector:
    """The camera of a workload. All movies of one size share it."""
    shape = height, width = workload.frame_shape
    rng = np.random.default_rng(shape)
    rows, columns = _profile(height, rng)[:, None], _profile(width, rng)[None, :]
    pixels = white(shape, (*shape, 0), xp) * np.float32(PIXEL_UNEVENNESS) + np.float32(1)
    sensitivity = xp.asarray(rows) * xp.asarray(columns) * pixels
    true_gain = xp.reciprocal(sensitivity)
    gain = true_gain * (white(shape, (*shape, 1), xp) * np.float32(workload.gain_error) + np.float32(1))

    effects, faults = workload.effects, np.random.default_rng((*shape, FAULT_STREAM))
    if (unknown := _unknown_response(workload, faults)).size > 1:
        sensitivity *= xp.asarray(unknown)
        true_gain = xp.reciprocal(sensitivity)
    if effects.wild_gain:
        wild = np.ones(shape, np.float32)
        number = count(effects.wild_gain)
        wild.flat[faults.integers(0, wild.size, number)] = faults.uniform(*WILD_GAIN_FACTORS, number)
        gain *= xp.asarray(wild)

    hot_count = round(workload.hot_pixels_per_million * height * width / 1e6)
    hot = np.unique(rng.integers(0, height * width, hot_count))
    hot_rates = rng.uniform(*HOT_EXCESS, len(hot)) * np.sqrt(workload.counts_per_pixel / workload.frames)
    dead = np.zeros(shape, bool)
    dead[rng.integers(0, height, workload.dead_lines), :] = True
    dead[:, rng.integers(0, width, workload.dead_lines)] = True
    if workload.dead_lines:
        sensitivity *= xp.asarray((~dead).astype(np.float32))
    scale = effects.scaled or (ANALOGUE_COUNTS_PER_ELECTRON if effects.is_analogue else 1.0)
    loss = effects.coincidence_loss
    return Detector(
        sensitivity,
        true_gain,
        gain,
        hot,
        hot_rates,
        bad_pixels=np.union1d(hot, np.flatnonzero(dead)),
        effects=effects,
        counts_per_electron=scale,
        dark=xp.asarray((scale * _dark_electrons(workload, faults)).astype(np.float32)),
        loss_per_electron=loss / (1 - loss) / workload.counts_per_pixel,
    )


def _unknown_response(workload: Workload, rng: np.random.Generator) -> np.ndarray:
    """The part of the sensitivity that the gain reference misses; it broadcasts to (y, x)."""
    effects, shape = workload.effects, workload.frame_shape
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    response = np.ones((1, 1))
    if effects.smooth_gain_error:
        noise = scipy_module(np, "ndimage").gaussian_filter(rng.normal(size=shape), SMOOTH_ERROR_BLUR_PX)
        response = response * (1 + effects.smooth_gain_error * noise / noise.std())
    if effects.block_gain_error:
        blocks = rng.normal(1, effects.block_gain_error, (shape[0] // 2 + 1, shape[1] // 2 + 1))
        response = response * blocks[rows // 2, columns // 2]
    if effects.subpixel_bias:
        is_favoured = (rows % 2 == 0) & (columns % 2 == 0)
        response = response * (1 + effects.subpixel_bias * np.where(is_favoured, 1, -1 / 3))
    if effects.chip_blocks:
        blocks = rng.normal(1, effects.chip_blocks, CHIP_BLOCKS)
        response = response * blocks[rows * CHIP_BLOCKS[0] // shape[0], columns * CHIP_BLOCKS[1] // shape[1]]
    if effects.dust:
        response = response * np.ones(shape)
        for diameter_px in np.geomspace(*DUST_DIAMETERS_PX, count(effects.dust)):
            darken_by_balls(response, scatter_px(shape, 1, rng), diameter_px / 2, DUST_DEPTH)
    return np.maximum(response, 0.01).astype(np.float32)


def _dark_electrons(workload: Workload, rng: np.random.Generator) -> np.ndarray:
    """A dark level with the streaks of an integrating camera's; it broadcasts to (y, x)."""
    effects, shape = workload.effects, workload.frame_shape
    offset = np.full((1, 1), BANDING_OFFSET * effects.banding)
    if not effects.dark:
        return offset

    def streaks(side: int) -> np.ndarray:
        line = np.convolve(rng.normal(size=side + 7), np.ones(8), "valid") / 4 + rng.normal(0, 0.7, side)
        return line / line.std()

    pattern = DARK_ROWS * streaks(shape[0])[:, None] + DARK_COLUMNS * streaks(shape[1])
    pattern += DARK_BOTH * np.outer(streaks(shape[0]), streaks(shape[1])) + rng.normal(0, DARK_PIXELS, shape)
    return offset + effects.dark * np.maximum(DARK_MEAN + pattern, 0)


def _profile(side: int, rng: np.random.Generator) -> np.ndarray:
    """The sensitivity of each line along one axis."""
    shading = SHADING * np.cos(np.linspace(0, 5, side) + rng.uniform(0, 2 * np.pi))
    return (1 + shading + rng.normal(0, LINE_UNEVENNESS, side)).astype(np.float32)
