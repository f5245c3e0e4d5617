"""Two scores for any corrector: the signal that its micrograph keeps, and the error of its motion."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from relion_mc.errors import InputError
from relion_mc.simulate.ideal import ideal_sum
from relion_mc.simulate.movie import SimulatedMovie

# The coarsest and finest spacing of each band, by name.
Bands = Mapping[str, tuple[float, float]]

TILE_PX = 320
BANDS_ANGSTROM: Bands = {"10-6": (10.0, 6.0), "6-4": (6.0, 4.0), "4-3": (4.0, 3.0)}
SEARCH_STEPS_PX = (0.1, 0.01)
SEARCH_REACH_STEPS = 10


class HasShifts(Protocol):
    def shifts_px(self, points_px: np.ndarray) -> np.ndarray:
        """The shifts at (point, xy) positions: (frame, point, xy)."""


def scoring_points_px(frame_shape: tuple[int, int]) -> np.ndarray:
    """A 9 x 9 grid across the middle 80 % of the image: (point, xy)."""
    fractions = np.linspace(0.1, 0.9, 9)
    x, y = np.meshgrid(fractions * frame_shape[1], fractions * frame_shape[0])
    return np.stack([x.ravel(), y.ravel()], axis=1)


def rms_difference_px(shifts_px: np.ndarray, true_shifts_px: np.ndarray) -> float:
    """The RMS length of the difference of (frame, point, xy) shifts, less each point's mean over frames."""
    return float(np.sqrt((shifts_px - true_shifts_px).var(axis=0).sum(axis=1).mean()))


def motion_error_angstrom(movie: SimulatedMovie, motion: HasShifts) -> float:
    """The RMS error of an estimated motion, over all frames and the scoring points."""
    points = scoring_points_px(movie.workload.frame_shape)
    error_px = rms_difference_px(motion.shifts_px(points), movie.motion.shifts_px(points))
    return error_px * movie.workload.pixel_size_angstrom


class Scorer:
    """Judges unbinned micrographs of one movie by their likeness to the noise-free specimen.

    It keeps nothing of the movie's device: only making the ideal correction uses that.

    Attributes:
        ideal: The (y, x) ideal correction.
    """

    def __init__(self, movie: SimulatedMovie, threads: int = 1, bands: Bands = BANDS_ANGSTROM) -> None:
        self.ideal = ideal_sum(movie, threads)
        self._specimen, self._margin_px, self._threads = movie.specimen, movie.margin_px, threads
        self._side = side = min(TILE_PX, *movie.workload.frame_shape)
        starts = [np.arange(size // side) * side + size % side // 2 for size in self.ideal.shape]
        self._corners = np.stack(np.meshgrid(*starts, indexing="ij"), axis=-1).reshape(-1, 2)
        self._cycles = np.fft.fftfreq(side), np.fft.rfftfreq(side)
        pixel = movie.workload.pixel_size_angstrom
        frequency = np.hypot(self._cycles[0][:, None], self._cycles[1]) / pixel
        self._bands = {
            name: (frequency >= 1 / coarse) & (frequency < 1 / fine)
            for name, (coarse, fine) in bands.items()
            if fine >= 2 * pixel
        }
        self._ideal_signal_to_noise = self.signal_to_noise(self.ideal)

    def signal_kept(self, micrograph: np.ndarray) -> dict[str, float]:
        """Signal-to-noise over that of the ideal correction, in each band that the pixel size allows."""
        found = self.signal_to_noise(micrograph)
        return {band: found[band] / ideal for band, ideal in self._ideal_signal_to_noise.items()}

    def signal_to_noise(self, micrograph: np.ndarray) -> dict[str, float]:
        """c^2 / (1 - c^2) in each band, for the Fourier correlation c of all tiles with the specimen."""
        if micrograph.shape != self.ideal.shape:
            raise InputError(f"micrograph: expected the shape {self.ideal.shape}, found {micrograph.shape}")
        tiles = self._spectra(micrograph, self._corners)
        truth = self._matching_spectra(tiles)
        result = {}
        for name, band in self._bands.items():
            found, wanted = tiles[:, band].astype(complex), truth[:, band].astype(complex)
            power = np.vdot(found, found).real * np.vdot(wanted, wanted).real
            squared = max(np.vdot(found, wanted).real, 0) ** 2 / power if power else 0
            result[name] = float(squared / (1 - squared))
        return result

    def _spectra(self, image: np.ndarray, corners: np.ndarray) -> np.ndarray:
        from scipy import fft

        tiles = np.stack(
            [image[y : y + self._side, x : x + self._side] for y, x in corners], dtype=np.float32
        )
        tiles -= tiles.mean(axis=(1, 2), keepdims=True)
        return fft.rfft2(tiles, workers=self._threads)

    def _matching_spectra(self, tiles: np.ndarray) -> np.ndarray:
        """The specimen's tiles, each translated to its best match: cut anew at whole pixels, then shifted."""
        from scipy import fft

        side, corners = self._side, self._corners + self._margin_px
        product = self._spectra(self._specimen, corners) * tiles.conj()
        correlation = fft.irfft2(product, (side, side), workers=self._threads)
        offsets = (_peaks(correlation) + side // 2) % side - side // 2
        corners = np.clip(corners + offsets, 0, np.array(self._specimen.shape) - side)
        truth = self._spectra(self._specimen, corners)
        for step_px in SEARCH_STEPS_PX:
            trials_px = np.arange(-SEARCH_REACH_STEPS, SEARCH_REACH_STEPS + 1)[:, None] * step_px
            along_y, along_x = (np.exp(2j * np.pi * trials_px * c).astype(np.complex64) for c in self._cycles)
            # Every column of a half spectrum but the first stands for two.
            halved = along_x * np.where(self._cycles[1] == 0, np.float32(0.5), np.float32(1))
            best = _peaks((along_y @ (truth * tiles.conj()) @ halved.T).real)
            truth *= along_y[best[:, 0], :, None] * along_x[best[:, 1], None, :]
        return truth


def _peaks(maps: np.ndarray) -> np.ndarray:
    """The position of the largest value in each of (map, y, x): (map, yx)."""
    return np.stack(np.unravel_index(maps.reshape(len(maps), -1).argmax(axis=1), maps.shape[1:]), axis=1)
