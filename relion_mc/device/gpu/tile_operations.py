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
        cuts, height, width = len(frames) * tiles, *gain.shape
        defines = (*PIXEL_DEFINES[frames.dtype], f"WIDTH={width}", *cutting.defines)
        strips = self.empty((cutting.batch(cuts), *cutting.strips_shape), np.complex64)
        places, out = self.upload(origins[held]), out[held]
        along_y = self._table(band, "window_spectra")
        along_x, row_starts = along_y[band.tile_shape[0] :], self._table(band, "row_starts")
        for first in range(0, cuts, len(strips)):
            batch = min(len(strips), cuts - first)
            self._launch(
                "cutting", "transform_rows", (batch, cutting.rows.blocks), cutting.rows.threads,
                frames, len(frames), height, gain, places, tiles, first, band.tapers[1], along_x, strips,
                defines=defines,
            )  # fmt: skip
            self._launch(
                "cutting", "transform_strips", (batch, cutting.strips.blocks), cutting.strips.threads,
                strips, len(frames), places, tiles, first, band.tapers[0], along_y, band.window_scale,
                row_starts, band.size, out, defines=defines,
            )  # fmt: skip

    def unaligned_powers(self, spectra: Array) -> Array:
        frames, count, _, size = spectra.shape
        out = self.empty((2, count, size))
        self._launch("tiles", "unaligned_powers", (blocks(size), count), THREADS, spectra, frames, size, out)
        return out

    def outlier_weights(self, powers: Array, band: Band, limits: np.ndarray) -> Array:
        out = self.empty(powers.shape[1:])
        self._launch(
            "tiles", "outlier_weights", (blocks(band.size), len(out)), THREADS,
            powers, band.size, self._table(band, "ring"), band.rings, self.upload(limits), out,
        )  # fmt: skip
        return out

    def ring_sums(self, values: Array, band: Band, factors: Array | None = None) -> np.ndarray:
        out, count = self.empty((*values.shape[:-1], band.rings)), values.shape[-2]
        self._launch(
            "tiles", "ring_sums", (band.rings, count, values.size // (count * band.size)), 32,
            values, factors, band.size, self._table(band, "by_ring"), self._table(band, "ring_starts"), out,
        )  # fmt: skip
        return self.download(out).astype(float)

    def aligned_sums(self, spectra: Array, band: Band, shifts: Array, fading: Array) -> tuple[Array, Array]:
        count = spectra.shape[1]
        out = self.empty((count, 4, band.size)), self.empty((2, count, band.size))
        self._launch(
            "tiles", "aligned_sums", (blocks(band.size), count), THREADS,
            spectra, len(spectra), *self._frequencies(band), shifts, fading, *out,
        )  # fmt: skip
        return out

    def shift_derivatives(
        self, spectra: Array, band: Band, shifts: Array, fading: Array, sums: Array,
        outlier_weights: Array, weight: np.ndarray, pattern: np.ndarray,
    ) -> np.ndarray:  # fmt: skip
        out, model = self.empty((3, *shifts.shape[:2])), self.upload(np.array([weight, pattern], np.float32))
        self._launch(
            "tiles", "shift_derivatives", (blocks(len(spectra), FRAMES_AT_ONCE), spectra.shape[1]), THREADS,
            spectra, len(spectra), *self._frequencies(band), self._table(band, "ring"), band.rings, shifts,
            fading, sums, outlier_weights, model, out,
        )  # fmt: skip
        return self.download(out).astype(float)
