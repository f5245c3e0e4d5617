"""The CPU decoder of EER event streams, compiled by numba on first use."""

import numpy as np

from relion_mc.compiler import compiled

# Follows every stream, so that a code can always be taken from three bytes.
_PADDING_BYTES = 2


def add_events(
    data: bytes, side: int, run_bits: int, subpixel_bits: int, per_pair: int, out: np.ndarray
) -> bool:
    """Add one raw frame's electrons to (y, x) `out`, which has `per_pair` pixels for two of the detector's.

    A stream that runs past the last pixel, or ends before it, adds nothing and gives False.
    """
    stream = np.frombuffer(data + bytes(_PADDING_BYTES), np.uint8)
    if _walk(stream, side, run_bits, subpixel_bits, per_pair, out, 1):
        return True
    _walk(stream, side, run_bits, subpixel_bits, per_pair, out, -1)
    return False


@compiled
def _walk(
    stream: np.ndarray,
    side: int,
    run_bits: int,
    subpixel_bits: int,
    per_pair: int,
    out: np.ndarray,
    step: int,
) -> bool:
    """Add `step` at every electron. Bits are read least significant first."""
    no_electron, cells = (1 << run_bits) - 1, 1 << subpixel_bits
    event_bits = run_bits + 2 * subpixel_bits
    skip_bits = event_bits if run_bits == 8 else run_bits
    pixels, total_bits = side * side, 8 * (len(stream) - _PADDING_BYTES)
    pixel = row = row_start = bit = 0
    while pixel < pixels and bit + run_bits <= total_bits:
        byte = bit >> 3
        code = int(
            np.int64(stream[byte]) | np.int64(stream[byte + 1]) << 8 | np.int64(stream[byte + 2]) << 16
        )
        code >>= bit & 7
        run = code & no_electron
        pixel += run
        if run == no_electron or pixel >= pixels:
            bit += skip_bits
            continue
        bit += event_bits
        if bit > total_bits:
            return False
        while pixel >= row_start + side:
            row, row_start = row + 1, row_start + side
        # A field is a two's-complement offset from the pixel's centre; inverting its top bit gives the cell.
        cell_x = ((code >> run_bits) & (cells - 1)) ^ (cells >> 1)
        cell_y = ((code >> (run_bits + subpixel_bits)) & (cells - 1)) ^ (cells >> 1)
        x = (((pixel - row_start) * cells + cell_x) * per_pair) >> (subpixel_bits + 1)
        y = ((row * cells + cell_y) * per_pair) >> (subpixel_bits + 1)
        out[y, x] += step
        pixel += 1
    return pixel == pixels
