"""Gaussian priors on the track and the field, chosen for each movie by their marginal likelihood.

A prior is a covariance in space times one in time. The likelihood's curvature has that form too, so two
small eigen-decompositions make every mode independent, and each Newton step is a few matrix products.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from relion_mc.motion.estimation.likelihood import Quadratic
from relion_mc.motion.estimation.tiles import Tiles, Times
from relion_mc.motion.geometry import Shape
from relion_mc.motion.model import spline_design

# RMS sizes at the last frame. No specimen is still, so a track is never held stiffer than this.
TRACK_AMPLITUDES_ANGSTROM = np.geomspace(0.7, 700, 15)
FIELD_AMPLITUDES_ANGSTROM = np.geomspace(0.03, 60, 19)
# The variances of a random walk and of a steady drift in the track, relative to that of its smooth part.
TRACK_SHARES = ((1e-2, 10.0), (1.0, 10.0), (1e-2, 1e4))
# The field's correlation length, as a fraction of the frame's longer side.
FIELD_LENGTH = 0.4
# Powers of each mode's information that scale its variance: below 0 is rougher, above 0 smoother.
SPACE_EXPONENTS = np.array([0.0, -0.3, 0.45])
TIME_EXPONENTS = np.array([0.0, -0.4])
NEARBY_AMPLITUDES = 2
# The log odds in favour of the first covariance in time. Weak movies cannot tell them apart.
USUAL_TIME_ODDS = 5.0
# Modes of a smaller variance than this, relative to the largest, are left out.
NEGLIGIBLE_IN_SPACE = 1e-4
NEGLIGIBLE_IN_TIME = 1e-6
MAX_SPANS = 8
# Longer movies are solved at this many times, which keeps the cost from growing with the frames' cube.
MAX_KNOTS = 100


def _root(covariance: np.ndarray, negligible: float) -> np.ndarray:
    """A (value, mode) matrix whose product with its transpose is the covariance."""
    variances, modes = np.linalg.eigh(covariance)
    kept = variances > negligible * variances[-1]
    return modes[:, kept] * np.sqrt(variances[kept])


def _smooth_in_time(frames: int) -> np.ndarray:
    """Matern 5/2 covariance of a motion that starts at zero. Motion is fastest at first, hence the root."""
    time = np.sqrt((np.arange(frames) + 0.5) / frames)
    distance = np.sqrt(5) * np.abs(time - time[:, None])
    covariance = (1 + distance + distance**2 / 3) * np.exp(-distance)
    covariance = covariance - covariance[0] - covariance[:, :1] + 1
    return covariance / covariance[-1, -1]


@lru_cache(maxsize=4)
def _between_knots(frames: int) -> np.ndarray:
    """(frame, knot) weights of linear interpolation."""
    return np.maximum(1 - np.abs(np.linspace(0, MAX_KNOTS - 1, frames)[:, None] - np.arange(MAX_KNOTS)), 0)


@lru_cache(maxsize=16)
def _track_roots(frames: int) -> list[np.ndarray]:
    if frames > MAX_KNOTS:
        return [_between_knots(frames) @ root for root in _track_roots(MAX_KNOTS)]
    steps = np.arange(frames) / (frames - 1)
    walk, steady = np.minimum.outer(steps, steps), np.outer(steps, steps)
    return [_root(_smooth_in_time(frames) + a * walk + b * steady, 1e-14) for a, b in TRACK_SHARES]


@lru_cache(maxsize=16)
def _field_time_root(frames: int) -> np.ndarray:
    if frames > MAX_KNOTS:
        return _between_knots(frames) @ _field_time_root(MAX_KNOTS)
    return _root(_smooth_in_time(frames), NEGLIGIBLE_IN_TIME)


@lru_cache(maxsize=16)
def _field_root(shape: Shape, nodes: Shape) -> np.ndarray:
    """For a rational quadratic covariance (a mixture of lengths), of zero mean and unit mean variance."""
    y, x = ((np.arange(count) - 1) * side / (count - 3) for count, side in zip(nodes, shape, strict=True))
    places = (1j * y[:, None] + x).ravel() / (FIELD_LENGTH * max(shape))
    centring = np.eye(len(places)) - 1 / len(places)
    covariance = centring @ (1 / (1 + np.abs(places - places[:, None]) ** 2 / 2)) @ centring
    return _root(covariance / covariance.diagonal().mean(), NEGLIGIBLE_IN_SPACE)


@dataclass(frozen=True, eq=False)
class Modes:
    """Patterns that are independent under both the prior and the likelihood.

    Attributes:
        patterns: (value, mode), each of unit prior variance.
        information: (mode,) curvature of the log likelihood along each.
    """

    patterns: np.ndarray
    information: np.ndarray

    def variance_factors(self, exponents: np.ndarray) -> np.ndarray:
        """(exponent, mode) factors on the variances."""
        return (self.information / (self.information[-1] or 1) + 1e-9) ** exponents[:, None]


def _modes(root: np.ndarray, curvature: np.ndarray) -> Modes:
    """From the prior's root, and the likelihood's curvature between the root's columns."""
    information, rotation = np.linalg.eigh(curvature)
    return Modes(root @ rotation, np.maximum(information, 0))


