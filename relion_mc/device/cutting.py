"""The sizes with which kernels/cutting.cu is compiled and launched."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from relion_mc.device.band import Band

# A block holds at most this many complex points in shared memory, padding included.
BLOCK_POINTS = 5120
LONGEST_TILE_PX = 2048
MAX_LINES = 16
# Up to this length, each point of a line has a thread.
MOST_THREADS = 320
SCRATCH_BYTES = 130_000_000


class Blocks(NamedTuple):
    """The blocks that transform some lines: their number, and the lines and the threads of each."""

    blocks: int
    lines: int
    threads: int


@dataclass(frozen=True)
class Cutting:
    """How tiles of one band are transformed.

    Attributes:
        defines: Of the kernels.
        rows: How the first kernel takes the pairs of rows of one tile in one frame.
        strips: How the second takes its strips.
        strips_shape: (kx, y) of the complex values that pass from one to the other.
    """

    defines: tuple[str, ...]
    rows: Blocks
    strips: Blocks
    strips_shape: tuple[int, int]

    def batch(self, cuts: int) -> int:
        """Cuts in each of the fewest equal batches whose strips fit the scratch."""
        most = max(SCRATCH_BYTES // (8 * self.strips_shape[0] * self.strips_shape[1]), 1)
        batches = math.ceil(cuts / most)
        return math.ceil(cuts / batches)


def _blocks(lines: int, length: int) -> Blocks:
    fitting = BLOCK_POINTS // length
    if fitting > 2 and fitting % 2 == 0:  # An even number of lines is padded with one more.
        fitting -= 1
    count = math.ceil(lines / min(fitting, MAX_LINES))
    return Blocks(count, math.ceil(lines / count), min(32 * math.ceil(length / 32), MOST_THREADS))


@lru_cache(maxsize=32)
def plan_cutting(band: Band, binning: int) -> Cutting:
    (rows, columns), reach_x = band.tile_shape, band.reach_x
    pairs, strips = _blocks(rows // 2, columns), _blocks(reach_x, rows)
    sizes = dict(BINNING=binning, ROWS=rows, COLUMNS=columns, REACH_Y=band.reach, REACH_X=reach_x)
    sizes |= dict(ROW_PAIRS=pairs.lines, ROW_THREADS=pairs.threads)
    sizes |= dict(STRIPS=strips.lines, STRIP_THREADS=strips.threads)
    return Cutting(tuple(f"{name}={size}" for name, size in sizes.items()), pairs, strips, (reach_x, rows))
