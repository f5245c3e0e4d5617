"""How much device memory a correction takes, besides the frames and the detector's maps."""

import math
from functools import lru_cache

from relion_mc.device.cutting import plan_cutting
from relion_mc.device.resampling import MAX_IMAGES
from relion_mc.motion.geometry import (
    MIN_ALIGNED_SIDE_PX,
    Tiling,
    fine_tiling,
    survey_tiling,
    whole_frame_tiling,
)
from relion_mc.motion.render import STREAMED_IMAGES, canvas_for, frame_factors
from relion_mc.motion.settings import Settings

# Small arrays, and gaps between the large ones.
SPARE_BYTES = 16 << 20


def _strip_floats(frames: int, tiling: Tiling) -> int:
    cutting = plan_cutting(tiling.band, tiling.binning)
    return 2 * cutting.batch(frames * tiling.count) * math.prod(cutting.strips_shape)


def _alignment_floats(frames: int, tiling: Tiling, patches: int) -> int:
    coefficients = tiling.count * tiling.band.size
    groups = 4 * (frames + 1) * tiling.count * tiling.low.size
    maps = 3 * frames * patches * math.prod(tiling.map_shape)
    working = max(_strip_floats(frames, tiling), groups + maps, 8 * coefficients)
    return (2 * frames + 12) * coefficients + working


def _survey_floats(shape: tuple[int, int], settings: Settings) -> int:
    """The half sums, the maps of bad pixels and the flattened gain, and the spectra of the half sums."""
    tiling = survey_tiling(shape, settings)
    return 7 * math.prod(shape) // 2 + 6 * tiling.count * tiling.band.size + _strip_floats(2, tiling)


@lru_cache(maxsize=16)
def working_bytes(shape: tuple[int, int, int], settings: Settings, streamed: bool) -> int:
    """The largest stage's need, for a (frame, y, x) movie."""
    frames, pixels = shape[0], shape[1] * shape[2]
    canvas = canvas_for(shape[1:], settings)
    images = min(STREAMED_IMAGES if streamed else MAX_IMAGES, frame_factors(frames, settings).shape[1])
    stages = [5 * pixels, (images + 2) * math.prod(canvas.shape) + 2 * math.prod(canvas.binned) + pixels // 4]
    if min(shape[1:]) >= MIN_ALIGNED_SIDE_PX:
        stages.append(_survey_floats(shape[1:], settings))
    if settings.max_iterations > 0 and min(shape[1:]) >= MIN_ALIGNED_SIDE_PX:
        tiling = fine_tiling(shape[1:], settings)
        whole = _alignment_floats(frames, whole_frame_tiling(shape[1:], settings), 1)
        tiled = _alignment_floats(frames, tiling, min(tiling.count, math.prod(settings.patches)))
        stages.append(pixels + max(whole, tiled))  # The image is the gain times the flat field.
    repair_bytes = (5 if streamed else 4) * pixels
    return repair_bytes + 4 * max(stages) + SPARE_BYTES
