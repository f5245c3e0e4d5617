"""The amplitude spectrum for CTFFIND, as RELION defines it: from unaligned groups of frames."""

import numpy as np

from relion_mc.device.backend import Backend
from relion_mc.device.runtime import Array
from relion_mc.motion.frames import Frames, groups_in_chunks
from relion_mc.motion.geometry import Shape, spectrum_grid
from relion_mc.motion.images import fetch_image, fourier_crop
from relion_mc.motion.result import Image
from relion_mc.motion.settings import Settings
from relion_mc.timing.interface import Timer


def _summed_amplitudes(backend: Backend, frames: Frames, group_frames: int, shape: Shape) -> Array:
    count = frames.shape[0]
    total, amplitudes = backend.empty(frames.shape[1:]), backend.zeros((shape[0], shape[1] // 2 + 1))
    for _, part, opens, closes in groups_in_chunks(frames, [*range(0, count, group_frames), count]):
        backend.sum_frames(part, total, add=not opens, gain=frames.gain if closes else None)
        if closes:
            backend.add_amplitudes(backend.rfft2(total), amplitudes, 1 / total.size)
    return amplitudes


def amplitude_spectrum(backend: Backend, frames: Frames, settings: Settings, timer: Timer) -> Image:
    grid = spectrum_grid(frames.shape[1:], settings)
    side, size = min(grid.shape), (settings.spectrum_size, settings.spectrum_size)
    with timer.stage("power spectrum"):
        with timer.stage("power - sum"):
            image = _summed_amplitudes(backend, frames, settings.spectrum_group_frames, grid.shape)
        with timer.stage("power - square"):
            image = backend.centre_amplitudes(image, grid.shape[1])
            image = fourier_crop(backend, image, (side, side))
        with timer.stage("power - crop"):
            corner = side // 2 - grid.kept // 2
            image, _ = backend.cut_image(image, (corner, corner), (grid.kept, grid.kept), np.float32)
        with timer.stage("power - resize"):
            image = fourier_crop(backend, image, size)
            return fetch_image(backend, image, (0, 0), size, np.float32, grid.pixel_size_angstrom)
