"""Gaussian priors on the track and the field, chosen for each movie by their marginal likelihood.

A prior is a covariance in space times one in time. The likelihood's curvature has that form too, so two
small eigen-decompositions make every mode independent.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from relion_mc.motion.geometry import Shape

# RMS sizes at the last frame. No specimen is still, so a track is never held stiffer than this.
TRACK_AMPLITUDES_ANGSTROM = np.geomspace(0.7, 700, 15)
FIELD_AMPLITUDES_ANGSTROM = np.geomspace(0.03, 60, 19)
# Correlation lengths, as fractions of the frame's longer side and of the exposure's square root.
SPACE_LENGTHS = (0.25, 0.5, 1.1)
TIME_LENGTHS = (1.0, 0.35)
# The log odds in favour of the first covariance in time. Weak movies cannot tell them apart.
USUAL_COURSE_ODDS = 5.0
# The variances of a random walk and of a steady drift in the track, relative to that of its smooth part.
TRACK_SHARES = ((1e-2, 10.0), (1.0, 10.0), (1e-2, 1e4))
# Modes of a smaller variance than this, relative to the largest, are left out.
NEGLIGIBLE_IN_SPACE = 1e-4
NEGLIGIBLE_IN_TIME = 1e-6


def _matern(distance: np.ndarray) -> np.ndarray:
    """The Matern covariance of order 5/2."""
    scaled = np.sqrt(5) * distance
    return (1 + scaled + scaled**2 / 3) * np.exp(-scaled)


def _root(covariance: np.ndarray, negligible: float) -> np.ndarray:
    """A (value, mode) matrix whose product with its transpose is the covariance."""
    variances, modes = np.linalg.eigh(covariance)
    kept = variances > negligible * variances[-1]
    return modes[:, kept] * np.sqrt(variances[kept])


def _smooth_in_time(frames: int, length: float) -> np.ndarray:
    """Covariance of a smooth course that starts at zero. Motion is fastest at first, hence the root."""
    time = np.sqrt((np.arange(frames) + 0.5) / frames)
    covariance = _matern(np.abs(time - time[:, None]) / length)
    covariance = covariance - covariance[0] - covariance[:, :1] + 1
    return covariance / covariance[-1, -1]


@lru_cache(maxsize=16)
def track_roots(frames: int) -> list[np.ndarray]:
    steps = np.arange(frames) / (frames - 1)
    smooth, walk, steady = (
        _smooth_in_time(frames, 1.0),
        np.minimum.outer(steps, steps),
        np.outer(steps, steps),
    )
    return [_root(smooth + shares[0] * walk + shares[1] * steady, 1e-14) for shares in TRACK_SHARES]


@lru_cache(maxsize=16)
def course_roots(frames: int) -> list[np.ndarray]:
    return [_root(_smooth_in_time(frames, length), NEGLIGIBLE_IN_TIME) for length in TIME_LENGTHS]


@lru_cache(maxsize=16)
def field_roots(shape: Shape, nodes: Shape) -> list[np.ndarray]:
    """(node, mode) roots for a field whose mean is zero and whose variance averages one."""
    y, x = (
        (np.arange(count) - 1) * side / (count - 3) / max(shape)
        for count, side in zip(nodes, shape, strict=True)
    )
    places = (1j * y[:, None] + x).ravel()
    centring = np.eye(len(places)) - 1 / len(places)
    # A rational quadratic covariance: a mixture of length scales.
    squared = np.abs(places - places[:, None]) ** 2
    centred = (centring @ (1 / (1 + squared / (2 * length**2))) @ centring for length in SPACE_LENGTHS)
    return [_root(covariance / covariance.diagonal().mean(), NEGLIGIBLE_IN_SPACE) for covariance in centred]


@dataclass(frozen=True, eq=False)
class Modes:
    """Patterns that are independent under both the prior and the likelihood.

    Attributes:
        patterns: (value, mode), each of unit prior variance.
        information: (mode,) curvature of the log likelihood along each.
    """

    patterns: np.ndarray
    information: np.ndarray


def independent_modes(root: np.ndarray, curvature: np.ndarray) -> Modes:
    information, rotation = np.linalg.eigh(root.T @ curvature @ root)
    return Modes(root @ rotation, np.maximum(information, 0))


@dataclass(frozen=True)
class Choice:
    """One prior: indices of its covariances in space and time, and its variance in square pixels."""

    space: int
    time: int
    variance: float


@dataclass(frozen=True, eq=False)
class Estimate:
    """The posterior mean, as (xy, frame, value), and the number of parameters that the data decided."""

    shifts_px: np.ndarray
    freedom: float


def _in_modes(pull: np.ndarray, space: Modes, time: Modes) -> tuple[np.ndarray, np.ndarray]:
    """The pull as (xy, time mode, space mode), and the information in each mode."""
    return time.patterns.T @ pull @ space.patterns, np.outer(time.information, space.information)


def choose_prior(pull: np.ndarray, spaces: list[Modes], times: list[Modes], variances: np.ndarray) -> Choice:
    """The prior under which the (xy, frame, value) pull is most likely."""
    evidence = np.empty((len(spaces), len(times), len(variances)))
    for i, j in np.ndindex(evidence.shape[:2]):
        projected, information = _in_modes(pull, spaces[i], times[j])
        gain = 1 + np.outer(variances, information)
        evidence[i, j] = variances * (1 / gain @ (projected**2).sum(axis=0).ravel()) / 2 - np.log(gain).sum(
            axis=1
        )
    evidence[:, 0] += USUAL_COURSE_ODDS
    space, time, amplitude = np.unravel_index(evidence.argmax(), evidence.shape)
    return Choice(int(space), int(time), float(variances[amplitude]))


def posterior(pull: np.ndarray, space: Modes, time: Modes, variance: float) -> Estimate:
    projected, information = _in_modes(pull, space, time)
    uncertainty = variance / (1 + variance * information)
    shifts = time.patterns @ (projected * uncertainty) @ space.patterns.T
    return Estimate(shifts, 2 * float((uncertainty * information).sum()))
