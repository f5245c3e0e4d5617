"""The detector's pattern, learned from movies: it is in all of them, and each specimen is in one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from relion_mc.detector.common_power import DETECT_SIGMAS, CommonPower, Halves
from relion_mc.detector.flat_field import flat_field_of
from relion_mc.detector.response import filtered_response
from relion_mc.detector.shared_specimen import Change, common_part_moves
from relion_mc.detector.sums import MovieSums

# Only the copies of a movie have the same noise.
COPY_CORRELATION = 0.8
MOVIES_TESTED_FOR_MOTION = 12
# A gain is stale if it leaves this RMS over the whole frame.
STALE_GAIN_ERROR = 0.007
# A pattern that is too faint to move the alignment still counts as a gain's error from this RMS. Fewer
# standard errors than those that prove it are a reason to read more movies.
LEAST_GRAIN, HINT_SIGMAS = 0.01, 2.0
# Refining changes no pixel's gain by more than this factor.
MOST_REFINEMENT = 4.0
# A mean below this part of the spread has been subtracted, and leaves nothing to divide by.
LEAST_LEVEL = 0.05


@dataclass(frozen=True, eq=False)
class Pattern:
    """What a sample taught.

    Attributes:
        flat_field: (y, x) float32 multiplier for the alignment, on top of the gain. None if there is no
            pattern.
        movies: How many movies were used.
        gain_error: RMS of the pattern that covers the whole frame, relative to the mean count; else 0.
        shares_specimen: Nothing was learned, since the movies show the same specimen.
        refinement: (y, x) float32 multiplier on top of a stale gain, for the sums; or None.
    """

    flat_field: np.ndarray | None
    movies: int
    gain_error: float = 0.0
    shares_specimen: bool = False
    refinement: np.ndarray | None = None

    def refined(self, gain: np.ndarray | None) -> np.ndarray:
        """The (y, x) gain that replaces a stale one, or none. The pattern must have a `refinement`."""
        assert self.refinement is not None
        return self.refinement if gain is None else gain * self.refinement

    def describe_error(self) -> str:
        """The evidence that a gain is stale, as part of a sentence."""
        return f"{self.movies} movies share a pattern of {100 * self.gain_error:.1f} % RMS"


class Sample:
    """The sums of movies, in two halves. Movies that may share a specimen must go into the same half.

    The result depends on the order in which they are added. Copies and movies without counts are left out.

    Attributes:
        copies: How many movies were left out as copies of others.
    """

    def __init__(self, threads: int = 1) -> None:
        self.copies, self._threads = 0, threads
        self._noises: list[np.ndarray] = []
        self._changes: tuple[list[Change], list[Change]] = ([], [])
        self._window_sums: dict[int, np.ndarray] = {}
        self._whole_sums: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._noises)

    def add(self, half: int, sums: MovieSums) -> None:
        change = Change(sums)
        if not change.level > LEAST_LEVEL * sums.early.std():
            return
        noise = change.noise()
        if any(float(noise @ other) > COPY_CORRELATION for other in self._noises):
            self.copies += 1
            return
        vars(self).pop("_common", None)
        self._noises.append(noise)
        if len(self._changes[half]) < MOVIES_TESTED_FOR_MOTION:
            self._changes[half].append(change)
        _add(self._window_sums, half, sums.early + sums.late)
        if sums.whole is not None:
            _add(self._whole_sums, half, sums.whole)

    def shows_pattern(self) -> bool:
        """Whether the halves have so much in common that learning is worth its time."""
        if not all(self._changes):
            return False
        return self._common.harms_everywhere or self._common.harms_in_places

    def hints_at_gain_error(self) -> bool:
        """Whether more movies may well show the error of a gain, though these need not prove it."""
        return all(self._changes) and _grain(self._common, HINT_SIGMAS) > 0

    def shares_specimen(self) -> bool:
        """Whether what the halves have in common is a specimen, at least in part."""
        return all(self._changes) and common_part_moves(self._changes, self._windows(), self._threads)

    def gain_error(self) -> float:
        """The RMS of a pattern that covers the whole frame, relative to the mean count; else 0."""
        if not all(self._changes):
            return 0.0
        error = _gain_error(self._common)
        return error if error and not self.shares_specimen() else 0.0

    def learn(self, *, for_own_movies: bool, refines_gain: bool = False) -> Pattern:
        """Learn the pattern from sums that are all whole.

        `for_own_movies` says that it will serve mostly the sampled movies. With `refines_gain`, a stale gain
        gets a refinement.
        """
        if not all(self._changes):
            return Pattern(None, len(self))
        if self.shares_specimen():
            return Pattern(None, len(self), shares_specimen=True)
        windows, common = self._windows(), self._common
        whole = Halves((self._whole_sums[0], self._whole_sums[1]), windows.levels)
        response = filtered_response(whole, common.share, self._threads, own=for_own_movies)
        flat_field = flat_field_of(response, whole.brightness)
        gain_error = _gain_error(common)
        if not (refines_gain and gain_error):
            return Pattern(flat_field, len(self), gain_error)
        if for_own_movies:  # The sums want the least error, whichever movies they are.
            response = filtered_response(whole, common.share, self._threads)
        refinement = np.reciprocal(np.clip(response, 1 / MOST_REFINEMENT, MOST_REFINEMENT))
        return Pattern(flat_field, len(self), gain_error, refinement=refinement)

    @cached_property
    def _common(self) -> CommonPower:
        return CommonPower(self._windows(), len(self))

    def _windows(self) -> Halves:
        first, second = self._window_sums[0], self._window_sums[1]
        return Halves((first, second), (float(first.mean()), float(second.mean())))


def _grain(common: CommonPower, sigmas: float) -> float:
    return common.grain_rms if common.grain_rms >= LEAST_GRAIN and common.grain_sigmas > sigmas else 0.0


def _gain_error(common: CommonPower) -> float:
    """The RMS of a pattern that is in nearly every window, as fringes and gold beads are not; else 0."""
    is_everywhere = common.harms_everywhere and common.least_rms >= STALE_GAIN_ERROR
    return max(common.rms if is_everywhere else 0.0, _grain(common, DETECT_SIGMAS))


def _add(sums: dict[int, np.ndarray], half: int, values: np.ndarray) -> None:
    if half in sums:
        sums[half] += values
    else:
        sums[half] = values.copy()
