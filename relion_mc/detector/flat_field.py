"""The multiplier that takes a detector's response out of the frames that are aligned."""

import numpy as np

from relion_mc.detector.blocks import between_blocks

# Dividing by a lower response would bring out more noise than the pattern is worth.
DARK_RESPONSE = 0.05
# Towards a dark place the frame is faded out over this many blocks, so that no sharp edge stands still.
FADE_BLOCKS = 20
LEAST_FADE = 1e-3


def flat_field_of(response: np.ndarray, brightness: np.ndarray) -> np.ndarray:
    """The (y, x) float32 multiplier: the reciprocal of the response, and nearly zero where no beam falls.

    `brightness` holds the block means of the movies' sum.
    """
    flat_field = np.maximum(response, np.float32(DARK_RESPONSE))
    np.reciprocal(flat_field, out=flat_field)
    is_dark = brightness < DARK_RESPONSE * np.quantile(brightness, 0.75)
    if is_dark.any():
        flat_field *= between_blocks(_fade(is_dark), *map(np.arange, response.shape))
    return flat_field


def _fade(is_dark: np.ndarray) -> np.ndarray:
    """Next to nothing in the dark blocks and their neighbours, rising smoothly to 1."""
    from scipy.ndimage import distance_transform_edt

    rise = np.clip((distance_transform_edt(~is_dark) - 1) / FADE_BLOCKS, 0, 1)
    return np.maximum(np.square(np.sin(np.pi / 2 * rise)), LEAST_FADE).astype(np.float32)
