"""One movie's work, as the pipeline takes it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from relion_mc.device.backend import Backend
from relion_mc.device.runtime import Array
from relion_mc.engine.guards import check_finite
from relion_mc.formats.movies.movie import Movie
from relion_mc.motion.correct import correct_frames
from relion_mc.motion.frames import Frames
from relion_mc.motion.memory import working_bytes
from relion_mc.motion.model import Motion
from relion_mc.motion.settings import Settings
from relion_mc.timing.interface import Timer


@dataclass(frozen=True, eq=False)
class MovieTask:
    """A movie, with all that is needed to correct it.

    Movies that share a gain, defect map or flat field share the array itself, so a device uploads it once.

    Attributes:
        movie: The opened movie.
        frames: The consecutive frames to use, counted from 0; at least one.
        settings: How to correct it.
        gain: (y, x) float32 multiplier of the frame's size, oriented; or None.
        defects: (y, x) bool map of the frame's size, true at known bad pixels; or None.
        flat_field: (y, x) float32 multiplier, on top of the gain, that takes out the detector's remaining
            pattern; or None. Only the alignment sees it: the sums keep the gain alone.
        motion: The motion of the used frames, to apply in place of estimating it; or None.
    """

    movie: Movie
    frames: range
    settings: Settings
    gain: np.ndarray | None = None
    defects: np.ndarray | None = None
    flat_field: np.ndarray | None = None
    motion: Motion | None = None

    def compute(
        self, backend: Backend, frames: Frames, defects: Array | None, flat_field: Array | None, timer: Timer
    ) -> Any:
        """What an engine does with the frames once they are on its device. Other kinds of work replace it."""
        correction = correct_frames(backend, frames, defects, self.settings, timer, flat_field, self.motion)
        check_finite(correction)
        return correction

    def working_bytes(self, streamed: bool) -> int:
        """The device memory that `compute` takes besides the frames and the detector's maps."""
        return working_bytes((len(self.frames), *self.movie.shape[1:]), self.settings, streamed)
