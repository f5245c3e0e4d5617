"""The shifts by which frames are resampled: the motion, the reference frame and the magnification."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from relion_mc.errors import SettingError
from relion_mc.motion.geometry import Shape
from relion_mc.motion.model import Motion, spline_design
from relion_mc.motion.polynomial import as_field, sample_points
from relion_mc.motion.result import Image
from relion_mc.motion.settings import Settings

SAMPLES_PER_NODE = 2


@dataclass(frozen=True, eq=False)
class Warp:
    """What `Backend.warp` takes: output(x) = frame(x - global - field(x)).

    Attributes:
        global_px: (frame, xy).
        field_px: (frame, node_y, node_x, xy) B-spline coefficients.
    """

    global_px: np.ndarray
    field_px: np.ndarray


def plan_warp(motion: Motion, settings: Settings) -> Warp:
    whole, field, reference = motion.global_px, as_field(motion), settings.reference_frame
    if reference >= len(whole):
        raise SettingError("reference_frame", f"one of the frames 0 to {len(whole) - 1}", reference)
    if reference > 0:
        whole, field = whole - whole[reference], field - field[reference]
    if settings.corrects_magnification:
        mixing, stretch_px = _magnifying(motion.frame_shape, field.shape[1:3], settings.magnification)
        field = (mixing @ field.reshape(len(field), -1, 2) + stretch_px).reshape(field.shape)
    return Warp(whole, field)


def source_points(
    points_px: np.ndarray, shape: Shape, magnification: tuple[float, float, float]
) -> np.ndarray:
    """Where (point, xy) places of the magnified image lie in the frame. The frame's centre stays."""
    major, minor, angle_deg = magnification
    cosine, sine = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    axes = np.array([[cosine, -sine], [sine, cosine]])
    centre = np.array([shape[1], shape[0]]) / 2
    return centre + ((points_px - centre) @ axes.T / [major, minor]) @ axes


@lru_cache(maxsize=16)
def _magnifying(
    shape: Shape, nodes: Shape, magnification: tuple[float, float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """The (node, node) matrix that carries a field to the magnified image, and the (node, xy) stretch itself.

    The stretch is linear, so the splines hold it exactly.
    """
    points = sample_points(shape, SAMPLES_PER_NODE * max(nodes))
    sources = source_points(points, shape, magnification)
    solver = np.linalg.pinv(spline_design(points, shape, nodes))
    return solver @ spline_design(sources, shape, nodes), solver @ (points - sources)


def magnified_spectrum(spectrum: Image, settings: Settings) -> Image:
    """The frames' spectrum as the magnified sum has it, so that a CTF fit finds that sum's astigmatism."""
    if not settings.corrects_magnification:
        return spectrum
    import scipy.ndimage

    shape, (major, minor, angle_deg) = spectrum.data.shape, settings.magnification
    points = np.stack(np.meshgrid(np.arange(shape[1]), np.arange(shape[0])), axis=-1).reshape(-1, 2)
    x, y = source_points(points, shape, (1 / major, 1 / minor, angle_deg)).T
    data = scipy.ndimage.map_coordinates(spectrum.data, [y, x], order=1, mode="mirror").reshape(shape)
    statistics = data.min(), data.max(), data.mean(dtype=float), data.std(dtype=float)
    return Image(data, spectrum.pixel_size_angstrom, *map(float, statistics))
