"""Newton steps on one likelihood for all frames and tiles, under priors chosen from the data."""

import math
from dataclasses import dataclass

import numpy as np

from relion_mc.motion.estimation.likelihood import Likelihood
from relion_mc.motion.estimation.priors import FieldSolver, TrackSolver
from relion_mc.motion.estimation.signal import Signal, fit_signal, tile_contrast

# The steps at which tiles are weighed, and priors chosen. Nothing is settled before the second choice.
WEIGHING_STEPS = (0, 5)
CHOOSING_STEPS = (0, 2, 5)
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
        error_px: RMS error that the noise leaves in the shifts.
        shifts_px: (frame, tile or 1, xy) whole shifts at the tiles, at the last step.
        signal: The model of the last step.
        products: (tile, ring) products of the frames at the last step.
    """

    global_px: np.ndarray
    field_px: np.ndarray | None
    track_freedom: float
    field_freedom: float
    error_px: float
    shifts_px: np.ndarray
    signal: Signal
    products: np.ndarray


def refine(
    likelihood: Likelihood,
    start_px: np.ndarray,
    field: FieldSolver | None,
    steps: int,
    pixel_size_angstrom: float,
) -> Fit:
    """Refine the track, and the field if there is a solver for one, from (frame, tile or 1, xy) shifts.

    The signal is measured anew at each step. Poorly aligned frames share only low frequencies, so the
    fit proceeds from coarse to fine by itself.
    """
    alignment, relaxation, last_move = likelihood.align(start_px), 1.0, None
    track = TrackSolver(len(start_px), pixel_size_angstrom)
    for step in range(steps):
        if step in WEIGHING_STEPS:
            contrast = tile_contrast(likelihood.rings, alignment.products)
        signal = fit_signal(likelihood.rings, alignment.products, contrast)
        quadratic = likelihood.quadratic(alignment, signal)
        whole = track.solve(quadratic, alignment.shifts_px, step in CHOOSING_STEPS)
        move = whole.shifts_px - alignment.shifts_px
        if field is not None:
            if step in WEIGHING_STEPS:
                field.weigh_tiles(quadratic.strength)
            local = field.solve(quadratic, step in CHOOSING_STEPS)
            move = move + local.shifts_px
        move_angstrom = math.sqrt(2 * np.vdot(move, move) / move.size) * pixel_size_angstrom
        if step == steps - 1 or (step >= CHOOSING_STEPS[1] and move_angstrom < SETTLED_ANGSTROM):
            break
        if last_move is not None and np.vdot(move, last_move) < -0.5 * np.vdot(last_move, last_move):
            relaxation *= RELAXATION  # The steps overshoot: the curvature is higher than the model says.
        last_move = move
        alignment = likelihood.align((alignment.shifts_px + relaxation * move).transpose(1, 2, 0))
    global_px = (whole.shifts_px - whole.shifts_px[:, :1])[..., 0].T.copy()
    field_px, field_freedom = (None, 0.0) if field is None else (field.coefficients_px(), local.freedom)
    information = np.trace(quadratic.curvature) * quadratic.strength.sum()
    error_px = math.sqrt((whole.freedom + field_freedom) / information) if information > 0 else math.inf
    shifts_px = alignment.shifts_px.transpose(1, 2, 0)
    return Fit(
        global_px, field_px, whole.freedom, field_freedom, error_px, shifts_px, signal, alignment.products
    )
