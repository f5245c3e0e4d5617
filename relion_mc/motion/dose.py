"""Radiation damage and dose weighting (Grant and Grigorieff 2015, eLife 4, e06980)."""

from functools import lru_cache

import numpy as np

from relion_mc.motion.settings import Settings

# The first point only continues the line below 100 kV.
VOLTAGES_KV = (0, 100, 200, 300)
CRITICAL_EXPOSURE_SCALES = (0.48, 0.64, 0.8, 1.0)
FILTER_SAMPLES = 1024
# The largest error that the low-rank form may leave in any frame's weight.
WEIGHT_TOLERANCE = 2e-3


def fading(frames: int, frequency_per_angstrom: np.ndarray, settings: Settings) -> np.ndarray:
    """(frame, frequency) amplitude of the signal, over that in the first frame.

    Pre-exposure scales all frames alike, so it drops out.
    """
    scale = np.interp(settings.voltage_kv, VOLTAGES_KV, CRITICAL_EXPOSURE_SCALES)
    critical_e_per_a2 = scale * (0.245 * np.maximum(frequency_per_angstrom, 1e-9) ** -1.665 + 2.81)
    return np.exp(-np.outer(np.arange(frames) * settings.dose_per_frame_e_per_a2, 0.5 / critical_e_per_a2))


@lru_cache(maxsize=16)
def separated_weights(frames: int, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """The dose weights as a short sum of products: (frame, rank) factors and (rank, sample) filters.

    The filters are sampled evenly from 0 to sqrt(1/2) cycles per pixel. The frames can thus be summed
    into a few images before any transform, instead of being transformed one by one.
    """
    frequency = np.linspace(0, np.sqrt(0.5), FILTER_SAMPLES) / settings.pixel_size_angstrom
    weights = fading(frames, frequency, settings)
    weights /= np.linalg.norm(weights, axis=0)
    # The mean over frames leads, so that the image's mean is exact.
    level = np.full((frames, 1), frames**-0.5)
    rest = weights - weights.mean(axis=0)
    factors = np.hstack([level, np.linalg.svd(rest, full_matrices=False)[0]])
    for rank in range(1, frames + 1):
        filters = factors[:, :rank].T @ weights
        if np.abs(factors[:, :rank] @ filters - weights).max() < WEIGHT_TOLERANCE:
            break
    return factors[:, :rank], filters