def _time_modes(root: np.ndarray, curvature: np.ndarray) -> Modes:
    return _modes(root, root.T @ curvature @ root)


def _evidence(linear_term: np.ndarray, information: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Log marginal likelihood of (..., mode) prior variances, for an (xy, mode) linear_term."""
    shrinkage = 1 + variances * information
    squares = (linear_term[0] ** 2 + linear_term[1] ** 2) / 2
    return variances / shrinkage @ squares - np.log(shrinkage) @ np.ones(len(information))


@dataclass(frozen=True, eq=False)
class Estimate:
    """The posterior of the track or of the field.

    Attributes:
        shifts_px: (xy, frame, tile or 1) mean.
        degrees_of_freedom: How many parameters the data decided, rather than the prior.
        variance_px2: Mean square length of the error that remains, less each place's mean over frames.
    """

    shifts_px: np.ndarray
    degrees_of_freedom: float
    variance_px2: float


def _jitter(linear_term: np.ndarray, curvature: np.ndarray, track_px: np.ndarray, times: Times) -> np.ndarray:
    """The (xy, frame) shifts between knots: each frame's own Newton step, shrunk as white noise is."""
    information = curvature.diagonal()
    if len(information) <= MAX_KNOTS or not information.all():
        return np.zeros_like(track_px)
    between = _between_knots(times.count)[list(times.frames)]
    wanted = track_px + (linear_term - track_px @ curvature) / information
    wanted -= np.linalg.lstsq(between, wanted.T, rcond=None)[0].T @ between.T
    variance = max(np.mean(wanted**2) / (1 - MAX_KNOTS / len(information)) - np.mean(1 / information), 0)
    return wanted * (variance * information / (1 + variance * information))


class TrackSolver:
    """Solves for the whole-frame shifts."""

    def __init__(self, times: Times, pixel_size_angstrom: float) -> None:
        self._times, self._roots = times, [root[list(times.frames)] for root in _track_roots(times.count)]
        self._variances = (TRACK_AMPLITUDES_ANGSTROM / pixel_size_angstrom) ** 2
        self._root, self._variance = self._roots[0], self._variances[0]

    def solve(self, quadratic: Quadratic, shifts_px: np.ndarray, choose: bool) -> Estimate:
        """The track, from the quadratic about these (xy, frame, tile or 1) shifts."""
        linear_term = quadratic.linear_term.sum(axis=2)
        curvature = quadratic.information.sum() * quadratic.curvature
        jitter = _jitter(linear_term, curvature, shifts_px.mean(axis=2), self._times)
        linear_term -= jitter @ curvature
        if choose:
            times = [_time_modes(root, curvature) for root in self._roots]
            variances = self._variances[:, None]
            evidence = np.array(
                [_evidence(linear_term @ t.patterns, t.information, variances) for t in times]
            )
            evidence[0] += USUAL_TIME_ODDS
            basis, amplitude = divmod(int(evidence.argmax()), len(variances))
            self._root, self._variance, time = self._roots[basis], self._variances[amplitude], times[basis]
        else:
            time = _time_modes(self._root, curvature)
        uncertainty = self._variance / (1 + self._variance * time.information)
        shifts = (linear_term @ time.patterns * uncertainty) @ time.patterns.T + jitter
        return Estimate(
            shifts[..., None],
            2 * float(uncertainty @ time.information),
            2 * float(uncertainty @ time.patterns.var(axis=0)),
        )


class FieldSolver:
    """Solves for the local field. Its weighted mean over tiles is zero, which frees it of the track."""

    def __init__(self, tiles: Tiles, times: Times, shape: Shape, pixel_size_angstrom: float) -> None:
        per_span = max(1.0, max(tiles.tiling.counts) / MAX_SPANS)
        rows, columns = (3 + max(1, round(count / per_span)) for count in tiles.tiling.counts)
        self._nodes, self._time_root = (rows, columns), _field_time_root(times.count)[list(times.frames)]
        self._root = _field_root(shape, self._nodes)
        self._root_at_tiles = spline_design(tiles.centres_px, shape, self._nodes) @ self._root
        self._variances = (FIELD_AMPLITUDES_ANGSTROM / pixel_size_angstrom) ** 2
        self._choice = (0, 0, 0)

    def weigh_tiles(self, information: np.ndarray) -> None:
        """Call before solving, with the (tile,) information."""
        mean = information @ self._root_at_tiles / information.sum()
        centred = self._root_at_tiles - mean
        self._space = _modes(np.vstack([centred, self._root - mean]), (centred.T * information) @ centred)
        self._at_tiles, self._at_nodes = np.split(self._space.patterns, [len(centred)])
        self._space_factors = self._space.variance_factors(SPACE_EXPONENTS)

    def solve(self, quadratic: Quadratic, choose: bool) -> Estimate:
        """The field at the tiles."""
        time = _time_modes(self._time_root, quadratic.curvature)
        linear_term = time.patterns.T @ quadratic.linear_term @ self._at_tiles
        information = time.information[:, None] * self._space.information
        shapes = time.variance_factors(TIME_EXPONENTS)[:, None, :, None] * self._space_factors[:, None, :]
        if choose:
            self._choice = self._choose(
                linear_term.reshape(2, -1), information.ravel(), shapes.reshape(*shapes.shape[:2], 1, -1)
            )
        variance = shapes[self._choice[:2]] * self._variances[self._choice[2]]
        uncertainty = variance / (1 + variance * information)
        self._by_space_mode = time.patterns @ (linear_term * uncertainty)
        return Estimate(
            self._by_space_mode @ self._at_tiles.T,
            2 * float(np.vdot(uncertainty, information)),
            2 * float(time.patterns.var(axis=0) @ uncertainty @ np.mean(self._at_tiles**2, axis=0)),
        )

    def _choose(
        self, linear_term: np.ndarray, information: np.ndarray, shapes: np.ndarray
    ) -> tuple[int, int, int]:
        """The best exponents in time and space, at amplitudes near the one that is best without them."""
        centre = int(_evidence(linear_term, information, shapes[0, 0] * self._variances[:, None]).argmax())
        first = max(centre - NEARBY_AMPLITUDES, 0)
        evidence = _evidence(
            linear_term, information, shapes * self._variances[first : centre + NEARBY_AMPLITUDES + 1, None]
        )
        evidence[0] += USUAL_TIME_ODDS
        time, space, amplitude = np.unravel_index(evidence.argmax(), evidence.shape)
        return int(time), int(space), first + int(amplitude)

    def coefficients_px(self) -> np.ndarray:
        """The last solution as (frame, node_y, node_x, xy) B-spline coefficients."""
        at_nodes = (self._by_space_mode - self._by_space_mode[:, :1]) @ self._at_nodes.T
        return np.ascontiguousarray(at_nodes.transpose(1, 2, 0)).reshape(-1, *self._nodes, 2)
