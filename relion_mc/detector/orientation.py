"""Which way round a gain fits a movie.

Raw counts are proportional to the detector's sensitivity, so their fine detail correlates with the
gain's only when it lies the right way. Detail is what is left of small blocks once each has lost its
mean, which removes the illumination and most of the specimen. Significance is taken from the scatter
between blocks, so it needs no model of the noise. Dead and wild pixels and lines are left out on both
sides: they would outweigh the rest, and a line looks the same when it is flipped.
"""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

BLOCK_PX = 8
WINDOW_PX = 256
WINDOWS_PER_AXIS = 4
MIN_SIGMAS = 5.0
# The counts must show this share of the gain's detail. Frames that the camera has corrected show a little of
# its reciprocal: the gain's own noise.
MIN_EXPLAINED_SHARE = 0.3
# A dark level that is not subtracted dilutes the share. Then less proves a turn, if no other comes near it.
MIN_DILUTED_SHARE, LEAST_LEAD = 0.05, 1.5
# Counts lack a gain's detail if they show less than they should by this many standard errors.
ABSENT_SIGMAS = 3.0
FEWEST_BLOCKS = 16
# A gain with less relative variance than this has no detail.
FLAT_VARIANCE = 1e-10
OUTLIER_SIGMAS = 5.0
# A line or a pixel of the gain that is this many times brighter or darker than usual is a defect.
DEFECT_RATIO = 2.0


@dataclass(frozen=True)
class Orientation:
    """RELION's --gain_rot and --gain_flip, and whether the gain's values are to be inverted."""

    rot: int = 0
    flip: int = 0
    reciprocal: bool = False

    def apply(self, image: np.ndarray) -> np.ndarray:
        """A view of a (y, x) image, turned and then flipped."""
        turned = np.rot90(image, -self.rot)
        return np.flip(turned, self.flip - 1) if self.flip else turned

    def turns_like(self, other: "Orientation") -> bool:
        """Whether both put the pixels in the same places, as two flips and a half turn do."""
        square = np.arange(4).reshape(2, 2)
        return np.array_equal(self.apply(square), other.apply(square))

    @property
    def flags(self) -> str:
        return f"--gain_rot {self.rot} --gain_flip {self.flip}"


ORIENTATIONS = tuple(
    Orientation(rot, flip) for rot, flip in ((0, 0), (0, 1), (0, 2), (2, 0), (1, 0), (3, 0), (1, 1), (1, 2))
)


