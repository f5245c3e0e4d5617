"""Overlaps the reading, computing and writing of successive movies, with bounded queues between them."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from threadpoolctl import threadpool_limits

from relion_mc.device import resources
from relion_mc.device.select import Devices
from relion_mc.engine.guards import guarded
from relion_mc.engine.interface import Engine, Task
from relion_mc.engine.opening import open_engine
from relion_mc.errors import InputError
from relion_mc.timing.interface import Timer
from relion_mc.timing.timers import Clock, Timers

Done = TypeVar("Done")
Written_co = TypeVar("Written_co", covariant=True)

# One thread writes about 2.5 GB/s, and a tilt movie has three sums.
GPU_WRITERS = 3
# How long a cancelled pipeline waits for the movies being computed, and for those being written.
ABANDON_AFTER_S = 1.0
ABANDON_WRITING_AFTER_S = 6.0
# What the tasks of a pipeline that uses no device are given; a `HostTask` never looks at it.
_NO_ENGINE: Any = None


class Work(Protocol[Written_co]):
    """One movie's way through a pipeline, which calls these methods in turn."""

    def fetch(self, most_threads: int) -> None:
        """Have slow storage deliver the movie into the system's cache. A cap of 0 threads is none."""

    def prepare(self) -> Task:
        """Open the movie, and return the task for the device."""

    def write(self, task: Task, result: Any) -> Written_co:
        """Save what the task has computed. The pipeline's future gets the value that this returns."""


@dataclass(eq=False)
class _Item:
    work: Work[Any]
    name: str
    future: Future
    task: Any = None
    payload: Any = None

    def fail(self, error: BaseException) -> None:
        """A bad movie's error loses its traceback, which would hold the movie's arrays in a cycle."""
        self.payload = None
        if self.future.running() or self.future.set_running_or_notify_cancel():
            self.future.set_exception(InputError(str(error)) if isinstance(error, InputError) else error)


