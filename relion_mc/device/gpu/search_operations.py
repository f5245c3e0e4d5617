"""`SearchOperations` on the GPU. The protocol documents the methods."""

import numpy as np

from relion_mc.device.band import Band
from relion_mc.device.gpu.base import THREADS, GpuBase, blocks
from relion_mc.device.runtime import Array


class GpuSearchOperations(GpuBase):
    def shift_groups(
        self, spectra: Array, band: Band, low: Band, shifts: Array, group_starts: np.ndarray,
        outlier_weights: Array, pattern: np.ndarray,
    ) -> Array:  # fmt: skip
        groups, count = len(group_starts) - 1, spectra.shape[1]
        out = self.empty((groups, count, 4, low.size))
        self._launch(
            "search", "shift_groups", (blocks(low.size), count, groups), THREADS,
            spectra, band.size, self._table(band, "row_starts"), band.reach, *self._frequencies(low), shifts,
            self.upload(group_starts, np.int32), outlier_weights, self._table(low, "ring"), band.rings,
            self.upload(pattern), out,
        )  # fmt: skip
        return out

    def cross_spectra(
        self, groups: Array, reference: Array, members: range, low: Band, weight: Array,
        patch_tiles: np.ndarray, map_shape: tuple[int, int],
    ) -> Array:  # fmt: skip
        out = self.zeros((len(groups) * len(patch_tiles), map_shape[0], map_shape[1] // 2 + 1), np.complex64)
        self._launch(
            "search", "cross_spectra", (blocks(low.size), len(patch_tiles), len(groups)), THREADS,
            groups, groups.shape[1], reference, members[0], members[-1], *self._frequencies(low), weight,
            self.upload(patch_tiles, np.int32), *out.shape[1:], out,
        )  # fmt: skip
        return out

    def lag_spectra(
        self, groups: Array, low: Band, weight: Array, lags: int, map_shape: tuple[int, int]
    ) -> Array:
        out = self.zeros((lags, map_shape[0], map_shape[1] // 2 + 1), np.complex64)
        self._launch(
            "search", "lag_spectra", blocks(low.size, 32), (32, lags),
            groups, len(groups), *self._frequencies(low), weight, *out.shape[1:], out,
        )  # fmt: skip
        return out

    def drift_map(self, maps: Array) -> Array:
        _, rows, columns = maps.shape
        out = self.empty((1, rows, columns))
        self._launch("search", "drift_map", (blocks(columns), rows), THREADS, maps, *maps.shape, out)
        return out

    def find_peaks(
        self, maps: Array, radius_px: float, penalty: float, least_odds: float, least_rise: float
    ) -> np.ndarray:
        out, threads = self.empty((len(maps), 2)), 1024 if maps[0].size > 2**14 else 128
        count, rows, columns = maps.shape
        by_row = self.empty((count * rows, 2), float)
        self._launch(
            "search",
            "measure_map_rows",
            blocks(32 * len(by_row)),
            THREADS,
            maps,
            len(by_row),
            columns,
            by_row,
        )
        self._launch(
            "search", "find_peaks", count, threads,
            maps, by_row, rows, columns, radius_px, penalty, least_odds, least_rise, out,
        )  # fmt: skip
        return self.download(out).astype(float)
