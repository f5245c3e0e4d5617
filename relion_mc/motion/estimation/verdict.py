"""Judging a movie from its own data, in a microscopist's words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from relion_mc.motion.estimation.likelihood import Likelihood
from relion_mc.motion.estimation.newton import Fit
from relion_mc.motion.estimation.signal import even_weights, fit_signal, ratio
from relion_mc.motion.estimation.solution import CLEAR_DEVIATIONS, Solution
from relion_mc.motion.geometry import Tiling
from relion_mc.motion.result import Model, Quality
from relion_mc.motion.settings import Settings
from relion_mc.motion.survey import Survey

# The score averages over these spacings; for pixels above 1.6 A, over the same multiples of the pixel.
SCORE_BAND_ANGSTROM = (21.0, 5.0)
SCORE_COARSEST_PIXEL_ANGSTROM = 1.575
# The motion is unknown if its error is above both.
LARGEST_ERROR_ANGSTROM = 1.5
LARGEST_ERROR_PX = 0.75
# The pattern that is taken off may be wrong by this share, which stretches the track by up to so much.
PATTERN_UNCERTAINTY = 0.2
PATTERN_REACH_ANGSTROM = 3.0
LARGEST_PATTERN_RATIO = 3.0
LARGEST_UNCHANGING_SHARE = 0.5

MOST_REPAIRED_FRACTION = 0.1
MOST_FAULTY_FRAMES_FRACTION = 0.25
MOST_DARK_FRACTION = 2 / 3
MOST_RUNS_NAMED = 4


@dataclass(frozen=True)
class Evidence:
    """What a fit says about the specimen.

    Attributes:
        score: As in `Quality`.
        pattern_ratio: The power of the pattern's coloured part over the specimen's, at the frequencies that
            decide the shifts.
        unchanging_share: Share of the specimen's power there that neither moves nor fades.
    """

    score: float
    pattern_ratio: float
    unchanging_share: float


def weigh_evidence(likelihood: Likelihood, fit: Fit, tiling: Tiling, settings: Settings) -> Evidence:
    rings, signal, pixel = likelihood.rings, fit.signal, settings.pixel_size_angstrom
    # All tiles count alike here. Weighted by their signal, the luckiest would make a weak movie's score.
    even = even_weights(rings, ~signal.tiles.left_out)
    snr = fit_signal(rings, fit.products, even, signal.pattern).sum_snr
    side_angstrom = tiling.extent_px[0] * min(pixel, SCORE_COARSEST_PIXEL_ANGSTROM)
    first, stop = (round(side_angstrom / spacing) for spacing in SCORE_BAND_ANGSTROM)
    score = max(float(snr[min(first, len(snr) - 1) : max(stop, first + 1)].mean()), 0.0)

    weight = rings.counts.sum(axis=0) * signal.weight * np.arange(len(snr)) ** 2
    specimen = (weight * rings.pairs) @ signal.specimen
    unchanging = likelihood.pattern(fit.products, signal, must_fade=True) - signal.pattern
    pattern_ratio, unchanging_share = ratio(
        np.array([signal.pattern - signal.pattern.min(), unchanging]) @ (weight * rings.still_overlap),
        specimen,
    )
    return Evidence(score, float(pattern_ratio), float(unchanging_share))


def judge_alignment(solution: Solution, evidence: Evidence, survey: Survey, settings: Settings) -> Quality:
    """The verdict on the motion."""
    if solution.outcome == "no signal":
        return Quality(
            "none", evidence.score, True, "the frames share no signal: no specimen, or ice too thick"
        )
    if solution.outcome == "still" and solution.fit.deviations < CLEAR_DEVIATIONS:
        return Quality("none", evidence.score, True, "too little signal to find the motion")
    # Only a dose that was stated says how fast a specimen fades.
    fades = evidence.unchanging_share < LARGEST_UNCHANGING_SHARE or not settings.dose_weighting
    above_noise = survey.half_sums.white_pattern > survey.sums.noise_variance / len(
        survey.faulty_frames.sound
    )
    if solution.outcome == "still" and (above_noise or not fades):
        return Quality("none", 0.0, True, "nothing moves or fades like a specimen: an empty hole, or no beam")

    reach_px = PATTERN_REACH_ANGSTROM / settings.pixel_size_angstrom
    bias_px = solution.length_px
    if solution.moves:
        bias_px = min(solution.length_px, reach_px) * min(PATTERN_UNCERTAINTY * evidence.pattern_ratio, 1)
    error_px = math.hypot(solution.error_px, bias_px)
    error_angstrom = error_px * settings.pixel_size_angstrom
    model: Model = "local" if solution.outcome == "local" else "global" if solution.moves else "none"
    quality = Quality(model, evidence.score, motion_error_angstrom=error_angstrom)
    # A specimen that moves far cannot be what the unaligned frames share.
    if evidence.pattern_ratio > LARGEST_PATTERN_RATIO or (above_noise and solution.length_px > reach_px):
        reason = "a fixed pattern outweighs the specimen: check the gain and dark references"
        return replace(quality, flagged=True, reason=reason)
    if error_angstrom > LARGEST_ERROR_ANGSTROM and error_px > LARGEST_ERROR_PX:
        return replace(
            quality,
            flagged=True,
            reason=f"too little signal: the motion is uncertain by {error_angstrom:.1f} A",
        )
    if model == "none":
        return replace(quality, reason="alignment does not beat the plain sum")
    if model == "global" and settings.wants_local_motion:
        return replace(quality, reason="local motion does not help")
    return quality


def _named(frames: Sequence[int], what: str) -> str:
    """Such as "frames 1, 7-12 are blank". The frames that are corrected count from 1."""
    runs = [
        [frame + 1 for _, frame in run] for _, run in groupby(enumerate(frames), lambda at: at[1] - at[0])
    ]
    if len(runs) > MOST_RUNS_NAMED:
        return f"{len(frames)} frames are {what}"
    names = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)
    return f"frames {names} are {what}" if len(frames) > 1 else f"frame {names} is {what}"


def with_survey(quality: Quality, survey: Survey, pixels: int) -> Quality:
    """Add the figures and the faults that were found before the alignment, in frames of so many pixels."""
    faulty, dark = survey.faulty_frames, survey.half_sums.dark_fraction
    sound, repaired = len(faulty.sound) / faulty.count, len(survey.hot_pixels) / pixels
    reasons = []
    if faulty.blank:
        reasons.append(_named(faulty.blank, "blank"))
    if faulty.originals:
        reasons.append(_named(sorted(faulty.originals), "repeated"))
    if dark > MOST_DARK_FRACTION:
        reasons.append(f"{100 * dark:.0f} % of the frame is dark: a grid bar, or the beam is off centre")
    if repaired > MOST_REPAIRED_FRACTION:
        reasons.append(f"{100 * repaired:.0f} % of the pixels are bad")
    flagged = (
        1 - sound > MOST_FAULTY_FRAMES_FRACTION
        or dark > MOST_DARK_FRACTION
        or repaired > MOST_REPAIRED_FRACTION
    )
    if quality.reason:
        reasons.insert(0 if quality.flagged and not flagged else len(reasons), quality.reason)
    return replace(
        quality,
        flagged=quality.flagged or flagged,
        reason="; ".join(reasons),
        mean_counts=survey.sums.mean,
        usable_fraction=sound * (1 - dark) * survey.sums.pixels / pixels
        if survey.sums.standard_deviation
        else 0.0,
        ice_ring=survey.half_sums.ice_ring,
    )
