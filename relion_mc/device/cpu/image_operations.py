"""`ImageOperations` on the CPU. The protocol documents the methods."""

import math
from collections.abc import Iterable

import numpy as np
import numpy.typing as npt

from relion_mc.device.cpu.base import BATCH_PIXELS
from relion_mc.device.cpu.kernels import fourier, images, resampling
from relion_mc.device.cpu.kernels.vectors import LANES
from relion_mc.device.cpu.pixel_operations import CpuPixelOperations
from relion_mc.device.resampling import CELL_ROWS, tap_table

FLOAT16_MAX = 65504


def _signed_rows(rows: int) -> np.ndarray:
    return np.fft.ifftshift(np.arange(rows) - rows // 2)


class CpuImageOperations(CpuPixelOperations):
    def _transform_columns(self, spectrum: np.ndarray, inverse: bool) -> None:
        strips, plan = math.ceil(spectrum.shape[1] / LANES), fourier.plan(len(spectrum))
        self._share(fourier.transform_columns, strips, spectrum, plan, inverse)

    def rfft2(self, image: np.ndarray) -> np.ndarray:
        return self._lowest_frequencies(image, image.shape[1] // 2 + 1)

    def _lowest_frequencies(self, image: np.ndarray, kept: int) -> np.ndarray:
        """The first `kept` columns of an image's transform."""
        rows, columns = image.shape
        out = self.empty((rows, kept), np.complex64)
        batches = math.ceil(rows / fourier.ROWS_AT_ONCE)
        self._share(fourier.forward_rows, batches, np.ascontiguousarray(image), fourier.plan(columns), out)
        self._transform_columns(out, False)
        return out

    def irfft2(self, spectra: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        out, spectra = self.empty((*spectra.shape[:-2], *shape)), np.ascontiguousarray(spectra)
        if spectra.ndim == 3:
            self._share(fourier.inverse_maps, len(out), spectra, *map(fourier.plan, shape), out)
            return out
        self._transform_columns(spectra, True)
        batches = math.ceil(shape[0] / fourier.ROWS_AT_ONCE)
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

    def summed_amplitudes(
        self, groups: Iterable[np.ndarray], gain: np.ndarray, shape: tuple[int, int]
    ) -> np.ndarray:
        total, half = self.empty(gain.shape), self.zeros((shape[0], shape[1] // 2 + 1))
        rows, scale = _signed_rows(shape[0]), np.float32(1 / gain.size)
        for group in groups:
            self.sum_frames(group, total, gain=gain)
            spectrum = self._lowest_frequencies(total, half.shape[1])
            self._share(images.add_amplitudes, shape[0], spectrum, rows, scale, half)
            del spectrum
        del total
        return self._centred(half, shape[1])

    def _centred(self, half: np.ndarray, width: int) -> np.ndarray:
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
        down = math.ceil(out.shape[1] / (resampling.BLOCK_CELLS * CELL_ROWS))
        blocks = down * math.ceil(out.shape[2] / resampling.BLOCK_COLUMNS)
        self._share(
            resampling.warp, blocks, frames, gain, self.upload(global_px), self.upload(field_px),
            tap_table(), self.upload(factors), margin, add, out,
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

        self._share(work, math.ceil(shape[0] / batch))
        return out, statistics

    def shrink(
        self, image: np.ndarray, corner: tuple[int, int], shape: tuple[int, int], factor: int
    ) -> np.ndarray:
        window = image[corner[0] :, corner[1] :][: shape[0] * factor, : shape[1] * factor]
        out = np.empty(shape, np.float32)

        def work(start: int, stop: int) -> None:
            rows = window[start * factor : stop * factor].reshape(stop - start, factor, -1).mean(axis=1)
            out[start:stop] = rows.reshape(-1, shape[1], factor).mean(axis=2)

        self._share(work, shape[0])
        return out
