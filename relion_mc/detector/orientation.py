"""Which way round a gain fits a movie.

Raw counts are proportional to the detector's sensitivity, so their fine detail correlates with the
gain's only when it lies the right way. Detail is what is left of small blocks once each has lost its
mean, which removes the illumination and most of the specimen. Significance is taken from the scatter
between blocks, so it needs no model of the noise.
"""

from dataclasses import dataclass, replace

import numpy as np

BLOCK_PX = 8
WINDOW_PX = 256
WINDOWS_PER_AXIS = 4
MIN_SIGMAS = 5.0
MIN_EXPLAINED_SHARE = 0.3
OUTLIER_SIGMAS = 5.0
MAX_LOG_GAIN = 0.7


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


def sample(image: np.ndarray) -> np.ndarray:
    """Small blocks from windows spread over a (y, x) image: (block, pixel) float32."""
    rows, columns = (_windows(size) for size in image.shape)
    mosaic = np.block([[image[row, column] for column in columns] for row in rows]).astype(np.float32)
    height, width = (size // BLOCK_PX for size in mosaic.shape)
    return mosaic.reshape(height, BLOCK_PX, width, BLOCK_PX).swapaxes(1, 2).reshape(-1, BLOCK_PX**2)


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


def _count_detail(counts: np.ndarray) -> np.ndarray | None:
    """Detail relative to the mean count, with hot pixels cut down. None where there are no counts."""
    counts = np.nan_to_num(counts, posinf=0, neginf=0)
    if counts.size == 0:
        return None
    mean, spread = float(counts.mean(dtype=float)), float(counts.std(dtype=float))
    counts = np.minimum(counts, mean + OUTLIER_SIGMAS * spread)
    mean = float(counts.mean(dtype=float))
    return (counts - counts.mean(axis=1, keepdims=True)) / np.float32(mean) if mean > 0 else None


def _fit(detail: np.ndarray, multiplier: np.ndarray) -> tuple[np.ndarray, float]:
    """Each block's part of the correlation with a gain, and the share of its pattern that the counts show."""
    blocks = sample(multiplier)
    typical = np.maximum(blocks.mean(axis=1, keepdims=True), np.finfo(np.float32).tiny)
    pattern = -np.log(
        np.clip(blocks / typical, np.exp(-MAX_LOG_GAIN), np.exp(MAX_LOG_GAIN), dtype=np.float32)
    )
    pattern[blocks == 0] = 0
    pattern -= pattern.mean(axis=1, keepdims=True)
    power = float(np.einsum("bp,bp->b", pattern, pattern).sum(dtype=float))
    if power < 1e-10 * pattern.size:
        return np.zeros(len(blocks)), 0.0
    by_block = np.einsum("bp,bp->b", pattern, detail).astype(float)
    return by_block / np.sqrt(power), float(by_block.sum()) / power


def _sigmas(by_block: np.ndarray) -> float:
    """How far a sum is from zero, in units of what terms of random sign would give."""
    scale = np.sqrt(np.square(by_block).sum())
    return float(by_block.sum() / scale) if scale > 0 else 0.0
