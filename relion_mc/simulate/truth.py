"""The true motion of a simulated movie, in the conventions of `relion_mc.motion.model`.

The local motion is a sum of random fields. Each is made of plane waves with a long-tailed spread of
wavelengths, and has its own time course, so that no corrector's model holds it exactly.
"""

from dataclasses import dataclass

import numpy as np

from relion_mc.simulate.arrays import node_points_px
from relion_mc.simulate.workloads import Workload

BURST_ANGSTROM = 3.5
BURST_DOSE_E_PER_A2 = 4.0
DRIFT_ANGSTROM_PER_DOSE = 0.33
JITTER_ANGSTROM = 0.1

# Length scale (A), RMS size (A) and time course, as a function of dose (e/A2), of each field.
FIELDS = (
    (2200.0, 0.95, lambda dose: 1 - np.exp(-dose / 3)),
    (1600.0, 1.3, lambda dose: 1 - np.exp(-dose / 12)),
    (2800.0, 1.6, lambda dose: dose / 30),
    (700.0, 0.25, lambda dose: np.log1p(dose / 2) / np.log(16)),
    (1100.0, 0.1, lambda dose: np.sin(dose / 4)),
)
WAVES_PER_FIELD = 16
WAVE_DEGREES_OF_FREEDOM = 7
# A field has its RMS size over a square of this side, whatever the size of the frame.
REFERENCE_SIDE_ANGSTROM = 3300.0
# The time course of doming and of a crack levels off over this dose.
BENDING_DOSE_E_PER_A2 = 6.0
CRACK_HARMONICS = 6

# Wave vectors (wave, xy) in radians per A, phases at the centre, and amplitudes (frame, wave, xy) in A.
Field = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class TrueMotion:
    """The shifts that align a simulated movie exactly.

    Attributes:
        frame_shape: (height, width) of the movie.
        global_px: (frame, xy) shifts, averaged over the image.
        waves_per_px: (wave, xy) wave vectors, in radians.
        phases: (wave,) phases at the first pixel.
        amplitudes_px: (frame, wave, xy) shift that each wave carries.
        offsets_px: (frame, xy) mean of the waves over the image.
    """

    frame_shape: tuple[int, int]
    global_px: np.ndarray
    waves_per_px: np.ndarray
    phases: np.ndarray
    amplitudes_px: np.ndarray
    offsets_px: np.ndarray

    def shifts_px(self, points_px: np.ndarray) -> np.ndarray:
        """The whole shifts at (point, xy) positions: (frame, point, xy)."""
        points = np.asarray(points_px, float).reshape(-1, 2)
        return np.stack([self.frame_shifts_px(frame, points) for frame in range(len(self.global_px))])

    def frame_shifts_px(self, frame: int, points_px: np.ndarray) -> np.ndarray:
        """One frame's shifts at (point, xy) positions in the aligned image: (point, xy)."""
        local = _waves(points_px, self.waves_per_px, self.phases) @ self.amplitudes_px[frame]
        return self.global_px[frame] + local - self.offsets_px[frame]

    def inverse_shifts_px(self, frame: int, points_px: np.ndarray) -> np.ndarray:
        """The shifts of what lies at (point, xy) positions in the unaligned frame: (point, xy)."""
        shifts = self.global_px[frame]
        for _ in range(3):
            shifts = self.frame_shifts_px(frame, points_px + shifts)
        return shifts

    def hold_still(self, frames: slice) -> None:
        """Give these frames the shifts of the frame before them."""
        for values in (self.global_px, self.amplitudes_px, self.offsets_px):
            values[frames] = values[frames.start - 1]


def draw_motion(workload: Workload, rng: np.random.Generator) -> TrueMotion:
    pixel = workload.pixel_size_angstrom
    dose = (np.arange(workload.frames) + 0.5) * workload.dose_per_frame_e_per_a2
    steady_px = np.outer(np.arange(workload.frames), workload.steady_drift_px)
    global_px = _draw_track_angstrom(dose, rng) * (workload.drift / pixel) - steady_px

    fields = [_draw_field(length, size, course(dose), rng) for length, size, course in FIELDS]
    global_px += _disturbances_angstrom(workload, rng) / pixel
    bending = workload.effects.bending or 1.0
    fields = [(waves * bending, phases, sizes * workload.local_motion) for waves, phases, sizes in fields]
    if workload.effects.doming:
        fields.append(_doming(workload, dose))
    if workload.effects.crack:
        fields.append(_crack(workload, dose, rng))
    waves_per_angstrom, phases, amplitudes_angstrom = zip(*fields, strict=True)
    waves_per_px = np.concatenate(waves_per_angstrom) * pixel
    corner_phases = np.concatenate(phases) - waves_per_px @ (np.array(workload.frame_shape[::-1]) / 2)
    amplitudes_px = np.concatenate(amplitudes_angstrom, axis=1) * (1 / pixel)
    mean_waves = _waves(node_points_px(workload.frame_shape, 17), waves_per_px, corner_phases).mean(axis=0)
    return TrueMotion(
        workload.frame_shape,
        global_px,
        waves_per_px,
        corner_phases,
        amplitudes_px,
        mean_waves @ amplitudes_px,
    )