def sample(image: np.ndarray) -> np.ndarray:
    """Small blocks from windows spread over a (y, x) image.

    Returns (block, pixel) float32, with NaN along dead and wild lines.
    """
    rows, columns = (_windows(size) for size in image.shape)
    with np.errstate(over="ignore", invalid="ignore"):
        mosaic = np.block([[image[row, column].astype(np.float32) for column in columns] for row in rows])
        if mosaic.size:
            finite = np.nan_to_num(mosaic, posinf=0, neginf=0)
            mosaic[_is_defect(finite.mean(axis=1))] = np.nan
            mosaic[:, _is_defect(finite.mean(axis=0))] = np.nan
    height, width = (size // BLOCK_PX for size in mosaic.shape)
    return mosaic.reshape(height, BLOCK_PX, width, BLOCK_PX).swapaxes(1, 2).reshape(-1, BLOCK_PX**2)


def _is_defect(values: np.ndarray) -> np.ndarray:
    """Which values lie far from the median along the last axis. NaN does."""
    middle = values.shape[-1] // 2
    median = np.partition(np.nan_to_num(values), middle, axis=-1)[..., middle, None]
    return ~((values > median / DEFECT_RATIO) & (values < median * DEFECT_RATIO))


def _windows(size_px: int) -> list[slice]:
    if size_px <= WINDOW_PX * WINDOWS_PER_AXIS:
        return [slice(0, size_px - size_px % BLOCK_PX)]
    pitch = size_px // WINDOWS_PER_AXIS
    starts = range((pitch - WINDOW_PX) // 2, pitch * WINDOWS_PER_AXIS, pitch)
    return [slice(start, start + WINDOW_PX) for start in starts]


class Fit(NamedTuple):
    """How a movie's counts correlate with the fine detail of a gain.

    Attributes:
        by_block: (block,) terms of the correlation, comparable between gains.
        share: How much of the detail the counts show: 1 for the right gain, -1 for its reciprocal.
    """

    by_block: np.ndarray
    share: float

    def of_reciprocal(self) -> "Fit":
        return Fit(-self.by_block, -self.share)

    @property
    def strength(self) -> float:
        """The correlation itself, which is highest for the gain that the counts follow."""
        return float(self.by_block.sum())

    @property
    def sigmas(self) -> float:
        """How far the correlation lies above zero, in standard errors."""
        return _sigmas(self.by_block)

    def lead_sigmas(self, other: "Fit") -> float:
        """How far the correlation lies above another gain's, in standard errors."""
        return _sigmas(self.by_block - other.by_block)

    def equals(self, other: "Fit") -> bool:
        """Whether both gains have the same detail, so that no movie could tell them apart."""
        return np.allclose(self.by_block, other.by_block, atol=1e-6)


class GainDetail:
    """The fine detail of a (y, x) multiplier, as the counts that it corrects should show it."""

    def __init__(self, multiplier: np.ndarray) -> None:
        blocks = sample(multiplier)
        sound = ~_is_defect(blocks)
        self._pattern = _within_blocks(-np.log(blocks, out=np.zeros_like(blocks), where=sound), sound)
        self._power = float(np.einsum("bp,bp->b", self._pattern, self._pattern).sum(dtype=float))
        self.is_flat = not self._power > FLAT_VARIANCE * blocks.size

    def fit(self, detail: np.ndarray) -> Fit:
        """Correlate with the `count_detail` of the same part of the frame."""
        if self.is_flat:
            return Fit(np.zeros(len(detail)), 0.0)
        by_block = np.einsum("bp,bp->b", self._pattern, detail).astype(float)
        return Fit(by_block / np.sqrt(self._power), float(by_block.sum()) / self._power)

    def share_in(self, total: np.ndarray) -> tuple[float, float]:
        """How much of the detail a (y, x) sum of frames shows, and the standard error of that share.

        Unlike `fit`, it allows for shadows, and leaves out blocks with bad pixels. It also leaves out
        stripes, which unrelated gains may share by chance. No counts give NaN.
        """
        counts = sample(total).astype(float)
        finite = np.isfinite(counts).all(axis=1)
        if self.is_flat or not finite.any():
            return math.nan, math.nan
        counts[~finite] = 0
        means, squares = counts.mean(axis=1), np.einsum("bp,bp->b", counts, counts) / BLOCK_PX**2
        mean = means[finite].mean()
        deviation = math.sqrt(max(squares[finite].mean() - mean**2, 0))
        usable = finite & (counts.max(axis=1) <= mean + OUTLIER_SIGMAS * deviation)
        pattern, powers = self._pattern_without_stripes
        shown = np.einsum("bp,bp->b", pattern, counts)[usable]  # The pattern of a block adds up to zero.
        expected, total_counts = float(powers[usable] @ means[usable]), means[usable].sum() * BLOCK_PX**2
        if len(shown) < FEWEST_BLOCKS or not expected > FLAT_VARIANCE * total_counts > 0:
            return math.nan, math.nan
        return float(shown.sum()) / expected, float(np.linalg.norm(shown)) / expected

    @functools.cached_property
    def _pattern_without_stripes(self) -> tuple[np.ndarray, np.ndarray]:
        """The (block, pixel) pattern, and each block's sum of its squares."""
        pattern = _without_stripes(self._pattern).astype(float)
        return pattern, np.square(pattern).sum(axis=1)


class Verdict(NamedTuple):
    """The orientation that the counts support, and whether they also rule out every other."""

    orientation: Orientation
    is_final: bool


def best_orientation(fits: Mapping[Orientation, Fit], given: Orientation) -> Verdict | None:
    """Choose among the fits of all candidates, reciprocals included; None if none clearly fits.

    The given turn is kept unless another is clearly better.
    """
    winner, second, *_ = sorted(fits, key=lambda each: -fits[each].strength)
    best, is_alone = fits[winner], fits[winner].share > LEAST_LEAD * fits[second].share
    least_share = MIN_DILUTED_SHARE if is_alone and not winner.reciprocal else MIN_EXPLAINED_SHARE
    if best.share < least_share or best.sigmas < MIN_SIGMAS:
        return None
    rivals = [each for each, fit in fits.items() if best.lead_sigmas(fit) < MIN_SIGMAS]
    # A gain that is symmetric fits equally well in several ways, and no further movie would change that.
    is_final = all(fits[each].equals(best) for each in rivals)
    if kept := [each for each in rivals if each.turns_like(given)]:
        return Verdict(replace(given, reciprocal=kept[0].reciprocal), is_final)
    return Verdict(winner, is_final)


def _within_blocks(blocks: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """Each block's sound pixels less their mean, and zero for the others."""
    kept = np.where(sound, blocks, np.float32(0))
    count = np.maximum(sound.sum(axis=1, keepdims=True, dtype=np.float32), 1)
    return (kept - kept.sum(axis=1, keepdims=True) / count) * sound


def _without_stripes(blocks: np.ndarray) -> np.ndarray:
    """(block, pixel) values less the means of each block's rows and columns."""
    squares = blocks.reshape(-1, BLOCK_PX, BLOCK_PX)
    squares = squares - squares.mean(axis=1, keepdims=True)
    return (squares - squares.mean(axis=2, keepdims=True)).reshape(blocks.shape)


def count_detail(total: np.ndarray) -> np.ndarray | None:
    """The (block, pixel) fine detail of a (y, x) sum of frames, over its mean. None if it has no counts.

    Hot pixels are cut down.
    """
    counts = sample(total)
    sound = np.isfinite(counts)
    values = counts[sound]
    if values.size == 0:
        return None
    limit = values.mean(dtype=float) + OUTLIER_SIGMAS * values.std(dtype=float)
    mean = float(np.minimum(values, np.float32(limit)).mean(dtype=float))
    if not mean > 0:
        return None
    return _within_blocks(np.minimum(counts, np.float32(limit)), sound) / np.float32(mean)


def _sigmas(by_block: np.ndarray) -> float:
    """How far a sum is from zero, in units of what terms of random sign would give."""
    scale = np.sqrt(np.square(by_block).sum())
    return float(by_block.sum() / scale) if scale > 0 else 0.0
