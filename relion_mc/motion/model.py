"""The motion of one movie: a whole-frame track, a smooth field on top, and RELION's polynomial.

Conventions, for the whole package: images are (y, x); points and shifts end in an axis (x, y), in
unbinned pixels from the first pixel's centre. A shift is the correction, the negative of the
specimen's motion: aligned(x) = frame(x - shift(x)). Shifts are zero at the first used frame.
"""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from relion_mc.conversion import short_repr
from relion_mc.errors import InputError

POLYNOMIAL_TERMS = 18


def spline_basis(position_px: np.ndarray, size_px: int, nodes: int) -> np.ndarray:
    """Uniform cubic B-splines along an axis cut into `nodes - 3` equal spans: (point, node)."""
    scaled = np.asarray(position_px, float)[:, None] * ((nodes - 3) / size_px)
    distance = np.abs(np.clip(scaled, 0, nodes - 3) + 1 - np.arange(nodes))
    wide, narrow = np.maximum(2 - distance, 0), np.maximum(1 - distance, 0)
    return (wide * wide * wide - 4 * narrow * narrow * narrow) / 6


def spline_design(points_px: np.ndarray, shape: tuple[int, int], nodes: tuple[int, int]) -> np.ndarray:
    """The weight of each node, row by row, at each point: (point, node_y * node_x)."""
    along_y = spline_basis(points_px[:, 1], shape[0], nodes[0])
    along_x = spline_basis(points_px[:, 0], shape[1], nodes[1])
    return (along_y[:, :, None] * along_x[:, None, :]).reshape(len(points_px), -1)


def polynomial_space(points_px: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """RELION's six spatial terms at each point: (point, 6)."""
    u, v = points_px[:, 0] / shape[1] - 0.5, points_px[:, 1] / shape[0] - 0.5
    return np.stack([np.ones_like(u), u, u * u, v, v * v, u * v], axis=1)


def polynomial_time(times: np.ndarray) -> np.ndarray:
    """RELION's three temporal terms, for times in frames since the first used one: (time, 3)."""
    return np.asarray(times, float)[:, None] ** np.arange(1, 4)


def _as_points(points_px: npt.ArrayLike) -> np.ndarray:
    try:
        points = np.asarray(points_px, float)
        if points.ndim == 1 or points.shape[-1:] == (2,):
            return points.reshape(-1, 2)
    except (TypeError, ValueError):
        pass
    raise InputError(f"points_px: expected numbers of shape (point, xy), found {short_repr(points_px)}")


@dataclass(frozen=True, eq=False)
class Motion:
    """The shifts that align the used frames of a movie.

    Attributes:
        frame_shape: (height, width) of the movie.
        global_px: (frame, xy) whole-frame shifts.
        field_px: (frame, node_y, node_x, xy) B-spline coefficients of the local shifts, which add to
            the whole-frame ones; None when there is no field.
        polynomial: (xy, 18) coefficients of RELION's local model, the best fit to the field where
            there is one; None when there is no local motion.
    """

    frame_shape: tuple[int, int]
    global_px: np.ndarray
    field_px: np.ndarray | None = None
    polynomial: np.ndarray | None = None

    @property
    def is_local(self) -> bool:
        return self.field_px is not None or self.polynomial is not None

    def __repr__(self) -> str:
        local = "no local motion" if self.polynomial is None else "polynomial"
        if self.field_px is not None:
            local = f"field of {self.field_px.shape[2]} x {self.field_px.shape[1]} nodes"
        path_px = np.linalg.norm(np.diff(self.global_px, axis=0), axis=1).sum()
        return f"<Motion of {len(self.global_px)} frames, path {path_px:.2f} px, {local}>"

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        """The whole-frame shifts."""
        return np.array(self.global_px, dtype, copy=copy)

    def local_shifts_px(self, points_px: npt.ArrayLike) -> np.ndarray:
        """The local part of the shifts at (point, xy) positions: (frame, point, xy)."""
        points, frames = _as_points(points_px), len(self.global_px)
        if self.field_px is not None:
            design = spline_design(points, self.frame_shape, self.field_px.shape[1:3])
            return design @ self.field_px.reshape(frames, -1, 2)
        if self.polynomial is not None:
            by_frame = self.polynomial.reshape(2, 6, 3) @ polynomial_time(np.arange(frames)).T
            return polynomial_space(points, self.frame_shape) @ by_frame.transpose(2, 1, 0)
        return np.zeros((frames, len(points), 2))

    def shifts_px(self, points_px: npt.ArrayLike) -> np.ndarray:
        """The whole shifts at (point, xy) positions: (frame, point, xy)."""
        return self.global_px[:, None, :] + self.local_shifts_px(points_px)
