"""`PixelOperations` on the CPU. The protocol documents the methods."""

from collections.abc import Sequence

import numpy as np

from relion_mc.device.cpu.base import CpuBase
from relion_mc.device.cpu.kernels import pixels


class CpuPixelOperations(CpuBase):
    def sum_frames(
        self, frames: np.ndarray, out: np.ndarray, add: bool = False, gain: np.ndarray | None = None
    ) -> None:
        factors = self.empty((0,)) if gain is None else gain.reshape(-1)
        stretches = -(-out.size // pixels.STRETCH)
        self._share(pixels.sum_frames, stretches, frames.reshape(-1, out.size), out.reshape(-1), add, factors)

    def sum_moments(
        self, halves: np.ndarray, ratio: float, gain: np.ndarray, known: np.ndarray | None
    ) -> np.ndarray:
        rows = np.empty((len(gain), 6))
        listed = self.zeros(gain.shape, np.uint8) if known is None else known
        self._share(pixels.sum_moments, len(gain), halves, float(np.float32(ratio)), gain, listed, rows)
        return rows.sum(axis=0)

    def find_bad(
        self,
        halves: np.ndarray,
        gain: np.ndarray,
        known: np.ndarray | None,
        limits: Sequence[float],
    ) -> tuple[np.ndarray, np.ndarray]:
        bad = self.empty(gain.shape, np.uint8)
        with np.errstate(over="ignore"):
            self._share(pixels.find_hot, len(gain), halves, gain, np.array(limits, np.float32), bad)
        found = np.flatnonzero(bad.view(bool))
        if known is None:
            return bad, found
        return bad | known, found[known.ravel()[found] == 0]

    def sample_windows(
        self, frames: np.ndarray, corners: np.ndarray, shape: tuple[int, int], out: np.ndarray
    ) -> None:
        self._share(pixels.sample_windows, len(frames), frames, corners, *shape, out)

    def repaired_gain(self, gain: np.ndarray, bad: np.ndarray, frame_count: int, out: np.ndarray) -> None:
        self._share(pixels.repaired_gain, len(gain), gain, bad, frame_count, out)

    def repair(self, frames: np.ndarray, first_frame: int, bad: np.ndarray) -> None:
        self._share(pixels.repair, len(bad), frames, first_frame, bad)
