"""Gaussian priors on the track and the field, chosen for each movie by their marginal likelihood.

A prior is a covariance in space times one in time. The likelihood's curvature has that form too, so two
small eigen-decompositions make every mode independent.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from relion_mc.motion.geometry import Shape

AMPLITUDES_ANGSTROM = np.geomspace(0.02, 500, 26)
# Correlation lengths, as fractions of the frame's longer side and of the exposure's square root.
SPACE_LENGTHS = (0.3, 0.6, 1.2)
TIME_LENGTHS = (0.4, 1.0, 2.5)
# The variance of a random walk in the whole-frame track, relative to that of its smooth part.
WALK_SHARES = (1.0, 3e-2, 1e-3, 3e-5)
# Modes of a smaller variance than this, relative to the largest, are left out.
NEGLIGIBLE = 1e-6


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
    smooth = _smooth_in_time(frames, 1.0)
    return [_root(smooth + share * np.minimum.outer(steps, steps), 1e-13) for share in WALK_SHARES]


@lru_cache(maxsize=16)
def course_roots(frames: int) -> list[np.ndarray]:
    return [_root(_smooth_in_time(frames, length), NEGLIGIBLE) for length in TIME_LENGTHS]


@lru_cache(maxsize=16)
def field_roots(shape: Shape, nodes: Shape) -> list[np.ndarray]:
    """(node, mode) roots for a field whose mean is zero and whose variance averages one."""
    y, x = (
        (np.arange(count) - 1) * side / (count - 3) / max(shape)
        for count, side in zip(nodes, shape, strict=True)
    )
    places = (1j * y[:, None] + x).ravel()
    centring = np.eye(len(places)) - 1 / len(places)
    centred = (
        centring @ _matern(np.abs(places - places[:, None]) / length) @ centring for length in SPACE_LENGTHS
    )
    return [_root(covariance / covariance.diagonal().mean(), NEGLIGIBLE * 100) for covariance in centred]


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
    """The posterior mean, as (frame, value, xy), and the number of parameters that the data decided."""

    shifts_px: np.ndarray
    freedom: float


def _in_modes(pull: np.ndarray, space: Modes, time: Modes) -> tuple[np.ndarray, np.ndarray]:
    """The pull as (xy, time mode, space mode), and the information in each mode."""
    return time.patterns.T @ pull.transpose(2, 0, 1) @ space.patterns, np.outer(
        time.information, space.information
    )


def choose_prior(
    pull: np.ndarray, spaces: list[Modes], times: list[Modes], pixel_size_angstrom: float
) -> Choice:
    """The prior under which the (frame, value, xy) pull is most likely."""
    variances = (AMPLITUDES_ANGSTROM / pixel_size_angstrom) ** 2
    evidence = np.empty((len(spaces), len(times), len(variances)))
    for i, j in np.ndindex(evidence.shape[:2]):
        projected, information = _in_modes(pull, spaces[i], times[j])
        gain = 1 + np.outer(variances, information)
        evidence[i, j] = variances * (1 / gain @ (projected**2).sum(axis=0).ravel()) / 2 - np.log(gain).sum(
            axis=1
        )
    space, time, amplitude = np.unravel_index(evidence.argmax(), evidence.shape)
    return Choice(int(space), int(time), float(variances[amplitude]))


def posterior(pull: np.ndarray, space: Modes, time: Modes, variance: float) -> Estimate:
    projected, information = _in_modes(pull, space, time)
    uncertainty = variance / (1 + variance * information)
    shifts = time.patterns @ (projected * uncertainty) @ space.patterns.T
    return Estimate(shifts.transpose(1, 2, 0), 2 * float((uncertainty * information).sum()))
