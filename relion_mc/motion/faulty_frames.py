"""Frames that are blank or copies of another, found from a sample of their pixels."""

from dataclasses import dataclass

import numpy as np

from relion_mc.motion.geometry import Shape

WINDOWS_ACROSS = 4
WINDOW_PX = 128
# Stuck pixels and lines vary as much without a beam as with it, so only the quietest windows are judged.
QUIET_WINDOWS = 10
# A frame is blank below this share of the noise variance that the bright frames have.
BLANK_SHARE = 0.1
BRIGHT_QUANTILE = 0.9
EQUAL_INTENSITY = 0.15


@dataclass(frozen=True, eq=False)
class FaultyFrames:
    """The frames of a movie that say nothing new of its motion. Frames count from 0.

    Attributes:
        count: All frames of the movie.
        blank: Those without a beam.
        originals: For each frame that is a copy, the first frame with the same pixels.
        intensities: (frame,) electrons over a typical frame's; exactly 1 where they differ little.
    """

    count: int
    blank: tuple[int, ...]
    originals: dict[int, int]
    intensities: np.ndarray

    @property
    def sound(self) -> np.ndarray:
        """The other frames, in order."""
        is_sound = np.ones(self.count, bool)
        is_sound[[*self.blank, *self.originals]] = False
        return np.flatnonzero(is_sound)

    def fill_in(self, values: np.ndarray) -> np.ndarray:
        """(frame, ...) values from those of the sound frames.

        A copy gets its original's. A blank frame is interpolated, or at the ends gets the nearest value.
        """
        if len(values) == self.count:
            return values
        place = np.interp(np.arange(self.count), self.sound, np.arange(len(values)))
        place[list(self.originals)] = place[list(self.originals.values())]
        before, fraction = place.astype(int), (place % 1).reshape(-1, *[1] * (values.ndim - 1))
        return (1 - fraction) * values[before] + fraction * values[np.ceil(place).astype(int)]


def sampled_windows(shape: Shape) -> tuple[np.ndarray, Shape]:
    """The (window, xy) corners and the (y, x) size of windows spread evenly over a frame."""
    rows, columns = (min(side // WINDOWS_ACROSS, WINDOW_PX) for side in shape)
    middles = (np.arange(WINDOWS_ACROSS) + 0.5) / WINDOWS_ACROSS
    lefts, tops = middles * shape[1] - columns / 2, middles * shape[0] - rows / 2
    return np.stack(np.meshgrid(lefts, tops), axis=-1).reshape(-1, 2).astype(np.int32), (rows, columns)


def find_faulty_frames(samples: np.ndarray, doses: np.ndarray) -> FaultyFrames:
    """Judge the (frame, window, 2) totals of `Backend.sample_windows`, given each frame's nominal dose."""
    count, squares = len(samples), samples[..., 0]
    measured = squares[:, np.argsort(squares.sum(axis=0))[:QUIET_WINDOWS]].sum(axis=1)
    variance = measured / doses if doses.all() else measured
    bright = np.sort(variance)[int(BRIGHT_QUANTILE * (count - 1))]
    blank = np.flatnonzero(variance < BLANK_SHARE * bright).tolist()

    first_with_sample: dict[bytes, int] = {}
    originals = {}
    for frame in np.flatnonzero((variance > 0) & (variance >= BLANK_SHARE * bright)).tolist():
        first = first_with_sample.setdefault(samples[frame].tobytes(), frame)
        if first != frame:
            originals[frame] = first
    intensities = measured / np.median(np.delete(measured, blank)) if bright > 0 else np.ones(count)
    intensities = np.where(np.abs(intensities - 1) < EQUAL_INTENSITY, 1, intensities.round(2))
    return FaultyFrames(count, tuple(blank), originals, intensities)
