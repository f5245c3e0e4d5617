"""Which way round a gain fits a movie.

Raw counts are proportional to the detector's sensitivity, so their fine detail correlates with the
gain's only when it lies the right way. Detail is what is left of small blocks once each has lost its
mean, which removes the illumination and most of the specimen. Significance is taken from the scatter
between blocks, so it needs no model of the noise. Dead and wild pixels and lines are left out on both
sides: they would outweigh the rest, and a line looks the same when it is flipped.
"""

from dataclasses import dataclass, replace

import numpy as np

BLOCK_PX = 8
WINDOW_PX = 256
WINDOWS_PER_AXIS = 4
MIN_SIGMAS = 5.0
MIN_EXPLAINED_SHARE = 0.3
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

    @property
    def flags(self) -> str:
        return f"--gain_rot {self.rot} --gain_flip {self.flip}"


ORIENTATIONS = tuple(
    Orientation(rot, flip) for rot, flip in ((0, 0), (0, 1), (0, 2), (2, 0), (1, 0), (3, 0), (1, 1), (1, 2))
)


def sample(images: np.ndarray) -> np.ndarray:
    """Small blocks from windows spread over a (y, x) image, or over the sum of (frame, y, x) ones.

    Returns (block, pixel) float32, with NaN along dead and wild lines.
    """
    stack = images.reshape(-1, *images.shape[-2:])
    rows, columns = (_windows(size) for size in images.shape[-2:])
    with np.errstate(over="ignore", invalid="ignore"):
        mosaic = np.block(
            [[stack[:, row, column].sum(axis=0, dtype=np.float32) for column in columns] for row in rows]
        )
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


def best_orientation(
    counts: np.ndarray, shape: tuple[int, int], multiplier: np.ndarray, current: Orientation
) -> Orientation | None:
    """What the data support: `current` unless another orientation is clearly better; None if none fits.

    `counts` is the `sample` of a sum of raw frames of `shape`; `multiplier` is the unoriented (y, x) gain.
    """
    detail = _count_detail(counts)
    if detail is None:
        return None
    fits = {
        orientation: _fit(detail, orientation.apply(multiplier))
        for orientation in ORIENTATIONS
        if orientation.apply(multiplier).shape == shape
    }
    if not fits:
        return None
    best = max(fits, key=lambda orientation: abs(fits[orientation][0].sum()))
    by_block, share = fits[best]
    if abs(share) < MIN_EXPLAINED_SHARE or abs(_sigmas(by_block)) < MIN_SIGMAS:
        return None
    if current.apply(multiplier).shape == shape:
        given = _fit(detail, current.apply(multiplier))[0] * (-1 if current.reciprocal else 1)
        if _sigmas(np.sign(share) * by_block - given) < MIN_SIGMAS:
            return current
    return replace(best, reciprocal=share < 0)


def _within_blocks(blocks: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """Each block's sound pixels less their mean, and zero for the others."""
    kept = np.where(sound, blocks, np.float32(0))
    count = np.maximum(sound.sum(axis=1, keepdims=True, dtype=np.float32), 1)
    return (kept - kept.sum(axis=1, keepdims=True) / count) * sound


def _count_detail(counts: np.ndarray) -> np.ndarray | None:
    """Detail relative to the mean count, with hot pixels cut down. None where there are no counts."""
    sound = np.isfinite(counts)
    values = counts[sound]
    if values.size == 0:
        return None
    limit = values.mean(dtype=float) + OUTLIER_SIGMAS * values.std(dtype=float)
    mean = float(np.minimum(values, np.float32(limit)).mean(dtype=float))
    if not mean > 0:
        return None
    return _within_blocks(np.minimum(counts, np.float32(limit)), sound) / np.float32(mean)


def _fit(detail: np.ndarray, multiplier: np.ndarray) -> tuple[np.ndarray, float]:
    """Each block's part of the correlation with a gain, and the share of its pattern that the counts show."""
    blocks = sample(multiplier)
    sound = ~_is_defect(blocks)
    pattern = _within_blocks(-np.log(blocks, out=np.zeros_like(blocks), where=sound), sound)
    power = float(np.einsum("bp,bp->b", pattern, pattern).sum(dtype=float))
    if power < 1e-10 * pattern.size:
        return np.zeros(len(blocks)), 0.0
    by_block = np.einsum("bp,bp->b", pattern, detail).astype(float)
    return by_block / np.sqrt(power), float(by_block.sum()) / power


def _sigmas(by_block: np.ndarray) -> float:
    """How far a sum is from zero, in units of what terms of random sign would give."""
    scale = np.sqrt(np.square(by_block).sum())
    return float(by_block.sum() / scale) if scale > 0 else 0.0
