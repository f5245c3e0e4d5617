"""`TileOperations` on the CPU. The protocol documents the methods."""

import numpy as np

from relion_mc.device.band import Band
from relion_mc.device.cpu.base import CpuBase
from relion_mc.device.cpu.kernels import cutting, fourier, tiles


class CpuTileOperations(CpuBase):
    def tile_spectra(
        self,
        frames: np.ndarray,
        gain: np.ndarray,
        binning: int,
        held: slice,
        origins: np.ndarray,
        band: Band,
        out: np.ndarray,
    ) -> None:
        self._share(
            cutting.tile_spectra, len(frames) * origins.shape[1], frames, gain, binning, origins[held],
            band.tapers, band.window_scale, *map(fourier.plan, band.tile_shape), band.reach_x,
            band.row_starts, band.window_spectra, out[held],
        )  # fmt: skip

    def unaligned_powers(self, spectra: np.ndarray) -> np.ndarray:
        out = self.empty((2, spectra.shape[1], spectra.shape[3]))
        self._share(tiles.unaligned_powers, spectra.shape[1], spectra, out)
        return out

    def outlier_weights(self, powers: np.ndarray, band: Band, limits: np.ndarray) -> np.ndarray:
        out = self.empty(powers.shape[1:])
        self._share(tiles.outlier_weights, len(out), powers, band.ring, self.upload(limits), out)
        return out

    def ring_sums(self, values: np.ndarray, band: Band, factors: np.ndarray | None = None) -> np.ndarray:
        rows = (values if factors is None else values * factors).reshape(-1, band.size)
        out = np.zeros((len(rows), band.rings))
        self._share(tiles.ring_sums, len(rows), rows, band.ring, out)
        return out.reshape(*values.shape[:-1], band.rings)

    def aligned_sums(
        self, spectra: np.ndarray, band: Band, shifts: np.ndarray, fading: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        count = spectra.shape[1]
        out = self.zeros((count, 4, band.size)), self.zeros((2, count, band.size))
        self._share(tiles.aligned_sums, count, spectra, band.row_starts, shifts, fading, *out)
        return out

    def shift_derivatives(
        self, spectra: np.ndarray, band: Band, shifts: np.ndarray, fading: np.ndarray, sums: np.ndarray,
        outlier_weights: np.ndarray, weight: np.ndarray, pattern: np.ndarray,
    ) -> np.ndarray:  # fmt: skip
        out, frequencies = np.empty((3, *shifts.shape[:2])), np.array([band.kx, band.ky], np.float32)
        self._share(
            tiles.shift_derivatives, spectra.shape[1], spectra, band.row_starts, frequencies, band.ring,
            shifts, fading, sums, outlier_weights, np.array([weight, pattern], np.float32), out,
        )  # fmt: skip
        return out
