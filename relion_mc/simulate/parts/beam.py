"""The beam: where it falls on the detector, and how much of it each frame gets."""

import numpy as np

from relion_mc.simulate.effects import count
from relion_mc.simulate.parts.shapes import darken_by_balls, depth_beyond_line_px, scatter_px, soft_step
from relion_mc.simulate.workloads import Workload

FRESNEL_UNIT_ANGSTROM = 60.0
# Partial coherence damps the fringes over this many Fresnel units.
COHERENCE_UNITS = 6.0
BEAM_EDGE_ANGLE = 0.6
SHADOW_TRANSMISSION = 0.05
SHADOW_BLUR_ANGSTROM = 30.0
FROST_RADIUS_ANGSTROM = 70.0
FROST_DEPTH = 0.6
FROST_SLIDE_ANGSTROM = 20.0


def illumination(workload: Workload, rng: np.random.Generator) -> np.ndarray:
    """The relative intensity that stands still on the detector; it broadcasts to (y, x)."""
    effects, pixel = workload.effects, workload.pixel_size_angstrom
    intensity = np.ones((1, 1))
    if effects.beam_edge:
        outside_px = depth_beyond_line_px(workload.frame_shape, effects.beam_edge, BEAM_EDGE_ANGLE)
        intensity = intensity * _straight_edge(-outside_px * pixel / FRESNEL_UNIT_ANGSTROM)
    if effects.shadow:
        depth_px = depth_beyond_line_px(workload.frame_shape, effects.shadow, rng.uniform(0, 2 * np.pi))
        cover = soft_step(depth_px * pixel / SHADOW_BLUR_ANGSTROM)
        intensity = intensity * (1 - (1 - SHADOW_TRANSMISSION) * cover)
    return intensity.astype(np.float32)


def _straight_edge(inside: np.ndarray) -> np.ndarray:
    """Fresnel diffraction at a straight edge, by the distance into the beam in Fresnel units."""
    from scipy.special import fresnel

    sine, cosine = fresnel(inside)
    coherent = ((cosine + 0.5) ** 2 + (sine + 0.5) ** 2) / 2
    incoherent = inside > 0
    return incoherent + (coherent - incoherent) * np.exp(-((inside / COHERENCE_UNITS) ** 2))


def frame_intensities(workload: Workload) -> np.ndarray:
    """(frame,) dose of each frame over the nominal one."""
    effects, frames = workload.effects, workload.frames
    intensities = 1 + effects.unequal_frames * np.linspace(1, -1, frames)
    intensities[[0, -1]] *= 1 - effects.dim_frames
    intensities[: count(effects.blank_frames * frames)] = 0
    intensities[frames - count(effects.beam_lost * frames) :] = 0
    return intensities


def frost_transmission(workload: Workload, frame: int, key: tuple[int, ...]) -> np.ndarray:
    """(y, x) transmission of lumps of frost, each of which slides its own way."""
    rng, pixel = np.random.default_rng(key), workload.pixel_size_angstrom
    starts_px = scatter_px(workload.frame_shape, count(workload.effects.sliding_frost), rng)
    angles = rng.uniform(0, 2 * np.pi, len(starts_px))
    slid_px = FROST_SLIDE_ANGSTROM / pixel * frame / workload.frames
    centres_px = starts_px + slid_px * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    transmission = np.ones(workload.frame_shape, np.float32)
    darken_by_balls(transmission, centres_px, FROST_RADIUS_ANGSTROM / pixel, FROST_DEPTH)
    return transmission
