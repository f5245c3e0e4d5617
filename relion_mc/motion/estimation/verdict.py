"""Judging a movie's alignment from its own data."""

from dataclasses import replace

from relion_mc.motion.estimation.newton import Fit
from relion_mc.motion.result import Quality

# Once its drift and spectrum are fitted, pure noise seems to share a signal of up to 4 standard deviations.
CHANCE_DEVIATIONS = 6.0
LEAST_GAIN = 3.0
MOST_REPAIRED_FRACTION = 0.1
# The score averages over this part of the refinement's band: 21 to 5 A where the pixels allow.
SCORE_BAND = (1 / 6, 0.7)


def has_signal(fit: Fit) -> bool:
    """Whether the frames share more than chance explains. Ask it before refining, which fits noise too."""
    return fit.signal.log_likelihood(fit.products) > CHANCE_DEVIATIONS * fit.signal.chance


def helps(gain: float, parameters: float) -> bool:
    """Whether a gain in log likelihood, bought with more parameters, would hold on data not yet seen.

    Each parameter flatters the likelihood by one unit (Akaike 1974, IEEE Trans. Autom. Control 19, 716).
    """
    return gain > parameters + LEAST_GAIN


def score(fit: Fit) -> float:
    snr = fit.signal.sum_snr
    low, high = (round(part * len(snr)) for part in SCORE_BAND)
    return max(float(snr[low:high].mean()), 0.0)


def with_repairs(quality: Quality, repaired_fraction: float) -> Quality:
    """Flag a movie in which much had to be repaired that was not known to be bad."""
    if repaired_fraction <= MOST_REPAIRED_FRACTION:
        return quality
    return replace(quality, flagged=True, reason=f"{100 * repaired_fraction:.0f} % of the pixels are bad")
