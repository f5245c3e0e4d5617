"""What a job's `run` method calls to list its input files, to have them processed, and to tell the user."""

import hashlib
import itertools
import json
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from relion_mc.engine.interface import Task
from relion_mc.errors import InputError
from relion_mc.formats.atomic import replacing
from relion_mc.report.events import Event, JobWarning
from relion_mc.runner.control.durable import sync
from relion_mc.runner.items import AnyItem, Failed, Item, ItemList, Outcome
from relion_mc.runner.job import Job
from relion_mc.runner.job_warnings import StandingWarnings
from relion_mc.runner.resuming import InputUpdate, ItemSorter
from relion_mc.runner.source import Source
from relion_mc.runner.step import Step
from relion_mc.runner.store.fingerprint import Change, Fingerprint
from relion_mc.runner.store.table_files import write_synced
from relion_mc.runner.watching import Watcher, poll_interval_s
from relion_mc.timing.timers import Timers

Value = TypeVar("Value")

# The settings are blamed, and not the files, if they fit none of this many readable ones at either end of
# the list.
ITEMS_TO_TRY = 5
# Looking at a growing input takes no more than this part of the time.
WATCH_DUTY = 0.1
# The quickest of so many looks counts, so that a slow one, such as the first, does not delay the next.
LOOKS_COMPARED = 5
# Files that settle within this time of each other are taken together.
SHORTEST_PAUSE_S = 0.02
SHARED_CATALOGUE = "shared_results.json"
DIGEST_CHARACTERS = 12


class Scheduler(Protocol):
    """The calls by which a `Context` reaches rank 0's main loop. `Context` documents what each is for."""

    timers: Timers

    def tell(self, message: Event | InputUpdate) -> None: ...
    def start_lanes(self, step: Step[Any], lane_bytes: int, items: int) -> None: ...
    def submit(self, step: Step[Any], items: Sequence[Item]) -> None: ...
    def ask(self, step: Step[Any], item: Item) -> Future[Outcome]: ...
    def collect(self, step: Step[Any]) -> list[Any]: ...
    def wait(self, future: Future[Value]) -> Value: ...
    def sleep(self, seconds: float) -> None: ...
    def drain(self) -> None: ...
    def open_job(self, job: Job) -> None: ...


@dataclass(frozen=True, eq=False)
class Batch(Generic[AnyItem]):
    """The input files that are ready for work: all of them, or under --watch the newly written ones.

    Attributes:
        source: Where they come from.
        listing: The whole input as it now stands.
        pending: The items to do.
        kept: The items that were found finished since the last batch, each with its summary.
        unwritten: In a watch, the keys of the listed items whose files are still being written.
    """

    source: Source
    listing: Any
    pending: list[AnyItem]
    kept: list[tuple[AnyItem, Any]]
    unwritten: frozenset[str] = frozenset()

    def samples(self) -> Iterator[AnyItem]:
        """Yield a few readable input files on which to try the settings before any work.

        They come from both ends of the list, and every run gets the same ones.
        """
        items = [item for item in self.listing.entries if item.key not in self.unwritten]
        first = []
        for item in itertools.islice(filter(self._opens, items), ITEMS_TO_TRY):
            first.append(item.key)
            yield item
        last = (item for item in reversed(items) if item.key not in first and self._opens(item))
        yield from itertools.islice(last, ITEMS_TO_TRY if len(first) == ITEMS_TO_TRY else 0)

    def try_samples(self, attempt: Callable[[AnyItem], Value]) -> Value | None:
        """Return `attempt(item)` for the first sample on which it raises no InputError.

        If it fails on all of them, the settings are at fault, and the first error is raised. With no
        readable item at all, the result is None.
        """
        errors = []
        for item in self.samples():
            try:
                return attempt(item)
            except InputError as error:
                errors.append(error)
        if errors:
            raise errors[0]
        return None

    def _opens(self, item: AnyItem) -> bool:
        try:
            return self.source.length(item)[1] > 0
        except InputError:
            return False


# Checks the settings on the first batch, and returns a typical task, by which the lanes are counted.
Check = Callable[[Batch[Any]], Task | None]


