"""The amplitude spectrum for CTFFIND, as RELION defines it: from unaligned groups of frames."""

from collections.abc import Iterator

import numpy as np

from relion_mc.device.backend import Backend
from relion_mc.device.runtime import Array
from relion_mc.motion.frames import Frames, groups_in_chunks
from relion_mc.motion.geometry import Shape, spectrum_grid
from relion_mc.motion.images import fetch_image, fourier_crop
from relion_mc.motion.result import Image
from relion_mc.motion.settings import Settings
from relion_mc.timing.interface import Timer


def _groups(backend: Backend, frames: Frames, group_frames: int) -> Iterator[Array]:
    """Each group's (frame, y, x) frames. A group that spans several chunks comes as one frame, their sum."""
    count = frames.shape[0]
    for _, part, opens, closes in groups_in_chunks(frames, [*range(0, count, group_frames), count]):
        if opens and closes:
            yield part
            continue
        if opens:
            total = backend.empty((1, *frames.shape[1:]))
        backend.sum_frames(part, total[0], add=not opens)
        if closes:
            yield total


def _cut_middle(backend: Backend, image: Array, shape: Shape) -> Array:
    top, left = (side // 2 - kept // 2 for side, kept in zip(image.shape, shape, strict=True))
    return backend.cut_image(image, (top, left), shape, np.float32)[0]


def amplitude_spectrum(backend: Backend, frames: Frames, settings: Settings, timer: Timer) -> Image:
    """RELION resamples the amplitudes to a square, cuts out its middle and resamples that to the final size.

    The two axes are independent. The shorter one is square already, so it is cut and shrunk in the first
    step, which spares most of the transforms' pixels.
    """
    grid = spectrum_grid(frames.shape[1:], settings)
    side, size = min(grid.shape), (settings.spectrum_size, settings.spectrum_size)

    def lengths(shorter: int, longer: int) -> Shape:
        return (shorter, longer) if grid.shape[0] == side else (longer, shorter)

    with_mirrors = min(side, grid.kept + 2)  # The cut's lowest frequency needs its mirror image.
    needed = lengths(with_mirrors, with_mirrors if max(grid.shape) == side else max(grid.shape))
    shrunk = min(grid.kept, 2 * settings.spectrum_size)
    with timer.stage("power spectrum"):
        with timer.stage("power - sum"):
            groups = _groups(backend, frames, settings.spectrum_group_frames)
            image = backend.summed_amplitudes(groups, frames.gain, needed)
        with timer.stage("power - square"):
            if max(grid.shape) > side:
                image = _cut_middle(backend, image, lengths(grid.kept, max(grid.shape)))
                image = fourier_crop(backend, image, lengths(shrunk, side))
        with timer.stage("power - crop"):
            image = _cut_middle(
                backend, image, (min(image.shape[0], grid.kept), min(image.shape[1], grid.kept))
            )
        with timer.stage("power - resize"):
            image = fourier_crop(backend, image, size)
            return fetch_image(backend, image, (0, 0), size, np.float32, grid.pixel_size_angstrom)
