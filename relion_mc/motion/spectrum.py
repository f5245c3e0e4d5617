"""The amplitude spectrum for CTFFIND, as RELION defines it: from unaligned groups of frames."""

from collections.abc import Iterator

import numpy as np

from relion_mc.device.backend import Backend
from relion_mc.device.runtime import Array
from relion_mc.motion.frames import Frames, groups_in_chunks
from relion_mc.motion.geometry import spectrum_grid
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


def amplitude_spectrum(backend: Backend, frames: Frames, settings: Settings, timer: Timer) -> Image:
    grid = spectrum_grid(frames.shape[1:], settings)
    side, size = min(grid.shape), (settings.spectrum_size, settings.spectrum_size)
    with timer.stage("power spectrum"):
        with timer.stage("power - sum"):
            groups = _groups(backend, frames, settings.spectrum_group_frames)
            image = backend.summed_amplitudes(groups, frames.gain, grid.shape)
        with timer.stage("power - square"):
            image = fourier_crop(backend, image, (side, side))
        with timer.stage("power - crop"):
            corner = side // 2 - grid.kept // 2
            image, _ = backend.cut_image(image, (corner, corner), (grid.kept, grid.kept), np.float32)
        with timer.stage("power - resize"):
            image = fourier_crop(backend, image, size)
            return fetch_image(backend, image, (0, 0), size, np.float32, grid.pixel_size_angstrom)
