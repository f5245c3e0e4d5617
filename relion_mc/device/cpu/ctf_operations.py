"""`CtfOperations` on the CPU. The protocol documents the method. It compiles nothing."""

import numpy as np

from relion_mc.device.cpu.base import CpuBase
from relion_mc.device.polar import PolarCells


class CpuCtfOperations(CpuBase):
    def tile_amplitudes(
        self, image: np.ndarray, tops: np.ndarray, lefts: np.ndarray, side: int, cells: PolarCells
    ) -> tuple[np.ndarray, np.ndarray]:
        import scipy.fft

        half, count = cells.size // 2, len(tops) * len(lefts)
        amplitudes = np.empty((count, cells.size, half + 1), np.float32)
        means = np.zeros((count, cells.counts.size), np.float32)
        filled = np.flatnonzero(cells.counts)

        def work(start: int, stop: int) -> None:
            for tile in range(start, stop):
                top, left = tops[tile // len(lefts)], lefts[tile % len(lefts)]
                rows = scipy.fft.rfft(image[top : top + side, left : left + side].astype(np.float32))
                spectrum = scipy.fft.fft(rows[:, : half + 1], axis=0, overwrite_x=True)
                np.abs(spectrum[side - half :], out=amplitudes[tile, :half])
                np.abs(spectrum[:half], out=amplitudes[tile, half:])
                totals = np.add.reduceat(amplitudes[tile].ravel()[cells.pixels], cells.starts[filled])
                means[tile, filled] = totals / cells.counts.ravel()[filled]

        self._share(work, count)
        return amplitudes.sum(axis=0), means.reshape(count, *cells.shape)
