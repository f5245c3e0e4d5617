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

    def mean_power(self, spectra: np.ndarray) -> np.ndarray:
        out = self.zeros((spectra.shape[1], spectra.shape[3]))
        self._share(tiles.mean_power, len(out), spectra, out)
        return out

    def trust(self, power: np.ndarray, limit: np.ndarray) -> np.ndarray:
        limit = self.upload(limit)
        return np.divide(limit, power, out=np.ones_like(power), where=power > limit)

    def ring_sums(self, values: np.ndarray, band: Band, factors: np.ndarray | None = None) -> np.ndarray:
        out = np.zeros((len(values), len(band.ring_starts) - 1))
        self._share(
            tiles.ring_sums, len(out), values if factors is None else values * factors, band.ring, out
        )
        return out

    def aligned_sums(
        self, spectra: np.ndarray, band: Band, shifts: np.ndarray, fading: np.ndarray, pattern: float
    ) -> tuple[np.ndarray, np.ndarray]:
        count = spectra.shape[1]
        out = self.zeros((count, 4, band.size)), self.zeros((count, band.size))
        self._share(
            tiles.aligned_sums, count, spectra, band.row_starts, shifts, fading, np.float32(pattern), *out
        )
        return out

    def shift_derivatives(
        self, spectra: np.ndarray, band: Band, shifts: np.ndarray, fading: np.ndarray, pattern: float,
        sums: np.ndarray, weight: np.ndarray, trust: np.ndarray,
    ) -> np.ndarray:  # fmt: skip
        out, frequencies = np.empty((*shifts.shape[:2], 3)), np.array([band.kx, band.ky], np.float32)
        self._share(
            tiles.shift_derivatives, spectra.shape[1], spectra, band.row_starts, frequencies, shifts, fading,
            np.float32(pattern), sums, self.upload(weight), trust, out,
        )  # fmt: skip
        return out