def _waves(points: np.ndarray, waves: np.ndarray, phases: np.ndarray) -> np.ndarray:
    return np.cos((points[:, :1] * waves[:, 0] + points[:, 1:] * waves[:, 1] + phases).astype(np.float32))


def _draw_track_angstrom(dose: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An early burst, a steady drift in a nearby direction, and jitter: (frame, xy)."""
    heading = np.exp(1j * (rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.4, 2))) * rng.uniform(0.7, 1.3, 2)
    burst = BURST_ANGSTROM * (1 - np.exp(-dose / BURST_DOSE_E_PER_A2))
    track = heading[0] * burst + heading[1] * DRIFT_ANGSTROM_PER_DOSE * dose
    track_xy = np.stack([track.real, track.imag], axis=1) + rng.normal(0, JITTER_ANGSTROM, (len(dose), 2))
    return track_xy - track_xy[0]


def _draw_field(
    length_angstrom: float, size_angstrom: float, course: np.ndarray, rng: np.random.Generator
) -> Field:
    spread = rng.chisquare(WAVE_DEGREES_OF_FREEDOM, (WAVES_PER_FIELD, 1)) / WAVE_DEGREES_OF_FREEDOM
    waves = rng.normal(size=(WAVES_PER_FIELD, 2)) / np.sqrt(spread) / length_angstrom
    phases = rng.uniform(0, 2 * np.pi, WAVES_PER_FIELD)
    amplitudes = rng.normal(size=(WAVES_PER_FIELD, 2))
    square = (node_points_px((2, 2), 17) - 0.5) * REFERENCE_SIDE_ANGSTROM
    amplitudes *= size_angstrom / np.sqrt((_waves(square, waves, phases) @ amplitudes).var(axis=0).sum())
    return waves, phases, (course - course[0])[:, None, None] * amplitudes


def _direction(rng: np.random.Generator) -> np.ndarray:
    angle = rng.uniform(0, 2 * np.pi)
    return np.array([np.cos(angle), np.sin(angle)])


def _disturbances_angstrom(workload: Workload, rng: np.random.Generator) -> np.ndarray:
    """The whole-frame motion that the effects add: (frame, xy)."""
    effects, frame = workload.effects, np.arange(workload.frames)
    courses = (
        effects.stage_drift * frame / max(workload.frames - 1, 1),
        effects.burst * (1 - np.exp(-frame / 0.7)),
        effects.jump * (frame > rng.uniform(0.2, 0.8) * workload.frames),
    )
    track = sum(np.outer(course, _direction(rng)) for course in courses)
    track += rng.normal(0, effects.vibration / np.sqrt(2), (workload.frames, 2))
    return track - track[0]


def _bending_course(dose: np.ndarray) -> np.ndarray:
    return 1 - np.exp(-(dose - dose[0]) / BENDING_DOSE_E_PER_A2)


def _doming(workload: Workload, dose: np.ndarray) -> Field:
    """A contraction towards the centre: along each axis, a sine that reaches 1 radian at the edge."""
    half_sides_angstrom = np.array([workload.width, workload.height]) * workload.pixel_size_angstrom / 2
    sizes = workload.effects.doming / np.sin(1) * _bending_course(dose)
    return np.diag(1 / half_sides_angstrom), np.full(2, -np.pi / 2), sizes[:, None, None] * np.eye(2)


def _crack(workload: Workload, dose: np.ndarray, rng: np.random.Generator) -> Field:
    """A step across a line through the centre: the first harmonics of a square wave, with Lanczos's taper."""
    diagonal_angstrom = np.hypot(*workload.frame_shape) * workload.pixel_size_angstrom
    orders = 2 * np.arange(CRACK_HARMONICS) + 1
    waves = np.outer(orders, _direction(rng)) * (1.5 * np.pi / diagonal_angstrom)
    sizes = workload.effects.crack * 2 / np.pi / orders * np.sinc(orders / (orders[-1] + 2))
    amplitudes = _bending_course(dose)[:, None, None] * np.outer(sizes, _direction(rng))
    return waves, np.full(len(orders), -np.pi / 2), amplitudes
