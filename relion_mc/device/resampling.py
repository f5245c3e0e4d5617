"""The interpolation kernel with which frames are moved, shared by both devices."""

from functools import cache

import numpy as np

# kernels/warp.cu repeats these three.
TAPS = 8
PHASES = 256
CELL_ROWS = 8

# The sums that a GPU thread holds in its registers.
MAX_IMAGES = 6
PASSBAND_CYCLES_PER_PX = 0.4
WEIGHT_DECAY = 1.0


@cache
def tap_table() -> np.ndarray:
    """(phase, tap) float32 weights of pixels -3 to 4 for a position of `phase / PHASES`.

    Each row is the least-squares match to an exact shift up to 0.8 Nyquist, and sums to one. Low
    frequencies count most, since that is where the signal is. Phase 0 copies a pixel.
    """
    frequency = np.linspace(0, PASSBAND_CYCLES_PER_PX, 129)
    weight = np.exp(-WEIGHT_DECAY * frequency / PASSBAND_CYCLES_PER_PX)
    weight[0] = 1e4
    offsets = np.arange(TAPS) - (TAPS // 2 - 1)

    def equations(positions: np.ndarray) -> np.ndarray:
        waves = weight[:, None] * np.exp(2j * np.pi * np.outer(frequency, positions))
        return np.concatenate([waves.real, waves.imag])

    table = np.linalg.lstsq(equations(offsets), equations(np.arange(PHASES) / PHASES))[0].T
    table[0] = offsets == 0
    return np.ascontiguousarray(table / table.sum(axis=1, keepdims=True), np.float32)
