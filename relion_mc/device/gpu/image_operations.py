"""`ImageOperations` on the GPU. The protocol documents the methods."""

import math

import numpy as np
import numpy.typing as npt

from relion_mc.device.gpu.base import PIXEL_DEFINES, THREADS, GpuBase, blocks
from relion_mc.device.resampling import CELL_ROWS
from relion_mc.device.runtime import Array

WARP_BLOCK = (64, 4)
WARP_SLACK_PX = 1  # As in kernels/warp.cu.


def _is_steep(field_px: np.ndarray, frame_shape: tuple[int, ...]) -> bool:
    """Whether shifts may differ by the slack within a block. A spline is no steeper than its nodes."""
    reach_px = WARP_BLOCK[1] * CELL_ROWS / 2, WARP_BLOCK[0] / 2
    difference_px = 0.0
    for axis in (1, 2):
        spacing_px = frame_shape[axis - 1] / (field_px.shape[axis] - 3)
        difference_px += np.abs(np.diff(field_px, axis=axis)).max() / spacing_px * reach_px[axis - 1]
    return not difference_px < 0.9 * WARP_SLACK_PX  # The margin covers rounding.


class GpuImageOperations(GpuBase):
    def rfft2(self, image: Array) -> Array:
        return self.runtime.rfft2(image)

    def irfft2(self, spectra: Array, shape: tuple[int, int]) -> Array:
        return self.runtime.irfft2(spectra, shape)

    def crop_spectrum(
        self, spectrum: Array, source_shape: tuple[int, int], out: Array, shape: tuple[int, int],
        radial: np.ndarray, add: bool = False,
    ) -> None:  # fmt: skip
        self._launch(
            "images", "crop_spectrum", (blocks(out.shape[1]), shape[0]), THREADS,
            spectrum, *source_shape, shape[1], self.upload(radial), len(radial), add, out,
        )  # fmt: skip

    def warp(
        self, frames: Array, gain: Array, global_px: np.ndarray, field_px: np.ndarray,
        factors: np.ndarray, margin: tuple[int, int], out: Array, add: bool,
    ) -> None:  # fmt: skip
        images, rows, columns = out.shape
        steep = _is_steep(field_px, gain.shape)
        grid = blocks(columns, WARP_BLOCK[0]), blocks(rows, WARP_BLOCK[1] * CELL_ROWS)
        sizes = f"IMAGES={images}", f"STEEP={steep:d}", f"RUN={math.gcd(gain.shape[1], 4)}"
        defines, (nodes_y, nodes_x) = PIXEL_DEFINES[frames.dtype] + sizes, field_px.shape[1:3]
        cells = grid[1] * WARP_BLOCK[1]
        at_cells = self.empty((len(frames), cells, nodes_x, 2))
        self._launch(
            "warp", "field_at_cells", (blocks(cells * nodes_x), len(frames)), THREADS,
            self.upload(field_px), nodes_y, nodes_x, len(gain), margin[0], cells, at_cells, defines=defines,
        )  # fmt: skip
        self._launch(
            "warp", "warp", grid, WARP_BLOCK,
            frames, *frames.shape, gain, self.upload(global_px), at_cells, nodes_x, self._taps,
            self.upload(factors), *margin, rows, columns, add, out, defines=defines,
        )  # fmt: skip

    def cut_image(
        self, image: Array, corner: tuple[int, int], shape: tuple[int, int], dtype: npt.DTypeLike
    ) -> tuple[Array, Array]:
        out = self.empty(shape, dtype), self.empty((shape[0], 4), float)
        as_half = np.dtype(dtype) == np.float16
        self._launch(
            "images", "cut_image", shape[0], THREADS, image, image.shape[1], *corner, shape[1], as_half, *out
        )
        return out

    def shrink(self, image: Array, corner: tuple[int, int], shape: tuple[int, int], factor: int) -> Array:
        out = self.empty(shape)
        self._launch(
            "images", "shrink", (blocks(32 * shape[1]), shape[0]), THREADS,
            image, image.shape[1], *corner, shape[1], factor, out,
        )  # fmt: skip
        return out
