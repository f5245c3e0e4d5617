"""Smooth curves along the rings of a spectrum."""

import math

import numpy as np


def running_mean(values: np.ndarray, half_width: int | np.ndarray) -> np.ndarray:
    """The mean of each value and its neighbours. The window is cut short at the ends."""
    totals, place = np.concatenate([[0], np.cumsum(values)]), np.arange(len(values))
    first, stop = np.maximum(place - half_width, 0), np.minimum(place + half_width + 1, len(values))
    return (totals[stop] - totals[first]) / (stop - first)


def _knot_distances(place: np.ndarray, beyond: int) -> np.ndarray:
    intervals = max(1, math.ceil(place[-1] - place[0]))
    stretched = (place - place[0]) * intervals / (place[-1] - place[0])
    return np.abs(stretched[:, None] - np.arange(-beyond, intervals + 1 + beyond))


def linear_splines(place: np.ndarray) -> np.ndarray:
    """(place, spline) basis, with knots about one unit of the ascending `place` apart."""
    return np.maximum(1 - _knot_distances(place, 0), 0)


def cubic_splines(place: np.ndarray) -> np.ndarray:
    """(place, spline) B-spline basis, with knots about one unit of the ascending `place` apart."""
    distance = _knot_distances(place, 1)
    outer, inner = np.maximum(2 - distance, 0), np.maximum(1 - distance, 0)
    return (outer * outer * outer - 4 * inner * inner * inner) / 6
