"""Pixel packing, shared by the readers and the writers."""

import numpy as np


def unpack_4bit(packed: np.ndarray, out: np.ndarray) -> None:
    """Spread (y, byte) pairs of pixels, low nibble first, over (y, x). An odd row ends in padding."""
    np.bitwise_and(packed, 15, out=out[:, 0::2])
    np.right_shift(packed[:, : out.shape[1] // 2], 4, out=out[:, 1::2])


def pack_4bit(pixels: np.ndarray) -> np.ndarray:
    """The inverse of `unpack_4bit`, along the last axis, for values of 0 to 15."""
    packed = pixels[..., 0::2].astype(np.uint8)
    packed[..., : pixels.shape[-1] // 2] |= pixels[..., 1::2].astype(np.uint8) << 4
    return packed
