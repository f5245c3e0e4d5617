"""Making or refining a gain reference: the plan. The job's folder is a scratch one, and gets no results."""

import contextlib
import tempfile
from collections.abc import Callable, Generator
from dataclasses import replace
from pathlib import Path

import numpy as np

from relion_mc.detector.estimate_gain import GainEstimate, Totals, new_gain, refined_gain
from relion_mc.detector.sums import MIN_SIDE_PX, RawSumTask
from relion_mc.device.resources import cores
from relion_mc.engine.task import MovieTask
from relion_mc.errors import InputError
from relion_mc.formats import mrc
from relion_mc.formats.gain import reciprocal
from relion_mc.formats.movies.movie import Movie
from relion_mc.job.gain.processor import AddQuery, GainProcessor, TotalsQuery, kind_of
from relion_mc.job.inputs.listing import Listing
from relion_mc.job.motioncorr.sampling import evenly_spaced, specimens, split_in_halves, take_sample
from relion_mc.job.outcome import Answer, Entry
from relion_mc.job.outputs.identity import movie_identity
from relion_mc.job.outputs.table_files import JobTable
from relion_mc.job.settings import JobSettings
from relion_mc.job.work import Ask, Work
from relion_mc.report.events import Event, JobWarning
from relion_mc.timing.timers import Timers

# This many movies of each half are tested for a shared specimen.
TESTED_MOVIES = 6


class GainEstimation(Work):
    """Implements `Work`, which documents the methods. With a gain in the settings, that one is refined.

    Attributes:
        estimate: The gain, once it is written.
        movies: How many movies went into it.
    """

    doing, done = "Summing", "summed"
    finishes_movies = False

    _processor: GainProcessor
    _first: Movie

    def __init__(
        self, job: JobSettings, output: str, most_movies: int, advance: Callable[[int], None]
    ) -> None:
        """`advance` is called after each movie, with the number of them all."""
        super().__init__(job)
        self._output, self._most_movies, self._advance = output, most_movies, advance
        self.estimate: GainEstimate | None = None
        self.movies = 0

    def other_inputs(self) -> list[str]:
        return [path for path in (self.job.gain_path, self.job.dark_path) if path]

    def read_table(self) -> Listing:
        """The optics play no part in a gain, so what is said of them is dropped."""
        return replace(super().read_table(), warnings=())

    def job_files(self, listing: Listing) -> list[tuple[str, str]]:
        return [(self._output, "the gain")]

    def tables(self, is_tomography: bool) -> list[JobTable]:
        return []

    def open(self, timers: Timers) -> GainProcessor:
        self._processor = GainProcessor(self.job)
        return self._processor

    def preflight(self, listing: Listing, entries: list[Entry]) -> Generator[Event, None, MovieTask]:
        """The first readable movie decides which kind of movie the gain is for."""
        _check_writable(self._output)
        calibration = self._processor.calibration
        readable = self.first_readable(entries) or entries
        try:
            self._first = self._processor.open(readable[0].movie)
        except InputError as error:
            raise InputError(f"expected at least one readable movie, found none: {error}") from None
        movie = calibration.subtract_dark(self._first)
        if message := calibration.check_orientation(self._first):
            yield JobWarning(message)
        calibration.for_movie(self._first)
        if self.job.gain_path and min(movie.shape[1:]) < MIN_SIDE_PX:
            raise InputError(
                f"expected frames of {MIN_SIDE_PX} pixels a side or more, found {kind_of(movie)}"
            )
        return RawSumTask(movie, range(movie.shape[0]), self.job.correction)

    def before_work(
        self, listing: Listing, pending: list[Entry], ask: Ask
    ) -> Generator[Event, None, list[Entry]]:
        """All the work is done here, by queries, and no entry is handed out."""
        entries = evenly_spaced(listing.entries, self._most_movies)
        if self.job.gain_path:
            entries = yield from _without_copies(entries)
        halves = split_in_halves(entries)
        if self.job.gain_path:
            self._check_independent(halves, ask)
        sums = yield from self._add_up(halves, ask)
        self.estimate = (
            self._refine(sums) if self.job.gain_path else new_gain(sum(sums.values(), np.zeros(())))
        )
        # RELION divides EER movies by an MRC gain, and multiplies all others.
        multiplier = self.estimate.multiplier
        mrc.write_image(self._output, reciprocal(multiplier) if self._first.is_eer else multiplier, 1.0)
        return []

    def _check_independent(self, halves: tuple[list[Entry], list[Entry]], ask: Ask) -> None:
        if specimens([*halves[0], *halves[1]]) < 2:
            raise InputError(
                "expected two or more different movies or tilt series to refine a gain, found one"
            )
        tested = [evenly_spaced(half, TESTED_MOVIES) for half in halves]
        sample = take_sample(tested, self._first.shape[1:], ask, cores(), whole=False)
        if sample.copies or sample.shares_specimen():
            raise InputError(
                "expected movies of different places, found that they share a specimen, which would get into "
                "the gain; for tilts, give a tilt-series STAR file with several series"
            )

    def _add_up(
        self, halves: tuple[list[Entry], list[Entry]], ask: Ask
    ) -> Generator[Event, None, dict[int, np.ndarray]]:
        kind, first = kind_of(self._first), self._first.path
        queries = [
            AddQuery(e.movie, half, kind, first) for half, entries in enumerate(halves) for e in entries
        ]
        lanes = {}
        for outcome in ask(queries):
            if isinstance(outcome, Answer):
                lanes[outcome.lane] = outcome.movie
                self.movies += 1
            else:
                yield JobWarning(f"skipped {outcome.movie}: {outcome.cause}")
            self._advance(len(queries))
        if not lanes:
            raise InputError("expected at least one readable movie, found none")
        totals = Totals()
        for outcome in ask([TotalsQuery(movie, lane=lane) for lane, movie in lanes.items()]):
            if not isinstance(outcome, Answer):
                raise InputError(f"{outcome.movie} could be read only once: {outcome.cause}")
            for half, counts in outcome.value.items():
                totals.add(half, counts)
        return totals.take()

    def _refine(self, sums: dict[int, np.ndarray]) -> GainEstimate:
        if len(sums) < 2:
            raise InputError("expected readable movies in both halves of the list, found them in only one")
        calibrated = self._processor.calibration.for_movie(self._first)
        assert calibrated.gain is not None
        gain = calibrated.gain if calibrated.defects is None else calibrated.gain * ~calibrated.defects
        return refined_gain((sums[0], sums[1]), gain, self.movies, cores())


def _check_writable(output: str) -> None:
    folder = Path(output).parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"{output}: cannot write to the folder {folder}: {error.strerror}") from None


def _without_copies(entries: list[Entry]) -> Generator[Event, None, list[Entry]]:
    """A copy's noise would pass for the detector's pattern."""
    originals: dict[str, Entry] = {}
    for entry in entries:
        identity = entry.movie
        with contextlib.suppress(InputError):  # An unreadable movie is named when it is summed.
            identity = movie_identity(entry.movie)
        if originals.setdefault(identity, entry) is not entry:
            yield JobWarning(f"skipped {entry.movie}: it is a copy of {originals[identity].movie}")
    return list(originals.values())
