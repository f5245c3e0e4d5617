"""Fourier cropping, and bringing a finished image to the host."""

import math

import numpy as np
import numpy.typing as npt

from relion_mc.device.backend import Backend
from relion_mc.device.runtime import Array
from relion_mc.motion.geometry import Shape
from relion_mc.motion.result import Correction, Image
from relion_mc.motion.settings import Settings


def empty_spectrum(backend: Backend, shape: Shape) -> Array:
    return backend.empty((shape[0], shape[1] // 2 + 1), np.complex64)


def fourier_crop(backend: Backend, image: Array, shape: Shape) -> Array:
    """Resample an image to a smaller shape, keeping its mean."""
    if image.shape == shape:
        return image
    cropped = empty_spectrum(backend, shape)
    backend.crop_spectrum(backend.rfft2(image), image.shape, cropped, shape, np.full(2, 1 / image.size))
    return backend.irfft2(cropped, shape)


def fetch_image(
    backend: Backend,
    image: Array,
    corner: Shape,
    shape: Shape,
    dtype: npt.DTypeLike,
    pixel_size_angstrom: float,
) -> Image:
    """A window of a device image, with its statistics. It stays float32 if float16 would clip it."""
    window, by_row = backend.cut_image(image, corner, shape, dtype)
    data, rows = backend.download(window), backend.download(by_row)
    if data.dtype == np.float16 and np.abs(rows[:, :2]).max() >= np.finfo(np.float16).max:
        return fetch_image(backend, image, corner, shape, np.float32, pixel_size_angstrom)
    mean, squares = rows[:, 2:].sum(axis=0) / data.size
    deviation = math.sqrt(max(squares - mean**2, 0.0))
    return Image(
        data, pixel_size_angstrom, float(rows[:, 0].min()), float(rows[:, 1].max()), float(mean), deviation
    )


def exceeds_float16(settings: Settings, correction: Correction) -> bool:
    """Whether a sum that was asked for as float16 had to stay float32."""
    sums = [
        correction.micrograph,
        correction.unweighted,
        correction.even,
        correction.odd,
        correction.stack,
        *correction.partial_sums,
    ]
    return settings.float16 and any(image.data.dtype != np.float16 for image in sums if image is not None)
