"""RELION's local model: a quadratic in space times a cubic in time (Zheng et al. 2017, Nat. Methods 14, 331)."""

import numpy as np

from relion_mc.motion.geometry import Shape
from relion_mc.motion.model import POLYNOMIAL_TERMS, Motion, polynomial_space, polynomial_time, spline_design

SAMPLES_ACROSS = 12


def sample_points(shape: Shape) -> np.ndarray:
    """(point, xy) centres of an even grid over the frame."""
    fractions = (np.arange(SAMPLES_ACROSS) + 0.5) / SAMPLES_ACROSS
    return np.stack(np.meshgrid(fractions * shape[1], fractions * shape[0]), axis=-1).reshape(-1, 2)


def fit_polynomial(
    times: np.ndarray, points_px: np.ndarray, shifts_px: np.ndarray, shape: Shape, free_origin: bool = False
) -> np.ndarray:
    """(xy, 18) coefficients that fit (time, point, xy) shifts by least squares.

    With `free_origin`, each point may be off by a constant, which blurs nothing.
    """
    span = max(float(times[-1]), 1.0)
    in_time = polynomial_time(times / span)
    if free_origin:
        in_time = in_time - in_time.mean(axis=0)
    in_space = np.linalg.pinv(polynomial_space(points_px, shape), 1e-6)
    fit = in_space @ shifts_px.transpose(2, 1, 0) @ np.linalg.pinv(in_time, 1e-6).T
    return (fit / span ** np.arange(1, 4)).reshape(2, POLYNOMIAL_TERMS)


def closest_polynomial(motion: Motion, free_origin: bool = False) -> np.ndarray:
    points, times = sample_points(motion.frame_shape), np.arange(len(motion.global_px))
    return fit_polynomial(times, points, motion.local_shifts_px(points), motion.frame_shape, free_origin)


def as_field(motion: Motion) -> np.ndarray:
    """The local motion as (frame, node_y, node_x, xy) B-spline coefficients. One span holds a quadratic."""
    if motion.field_px is not None:
        return motion.field_px
    if motion.polynomial is None:
        return np.zeros((len(motion.global_px), 4, 4, 2))
    points = sample_points(motion.frame_shape)
    nodes = np.linalg.pinv(spline_design(points, motion.frame_shape, (4, 4))) @ motion.local_shifts_px(points)
    return nodes.reshape(-1, 4, 4, 2)
