"""`PixelOperations` on the GPU. The protocol documents the methods."""

from collections.abc import Sequence

import numpy as np

from relion_mc.device.gpu.base import FLOAT_DEFINES, PIXEL_DEFINES, THREADS, GpuBase, blocks
from relion_mc.device.runtime import Array

# Room for this many new bad pixels is tried first; a movie with more is searched again.
USUAL_BAD_PIXELS = 4096


class GpuPixelOperations(GpuBase):
    def sum_frames(self, frames: Array, out: Array, add: bool = False, gain: Array | None = None) -> None:
        self._launch(
            "pixels", "sum_frames", blocks(out.size, 4 * THREADS), THREADS,
            frames, len(frames), np.int64(out.size), out, add, gain, defines=PIXEL_DEFINES[frames.dtype],
        )  # fmt: skip

    def sum_moments(self, halves: Array, ratio: float, gain: Array, known: Array | None) -> np.ndarray:
        rows = self.empty((len(gain), 6), float)
        self._launch(
            "pixels", "sum_moments", len(gain), THREADS,
            halves, *gain.shape, ratio, gain, known, rows, defines=FLOAT_DEFINES,
        )  # fmt: skip
        return self.download(rows).sum(axis=0)

    def find_bad(
        self, halves: Array, gain: Array, known: Array | None, limits: Sequence[float]
    ) -> tuple[Array, np.ndarray]:
        bad, capacity = self.empty(gain.shape, np.uint8), USUAL_BAD_PIXELS
        while True:
            found = self.zeros((1 + capacity,), np.int32)
            self._launch(
                "pixels", "find_bad", blocks(gain.size), THREADS,
                halves, np.int64(gain.size), gain, known, *map(float, limits), bad, found, capacity,
                defines=FLOAT_DEFINES,
            )  # fmt: skip
            listed = self.download(found)
            if listed[0] <= capacity:
                return bad, np.sort(listed[1 : 1 + listed[0]])
            capacity = int(listed[0])

    def sample_windows(self, frames: Array, corners: np.ndarray, shape: tuple[int, int], out: Array) -> None:
        self._launch(
            "pixels", "sample_windows", (len(corners), len(frames)), THREADS,
            frames, *frames.shape[1:], self.upload(corners, np.int32), *shape, out,
            defines=PIXEL_DEFINES[frames.dtype],
        )  # fmt: skip

    def repaired_gain(self, gain: Array, bad: Array, frame_count: int, out: Array) -> None:
        self._launch(
            "pixels", "repaired_gain", blocks(gain.size), THREADS,
            gain, bad, *gain.shape, frame_count, out, defines=FLOAT_DEFINES,
        )  # fmt: skip

    def repair(self, frames: Array, first_frame: int, bad: Array) -> None:
        self._launch(
            "pixels", "repair", blocks(bad.size), THREADS,
            frames, *frames.shape, first_frame, bad, defines=PIXEL_DEFINES[frames.dtype],
        )  # fmt: skip
