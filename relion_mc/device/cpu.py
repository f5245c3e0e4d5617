"""The CPU back end: SciPy's FFTs and the twins of the kernels, on a pool of threads."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import numpy.typing as npt
import scipy.fft

from relion_mc.device.band import Band
from relion_mc.device.resampling import CELL_ROWS, tap_table
from relion_mc.device.twins import images, pixels, search, tiles
from relion_mc.device.workspace import Workspace

SLICES_PER_THREAD = 3
# Lines and tiles are transformed in batches: small enough for the cache, and few enough for the GIL.
BATCH_PIXELS = 2**18
TILE_BATCH_PIXELS = 2**20
FLOAT16_MAX = 65504


def _signed_rows(rows: int) -> np.ndarray:
    return np.fft.ifftshift(np.arange(rows) - rows // 2)


class CpuBackend:
    """Implements `Backend`, which documents the methods. Slices of work never change a result."""

    def __init__(self, threads: int = 1) -> None:
        self.threads, self._workspace = threads, Workspace()
        self._pool = ThreadPoolExecutor(threads, "cpu") if threads > 1 else None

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
        list(self._pool.map(lambda at: work(at, min(at + step, count), *arguments), range(0, count, step)))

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
        origins, out = origins[held], out[held]
        batch = max(1, TILE_BATCH_PIXELS // math.prod(band.tile_shape))
        batches, reach_x = -(-origins.shape[1] // batch), int(band.kx.max())

        def work(start: int, stop: int) -> None:
            cut = np.empty((batch, *band.tile_shape), np.float32)
            for index in range(start, stop):
                first, t = index // len(frames) * batch, index % len(frames)
                places, packed = origins[t, first : first + batch], out[t, first : first + batch]
                pixels.cut_tiles(
                    frames[t], gain, binning, places, band.tapers, band.window_scale, cut[: len(places)]
                )
                along_x = scipy.fft.rfft(cut[: len(places)])[..., : reach_x + 1]
                transforms = np.ascontiguousarray(scipy.fft.fft(along_x, axis=1))
                tiles.keep_band(
                    transforms, band.tile_shape[1], places, band.row_starts, band.window_spectra, packed
                )

        self._share(work, len(frames) * batches)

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

    def _transform_lines(
        self, transform: Callable[[np.ndarray], np.ndarray], lines: np.ndarray, out: np.ndarray
    ) -> None:
        """Transform along the last axis, in batches of the first that do not depend on the threads.

        SciPy's own `workers` would move lines between its vector and scalar code, which round differently.
        """
        batch = max(1, BATCH_PIXELS // lines[0].size // 16) * 16 if lines.ndim == 2 else 1

        def work(start: int, stop: int) -> None:
            for first in range(start * batch, stop * batch, batch):
                out[first : first + batch] = transform(lines[first : first + batch])

        self._share(work, -(-len(lines) // batch))

    def rfft2(self, image: np.ndarray) -> np.ndarray:
        out = self.empty((image.shape[0], image.shape[1] // 2 + 1), np.complex64)
        self._transform_lines(scipy.fft.rfft, image, out)
        self._transform_lines(lambda lines: scipy.fft.fft(lines.T, axis=0, overwrite_x=True).T, out.T, out.T)
        return out

    def irfft2(self, spectra: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        out = self.empty((*spectra.shape[:-2], *shape))
        if spectra.ndim == 3:
            self._transform_lines(lambda maps: scipy.fft.irfft2(maps, shape, norm="forward"), spectra, out)
            return out
        self._transform_lines(
            lambda lines: scipy.fft.ifft(lines.T, axis=0, norm="forward", overwrite_x=True).T,
            spectra.T,
            spectra.T,
        )
        self._transform_lines(lambda lines: scipy.fft.irfft(lines, shape[1], norm="forward"), spectra, out)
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

        def copy(lines: np.ndarray) -> np.ndarray:
            return lines.clip(-FLOAT16_MAX, FLOAT16_MAX) if out.dtype == np.float16 else lines

        def measure(lines: np.ndarray) -> np.ndarray:
            wide = lines.astype(float)
            return np.stack([wide.min(axis=1), wide.max(axis=1), wide.sum(axis=1), (wide**2).sum(axis=1)], 1)

        self._transform_lines(copy, window[: shape[0]], out)
        self._transform_lines(measure, out, statistics)
        return out, statistics

    def shrink(
        self, image: np.ndarray, corner: tuple[int, int], shape: tuple[int, int], factor: int
    ) -> np.ndarray:
        window = image[corner[0] :, corner[1] :][: shape[0] * factor, : shape[1] * factor]
        rows = window.reshape(shape[0], factor, -1).mean(axis=1)
        return rows.reshape(*shape, factor).mean(axis=2)
