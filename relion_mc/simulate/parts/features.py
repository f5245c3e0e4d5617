"""What lies in and on the specimen besides its texture. All of it moves with the specimen."""

import numpy as np

from relion_mc.simulate.effects import count
from relion_mc.simulate.parts.shapes import (
    darken_by_balls,
    depth_beyond_line_px,
    scatter_px,
    soft_step,
    windows,
)
from relion_mc.simulate.workloads import Workload

EDGE_ANGSTROM = 4.0
BEAD_RADIUS_ANGSTROM = 50.0
BEAD_DEPTH = 0.6
CARBON_BRIGHTNESS, CARBON_CONTRAST = 0.85, 1.5
PARTICLE_RADIUS_ANGSTROM = 60.0
PARTICLE_CONTRAST = 2.0
FILAMENT_RADIUS_ANGSTROM = 90.0
FILAMENT_REPEAT_ANGSTROM = 40.0
FILAMENT_REPEAT_CONTRAST = 0.05
LATTICE_CELL_ANGSTROM = 62.0
LATTICE_ORDERS = 6
CRYSTAL_RADIUS_ANGSTROM = 150.0
ICE_SPACING_ANGSTROM = 3.7
FRINGE_CONTRAST = 0.15

Shape = tuple[int, ...]


def brightness_and_contrast(
    workload: Workload, shape: Shape, margin_px: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The brightness of each pixel, and the factor on its texture; both broadcast to `shape`."""
    effects, pixel = workload.effects, workload.pixel_size_angstrom
    brightness, contrast = _obstacle(workload, shape, margin_px, rng)
    if effects.sparse_particles:
        cover = _particles(shape, effects.sparse_particles, PARTICLE_RADIUS_ANGSTROM / pixel, rng)
        contrast = contrast * cover * PARTICLE_CONTRAST
    if effects.filaments:
        cover, repeat = _filaments(shape, count(effects.filaments), pixel, rng)
        brightness, contrast = brightness * (1 + repeat), contrast * cover
    if effects.carbon_edge:
        depth_px = depth_beyond_line_px(shape, effects.carbon_edge, rng.uniform(0, 2 * np.pi), margin_px)
        cover = soft_step(depth_px * pixel / EDGE_ANGSTROM)
        brightness = brightness * (1 + (CARBON_BRIGHTNESS - 1) * cover)
        contrast = contrast + (CARBON_CONTRAST - contrast) * cover
    if effects.gold_beads:
        beads = np.ones(shape, np.float32)
        centres_px = scatter_px(workload.frame_shape, count(effects.gold_beads), rng) + margin_px
        darken_by_balls(beads, centres_px, BEAD_RADIUS_ANGSTROM / pixel, BEAD_DEPTH)
        brightness, contrast = brightness * beads, contrast * beads
    passing = 1 - effects.thick_ice
    return brightness * passing, contrast * passing**2


def _obstacle(
    workload: Workload, shape: Shape, margin_px: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    if workload.obstacle == "none":
        return np.ones((1, 1)), np.ones((1, 1))
    y, x = (axis - margin_px for axis in np.ogrid[: shape[0], : shape[1]])
    width, height = workload.width, workload.height
    if workload.obstacle == "foil":  # thick and grainy, along the left of the field
        depth_px = np.hypot(x - 2 * width, y - 0.7 * height) - 1.72 * width
        brightness, contrast = 0.7, 2.0
    elif workload.obstacle == "hole":  # no ice, over the lower right
        depth_px = 0.65 * min(width, height) - np.hypot(x - width, y - height)
        brightness, contrast = 1.15, 0.0
    else:  # a few dark lumps
        lumps = rng.uniform((0.1, 0.1, 0.04), (0.9, 0.9, 0.12), (5, 3)) * (width, height, min(width, height))
        depth_px = np.max([radius - np.hypot(x - cx, y - cy) for cx, cy, radius in lumps], axis=0)
        brightness, contrast = 0.35, 0.2
    cover = soft_step(depth_px * workload.pixel_size_angstrom / EDGE_ANGSTROM)
    return 1 + (brightness - 1) * cover, 1 + (contrast - 1) * cover


def _particles(shape: Shape, share: float, radius_px: float, rng: np.random.Generator) -> np.ndarray:
    """(y, x) cover, 0 to 1, of discs."""
    cover = np.zeros(shape, np.float32)
    centres_px = rng.uniform(0, 1, (count(share * cover.size / (np.pi * radius_px**2)), 2)) * shape[::-1]
    for window, x, y in windows(cover, centres_px, 1.5 * radius_px):
        np.maximum(window, soft_step(10 * (1 - np.hypot(x, y) / radius_px)), out=window)
    return cover


def _filaments(
    shape: Shape, number: int, pixel_angstrom: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """(y, x) cover of nearly parallel, straight filaments, and the contrast of their repeat."""
    cover, repeat = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    angles = rng.uniform(0, np.pi) + rng.normal(0, 0.1, number)
    for angle, (_, x, y) in zip(
        angles, windows(cover, scatter_px(shape, number, rng), max(shape)), strict=True
    ):
        along = (x * np.cos(angle) + y * np.sin(angle)) * pixel_angstrom
        across = (y * np.cos(angle) - x * np.sin(angle)) * pixel_angstrom
        inside = soft_step((FILAMENT_RADIUS_ANGSTROM - np.abs(across)) / EDGE_ANGSTROM)
        np.maximum(cover, inside, out=cover)
        repeat += FILAMENT_REPEAT_CONTRAST * inside * np.cos(2 * np.pi * along / FILAMENT_REPEAT_ANGSTROM)
    return cover, repeat


def lattice(workload: Workload, shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """(y, x) contrast of a square 2D crystal with random structure factors."""
    step = 2 * np.pi * workload.pixel_size_angstrom / LATTICE_CELL_ANGSTROM
    orders = np.arange(-LATTICE_ORDERS, LATTICE_ORDERS + 1)
    waves = (orders[:, None] + 1j * orders[orders > 0]).ravel() * step * np.exp(1j * rng.uniform(0, np.pi))
    waves = waves[np.abs(waves) < 0.8 * np.pi]
    factors = (rng.normal(size=len(waves)) + 1j * rng.normal(size=len(waves))) / np.abs(waves)
    along_y = np.exp(1j * np.outer(np.arange(shape[0]), waves.imag)) * factors
    image = (along_y @ np.exp(1j * np.outer(waves.real, np.arange(shape[1])))).real
    return (image * workload.effects.lattice / max(image.std(), 1e-30)).astype(np.float32)


def ice_fringes(workload: Workload, shape: Shape, margin_px: int, key: Shape, frame: int) -> np.ndarray:
    """(y, x) contrast of crystals of ice, whose fringes have a new amplitude and phase in each frame."""
    rng, pixel = np.random.default_rng(key), workload.pixel_size_angstrom
    centres_px = scatter_px(workload.frame_shape, count(workload.effects.crystalline_ice), rng) + margin_px
    angles = rng.uniform(0, np.pi, len(centres_px))
    flicker = np.random.default_rng((*key, frame + 1))
    fringes, radius_px = np.zeros(shape, np.float32), CRYSTAL_RADIUS_ANGSTROM / pixel
    if 2 * pixel > ICE_SPACING_ANGSTROM:
        return fringes
    for angle, (window, x, y) in zip(angles, windows(fringes, centres_px, 1.2 * radius_px), strict=True):
        phase = 2 * np.pi * (x * np.cos(angle) + y * np.sin(angle)) * pixel / ICE_SPACING_ANGSTROM
        amplitude = FRINGE_CONTRAST * flicker.uniform(0, 2) * soft_step(20 * (1 - np.hypot(x, y) / radius_px))
        window += amplitude * np.cos(phase + flicker.uniform(0, 2 * np.pi))
    return fringes
