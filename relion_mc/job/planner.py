"""What is to be done: reads and checks the input, and finds what earlier runs have finished.

A plan is a series of steps. It is made on a thread of its own, while the devices start and rank 0 serves.
"""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

from relion_mc.engine.task import MovieTask
from relion_mc.errors import InputError
from relion_mc.job.inputs.listing import Listing
from relion_mc.job.inputs.movie_list import is_table
from relion_mc.job.inputs.watch import Watcher
from relion_mc.job.intake import Intake, Update
from relion_mc.job.outcome import Answer, Entry, Failed, Query
from relion_mc.job.outputs.index import Index
from relion_mc.job.work import MOVIES_TO_TRY, Processor, Work
from relion_mc.report.events import Event, JobWarning, Note
from relion_mc.timing.timers import Timers

# Looking at a growing collection takes no more than this part of the time.
WATCH_DUTY = 0.1


@dataclass(frozen=True, eq=False)
class Begin:
    """The inputs are checked, and the lanes may start. `task` is a typical one, if there is any.

    `pending` counts the entries that may need work; it is 0 in a watch, which cannot know.
    """

    processor: Processor
    task: MovieTask | None = None
    pending: int = 0


@dataclass(frozen=True, eq=False)
class Release:
    """These entries may be handed out."""

    entries: list[Entry] = field(default_factory=list)


Step = Update | Begin | Release | Event
# Queues a query, and gives its future outcome.
Submit = Callable[[Query], Future[Answer | Failed]]


class Planner:
    """`submit` and `wait` are the leader's: they queue a query, and wait for its outcome."""

    def __init__(
        self,
        work: Work,
        index: Index,
        timers: Timers,
        submit: Submit,
        wait: Callable[[Future[Answer | Failed]], Answer | Failed],
    ) -> None:
        self.halted = threading.Event()
        self._work, self._job, self._timers = work, work.job, timers
        self._index, self._intake = index, Intake(work, index)
        self._submit, self._wait = submit, wait

    def steps(self) -> Iterator[Step]:
        """A watch yields a step at every poll, even if nothing has changed."""
        return self._plan_watch() if self._job.watch else self._plan_once()

    def _plan_once(self) -> Iterator[Step]:
        self._index.load()
        listing = self._work.read_table() if is_table(self._job.inputs) else self._intake.list_wildcards()
        if not listing.entries and not listing.missing:
            raise InputError(f"{self._job.inputs[0]}: expected at least one {self._work.noun}, found none")
        if repeated := [name for name, n in Counter(e.movie for e in listing.entries).items() if n > 1]:
            raise InputError(
                f"{self._job.inputs[0]}: {repeated[0]} is listed twice; expected each {self._work.noun} once"
            )
        update = self._intake.take_in(listing)
        processor = self._work.open(self._timers)
        task = yield from self._work.preflight(listing, listing.entries)
        yield update
        in_need = listing.entries if self._work.has_work_on_kept() else update.pending
        yield Begin(processor, task, len(in_need))
        yield from self._release(listing, update.pending)
        yield from self._work.review(listing.entries)

    def _plan_watch(self) -> Iterator[Step]:
        processor = self._work.open(self._timers)
        self._index.load()
        watcher = Watcher(self._work, self._intake.archived_movies())
        listing, problem, has_begun, is_last = None, "", False, False
        held: list[Entry] = []
        pause_s = watcher.poll_interval_s
        while not is_last and not self.halted.wait(pause_s):
            start_s = time.monotonic()
            if changed := watcher.changed_listing():
                listing = changed
                yield self._follow(watcher, listing)
            if watcher.problem != problem and (problem := watcher.problem):
                yield Note(f"{problem} (waiting for it to change)", is_warning=True)
            written = watcher.written()
            if is_last := watcher.has_timed_out:
                written += watcher.give_up()
            pause_s = max(watcher.poll_interval_s, (time.monotonic() - start_s) / WATCH_DUTY)
            is_due = written or ((changed or has_begun) and self._work.has_work_on_kept())
            if listing is None or not is_due:
                yield Release()
                continue
            yield Update(listing, written)
            held += written
            if has_begun:
                yield from self._release(listing, held)
            else:
                entries = [entry for entry in listing.entries if not watcher.is_waiting(entry.movie)]
                if has_begun := (yield from self._try_to_begin(processor, listing, entries)):
                    yield from self._release(listing, held)
                    yield from self._work.review(entries)
            held = [] if has_begun else held
        if is_last and listing is None:
            raise InputError(problem or f"{self._job.inputs[0]} did not settle before --watch_timeout")
        if not has_begun:
            yield Begin(processor)
            if listing is not None and self._work.has_work_on_kept():
                yield from self._release(listing, held)
            else:
                yield Release(held)

    def _follow(self, watcher: Watcher, listing: Listing) -> Update:
        """Watch the movies that are new in the listing. None is pending until it has settled."""
        self._intake.forget(watcher.drop_unlisted(listing))
        update = self._intake.take_in(listing)
        watcher.expect(update.pending)
        watcher.recheck(update.unchanged)
        return replace(update, pending=[])

    def _try_to_begin(
        self, processor: Processor, listing: Listing, entries: list[Entry]
    ) -> Generator[Step, None, bool]:
        """Begin a watch if the settings fit a movie. A collection may well start with a few odd ones."""
        readable = len(self._work.first_readable(entries))
        if not readable:
            return False
        try:
            task = yield from self._work.preflight(listing, entries)
        except InputError as error:
            if readable >= MOVIES_TO_TRY:
                raise
            yield JobWarning(f"{error} (waiting for a {self._work.noun} that the settings fit)")
            return False
        yield Begin(processor, task)
        return True

    def _release(self, listing: Listing, pending: list[Entry]) -> Iterator[Step]:
        yield Release((yield from self._work.before_work(listing, pending, self._ask)))

    def _ask(self, queries: Sequence[Query]) -> Iterator[Answer | Failed]:
        futures = deque(map(self._submit, queries))
        while futures:
            yield self._wait(futures.popleft())
