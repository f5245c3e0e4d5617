"""Newton steps on one likelihood for all frames and tiles, under priors chosen from the data."""

import math
from dataclasses import dataclass

import numpy as np

from relion_mc.motion.estimation.likelihood import Likelihood
from relion_mc.motion.estimation.priors import Estimate, FieldSolver, TrackSolver
from relion_mc.motion.estimation.signal import Products, Signal, fit_signal

# The steps at which the priors are chosen. Nothing is settled before the second choice.
CHOOSING_STEPS = (0, 1, 4)
# A step is the last if it is shorter than this, or than this share of the error that the noise leaves.
SETTLED_ANGSTROM = 0.015
SETTLED_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Fit:
    """A refined motion.

    Attributes:
        global_px: (frame, xy).
        field_px: (frame, node_y, node_x, xy) B-spline coefficients, or None.
        track: The posterior of the track.
        field: That of the field, or None.
        shifts_px: (frame, tile or 1, xy) whole shifts at the tiles, at the last step.
        signal: The model of the last step.
        products: The products of the frames at the last step.
        log_likelihood: Of those, under that model.
    """

    global_px: np.ndarray
    field_px: np.ndarray | None
    track: Estimate
    field: Estimate | None
    shifts_px: np.ndarray
    signal: Signal
    products: Products
    log_likelihood: float

    @property
    def error_px(self) -> float:
        """The RMS error that the noise leaves in the shifts."""
        return math.sqrt(self.track.variance_px2 + (self.field.variance_px2 if self.field else 0))

    @property
    def deviations(self) -> float:
        """How far what the frames share is above chance, in standard deviations."""
        return self.log_likelihood / self.signal.chance if self.signal.chance > 0 else 0.0

    @property
    def degrees_of_freedom(self) -> float:
        return self.track.degrees_of_freedom + (self.field.degrees_of_freedom if self.field else 0)


def refine(
    likelihood: Likelihood,
    start_px: np.ndarray,
    pattern: np.ndarray | None,
    track: TrackSolver,
    field: FieldSolver | None,
    steps: int,
    pixel_size_angstrom: float,
) -> Fit:
    """Refine the track, and the field if there is a solver for one, from (frame, tile or 1, xy) shifts.

    The signal is measured anew at each step. Poorly aligned frames share only low frequencies, so the
    fit proceeds from coarse to fine by itself.
    """
    alignment, local = likelihood.align(start_px), None
    signal = likelihood.weigh_tiles(alignment.products, pattern)
    if field is not None:
        field.weigh_tiles(signal.tiles.information)
    for step in range(steps):
        pattern = likelihood.pattern(alignment.products, signal)
        signal = fit_signal(likelihood.rings, alignment.products, signal.tiles, pattern)
        quadratic = likelihood.quadratic(alignment, signal)
        whole = track.solve(quadratic, alignment.shifts_px, step in CHOOSING_STEPS)
        move, variance_px2 = whole.shifts_px - alignment.shifts_px, whole.variance_px2
        if field is not None:
            local = field.solve(quadratic, step in CHOOSING_STEPS)
            move, variance_px2 = move + local.shifts_px, variance_px2 + local.variance_px2
        settled_px = max(SETTLED_ANGSTROM / pixel_size_angstrom, SETTLED_SHARE * math.sqrt(variance_px2))
        is_settled = step >= CHOOSING_STEPS[1] and 2 * np.vdot(move, move) / move.size < settled_px**2
        if is_settled or step == steps - 1:
            break
        alignment = likelihood.align((alignment.shifts_px + move).transpose(1, 2, 0))
    global_px = (whole.shifts_px - whole.shifts_px[:, :1])[..., 0].T.copy()
    field_px = None if field is None else field.coefficients_px()
    return Fit(
        global_px,
        field_px,
        whole,
        local,
        alignment.shifts_px.transpose(1, 2, 0),
        signal,
        alignment.products,
        signal.log_likelihood(likelihood.rings, alignment.products),
    )