class _Stage:
    """Threads that take items from a queue. With `room`, at most that many wait in it."""

    def __init__(self, name: str, threads: int, room: int, work: Callable[[_Item], None]) -> None:
        self._items: queue.SimpleQueue[_Item | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(room) if room else None
        self.threads = [
            threading.Thread(target=self._run, args=(work,), name=f"{name} {index}", daemon=True)
            for index in range(threads)
        ]
        for thread in self.threads:
            thread.start()

    def put(self, item: _Item) -> None:
        if self._room:
            self._room.acquire()
        self._items.put(item)

    def _run(self, work: Callable[[_Item], None]) -> None:
        while (item := self._items.get()) is not None:
            if self._room:
                self._room.release()
            try:
                if not item.future.cancelled():
                    work(item)
            except BaseException as error:
                item.fail(error)
            del item

    def finish(self, deadline: float) -> None:
        for _ in self.threads:
            self._items.put(None)
        for thread in self.threads:
            thread.join(max(deadline - time.monotonic(), 0))


@contextmanager
def _timed(timers: Timers, name: str, clock: Clock | None) -> Iterator[Timer]:
    timer = timers.movie(name, clock)
    yield timer
    timer.flush()


def _io_threads(most: int) -> int:
    return min(resources.cores(), most) if most > 0 else resources.cores()


def _show_compiling(done: int, total: int) -> None:
    if done == 0:
        print("Compiling the CPU kernels, which later jobs reuse", flush=True)
    elif 4 * done // total > 4 * (done - 1) // total:
        print(f"  {done} of {total} kernels", flush=True)


def _open(devices: Devices, io_threads: int, cleanup: ExitStack) -> list[Engine]:
    """An engine for each stream, and the settings of the process that they need. `cleanup` undoes them."""
    if not devices.is_gpu:
        from relion_mc.compiler import announce_compiling
        from relion_mc.device.cpu.precompile import precompile

        precompile(_show_compiling)
        cleanup.enter_context(announce_compiling())
    engines = [
        cleanup.enter_context(closing(open_engine(devices, io_threads, stream)))
        for stream in range(devices.streams)
    ]
    # The small matrices are fastest on one thread, and then round the same way on every machine.
    cleanup.enter_context(threadpool_limits(1, "blas"))
    return engines


class Pipeline(Generic[Done]):
    """Fetches, reads, computes and writes each submitted `Work`, with other threads for each of these stages.

    So slow storage delivers the next movie while this one is read from the cache.

    Attributes:
        capacity: Movies in flight that keep every stage busy.
    """

    def __init__(
        self, devices: Devices, timers: Timers, max_io_threads: int = 0, uses_device: bool = True
    ) -> None:
        self._timers, self._max_io_threads = timers, max_io_threads
        self._pending: set[Future] = set()
        self._cleanup = ExitStack()
        cores = _io_threads(max_io_threads)
        engines = _open(devices, cores, self._cleanup) if uses_device else [_NO_ENGINE]
        self._reading_engine, streams = engines[0], len(engines)
        # The engine that was used last is taken first, so a slow watch fills only one workspace.
        self._idle_engines = engines[::-1]
        writers = min(GPU_WRITERS, cores) if devices.is_gpu else 1
        self.capacity = 1 + streams + writers if devices.is_gpu else 2
        self._writers = _Stage("writer", writers, 1, self._write)
        self._lane = _Stage("lane", streams, 1, self._compute)
        self._reader = _Stage("reader", 1, 1, self._read)
        self._fetcher = _Stage("fetcher", 1, 0, self._read_ahead)

    def submit(self, work: Work[Done], name: str) -> Future[Done]:
        """Never blocks. A bad movie's future holds InputError; any other exception is the job's fault."""
        future: Future[Done] = Future()
        self._pending.add(future)
        future.add_done_callback(self._pending.discard)
        self._fetcher.put(_Item(work, name, future))
        return future

    def close(self) -> None:
        """Cancel the movies that are not being written, and wait, but not for ever, for those that are."""
        for future in list(self._pending):
            future.cancel()
        now = time.monotonic()
        self._fetcher.finish(now + ABANDON_AFTER_S)
        self._reader.finish(now + ABANDON_AFTER_S)
        self._lane.finish(now + ABANDON_AFTER_S)
        self._writers.finish(now + ABANDON_WRITING_AFTER_S)
        self._cleanup.close()

    def _read_ahead(self, item: _Item) -> None:
        item.work.fetch(self._max_io_threads)
        self._reader.put(item)

    def _read(self, item: _Item) -> None:
        with guarded():
            item.task = item.work.prepare()
            item.payload = item.task.load(self._reading_engine, self._timers.movie(item.name))
        self._lane.put(item)

    def _compute(self, item: _Item) -> None:
        engine = self._idle_engines.pop()
        try:
            with guarded():
                item.payload = item.task.run(engine, item.payload, partial(_timed, self._timers, item.name))
        finally:
            self._idle_engines.append(engine)
        with self._timers.movie(item.name).waiting("wait for writers"):
            self._writers.put(item)

    def _write(self, item: _Item) -> None:
        if item.future.set_running_or_notify_cancel():
            result, item.payload = item.payload, None
            done = item.work.write(item.task, result)
            del result
            item.future.set_result(done)


class InlinePipeline(Generic[Done]):
    """A Pipeline with no threads: `submit` does all three steps before it returns, and no `fetch`."""

    capacity = 1

    def __init__(
        self, devices: Devices, timers: Timers, max_io_threads: int = 0, uses_device: bool = True
    ) -> None:
        self._timers, self._cleanup = timers, ExitStack()
        self._engine = (
            _open(devices, _io_threads(max_io_threads), self._cleanup)[0] if uses_device else _NO_ENGINE
        )

    def submit(self, work: Work[Done], name: str) -> Future[Done]:
        future: Future[Done] = Future()
        try:
            with guarded():
                task = work.prepare()
                loaded = task.load(self._engine, self._timers.movie(name))
                result = task.run(self._engine, loaded, partial(_timed, self._timers, name))
            future.set_result(work.write(task, result))
        except Exception as error:
            future.set_exception(error)
        return future

    def close(self) -> None:
        self._cleanup.close()
