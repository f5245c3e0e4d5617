"""One simulated movie, in memory, with the truth about it."""

import math
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from relion_mc.device.runtime import Array
from relion_mc.simulate.arrays import Warp, map_frames, node_points_px, to_host
from relion_mc.simulate.detector import Detector, build_detector
from relion_mc.simulate.specimen import Specimen
from relion_mc.simulate.truth import TrueMotion, draw_motion
from relion_mc.simulate.workloads import Workload

SPLINE_ORDER = 3
SPARE_MARGIN_PX = 16
SPECIMEN_STREAM, COUNTING_STREAM = 1, 2


@dataclass(frozen=True, eq=False)
class SimulatedMovie:
    """Frames, in MRC row order, and what they were made from.

    Attributes:
        workload: What was simulated.
        seed: The seed that gives this movie.
        xp: The array module that holds the frames and the detector.
        frames: (frame, y, x) counts; uint16 for the encoding "deflate16", else uint8.
        detector: The camera.
        motion: The true motion.
        specimen: (y, x) noise-free, dose-weighted image on the host, larger than a frame.
        margin_px: The first frame's first pixel shows `specimen[margin_px, margin_px]`.
    """

    workload: Workload
    seed: int
    xp: ModuleType
    frames: Array
    detector: Detector
    motion: TrueMotion
    specimen: np.ndarray
    margin_px: int

    @property
    def gain(self) -> Array | None:
        """The (y, x) multiplier that a user would have, if any."""
        return self.detector.gain if self.workload.has_gain else None


def simulate_movie(workload: Workload, seed: int, xp: ModuleType = np, threads: int = 1) -> SimulatedMovie:
    """Simulate a movie with NumPy or CuPy. But for rounding, both give the same one."""
    shape = workload.frame_shape
    motion = draw_motion(workload, np.random.default_rng(seed))
    margin_px = math.ceil(np.abs(motion.shifts_px(node_points_px(shape, 9))).max()) + SPARE_MARGIN_PX
    specimen = Specimen(workload, margin_px, SPLINE_ORDER, (seed, SPECIMEN_STREAM), xp)
    detector = build_detector(workload, xp)
    warp = Warp(shape, SPLINE_ORDER, xp)
    dtype = np.uint16 if workload.encoding == "deflate16" else np.uint8

    def expose(frame: int) -> Array:
        displacement_px = motion.inverse_shifts_px(frame, warp.points_px) + margin_px
        electrons = warp.sample(specimen.spline_at(frame), displacement_px)
        electrons *= np.float32(workload.counts_per_pixel)
        counts = detector.expose(electrons, (seed, COUNTING_STREAM, frame), xp)
        return xp.minimum(counts, np.uint16(np.iinfo(dtype).max))

    frames = xp.empty((workload.frames, *shape), dtype)
    for frame, counts in enumerate(map_frames(expose, workload.frames, xp, threads)):
        frames[frame] = counts
    truth = to_host(specimen.dose_weighted())
    return SimulatedMovie(workload, seed, xp, frames, detector, motion, truth, margin_px)
