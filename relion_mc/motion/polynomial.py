"""RELION's local model: quadratic in space, cubic in time (Zheng et al. 2017, Nat. Methods 14, 331)."""

from functools import lru_cache

import numpy as np

from relion_mc.motion.geometry import Shape
from relion_mc.motion.model import POLYNOMIAL_TERMS, Motion, polynomial_space, polynomial_time, spline_design

SAMPLES_ACROSS = 12


def sample_points(shape: Shape, across: int = SAMPLES_ACROSS) -> np.ndarray:
    """(point, xy) centres of an even grid over the frame."""
    fractions = (np.arange(across) + 0.5) / across
    return np.stack(np.meshgrid(fractions * shape[1], fractions * shape[0]), axis=-1).reshape(-1, 2)


@lru_cache(maxsize=16)
def _time_solver(times: tuple[float, ...], free_origin: bool) -> np.ndarray:
    """The (time, 3) matrix that takes a track to its three coefficients."""
    span = max(times[-1], 1.0)
    terms = polynomial_time(np.array(times) / span)
    return np.linalg.pinv(terms - free_origin * terms.mean(axis=0), 1e-6).T / span ** np.arange(1, 4)


@lru_cache(maxsize=16)
def _space_solver(shape: Shape, nodes: Shape) -> np.ndarray:
    """The (6, node) matrix that takes a field to its closest quadratic."""
    points = sample_points(shape)
    return np.linalg.pinv(polynomial_space(points, shape)) @ spline_design(points, shape, nodes)


def _fit(in_space: np.ndarray, times: np.ndarray, values: np.ndarray, free_origin: bool) -> np.ndarray:
    fit = in_space @ values.transpose(2, 1, 0) @ _time_solver(tuple(times.tolist()), free_origin)
    return fit.reshape(2, POLYNOMIAL_TERMS)


def fit_patches(times: np.ndarray, points_px: np.ndarray, shifts_px: np.ndarray, shape: Shape) -> np.ndarray:
    """(xy, 18) coefficients that fit (time, point, xy) shifts, each point's up to a constant."""
    return _fit(np.linalg.pinv(polynomial_space(points_px, shape), 1e-6), times, shifts_px, True)


def closest_polynomial(field_px: np.ndarray, shape: Shape, free_origin: bool = False) -> np.ndarray:
    """(xy, 18) coefficients that fit a (frame, node_y, node_x, xy) field over the whole frame.

    With `free_origin`, each place may be off by a constant, which blurs nothing.
    """
    frames, rows, columns, _ = field_px.shape
    in_space = _space_solver(shape, (rows, columns))
    return _fit(in_space, np.arange(frames), field_px.reshape(frames, -1, 2), free_origin)


def as_field(motion: Motion) -> np.ndarray:
    """The local motion as (frame, node_y, node_x, xy) B-spline coefficients. One span holds a quadratic."""
    if motion.field_px is not None:
        return motion.field_px
    if motion.polynomial is None:
        return np.zeros((len(motion.global_px), 4, 4, 2))
    points = sample_points(motion.frame_shape)
    nodes = np.linalg.pinv(spline_design(points, motion.frame_shape, (4, 4))) @ motion.local_shifts_px(points)
    return nodes.reshape(-1, 4, 4, 2)