class Context:
    """The runner's services, which `Job.run` gets as its argument.

    `Job.run` has a thread of its own on MPI rank 0. When a signal or an error ends the job early, the calls
    that wait raise CancelledError, which ends that thread.

    Attributes:
        timers: Rank 0's timers, for timing the script's own work.
    """

    def __init__(self, job: Job, scheduler: Scheduler) -> None:
        self._job, self._options, self._scheduler = job, job.options, scheduler
        self.timers = scheduler.timers
        self._sorter: ItemSorter | None = None
        self._step: Step[Any] | None = None
        self._lane_bytes = self._pending = 0
        self._unfit_settings = StandingWarnings()

    def batches(
        self,
        source: Source,
        step: Step[AnyItem],
        check: Check | None = None,
        trial: Callable[[], None] | None = None,
    ) -> Iterator[Batch[AnyItem]]:
        """Yield the items of the source for which `step` has no finished results: once, or as they come.

        Before the first batch, `check` may raise InputError to stop the job while its folder is still
        untouched. By default it prepares the step for a sample of the items. A job that does not watch may
        add a `trial`, which comes next. It can `ask` the lanes, and stop the job with its tables intact.
        """
        check = check or (lambda batch: batch.try_samples(step.prepare))
        self._step, self._sorter = step, ItemSorter(self._job, source, step)
        if self._options.watch:
            yield from self._watch(source, self._sorter, check)
            return
        update = self._sorter.sort(self._sorter.read_input())
        batch = Batch(source, update.listing, update.pending, update.kept)
        task = check(batch)
        self._lane_bytes, self._pending = task.lane_bytes() if task else 0, len(batch.pending)
        if trial:
            trial()
        self._scheduler.tell(update)
        yield batch

    def submit(self, step: Step[AnyItem], items: Sequence[AnyItem]) -> None:
        """Queue input files for a step, and return at once. Use it for a job's main pass.

        Each result or failure goes to the job's tables and reports as it comes.
        """
        self._start_lanes(step, len(items))
        self._scheduler.submit(step, items)

    def ask(self, step: Step[AnyItem], items: Sequence[AnyItem]) -> Iterator[Outcome]:
        """Run a step on some items ahead of all submitted work, and yield their outcomes in the items' order.

        Use it for a pass whose results the script needs, such as learning from a sample. The outcomes
        reach no table.
        """
        self._start_lanes(step, len(items))
        futures = deque(self._scheduler.ask(step, item) for item in items)
        while futures:
            yield self._scheduler.wait(futures.popleft())

    def collect(self, step: Step[Any]) -> list[Any]:
        """Return `step.collect()` from every worker that ran the step. Call it after `ask` has ended.

        Use it where the workers add up something too large to send for each file, such as a sum of movies.
        """
        return self._scheduler.collect(step)

    def share(self, name: str, inputs: Fingerprint, make: Callable[[], bytes]) -> str:
        """Store a result that many items need, such as weights learned from a sample, and return its path.

        The path holds a digest of the content, so put it into the fingerprint of the steps that use it. A
        continued job reuses the file without calling `make`, if it was made from the same `inputs`.
        """
        folder = self._job.folder
        try:
            catalogue = dict(json.loads(Path(folder + SHARED_CATALOGUE).read_bytes()))
        except (OSError, ValueError, TypeError):
            catalogue = {}
        match catalogue.get(name) if self._options.only_unfinished else None:
            case {"file": str(file), "inputs": stored} if stored == inputs and Path(folder, file).is_file():
                if _named_by_content(name, Path(folder, file).read_bytes()) == file:
                    return folder + file
        content = make()
        file = _named_by_content(name, content)
        with replacing(folder + file) as stream:
            stream.write(content)
        sync(folder + file)
        catalogue[name] = {"file": file, "inputs": dict(inputs)}
        write_synced(folder + SHARED_CATALOGUE, json.dumps(catalogue, indent=1) + "\n")
        sync(folder)
        return folder + file

    def emit(self, *events: Event) -> None:
        """Send events, such as a `Note` or a `JobWarning`, to the terminal and reports, from any thread."""
        for event in events:
            self._scheduler.tell(event)

    def accept(self, changes: Iterable[Change]) -> None:
        """Record that the job itself changed these settings midway, as when a new gain arrived.

        A continued job then keeps the earlier results, instead of stopping to ask about the change.
        """
        assert self._sorter
        self._sorter.accepted.add(changes)

    def sleep(self, seconds: float) -> None:
        """Pause `Job.run`. Unlike `time.sleep`, it lets a signal or RELION's abort file end the job."""
        self._scheduler.sleep(seconds)

    def wait_until(self, is_ready: Callable[[], bool]) -> bool:
        """Under --watch, poll `is_ready` until it is true. Returns False if --watch_timeout came first.

        Use it where a job must see its first input files before it can make its `Source`.
        """
        options, start_s = self._options, time.monotonic()
        while options.watch and time.monotonic() - start_s < (options.watch_timeout_s or math.inf):
            self.sleep(poll_interval_s(options))
            if is_ready():
                return True
        return False

    def drain(self) -> None:
        """Wait until every input file that was passed to `submit` has finished or failed."""
        self._scheduler.drain()

    def run(self, job: Job) -> None:
        """Run another job on the same workers, with that job's own folder, tables and reports.

        Use it to chain jobs in one command. The job before it is first brought to its end, and the last one
        gives the summary of the whole run.
        """
        self._scheduler.open_job(job)
        job.run(Context(job, self._scheduler))

    def _start_lanes(self, step: Step[Any], items: int) -> None:
        if items:
            most = max(items, self._pending)
            known = 0 if self._options.watch else min(most, self._options.at_most or most)
            self._scheduler.start_lanes(self._step or step, self._lane_bytes, known)

    def _watch(self, source: Source, sorter: ItemSorter, check: Check) -> Iterator[Batch[Any]]:
        watcher = Watcher(source, self._options, sorter.archived())
        listing: ItemList[Any] | None = None
        problem, is_checked, is_last, poll_s = "", False, False, poll_interval_s(self._options)
        next_look_s, costs_s = time.monotonic() + poll_s, deque([0.0], LOOKS_COMPARED)
        unreadable_input = StandingWarnings()
        pending: list[Any] = []
        kept: list[tuple[Any, Any]] = []
        while not is_last:
            self.sleep(
                max(min(next_look_s - time.monotonic(), watcher.time_to_settling_s()), SHORTEST_PAUSE_S)
            )
            start_s = time.monotonic()
            looks = start_s >= next_look_s  # Otherwise it has woken only for a file that settles.
            if changed := looks and watcher.changed_listing(self._job.refresh_input(watcher.announce)):
                sorter.forget(watcher.drop_unlisted(listing := changed))
                update = sorter.sort(listing)
                watcher.expect(update.pending)
                watcher.recheck(item for item, _ in update.kept)
                kept += update.kept
                self._scheduler.tell(replace(update, pending=[]))
            problem = watcher.problem
            waiting = [JobWarning(f"{problem} (waiting for it to change)")] if problem else []
            self.emit(*unreadable_input.replace(waiting))
            written = watcher.written()
            if is_last := watcher.has_timed_out:
                written += watcher.give_up()
            if looks:
                costs_s.append(time.monotonic() - start_s)
                next_look_s = time.monotonic() + max(poll_s, min(costs_s) / WATCH_DUTY)
            if listing is None or not (written or ((changed or is_last) and (kept or pending))):
                continue
            if written:
                self._scheduler.tell(InputUpdate(listing, written))
            pending += written if is_checked else self._fail_unreadable(source, listing, written)
            batch = Batch(source, listing, pending, kept, watcher.unwritten())
            if (is_checked := is_checked or self._passes(check, batch)) or is_last:
                yield batch
                pending, kept = [], []
        if listing is None:
            raise InputError(problem or f"{source.inputs[0]} did not settle before --watch_timeout")

    def _fail_unreadable(self, source: Source, listing: ItemList[Any], items: list[Item]) -> list[Item]:
        """Report the unreadable ones among a watch's first input files as failed, and return the rest.

        Workers start only once a readable file has come, so until then no worker could report them.
        """
        readable, failed = [], []
        for item in items:
            try:
                source.length(item)
                readable.append(item)
            except InputError as error:
                failed.append(Failed(item.key, str(error)))
        if failed:
            self._scheduler.tell(InputUpdate(listing, failed=failed))
        return readable

    def _passes(self, check: Check, batch: Batch[Any]) -> bool:
        """Run the job's check of its settings on a watch's first files, and return whether it passed.

        A few files that the settings do not fit only give a warning, since better ones may follow.
        """
        try:
            task = check(batch)
        except InputError as error:
            if len(list(batch.samples())) >= ITEMS_TO_TRY:
                raise
            waiting = JobWarning(f"{error} (waiting for a {self._job.noun} that the settings fit)")
            self.emit(*self._unfit_settings.replace([waiting]))
            return False
        self.emit(*self._unfit_settings.replace(()))
        self._lane_bytes = task.lane_bytes() if task else 0
        return task is not None


def _named_by_content(name: str, content: bytes) -> str:
    stem, dot, extension = name.partition(".")
    return f"{stem}_{hashlib.sha256(content).hexdigest()[:DIGEST_CHARACTERS]}{dot}{extension}"
