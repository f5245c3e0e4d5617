"""The GPU back end: launches of the kernels in kernels/, and cuFFT."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import numpy.typing as npt

from relion_mc.device.band import Band
from relion_mc.device.cutting import plan_cutting
from relion_mc.device.resampling import CELL_ROWS, tap_table
from relion_mc.device.runtime import Array, FourierRuntime

THREADS = 256
WARP_BLOCK = (32, 8)
FRAMES_AT_ONCE = 4  # As in kernels/tiles.cu.
PIXEL_TYPES = {
    "uint8": "unsigned char",
    "int8": "signed char",
    "uint16": "unsigned short",
    "int16": "short",
    "float32": "float",
}
_DEFINES = {np.dtype(name): (f"PIXEL={c_type}",) for name, c_type in PIXEL_TYPES.items()}
_FLOAT = _DEFINES[np.dtype(np.float32)]
# Room for this many new bad pixels is tried first; a movie with more is searched again.
USUAL_BAD_PIXELS = 4096


def _blocks(count: int, size: int = THREADS) -> int:
    return -(-count // size)


class GpuBackend:
    """Implements `Backend`, which documents the methods, on one CUDA stream."""

    def __init__(self, runtime: FourierRuntime) -> None:
        self.runtime = runtime
        self._launch = runtime.launch
        self._taps = runtime.keep(tap_table())
        self._table = lru_cache(maxsize=64)(lambda band, name: runtime.keep(getattr(band, name)))

    def _frequencies(self, band: Band) -> tuple[Array, Array, int]:
        return self._table(band, "kx"), self._table(band, "ky"), band.size

    def empty(self, shape: Sequence[int], dtype: npt.DTypeLike = np.float32) -> Array:
        return self.runtime.empty(shape, dtype)

    def zeros(self, shape: Sequence[int], dtype: npt.DTypeLike = np.float32) -> Array:
        return self.runtime.zeros(shape, dtype)

    def upload(self, host: np.ndarray, dtype: npt.DTypeLike = np.float32) -> Array:
        return self.runtime.upload(np.ascontiguousarray(host, dtype))

    def download(self, array: Array) -> np.ndarray:
        return self.runtime.download(array)

    def give_way(self) -> None:
        self.runtime.give_way()

    def sum_frames(self, frames: Array, out: Array, add: bool = False, gain: Array | None = None) -> None:
        self._launch(
            "pixels", "sum_frames", _blocks(out.size, 4 * THREADS), THREADS,
            frames, len(frames), np.int64(out.size), out, add, gain, defines=_DEFINES[frames.dtype],
        )  # fmt: skip

    def sum_moments(self, halves: Array, ratio: float, gain: Array, known: Array | None) -> np.ndarray:
        rows = self.empty((len(gain), 6), float)
        self._launch(
            "pixels", "sum_moments", len(gain), THREADS,
            halves, *gain.shape, ratio, gain, known, rows, defines=_FLOAT,
        )  # fmt: skip
        return self.download(rows).sum(axis=0)

    def find_bad(
        self, halves: Array, gain: Array, known: Array | None, limits: tuple[float, float, float]
    ) -> tuple[Array, np.ndarray]:
        bad, capacity = self.empty(gain.shape, np.uint8), USUAL_BAD_PIXELS
        while True:
            found = self.zeros((1 + capacity,), np.int32)
            self._launch(
                "pixels", "find_bad", _blocks(gain.size), THREADS,
                halves, np.int64(gain.size), gain, known, *limits, bad, found, capacity,
                defines=_FLOAT,
            )  # fmt: skip
            listed = self.download(found)
            if listed[0] <= capacity:
                return bad, np.sort(listed[1 : 1 + listed[0]])
            capacity = int(listed[0])

    def checker_moments(self, halves: Array, gain: Array, bad: Array, binning: int) -> np.ndarray:
        rows = self.empty((len(gain) // (2 * binning), 2), float)
        self._launch(
            "pixels", "checker_moments", len(rows), THREADS,
            halves, *gain.shape, gain, bad, binning, rows, defines=_FLOAT,
        )  # fmt: skip
        return self.download(rows).sum(axis=0)

    def repaired_gain(self, gain: Array, bad: Array, frame_count: int, out: Array) -> None:
        self._launch(
            "pixels", "repaired_gain", _blocks(gain.size), THREADS,
            gain, bad, *gain.shape, frame_count, out, defines=_FLOAT,
        )  # fmt: skip

    def repair(self, frames: Array, first_frame: int, bad: Array) -> None:
        self._launch(
            "pixels", "repair", _blocks(bad.size), THREADS,
            frames, *frames.shape, first_frame, bad, defines=_DEFINES[frames.dtype],
        )  # fmt: skip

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
        cuts, defines = len(frames) * tiles, _DEFINES[frames.dtype] + cutting.defines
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
        self._launch("tiles", "mean_power", (_blocks(size), count), THREADS, spectra, frames, size, out)
        return out

    def trust(self, power: Array, limit: np.ndarray) -> Array:
        (count, size), out = power.shape, self.empty(power.shape)
        self._launch("tiles", "trust", (_blocks(size), count), THREADS, power, self.upload(limit), size, out)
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
            "tiles", "aligned_sums", (_blocks(band.size), count), THREADS,
            spectra, len(spectra), *self._frequencies(band), shifts, fading, pattern, *out,
        )  # fmt: skip
        return out

    def shift_derivatives(
        self, spectra: Array, band: Band, shifts: Array, fading: Array, pattern: float,
        sums: Array, weight: np.ndarray, trust: Array,
    ) -> np.ndarray:  # fmt: skip
        out = self.empty((*shifts.shape[:2], 3))
        self._launch(
            "tiles", "shift_derivatives", (_blocks(len(spectra), FRAMES_AT_ONCE), spectra.shape[1]), THREADS,
            spectra, len(spectra), *self._frequencies(band), shifts, fading, pattern, sums,
            self.upload(weight), trust, out,
        )  # fmt: skip
        return self.download(out).astype(float)

    def shift_groups(
        self, spectra: Array, band: Band, low: Band, shifts: Array, group_starts: np.ndarray,
        trust: Array, pattern: float,
    ) -> Array:  # fmt: skip
        groups, count = len(group_starts) - 1, spectra.shape[1]
        out = self.empty((groups, count, 4, low.size))
        self._launch(
            "search", "shift_groups", (_blocks(low.size), count, groups), THREADS,
            spectra, band.size, self._table(band, "row_starts"), band.reach, *self._frequencies(low), shifts,
            self.upload(group_starts, np.int32), trust, pattern, out,
        )  # fmt: skip
        return out

    def cross_spectra(
        self, groups: Array, reference: Array, members: range, low: Band, weight: Array,
        patch_tiles: np.ndarray, map_shape: tuple[int, int],
    ) -> Array:  # fmt: skip
        out = self.zeros((len(groups) * len(patch_tiles), map_shape[0], map_shape[1] // 2 + 1), np.complex64)
        self._launch(
            "search", "cross_spectra", (_blocks(low.size), len(patch_tiles), len(groups)), THREADS,
            groups, groups.shape[1], reference, members[0], members[-1], *self._frequencies(low), weight,
            self.upload(patch_tiles, np.int32), *out.shape[1:], out,
        )  # fmt: skip
        return out

    def lag_spectra(
        self, groups: Array, low: Band, weight: Array, lags: int, map_shape: tuple[int, int]
    ) -> Array:
        out = self.zeros((lags, map_shape[0], map_shape[1] // 2 + 1), np.complex64)
        self._launch(
            "search", "lag_spectra", (_blocks(low.size), lags), THREADS,
            groups, len(groups), *self._frequencies(low), weight, *out.shape[1:], out,
        )  # fmt: skip
        return out

    def drift_map(self, maps: Array) -> Array:
        _, rows, columns = maps.shape
        out = self.empty((1, rows, columns))
        self._launch("search", "drift_map", (_blocks(columns), rows), THREADS, maps, *maps.shape, out)
        return out

    def find_peaks(self, maps: Array, radius_px: float, penalty: float, hurdle: float) -> np.ndarray:
        out, threads = self.empty((len(maps), 2)), 1024 if maps[0].size > 2**14 else 128
        self._launch(
            "search", "find_peaks", len(maps), threads, maps, *maps.shape[1:], radius_px, penalty, hurdle, out
        )
        return self.download(out).astype(float)

    def rfft2(self, image: Array) -> Array:
        return self.runtime.rfft2(image)

    def irfft2(self, spectra: Array, shape: tuple[int, int]) -> Array:
        return self.runtime.irfft2(spectra, shape)

    def crop_spectrum(
        self, spectrum: Array, source_shape: tuple[int, int], out: Array, shape: tuple[int, int],
        radial: np.ndarray, add: bool = False,
    ) -> None:  # fmt: skip
        self._launch(
            "images", "crop_spectrum", (_blocks(out.shape[1]), shape[0]), THREADS,
            spectrum, *source_shape, shape[1], self.upload(radial), len(radial), add, out,
        )  # fmt: skip

    def add_amplitudes(self, spectrum: Array, out: Array, scale: float) -> None:
        rows, half = out.shape
        self._launch(
            "images",
            "add_amplitudes",
            (_blocks(half), rows),
            THREADS,
            spectrum,
            *spectrum.shape,
            half,
            scale,
            out,
        )

    def centre_amplitudes(self, half: Array, width: int) -> Array:
        out = self.empty((len(half), width))
        self._launch("images", "centre_amplitudes", (_blocks(width), len(half)), THREADS, half, width, out)
        return out

    def warp(
        self, frames: Array, gain: Array, global_px: np.ndarray, field_px: np.ndarray,
        factors: np.ndarray, margin: tuple[int, int], out: Array, add: bool,
    ) -> None:  # fmt: skip
        images, rows, columns = out.shape
        grid = _blocks(columns, WARP_BLOCK[0]), _blocks(rows, WARP_BLOCK[1] * CELL_ROWS)
        self._launch(
            "warp", "warp", grid, WARP_BLOCK,
            frames, *frames.shape, gain, self.upload(global_px), self.upload(field_px), *field_px.shape[1:3],
            self._taps, self.upload(factors), *margin, rows, columns, add, out,
            defines=(*_DEFINES[frames.dtype], f"IMAGES={images}"),
        )  # fmt: skip

    def cut_image(
        self, image: Array, corner: tuple[int, int], shape: tuple[int, int], dtype: npt.DTypeLike
    ) -> tuple[Array, Array]:
        out = self.empty(shape, dtype), self.empty((shape[0], 4), float)
        as_half = np.dtype(dtype) == np.float16
        self._launch(
            "images", "cut_image", shape[0], THREADS, image, image.shape[1], *corner, shape[1], as_half, *out
        )
        return out

    def shrink(self, image: Array, corner: tuple[int, int], shape: tuple[int, int], factor: int) -> Array:
        out = self.empty(shape)
        self._launch(
            "images", "shrink", (_blocks(shape[1], 128), shape[0]), 128,
            image, image.shape[1], *corner, shape[1], factor, out,
        )  # fmt: skip
        return out
