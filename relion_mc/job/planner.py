"""What is to be done: reads and checks the input, and finds what earlier runs have finished.

A plan is a series of steps, made on a thread of its own while the devices start and rank 0 serves.
"""

import itertools
import queue
import threading
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from relion_mc.detector.calibration import Calibration
from relion_mc.errors import InputError
from relion_mc.formats.movies.movie import Movie
from relion_mc.job.inputs.listing import Listing
from relion_mc.job.inputs.movie_list import read_listing
from relion_mc.job.inputs.watch import Watcher
from relion_mc.job.movie_work import MovieWork, open_calibration, open_entry
from relion_mc.job.outcome import Entry, Failed, Finished
from relion_mc.job.outputs import naming
from relion_mc.job.outputs.provenance import changed_flags
from relion_mc.job.outputs.resume import Index, clear_temporary_files
from relion_mc.job.outputs.tables import table_files
from relion_mc.job.settings import JobSettings
from relion_mc.timing.timers import Timers

# The settings are blamed, and not the movies, if they fit none of this many readable ones at either
# end of the list.
MOVIES_TO_TRY = 5
HALT_TIMEOUT_S = 0.5


@dataclass(frozen=True, eq=False)
class Update:
    """The input as it now stands, and what is known of the movies that are new or newly written."""

    listing: Listing
    pending: list[Entry] = field(default_factory=list)
    finished: list[Finished] = field(default_factory=list)
    failed: list[Failed] = field(default_factory=list)


@dataclass(frozen=True)
class Remark:
    text: str
    is_warning: bool = True


# The calibration comes once, when work may start.
Step = Update | Calibration | Remark


