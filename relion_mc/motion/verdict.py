"""Judging a movie's alignment from its own data."""

import math

import numpy as np

from relion_mc.motion.refine import Fit

# Aligning pure noise makes its frames seem to share this many standard deviations, and more with more
# parameters to fit.
CHANCE_DEVIATIONS = 5.0
CHANCE_DEVIATIONS_PER_ROOT_PARAMETER = 1.0
LEAST_GAIN = 3.0
# The score averages over this part of the refinement's band: 21 to 5 A where the pixels allow.
SCORE_BAND = (1 / 6, 0.7)


def has_signal(fit: Fit) -> bool:
    parameters = 2 * (len(fit.global_px) - 1)
    chance = CHANCE_DEVIATIONS + CHANCE_DEVIATIONS_PER_ROOT_PARAMETER * math.sqrt(parameters)
    return fit.signal.log_likelihood(fit.products) > chance * fit.signal.chance


def helps(fit: Fit, simpler_products: np.ndarray, simpler_freedom: float) -> bool:
    """Whether a fit would beat a simpler one on data that neither has seen.

    Each parameter flatters the likelihood by one unit (Akaike 1974, IEEE Trans. Autom. Control 19, 716).
    """
    gain = fit.signal.log_likelihood(fit.products - simpler_products)
    return gain > max(fit.freedom - simpler_freedom, 0) + LEAST_GAIN


def score(fit: Fit) -> float:
    snr = fit.signal.sum_snr
    low, high = (round(part * len(snr)) for part in SCORE_BAND)
    return max(float(snr[low:high].mean()), 0.0)
