"""Unaligned sums of movies, taken on the device. What stands still on the detector is sharp in them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from relion_mc.device.backend import Backend
from relion_mc.device.runtime import Array
from relion_mc.engine.task import MovieTask
from relion_mc.motion.frames import Frames, groups_in_chunks
from relion_mc.motion.memory import SPARE_BYTES
from relion_mc.motion.survey import survey_and_repair
from relion_mc.timing.interface import Timer

WINDOW_ROWS, WINDOW_COLUMNS = 8, 12
MIN_SIDE_PX = 64


def tile_side_px(shape: tuple[int, ...]) -> int:
    """The side of the tiles in which a pattern is measured and filtered."""
    return 128 if min(shape) >= 512 else MIN_SIDE_PX


def _window_starts(size_px: int, side_px: int, most: int) -> list[int]:
    """Windows that do not overlap, from one edge of the frame to the other."""
    return np.linspace(0, size_px - side_px, min(size_px // side_px, most)).astype(int).tolist()


def cut_windows(image: Any, download: Callable[[Array], np.ndarray] = np.asarray) -> np.ndarray:
    """(window, y, x) tiles that are spread over a (y, x) image. Only the rows that they need are fetched."""
    side = tile_side_px(image.shape)
    tops = _window_starts(image.shape[0], side, WINDOW_ROWS)
    lefts = _window_starts(image.shape[1], side, WINDOW_COLUMNS)
    bands = (download(image[top : top + side]) for top in tops)
    return np.stack([band[:, left : left + side] for band in bands for left in lefts])


@dataclass(frozen=True, eq=False)
class MovieSums:
    """Gain-corrected sums of a movie whose bad pixels are repaired, on the host.

    Attributes:
        early: (window, y, x) tiles, spread over the frame, of the sum of the first half of the frames.
        late: The same of the other frames.
        whole: (y, x) sum of all frames, if asked for.
    """

    early: np.ndarray
    late: np.ndarray
    whole: np.ndarray | None


@dataclass(frozen=True, eq=False, kw_only=True)
class SumTask(MovieTask):
    """Sums a movie of two frames or more as the alignment would see it, in place of correcting it."""

    wants_whole: bool

    def compute(
        self, backend: Backend, frames: Frames, defects: Array | None, flat_field: Array | None, timer: Timer
    ) -> MovieSums:
        count = frames.shape[0]
        frames, _ = survey_and_repair(backend, frames, defects, None, self.settings, timer, will_align=False)
        with timer.stage("sum for pattern"):
            halves = backend.empty((2, *frames.shape[1:]))
            for half, part, opens, closes in groups_in_chunks(frames, [0, count // 2, count]):
                backend.sum_frames(part, halves[half], add=not opens, gain=frames.gain if closes else None)
            early, late = (cut_windows(halves[half], backend.download) for half in range(2))
            if not self.wants_whole:
                return MovieSums(early, late, None)
            whole = backend.empty(frames.shape[1:])
            backend.sum_frames(halves, whole)
            return MovieSums(early, late, backend.download(whole))


@dataclass(frozen=True, eq=False)
class RawSumTask(MovieTask):
    """Sums a movie's counts as they are, with no gain and no repair, in place of correcting it."""

    def compute(
        self, backend: Backend, frames: Frames, defects: Array | None, flat_field: Array | None, timer: Timer
    ) -> np.ndarray:
        with timer.stage("sum for gain"):
            total = backend.empty(frames.shape[1:])
            for held, chunk in frames.chunks():
                backend.sum_frames(chunk, total, add=held.start > 0)
            return backend.download(total)

    def working_bytes(self, streamed: bool) -> int:
        return 4 * math.prod(self.movie.shape[1:]) + SPARE_BYTES