class Planner:
    def __init__(self, job: JobSettings, index: Index, timers: Timers) -> None:
        self._job, self._index, self._timers = job, index, timers
        self._names = naming.NameCheck()
        self._seen: set[str] = set()
        self._steps: queue.SimpleQueue[Step | BaseException | Literal["end"]] = queue.SimpleQueue()
        self._halted = threading.Event()
        self._thread = threading.Thread(target=self._run, name="plan", daemon=True)
        self.has_ended = False
        self._thread.start()

    def steps(self, timeout_s: float) -> Iterator[Step]:
        """The steps made so far, after waiting a while for the first. Raises what the planning raised."""
        while not self.has_ended:
            try:
                step = self._steps.get(timeout=timeout_s)
            except queue.Empty:
                return
            timeout_s = 0
            if isinstance(step, BaseException):
                raise step
            if isinstance(step, str):
                self.has_ended = True
            else:
                yield step

    def halt(self) -> None:
        self._halted.set()
        self._thread.join(HALT_TIMEOUT_S)

    def _run(self) -> None:
        try:
            for step in self._plan_watch() if self._job.watch else self._plan_once():
                self._steps.put(step)
            self._steps.put("end")
        except BaseException as error:
            self._steps.put(error)

    def _plan_once(self) -> Iterator[Step]:
        listing = read_listing(self._job)
        if not listing.entries and not listing.missing:
            raise InputError(f"{self._job.inputs[0]}: expected at least one movie, found none")
        if repeated := [name for name, n in Counter(e.movie for e in listing.entries).items() if n > 1]:
            raise InputError(
                f"{self._job.inputs[0]}: {repeated[0]} is listed twice; expected each movie once"
            )
        self._index.load()
        update = self._take_in(listing, is_first=True)
        calibration = self._open_calibration()
        yield from self._check_first_movies(calibration, listing.entries)
        yield update
        yield calibration
        yield from self._compare_settings(update)
        if update.pending:
            yield from self._check_gain(calibration, listing.entries)

    def _plan_watch(self) -> Iterator[Step]:
        watcher, calibration = Watcher(self._job), self._open_calibration()
        self._index.load()
        listing, problem, has_started, is_last = None, "", False, False
        while not is_last and not self._halted.wait(watcher.poll_interval_s):
            if changed := watcher.changed_listing():
                self._seen -= watcher.drop_unlisted(changed)
                update = self._take_in(changed, is_first=listing is None)
                listing = changed
                watcher.expect(update.pending)
                yield Update(listing, [], update.finished, update.failed)
                yield from self._compare_settings(update)
            if watcher.problem != problem and (problem := watcher.problem):
                yield Remark(f"{problem} (waiting for it to change)")
            written = watcher.written()
            if is_last := watcher.has_timed_out:
                written += watcher.give_up()
            if listing is None or not written:
                continue
            yield Update(listing, written)
            entries = [] if has_started else [e for e in listing.entries if not watcher.is_waiting(e.movie)]
            if entries:
                has_started = yield from self._try_to_start(calibration, entries)
        if is_last and listing is None:
            raise InputError(problem or f"{self._job.inputs[0]} did not settle before --watch_timeout")
        if not has_started:
            yield calibration

    def _try_to_start(self, calibration: Calibration, entries: list[Entry]) -> Generator[Step, None, bool]:
        """Start a watch if the settings fit a movie. A collection may well begin with a few odd ones."""
        readable = sum(1 for _ in self._readable(entries))
        if not readable:
            return False
        try:
            yield from self._check_first_movies(calibration, entries)
        except InputError as error:
            if readable >= MOVIES_TO_TRY:
                raise
            yield Remark(f"{error} (waiting for a movie that the settings fit)")
            return False
        yield calibration
        yield from self._check_gain(calibration, entries)
        return True

    def _open_calibration(self) -> Calibration:
        with self._timers.movie("").stage("read gain"):
            return open_calibration(self._job)

    def _take_in(self, listing: Listing, is_first: bool) -> Update:
        """Sort the movies that are new in the listing. After the first, a bad name fails only its movie."""
        entries = [entry for entry in listing.entries if entry.movie not in self._seen]
        self._seen.update(entry.movie for entry in entries)
        self._claim_job_files(listing, entries)
        update, suffixes = Update(listing), naming.movie_suffixes(self._job.correction)
        roots = [naming.output_root(self._job.output_dir, entry.movie) for entry in entries]
        for entry, root in zip(entries, roots, strict=True):
            try:
                for suffix in suffixes:
                    self._names.claim(root + suffix, entry.movie)
            except InputError as error:
                if is_first:
                    raise
                update.failed.append(Failed(entry.movie, str(error)))
                continue
            if finished := self._index.look_up(entry.movie):
                update.finished.append(finished)
            if not (finished and self._job.only_unfinished):
                update.pending.append(entry)
        # In a watch only at first: later, temporary files may be this job's own.
        if is_first:
            paths = (*roots, *(path for path, _ in table_files(self._job, listing)))
            clear_temporary_files({path.rpartition("/")[0] or "/" for path in paths})
        return update

    def _claim_job_files(self, listing: Listing, entries: list[Entry]) -> None:
        job = self._job
        self._names.protect(filter(None, (job.gain_path, job.defect_path, *listing.tables)))
        gain_copy = job.output_dir + "gain.mrc"
        may_copy_gain = job.gain_path and not self._names.is_input(gain_copy)
        self._names.protect(entry.movie for entry in entries)
        if may_copy_gain:
            self._names.claim(gain_copy, "the gain")
        for path, owner in table_files(job, listing):
            self._names.claim(path, owner)

    def _compare_settings(self, update: Update) -> Iterator[Remark]:
        if self._job.only_unfinished or self._job.at_most is not None:
            entries = {entry.movie: entry for entry in update.listing.entries}
            if warning := changed_flags(self._job, ((entries[f.movie], f) for f in update.finished)):
                yield Remark(warning)

    def _readable(self, entries: Iterable[Entry]) -> Iterator[tuple[Entry, Movie]]:
        """The first few movies that open, which are the same for every run on one list."""

        def opened() -> Iterator[tuple[Entry, Movie]]:
            for entry in entries:
                try:
                    yield entry, open_entry(self._job, entry)
                except InputError:
                    continue

        return itertools.islice(opened(), MOVIES_TO_TRY)

    def _samples(self, entries: list[Entry]) -> Iterator[tuple[Entry, Movie]]:
        yield from self._readable(entries)
        yield from self._readable(reversed(entries[MOVIES_TO_TRY:]))

    def _check_first_movies(self, calibration: Calibration, entries: list[Entry]) -> Iterator[Remark]:
        """Refuse settings that fit none of the samples, and settle an automatic gain orientation."""
        work, errors = MovieWork(self._job, calibration, self._timers), []
        for entry, movie in self._samples(entries):
            try:
                choice = calibration.check_orientation(movie) if self._job.gain_rot == "auto" else ""
                work.prepare(entry)
            except InputError as error:
                errors.append(error)
                continue
            if choice:
                yield Remark(choice, is_warning=False)
            return
        if errors:
            raise errors[0]

    def _check_gain(self, calibration: Calibration, entries: list[Entry]) -> Iterator[Remark]:
        if not self._job.gain_path or self._job.gain_rot == "auto":
            return
        for _, movie in self._samples(entries):
            try:
                calibration.for_movie(movie)
                with self._timers.movie("").stage("check gain"):
                    warning = calibration.check_orientation(movie)
            except InputError:
                continue
            if warning:
                yield Remark(warning)
            return
