"""`CtfOperations` on the GPU. The protocol documents the method."""

import numpy as np

from relion_mc.device.gpu.base import THREADS, GpuBase, blocks
from relion_mc.device.polar import PolarCells
from relion_mc.device.runtime import Array


class GpuCtfOperations(GpuBase):
    def tile_amplitudes(
        self, image: Array, tops: np.ndarray, lefts: np.ndarray, side: int, cells: PolarCells
    ) -> tuple[np.ndarray, np.ndarray]:
        size, half, across = cells.size, cells.size // 2 + 1, len(lefts)
        count, cell_count = len(tops) * across, len(cells.starts) - 1
        amplitudes, tiles = self.empty((len(tops), across, size, half)), self.empty((across, side, side))
        device_lefts = self.upload(lefts, np.int32)
        for row, top in enumerate(tops.tolist()):
            self._launch(
                "ctf", "cut_tiles", (blocks(side), side, across), THREADS,
                image, image.dtype == np.float16, image.shape[1], top, device_lefts, tiles,
            )  # fmt: skip
            self._launch(
                "ctf", "crop_amplitudes", (blocks(size * half), across), THREADS,
                self.runtime.rfft2(tiles), side, size, amplitudes[row],
            )  # fmt: skip
        total, means = self.empty((size, half)), self.empty((count, *cells.shape))
        self._launch("ctf", "add_tiles", blocks(size * half), THREADS, amplitudes, count, size * half, total)
        self._launch(
            "ctf", "cell_means", (blocks(cell_count), count), THREADS,
            amplitudes, size * half, self._table(cells, "pixels"), self._table(cells, "starts"), cell_count,
            means,
        )  # fmt: skip
        return self.download(total), self.download(means)
