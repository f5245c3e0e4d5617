"""The sums: each frame is resampled once, for whole-frame and local motion together."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from relion_mc.device.backend import Backend
from relion_mc.device.resampling import MAX_IMAGES
from relion_mc.device.runtime import Array
from relion_mc.motion.dose import separated_weights
from relion_mc.motion.frames import Frames
from relion_mc.motion.geometry import Shape, binned_shape, fast_size
from relion_mc.motion.images import empty_spectrum, fetch_image, fourier_crop
from relion_mc.motion.model import Motion
from relion_mc.motion.polynomial import as_field
from relion_mc.motion.result import Image
from relion_mc.motion.settings import Settings
from relion_mc.timing.interface import Timer

MARGIN_PX = 24
THUMBNAIL_PX = 400
STREAMED_IMAGES = 2


@dataclass(frozen=True)
class Canvas:
    """The grid that frames are summed on, before and after binning.

    Its mirrored margin keeps Fourier filters from carrying one edge over to the other, and brings it to
    a size that transforms fast.
    """

    shape: Shape
    margin: Shape
    binned: Shape
    binned_margin: Shape
    result: Shape


@lru_cache(maxsize=16)
def canvas_for(shape: Shape, settings: Settings) -> Canvas:
    result, factor = binned_shape(shape, settings.bin_factor), round(settings.bin_factor)
    whole_ratio = (result[0] * factor, result[1] * factor) == shape
    if not whole_ratio or (factor == 1 and not settings.dose_weighting):
        # With a margin, only a whole ratio would give the pixel size that cropping the frame gives.
        return Canvas(shape, (0, 0), result, (0, 0), result)
    rows, columns = (fast_size(side + 2 * MARGIN_PX) for side in result)
    top, left = (rows - result[0]) // 2, (columns - result[1]) // 2
    return Canvas(
        (rows * factor, columns * factor), (top * factor, left * factor), (rows, columns), (top, left), result
    )


def frame_factors(frames: int, settings: Settings) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """(frame, image) factors of the images to sum, the filters of the leading ones, and the others' names."""
    odd = np.arange(frames) % 2
    plain: dict[str, np.ndarray] = {}
    if settings.keep_unweighted or not settings.dose_weighting:
        plain["unweighted" if settings.dose_weighting else "micrograph"] = np.ones(frames)
    if settings.even_odd:
        plain |= {"even": 1 - odd, "odd": odd}
    weighted, filters = np.empty((frames, 0)), np.empty((0, 0))
    if settings.dose_weighting:
        weighted, filters = separated_weights(frames, settings)
    return np.column_stack([weighted, *plain.values()]), filters, list(plain)


def _warped_sums(
    backend: Backend, frames: Frames, motion: Motion, factors: np.ndarray, canvas: Canvas, timer: Timer
) -> Iterator[Array]:
    """One image for each column of factors, made a few at a time. Each is valid until the next."""
    field = as_field(motion)
    at_once = min(STREAMED_IMAGES if frames.streamed else MAX_IMAGES, factors.shape[1])
    room = backend.empty((at_once, *canvas.shape))
    for first in range(0, factors.shape[1], at_once):
        columns = factors[:, first : first + at_once]
        sums = room[: columns.shape[1]]
        with timer.stage("real space interpolation"):
            for held, chunk in frames.chunks():
                shifts = motion.global_px[held], field[held]
                backend.warp(chunk, frames.gain, *shifts, columns[held], canvas.margin, sums, held.start > 0)
        yield from (sums[index] for index in range(len(sums)))


def _dose_weighted(
    backend: Backend, sums: Iterator[Array], filters: np.ndarray, canvas: Canvas, timer: Timer
) -> Array:
    total = empty_spectrum(backend, canvas.binned)
    for index, radial in enumerate(filters / math.prod(canvas.shape)):
        image = next(sums)
        with timer.stage("dose weighting"), timer.stage("dw - calc weight"):
            backend.crop_spectrum(
                backend.rfft2(image), canvas.shape, total, canvas.binned, radial, add=index > 0
            )
    with timer.stage("dose weighting"), timer.stage("dw - iFFT"):
        return backend.irfft2(total, canvas.binned)


def render(
    backend: Backend, frames: Frames, motion: Motion, settings: Settings, timer: Timer
) -> tuple[dict[str, Image], np.ndarray]:
    """The sums that the settings ask for, by their names in `Correction`, and the thumbnail."""
    canvas = canvas_for(frames.shape[1:], settings)
    factors, filters, plain_names = frame_factors(frames.shape[0], settings)
    sums = _warped_sums(backend, frames, motion, factors, canvas, timer)
    dtype = np.float16 if settings.float16 else np.float32
    pixel_size = settings.pixel_size_angstrom * settings.bin_factor
    images = {}
    for name in ["micrograph"] * settings.dose_weighting + plain_names:
        if name not in plain_names:
            image = _dose_weighted(backend, sums, filters, canvas, timer)
        elif (image := next(sums)).shape != canvas.binned:
            with timer.stage("binning"):
                image = fourier_crop(backend, image, canvas.binned)
        with timer.stage("download", math.prod(canvas.result) * np.dtype(dtype).itemsize):
            images[name] = fetch_image(backend, image, canvas.binned_margin, canvas.result, dtype, pixel_size)
            if name == "micrograph":
                factor = min(-(-max(canvas.result) // THUMBNAIL_PX), *canvas.result)
                shape = binned_shape(canvas.result, factor)
                thumbnail = backend.download(backend.shrink(image, canvas.binned_margin, shape, factor))
    return images, thumbnail
