"""`TileOperations` on the GPU. The protocol documents the methods."""

import numpy as np

from relion_mc.device.band import Band
from relion_mc.device.cutting import plan_cutting
from relion_mc.device.gpu.base import PIXEL_DEFINES, THREADS, GpuBase, blocks
from relion_mc.device.runtime import Array

FRAMES_AT_ONCE = 4  # As in kernels/tiles.cu.


class GpuTileOperations(GpuBase):
    def tile_spectra(
        self,
        frames: Array,
        gain: Array,
        binning: int,
        held: slice,
        origins: np.ndarray,
        band: Band,
        out: Array,
    ) -> None:
        cutting, tiles = plan_cutting(band, binning), origins.shape[1]
        cuts, defines = len(frames) * tiles, PIXEL_DEFINES[frames.dtype] + cutting.defines
        strips = self.empty((cutting.batch(cuts), *cutting.strips_shape), np.complex64)
        places, out = self.upload(origins[held]), out[held]
        along_y = self._table(band, "window_spectra")
        along_x, row_starts = along_y[band.tile_shape[0] :], self._table(band, "row_starts")
        for first in range(0, cuts, len(strips)):
            batch = min(len(strips), cuts - first)
            self._launch(
                "cutting", "transform_rows", (batch, cutting.row_blocks), THREADS,
                frames, *frames.shape, gain, places, tiles, first, band.tapers[1], along_x, strips,
                defines=defines,
            )  # fmt: skip
            self._launch(
                "cutting", "transform_strips", (batch, cutting.strip_blocks), THREADS,
                strips, len(frames), places, tiles, first, band.tapers[0], along_y, band.window_scale,
                row_starts, band.reach, out, defines=defines,
            )  # fmt: skip

    def mean_power(self, spectra: Array) -> Array:
        frames, count, _, size = spectra.shape
        out = self.empty((count, size))
        self._launch("tiles", "mean_power", (blocks(size), count), THREADS, spectra, frames, size, out)
        return out

    def trust(self, power: Array, limit: np.ndarray) -> Array:
        (count, size), out = power.shape, self.empty(power.shape)
        self._launch("tiles", "trust", (blocks(size), count), THREADS, power, self.upload(limit), size, out)
        return out

    def ring_sums(self, values: Array, band: Band, factors: Array | None = None) -> np.ndarray:
        out = self.empty((len(values), len(band.ring_starts) - 1))
        self._launch(
            "tiles", "ring_sums", out.shape[::-1], 32,
            values, factors, band.size, self._table(band, "by_ring"), self._table(band, "ring_starts"), out,
        )  # fmt: skip
        return self.download(out).astype(float)

    def aligned_sums(
        self, spectra: Array, band: Band, shifts: Array, fading: Array, pattern: float
    ) -> tuple[Array, Array]:
        count = spectra.shape[1]
        out = self.empty((count, 4, band.size)), self.empty((count, band.size))
        self._launch(
            "tiles", "aligned_sums", (blocks(band.size), count), THREADS,
            spectra, len(spectra), *self._frequencies(band), shifts, fading, pattern, *out,
        )  # fmt: skip
        return out

    def shift_derivatives(
        self, spectra: Array, band: Band, shifts: Array, fading: Array, pattern: float,
        sums: Array, weight: np.ndarray, trust: Array,
    ) -> np.ndarray:  # fmt: skip
        out = self.empty((*shifts.shape[:2], 3))
        self._launch(
            "tiles", "shift_derivatives", (blocks(len(spectra), FRAMES_AT_ONCE), spectra.shape[1]), THREADS,
            spectra, len(spectra), *self._frequencies(band), shifts, fading, pattern, sums,
            self.upload(weight), trust, out,
        )  # fmt: skip
        return self.download(out).astype(float)
