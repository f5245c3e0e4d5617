"""`SearchOperations` on the CPU. The protocol documents the methods."""

import numpy as np

from relion_mc.device.band import Band
from relion_mc.device.cpu.base import CpuBase
from relion_mc.device.cpu.kernels import search, tiles


class CpuSearchOperations(CpuBase):
    def shift_groups(
        self, spectra: np.ndarray, band: Band, low: Band, shifts: np.ndarray, group_starts: np.ndarray,
        outlier_weights: np.ndarray, pattern: np.ndarray,
    ) -> np.ndarray:  # fmt: skip
        out = self.zeros((len(group_starts) - 1, spectra.shape[1], 4, low.size))
        kept = (band.row_starts[low.ky + band.reach] + low.kx - 1).astype(np.uint32)
        root_pattern = np.sqrt(pattern, dtype=np.float32).take(low.ring, axis=1)
        self._share(
            tiles.shift_groups, len(out), spectra, kept, low.row_starts, shifts, group_starts,
            np.sqrt(outlier_weights.take(kept, axis=1)), root_pattern, out,
        )  # fmt: skip
        return out

    def cross_spectra(
        self, groups: np.ndarray, reference: np.ndarray, members: range, low: Band, weight: np.ndarray,
        patch_tiles: np.ndarray, map_shape: tuple[int, int],
    ) -> np.ndarray:  # fmt: skip
        out = self.zeros((len(groups) * len(patch_tiles), map_shape[0], map_shape[1] // 2 + 1), np.complex64)
        self._share(
            search.cross_spectra, len(out), groups, reference, (members.start, members.stop), low.kx, low.ky,
            weight, patch_tiles, out,
        )  # fmt: skip
        return out

    def lag_spectra(
        self, groups: np.ndarray, low: Band, weight: np.ndarray, lags: int, map_shape: tuple[int, int]
    ) -> np.ndarray:
        out = self.zeros((lags, map_shape[0], map_shape[1] // 2 + 1), np.complex64)
        self._share(search.lag_spectra, lags, groups, low.kx, low.ky, weight, out)
        return out

    def drift_map(self, maps: np.ndarray) -> np.ndarray:
        out = self.zeros((1, *maps.shape[1:]))
        self._share(search.drift_map, maps.shape[1], maps, out)
        return out

    def find_peaks(
        self, maps: np.ndarray, radius_px: float, penalty: float, least_odds: float, least_rise: float
    ) -> np.ndarray:
        out = np.empty((len(maps), 2))
        self._share(search.find_peaks, len(maps), maps, radius_px, penalty, least_odds, least_rise, out)
        return out
