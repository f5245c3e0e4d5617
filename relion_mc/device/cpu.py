"""The CPU back end: the twins of the kernels, on a pool of threads."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import numpy.typing as npt

from relion_mc.device.band import Band
from relion_mc.device.resampling import CELL_ROWS, tap_table
from relion_mc.device.twins import cutting, fourier, images, pixels, search, tiles
from relion_mc.device.twins.vectors import LANES
from relion_mc.device.workspace import Workspace

SLICES_PER_THREAD = 3
# NumPy works on batches of pixels: small enough for the cache, and few enough for the GIL.
BATCH_PIXELS = 2**18
FLOAT16_MAX = 65504


def _signed_rows(rows: int) -> np.ndarray:
    return np.fft.ifftshift(np.arange(rows) - rows // 2)


class CpuBackend:
    """Implements `Backend`, which documents the methods. Slices of work never change a result."""

    def __init__(self, threads: int = 1) -> None:
        self.threads, self._workspace = threads, Workspace()
        self._pool = ThreadPoolExecutor(threads - 1, "cpu") if threads > 1 else None

    def reserve(self, nbytes: int) -> None:
        if nbytes > self._workspace.nbytes:
            self._workspace = Workspace(nbytes)

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait=False)

    def _share(self, work: Callable[..., None], count: int, *arguments: object) -> None:
        """Call work(start, stop, *arguments) on slices of range(count)."""
        if self._pool is None or count == 1:
            work(0, count, *arguments)
            return
        step = max(1, -(-count // (self.threads * SLICES_PER_THREAD)))
        starts = iter(range(0, count, step))

        def drain() -> None:
            for start in starts:
                work(start, min(start + step, count), *arguments)

        helpers = [self._pool.submit(drain) for _ in range(min(self.threads, count) - 1)]
        try:
            drain()
        finally:
            wait(helpers)
        for helper in helpers:
            helper.result()

    def empty(self, shape: Sequence[int], dtype: npt.DTypeLike = np.float32) -> np.ndarray:
        return self._workspace.empty(shape, dtype)

    def zeros(self, shape: Sequence[int], dtype: npt.DTypeLike = np.float32) -> np.ndarray:
        array = self.empty(shape, dtype)
        flat = array.reshape(-1)
        self._share(
            lambda start, stop: flat[start * BATCH_PIXELS : stop * BATCH_PIXELS].fill(0),
            -(-flat.size // BATCH_PIXELS),
        )
        return array

    def upload(self, host: np.ndarray, dtype: npt.DTypeLike = np.float32) -> np.ndarray:
        return np.require(host, dtype, ["C", "W"])

    def download(self, array: np.ndarray) -> np.ndarray:
        return array

    def give_way(self) -> None:
        """Nothing waits: the CPU corrects one movie at a time."""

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
        limits: tuple[float, float, float],
    ) -> tuple[np.ndarray, np.ndarray]:
        bad = self.empty(gain.shape, np.uint8)
        with np.errstate(over="ignore"):
            self._share(pixels.find_hot, len(gain), halves, gain, np.array(limits, np.float32), bad)
        found = np.flatnonzero(bad.view(bool))
        if known is None:
            return bad, found
        return bad | known, found[known.ravel()[found] == 0]

    def checker_moments(
        self, halves: np.ndarray, gain: np.ndarray, bad: np.ndarray, binning: int
    ) -> np.ndarray:
        rows = np.empty((len(gain) // (2 * binning), 2))
        self._share(pixels.checker_moments, len(rows), halves, gain, bad, binning, rows)
        return rows.sum(axis=0)

    def repaired_gain(self, gain: np.ndarray, bad: np.ndarray, frame_count: int, out: np.ndarray) -> None:
        self._share(pixels.repaired_gain, len(gain), gain, bad, frame_count, out)

    def repair(self, frames: np.ndarray, first_frame: int, bad: np.ndarray) -> None:
        self._share(pixels.repair, len(bad), frames, first_frame, bad)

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

    def shift_groups(
        self, spectra: np.ndarray, band: Band, low: Band, shifts: np.ndarray, group_starts: np.ndarray,
        trust: np.ndarray, pattern: float,
    ) -> np.ndarray:  # fmt: skip
        out = self.zeros((len(group_starts) - 1, spectra.shape[1], 4, low.size))
        kept = (band.row_starts[low.ky + band.reach] + low.kx - 1).astype(np.uint32)
        self._share(
            tiles.shift_groups, len(out), spectra, kept, low.row_starts, shifts, group_starts,
            np.sqrt(trust.take(kept, axis=1)), np.float32(math.sqrt(pattern)), out,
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

    def find_peaks(self, maps: np.ndarray, radius_px: float, penalty: float, hurdle: float) -> np.ndarray:
        out = np.empty((len(maps), 2))
        self._share(search.find_peaks, len(maps), maps, radius_px, penalty, hurdle, out)
        return out

    def _transform_columns(self, spectrum: np.ndarray, inverse: bool) -> None:
        strips, plan = -(-spectrum.shape[1] // LANES), fourier.plan(len(spectrum))
        self._share(fourier.transform_columns, strips, spectrum, plan, inverse)

    def rfft2(self, image: np.ndarray) -> np.ndarray:
        rows, columns = image.shape
        out = self.empty((rows, columns // 2 + 1), np.complex64)
        batches = -(-rows // fourier.ROWS_AT_ONCE)
        self._share(fourier.forward_rows, batches, np.ascontiguousarray(image), fourier.plan(columns), out)
        self._transform_columns(out, False)
        return out

    def irfft2(self, spectra: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        out, spectra = self.empty((*spectra.shape[:-2], *shape)), np.ascontiguousarray(spectra)
        if spectra.ndim == 3:
            self._share(fourier.inverse_maps, len(out), spectra, *map(fourier.plan, shape), out)
            return out
        self._transform_columns(spectra, True)
        batches = -(-shape[0] // fourier.ROWS_AT_ONCE)
        self._share(fourier.inverse_rows, batches, spectra, fourier.plan(shape[1]), out)
        return out

    def crop_spectrum(
        self, spectrum: np.ndarray, source_shape: tuple[int, int], out: np.ndarray, shape: tuple[int, int],
        radial: np.ndarray, add: bool = False,
    ) -> None:  # fmt: skip
        rows, table = _signed_rows(shape[0]), self.upload(radial)
        self._share(
            images.crop_spectrum, shape[0], spectrum, source_shape[1], shape[1], rows, table, add, out
        )

    def add_amplitudes(self, spectrum: np.ndarray, out: np.ndarray, scale: float) -> None:
        self._share(images.add_amplitudes, len(out), spectrum, _signed_rows(len(out)), np.float32(scale), out)

    def centre_amplitudes(self, half: np.ndarray, width: int) -> np.ndarray:
        ky = np.arange(len(half)) - len(half) // 2
        out = self.empty((len(half), width))

        def work(start: int, stop: int) -> None:
            out[start:stop, : width // 2] = half[-ky[start:stop], width // 2 : 0 : -1]
            out[start:stop, width // 2 :] = half[ky[start:stop], : width - width // 2]

        self._share(work, len(half))
        return out

    def warp(
        self, frames: np.ndarray, gain: np.ndarray, global_px: np.ndarray, field_px: np.ndarray,
        factors: np.ndarray, margin: tuple[int, int], out: np.ndarray, add: bool,
    ) -> None:  # fmt: skip
        blocks = -(-out.shape[1] // (images.BLOCK_CELLS * CELL_ROWS)) * -(
            -out.shape[2] // images.BLOCK_COLUMNS
        )
        self._share(
            images.warp, blocks, frames, gain, self.upload(global_px), self.upload(field_px), tap_table(),
            self.upload(factors), margin, add, out,
        )  # fmt: skip

    def cut_image(
        self, image: np.ndarray, corner: tuple[int, int], shape: tuple[int, int], dtype: npt.DTypeLike
    ) -> tuple[np.ndarray, np.ndarray]:
        # The window may be a result, which outlives the movie, so it lies outside the workspace.
        out, statistics = np.empty(shape, dtype), np.empty((shape[0], 4))
        window = image[corner[0] :, corner[1] : corner[1] + shape[1]]

        batch = max(1, BATCH_PIXELS // shape[1])

        def work(start: int, stop: int) -> None:
            for top in range(start * batch, stop * batch, batch):
                rows = slice(top, min(top + batch, shape[0]))
                out[rows] = (
                    window[rows].clip(-FLOAT16_MAX, FLOAT16_MAX) if out.dtype == np.float16 else window[rows]
                )
                images.measure_rows(out[rows].astype(np.float32, copy=False), statistics[rows])

        self._share(work, -(-shape[0] // batch))
        return out, statistics

    def shrink(
        self, image: np.ndarray, corner: tuple[int, int], shape: tuple[int, int], factor: int
    ) -> np.ndarray:
        window = image[corner[0] :, corner[1] :][: shape[0] * factor, : shape[1] * factor]
        rows = window.reshape(shape[0], factor, -1).mean(axis=1)
        return rows.reshape(*shape, factor).mean(axis=2)
