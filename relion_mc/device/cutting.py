"""The sizes with which kernels/cutting.cu is compiled and launched."""

import math
from dataclasses import dataclass
from functools import lru_cache

from relion_mc.device.band import Band

# A block holds this many complex points in shared memory, in at least two lines.
BLOCK_POINTS = 4096
LONGEST_TILE_PX = BLOCK_POINTS // 2
MAX_LINES = 32
SCRATCH_BYTES = 130_000_000


@dataclass(frozen=True)
class Cutting:
    """How tiles of one band are transformed.

    Attributes:
        defines: Of the kernels.
        row_blocks: Blocks of the first kernel for one tile in one frame.
        strip_blocks: The same of the second.
        strips_shape: (kx, y) of the complex values that pass from one to the other.
    """

    defines: tuple[str, ...]
    row_blocks: int
    strip_blocks: int
    strips_shape: tuple[int, int]

    def batch(self, cuts: int) -> int:
        """Cuts in each of the fewest equal batches whose strips fit the scratch."""
        most = max(SCRATCH_BYTES // (8 * self.strips_shape[0] * self.strips_shape[1]), 1)
        batches = math.ceil(cuts / most)
        return math.ceil(cuts / batches)


def _lines(length: int) -> int:
    most = min(BLOCK_POINTS // length, MAX_LINES)
    return most // 4 * 4 or most


@lru_cache(maxsize=32)
def plan_cutting(band: Band, binning: int) -> Cutting:
    (rows, columns), reach_x = band.tile_shape, band.reach_x
    pairs, strips = _lines(columns), _lines(rows)
    sizes = dict(ROWS=rows, COLUMNS=columns, BINNING=binning, REACH_X=reach_x, ROW_PAIRS=pairs, STRIPS=strips)
    defines = tuple(f"{name}={size}" for name, size in sizes.items())
    return Cutting(defines, math.ceil(rows / (2 * pairs)), math.ceil(reach_x / strips), (reach_x, rows))
