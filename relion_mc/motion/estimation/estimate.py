"""From frames to motion: search, refine, and look again where a pattern may hide the specimen."""

from dataclasses import dataclass, field

import numpy as np

from relion_mc.device.backend import Backend
from relion_mc.motion.estimation import verdict
from relion_mc.motion.estimation.likelihood import Assumptions
from relion_mc.motion.estimation.refinement import Refiner
from relion_mc.motion.estimation.search import search_whole_frames
from relion_mc.motion.estimation.solution import Solution, solve, with_features
from relion_mc.motion.estimation.tiles import Times
from relion_mc.motion.faulty_frames import FaultyFrames
from relion_mc.motion.frames import Frames, selected
from relion_mc.motion.geometry import MIN_ALIGNED_SIDE_PX, Shape
from relion_mc.motion.model import Motion
from relion_mc.motion.polynomial import closest_polynomial
from relion_mc.motion.result import Quality
from relion_mc.motion.settings import Settings
from relion_mc.motion.survey import Survey
from relion_mc.timing.interface import Timer

# A suspect movie is fitted again. The second fit holds if its track is this many times as long (carbon,
# which does not fade, gives less),
HIDDEN_MOTION_RATIO = 2.0
# or its signal this many times as clear.
HIDDEN_SIGNAL_RATIO = 1.1
# It must also find the pattern that hid the motion, of this share of the specimen's power. Otherwise it has
# followed fringes to where they resemble themselves.
HIDING_PATTERN_RATIO = 0.1
# On a longer track the windows leave their pixels, and the pattern can no longer be measured.
LONGEST_HIDDEN_ANGSTROM = 50.0


@dataclass(frozen=True, eq=False)
class MotionEstimate:
    """The motion of a movie, with the verdict on it and the rows of `Correction.patch_shifts`."""

    motion: Motion
    quality: Quality
    patch_shifts: np.ndarray = field(default_factory=lambda: np.empty((0, 5)))


def _attempt(
    backend: Backend, frames: Frames, survey: Survey, must_fade: bool, settings: Settings, timer: Timer
) -> tuple[Solution, verdict.Evidence]:
    faulty, shape, white = survey.faulty_frames, frames.shape[1:], survey.half_sums.white_pattern
    noise_variance = survey.sums.noise_variance / frames.shape[0]
    has_edge = survey.half_sums.has_edge
    start_px = search_whole_frames(
        backend, frames, noise_variance, None if must_fade else white, has_edge, settings, timer
    )
    times = Times(tuple(faulty.sound.tolist()), faulty.count)
    refiner = Refiner(backend, frames, times, start_px, Assumptions(white, must_fade), settings, timer)
    first = refiner.fit(refiner.tiles.followed_px, local=False, steps=1)
    solution = solve(backend, refiner, first, shape, settings, timer)
    solution = with_features(backend, refiner, solution, shape, settings, timer)
    return solution, verdict.weigh_evidence(
        refiner.likelihood, solution.specimen_fit, refiner.tiles.tiling, settings
    )


def _reveals_motion(second: Solution, first: Solution, settings: Settings) -> bool:
    if not second.moves or second.is_weak:
        return False
    if second.length_px * settings.pixel_size_angstrom > LONGEST_HIDDEN_ANGSTROM:
        return False
    is_longer = second.length_px > HIDDEN_MOTION_RATIO * first.length_px
    return is_longer or second.fit.deviations > HIDDEN_SIGNAL_RATIO * first.fit.deviations


def _motion(solution: Solution, faulty: FaultyFrames, shape: Shape, settings: Settings) -> Motion:
    if not solution.moves:
        return Motion(shape, np.zeros((faulty.count, 2)))
    global_px = faulty.fill_in(solution.fit.global_px)
    if solution.fit.field_px is None:
        return Motion(shape, global_px)
    field_px = faulty.fill_in(solution.fit.field_px)
    if settings.local_model == "polynomial":
        return Motion(shape, global_px, polynomial=closest_polynomial(field_px, shape, free_origin=True))
    return Motion(shape, global_px, field_px, closest_polynomial(field_px, shape))


def estimate_motion(
    backend: Backend, frames: Frames, survey: Survey, settings: Settings, timer: Timer
) -> MotionEstimate:
    """The motion of all frames, from those that are neither blank nor copies."""
    faulty, shape = survey.faulty_frames, frames.shape[1:]
    still = Motion(shape, np.zeros((faulty.count, 2)))
    if settings.max_iterations == 0:
        return MotionEstimate(still, Quality("none", 0.0))
    if survey.sums.standard_deviation == 0:
        return MotionEstimate(still, Quality("none", 0.0, True, "the frames are blank"))
    if len(faulty.sound) == 1:
        return MotionEstimate(
            still, Quality("none", 0.0, True, "a single image, perhaps a sum: its motion is unknown")
        )
    if min(shape) < MIN_ALIGNED_SIDE_PX:
        return MotionEstimate(still, Quality("none", 0.0, reason="too few pixels to align"))

    frames = selected(frames, faulty.sound)
    solution, evidence = _attempt(backend, frames, survey, False, settings, timer)
    if evidence.is_suspect or solution.outcome == "still":
        second, second_evidence = _attempt(backend, frames, survey, True, settings, timer)
        finds_pattern = second_evidence.pattern_ratio > HIDING_PATTERN_RATIO
        if finds_pattern and _reveals_motion(second, solution, settings):
            solution, evidence = second, second_evidence

    motion, quality = (
        _motion(solution, faulty, shape, settings),
        verdict.judge_alignment(solution, evidence, survey, settings),
    )
    if solution.patches is None:
        return MotionEstimate(motion, quality)
    table = solution.patches.table(solution.fit.global_px, settings.interpolate_shifts)
    table[:, 0] = np.interp(table[:, 0], np.arange(len(faulty.sound)), faulty.sound)
    return MotionEstimate(motion, quality, table)
