"""The multiplier that takes a detector's response out of the frames that are aligned."""

import numpy as np

BLOCK_PX = 8
# Dividing by a lower response would bring out more noise than the pattern is worth.
DARK_RESPONSE = 0.05
# Towards a dark place the frame is faded out over this many blocks, so that no sharp edge stands still.
FADE_BLOCKS = 20
LEAST_MULTIPLIER = 1e-3


def block_means(image: np.ndarray) -> np.ndarray:
    """The means of squares of BLOCK_PX. Those at the far edges may be smaller."""
    for axis in (0, 1):
        starts = np.arange(0, image.shape[axis], BLOCK_PX)
        sizes = np.diff(starts, append=image.shape[axis]).astype(np.float32)
        image = np.add.reduceat(image, starts, axis=axis) / np.expand_dims(sizes, 1 - axis)
    return image


def between_blocks(blocks: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A (y, x) image, interpolated linearly between the centres of the blocks."""
    for axis in (1, 0):
        last = blocks.shape[axis] - 1
        position = np.clip((np.arange(shape[axis]) + 0.5) / BLOCK_PX - 0.5, 0, last)
        before = position.astype(int)
        fraction = np.expand_dims((position - before).astype(np.float32), 1 - axis)
        slopes = np.diff(blocks, axis=axis, append=blocks.take([last], axis))
        blocks = blocks.take(before, axis) + slopes.take(before, axis) * fraction
    return blocks


def flat_field_of(response: np.ndarray) -> np.ndarray:
    """The (y, x) float32 multiplier: the reciprocal of the response, and nearly zero where no beam falls."""
    blocks = block_means(response)
    usual = np.float32(np.quantile(blocks, 0.75))
    flat_field = usual / np.maximum(response, DARK_RESPONSE * usual)
    is_dark = blocks < DARK_RESPONSE * usual
    if is_dark.any():
        flat_field *= np.maximum(between_blocks(_fade(is_dark), response.shape), LEAST_MULTIPLIER)
    return flat_field


def _fade(is_dark: np.ndarray) -> np.ndarray:
    """0 in the dark blocks and their neighbours, rising smoothly to 1."""
    from scipy.ndimage import distance_transform_edt

    rise = np.clip((distance_transform_edt(~is_dark) - 1) / FADE_BLOCKS, 0, 1)
    return np.square(np.sin(np.pi / 2 * rise)).astype(np.float32)
