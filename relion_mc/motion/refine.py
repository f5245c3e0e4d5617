"""Newton steps on one likelihood for all frames and tiles, under priors chosen from the data."""

from dataclasses import dataclass

import numpy as np

from relion_mc.motion.geometry import Shape
from relion_mc.motion.likelihood import Alignment, Likelihood, Quadratic
from relion_mc.motion.model import spline_design
from relion_mc.motion.prior import (
    FIELD_AMPLITUDES_ANGSTROM,
    TRACK_AMPLITUDES_ANGSTROM,
    Choice,
    Estimate,
    Modes,
    choose_prior,
    course_roots,
    field_roots,
    independent_modes,
    posterior,
    track_roots,
)
from relion_mc.motion.signal import Signal, fit_signal, tile_contrast
from relion_mc.motion.tiles import Tiles

MAX_SPANS = 8
# The steps at which tiles are weighed and priors chosen. Nothing counts as settled before the second.
REVIEW_STEPS = (0, 2, 6)
SETTLED_ANGSTROM = 0.015
RELAXATION = 0.6


@dataclass(frozen=True, eq=False)
class Fit:
    """A refined motion.

    Attributes:
        global_px: (frame, xy).
        field_px: (frame, node_y, node_x, xy) B-spline coefficients, or None.
        track_freedom: How many parameters of the track the data decided, rather than the prior.
        field_freedom: The same for the field.
        signal: The model of the last step.
        products: (tile, ring) products of the frames at the last step.
    """

    global_px: np.ndarray
    field_px: np.ndarray | None
    track_freedom: float
    field_freedom: float
    signal: Signal
    products: np.ndarray


class TrackSolver:
    """Solves for the whole-frame shifts."""

    def __init__(self, frames: int, pixel_size_angstrom: float) -> None:
        self._roots = track_roots(frames)
        self._variances = (TRACK_AMPLITUDES_ANGSTROM / pixel_size_angstrom) ** 2
        self._choice = Choice(0, 0, 0.0)

    def solve(self, quadratic: Quadratic, review: bool) -> Estimate:
        pull = quadratic.pull.sum(axis=2, keepdims=True)
        space = Modes(np.ones((1, 1)), quadratic.strength.sum(keepdims=True))
        if review:
            times = [independent_modes(root, quadratic.curvature) for root in self._roots]
            self._choice = choose_prior(pull, [space], times, self._variances)
        time = independent_modes(self._roots[self._choice.time], quadratic.curvature)
        return posterior(pull, space, time, self._choice.variance)


class FieldSolver:
    """Solves for the local field. Its weighted mean over tiles is zero, which frees it of the track."""

    def __init__(self, tiles: Tiles, shape: Shape, pixel_size_angstrom: float) -> None:
        per_span = max(1.0, max(tiles.tiling.counts) / MAX_SPANS)
        rows, columns = (3 + max(1, round(count / per_span)) for count in tiles.tiling.counts)
        self.nodes = rows, columns
        self.design = spline_design(tiles.centres_px, shape, self.nodes)
        self._roots, self._courses = field_roots(shape, self.nodes), course_roots(tiles.frame_count)
        self._variances = (FIELD_AMPLITUDES_ANGSTROM / pixel_size_angstrom) ** 2
        self._choice = Choice(0, 0, 0.0)
        self._spaces: list[Modes] = []

    def solve(self, quadratic: Quadratic, review: bool) -> Estimate:
        """The (xy, frame, node) coefficients. Tile strengths may change only at a review."""
        pull = quadratic.pull @ self.design
        if review:
            mean = quadratic.strength @ self.design / quadratic.strength.sum()
            curvature = (self.design.T * quadratic.strength) @ self.design
            self._spaces = [independent_modes(root - mean @ root, curvature) for root in self._roots]
            times = [independent_modes(root, quadratic.curvature) for root in self._courses]
            self._choice = choose_prior(pull, self._spaces, times, self._variances)
        time = independent_modes(self._courses[self._choice.time], quadratic.curvature)
        return posterior(pull, self._spaces[self._choice.space], time, self._choice.variance)


def _from_first_frame(estimate: Estimate) -> np.ndarray:
    shifts = estimate.shifts_px.transpose(1, 2, 0)
    return np.ascontiguousarray(shifts - shifts[0])


def refine(
    likelihood: Likelihood,
    start: Alignment,
    field: FieldSolver | None,
    steps: int,
    pixel_size_angstrom: float,
) -> Fit:
    """Refine the track, and the field if there is a solver for one.

    The signal is measured anew at each step. Poorly aligned frames share only low frequencies, so the
    fit proceeds from coarse to fine by itself.
    """
    track = TrackSolver(start.shifts_px.shape[1], pixel_size_angstrom)
    alignment, relaxation, last_move = start, 1.0, np.zeros(())
    for step in range(steps):
        if review := step in REVIEW_STEPS:
            contrast = tile_contrast(likelihood.rings, alignment.products)
        signal = fit_signal(likelihood.rings, alignment.products, contrast)
        quadratic = likelihood.quadratic(alignment, signal)
        whole = track.solve(quadratic, review)
        target = whole.shifts_px
        if field is not None:
            local = field.solve(quadratic, review)
            target = target + local.shifts_px @ field.design.T
        move = target - alignment.shifts_px
        move_angstrom = np.sqrt(2 * np.mean(move**2)) * pixel_size_angstrom
        if step == steps - 1 or (step >= REVIEW_STEPS[1] and move_angstrom < SETTLED_ANGSTROM):
            break
        if np.sum(move * last_move) < -0.5 * np.sum(last_move**2):
            relaxation *= RELAXATION  # The steps overshoot: the curvature is higher than the model says.
        alignment, last_move = (
            likelihood.align((alignment.shifts_px + relaxation * move).transpose(1, 2, 0)),
            move,
        )
    global_px = _from_first_frame(whole)[:, 0]
    if field is None:
        return Fit(global_px, None, whole.freedom, 0.0, signal, alignment.products)
    field_px = _from_first_frame(local).reshape(-1, *field.nodes, 2)
    return Fit(global_px, field_px, whole.freedom, local.freedom, signal, alignment.products)
