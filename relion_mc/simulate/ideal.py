"""The best and the least that a corrector can do. Neither uses the code that is being judged."""

import numpy as np

from relion_mc.simulate.arrays import Array, FourierGrid, Warp, map_frames, to_host
from relion_mc.simulate.movie import SimulatedMovie
from relion_mc.simulate.parts.beam import frame_intensities
from relion_mc.simulate.parts.specimen import fading

# At 0.8 of the Nyquist frequency, a quintic spline misplaces under 1 % of the power.
SPLINE_ORDER = 5


class _WeightedFrames:
    """The spectra of a movie's frames: gain-corrected, without bad pixels or mean, and dose-weighted."""

    def __init__(self, movie: SimulatedMovie, gain: Array | None) -> None:
        workload = movie.workload
        self._movie, self._gain = movie, gain
        self._bad_pixels = movie.xp.asarray(movie.detector.bad_pixels)
        self.grid = FourierGrid(workload.frame_shape, workload.pixel_size_angstrom, movie.xp)
        survival = fading(workload, self.grid.frequency_per_angstrom)
        intensities = frame_intensities(workload)
        self._weights = survival / np.linalg.norm(survival, axis=0)
        self._electrons = workload.counts_per_pixel * intensities * (1 - workload.effects.coincidence_loss)

    def spectrum(self, frame: int) -> Array:
        image = self._movie.detector.electrons(self._movie.frames[frame], self._gain)
        image -= self._movie.illumination * np.float32(self._electrons[frame])
        if self._bad_pixels.size:
            image.reshape(-1)[self._bad_pixels] = np.float32(0)
        return self.grid.forward(image) * self.grid.radial(self._weights[frame])


def ideal_sum(movie: SimulatedMovie, threads: int = 1) -> np.ndarray:
    """The (y, x) dose-weighted sum, of mean 0, from a corrector that knows the true motion and gain."""
    frames = _WeightedFrames(movie, movie.detector.true_gain)
    prefilter = frames.grid.spline_prefilter(SPLINE_ORDER)
    warp = Warp(movie.workload.frame_shape, SPLINE_ORDER, movie.xp)

    def align(frame: int) -> Array:
        coefficients = frames.grid.inverse(frames.spectrum(frame) * prefilter)
        return warp.sample(coefficients, -movie.motion.frame_shifts_px(frame, warp.points_px))

    aligned = map_frames(align, movie.workload.frames, movie.xp, threads)
    return to_host(sum(aligned, next(aligned)))


def plain_sum(movie: SimulatedMovie, threads: int = 1) -> np.ndarray:
    """The (y, x) dose-weighted sum, of mean 0, of the unaligned frames under the user's gain."""
    frames = _WeightedFrames(movie, movie.gain)
    spectra = map_frames(frames.spectrum, movie.workload.frames, movie.xp, threads)
    image = to_host(frames.grid.inverse(sum(spectra, next(spectra))))
    return image[: movie.workload.height, : movie.workload.width]
