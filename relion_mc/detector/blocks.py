"""Coarse copies of an image, for what changes slowly across the detector."""

import numpy as np

BLOCK_PX = 8


def block_means(image: np.ndarray) -> np.ndarray:
    """The means of squares of BLOCK_PX. Those at the far edges may be smaller."""
    rows = np.stack([image[top : top + BLOCK_PX].mean(axis=0) for top in range(0, len(image), BLOCK_PX)])
    starts = np.arange(0, image.shape[1], BLOCK_PX)
    sizes = np.diff(starts, append=image.shape[1]).astype(np.float32)
    return np.add.reduceat(rows, starts, axis=1) / sizes


def blurred(blocks: np.ndarray, sigma_blocks: float) -> np.ndarray:
    """The blocks under a Gaussian, which is cut off at the edges and scaled to a sum of 1."""
    for _ in range(2):
        places = np.arange(len(blocks))
        kernel = np.exp(-0.5 * np.square((places[:, None] - places) / sigma_blocks))
        blocks = ((kernel / kernel.sum(axis=1, keepdims=True)) @ blocks).T
    return blocks.astype(np.float32)


def between_blocks(blocks: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The values at these pixels, interpolated linearly between the centres of the blocks: (row, column)."""
    for axis, pixels in enumerate((rows, columns)):
        last = blocks.shape[axis] - 1
        position = np.clip((pixels + 0.5) / BLOCK_PX - 0.5, 0, last)
        before = position.astype(int)
        values = np.diff(blocks, axis=axis, append=blocks.take([last], axis)).take(before, axis)
        values *= np.expand_dims((position - before).astype(np.float32), 1 - axis)
        values += blocks.take(before, axis)
        blocks = values
    return blocks
