"""Checksums of Deflate strips. libtiff skips them when damage makes a strip decode too long."""

from typing import cast

import numpy as np

_MODULUS = 65521


def checksums_match(file: np.ndarray, ends: np.ndarray, decoded: np.ndarray, strip_bytes: int) -> bool:
    """Whether the strips that stop at `ends` in `file` close with the Adler-32 sums of `decoded`.

    The stored sums are combined into that of the whole page (RFC 1950), so there is no loop over strips.
    """
    import imagecodecs

    second, first = file[ends[:, None] - np.arange(4, 0, -1)].view(">u2").astype(np.int64).T
    lengths = np.minimum(strip_bytes, decoded.nbytes - strip_bytes * np.arange(len(ends))) % _MODULUS
    byte_sums = first - 1
    before = (np.cumsum(byte_sums) - byte_sums) % _MODULUS
    combined = (second + lengths * before).sum() % _MODULUS << 16 | (1 + byte_sums.sum()) % _MODULUS
    return imagecodecs.deflate_adler32(cast(bytes, decoded.reshape(-1).view(np.uint8))) == combined


def inflate_each(file: np.ndarray, offsets: np.ndarray, lengths: np.ndarray, strip_bytes: int) -> None:
    """Raise DeflateError unless each strip is a sound stream of at most `strip_bytes`."""
    import imagecodecs

    scratch = bytearray(strip_bytes)
    for offset, length in zip(offsets.tolist(), lengths.tolist(), strict=True):
        imagecodecs.deflate_decode(file[offset : offset + length].tobytes(), out=scratch)
