"""Overlaps the reading, computing and writing of successive movies, with bounded queues between them."""

import math
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from relion_mc.device import resources
from relion_mc.device.select import Devices
from relion_mc.engine.opening import open_engine
from relion_mc.engine.task import MovieTask
from relion_mc.errors import InputError
from relion_mc.motion.result import Correction
from relion_mc.timing.interface import Timer
from relion_mc.timing.timers import Clock, Timers

Task = TypeVar("Task")
Done = TypeVar("Done")

# A lane needs the GIL for microseconds between kernels; Python's usual 5 ms turns would idle the GPU.
SWITCH_INTERVAL_S = 1e-4
# How long a cancelled pipeline waits for the movies being computed, and for those being written.
ABANDON_AFTER_S = 1.0
ABANDON_WRITING_AFTER_S = 6.0


@dataclass(eq=False)
class _Item:
    task: Any
    name: str
    future: Future
    order: Any = None
    payload: Any = None

    def fail(self, error: BaseException) -> None:
        """A bad movie's error loses its traceback, which would hold the movie's arrays in a cycle."""
        self.payload = None
        if self.future.running() or self.future.set_running_or_notify_cancel():
            self.future.set_exception(InputError(str(error)) if isinstance(error, InputError) else error)


class _Stage:
    """Threads that take items from a queue. With `room`, at most that many wait in it."""

    def __init__(self, name: str, threads: int, room: int, work: Callable[[int, _Item], None]) -> None:
        self._items: queue.SimpleQueue[_Item | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(room) if room else None
        self.threads = [
            threading.Thread(target=self._run, args=(index, work), name=f"{name} {index}", daemon=True)
            for index in range(threads)
        ]
        for thread in self.threads:
            thread.start()

    def put(self, item: _Item) -> None:
        if self._room:
            self._room.acquire()
        self._items.put(item)

    def _run(self, index: int, work: Callable[[int, _Item], None]) -> None:
        while (item := self._items.get()) is not None:
            if self._room:
                self._room.release()
            try:
                if not item.future.cancelled():
                    work(index, item)
            except BaseException as error:
                item.fail(error)
            del item

    def finish(self, deadline: float) -> None:
        for _ in self.threads:
            self._items.put(None)
        for thread in self.threads:
            thread.join(max(deadline - time.monotonic(), 0))


@dataclass(frozen=True)
class _Interruptible:
    """A timer that ends the computing of a cancelled movie at its next stage."""

    timer: Timer
    future: Future

    def stage(self, label: str, nbytes: int = 0) -> AbstractContextManager[object]:
        if self.future.cancelled():
            raise CancelledError
        return self.timer.stage(label, nbytes)


@contextmanager
def _blaming_the_movie() -> Iterator[None]:
    """Turn the faults that a movie's size or values cause into failures of that movie alone."""
    try:
        with np.errstate(all="ignore"):
            yield
    except MemoryError as error:
        raise InputError(f"there is not enough memory for it. {error}".strip()) from None
    except np.linalg.LinAlgError as error:
        raise InputError(f"its pixel values defeat the alignment ({error})") from None


def _check_finite(correction: Correction) -> None:
    if not (math.isfinite(correction.micrograph.mean) and np.isfinite(correction.motion.global_px).all()):
        raise InputError("its pixel values give a sum or shifts that are not finite")


class Pipeline(Generic[Task, Done]):
    """Calls `prepare` on a reader thread, corrects on a lane, and calls `finish` on a writer thread.

    Attributes:
        capacity: Movies in flight that keep every stage busy.
    """

    def __init__(
        self,
        devices: Devices,
        timers: Timers,
        prepare: Callable[[Task], MovieTask],
        finish: Callable[[Task, MovieTask, Correction], Done],
        max_io_threads: int = 0,
    ) -> None:
        self._timers, self._prepare, self._finish = timers, prepare, finish
        cores = min(resources.cores(), max_io_threads) if max_io_threads > 0 else resources.cores()
        self._engine = open_engine(devices, cores)
        lanes = self._engine.lanes
        readers, writers = (min(lanes, cores), min(lanes + 1, cores)) if devices.is_gpu else (1, 1)
        self.capacity = readers + lanes + writers if devices.is_gpu else 2
        self._pending: set[Future] = set()
        self._cleanup = ExitStack()
        self._cleanup.callback(self._engine.close)
        if devices.is_gpu:
            self._cleanup.callback(sys.setswitchinterval, sys.getswitchinterval())
            sys.setswitchinterval(SWITCH_INTERVAL_S)
        else:
            from relion_mc.compiler import announce_compiling

            self._cleanup.enter_context(announce_compiling())
        # The small matrices are fastest on one thread, and then round the same way on every machine.
        self._cleanup.enter_context(threadpool_limits(1, "blas"))
        self._writers = _Stage("writer", writers, 1, self._write)
        self._lanes = _Stage("lane", lanes, 1, self._compute)
        self._readers = _Stage("reader", readers, 0, self._read)

    def submit(self, task: Task, name: str) -> Future[Done]:
        """Never blocks. A bad movie's future holds InputError; any other exception is the job's fault."""
        future: Future[Done] = Future()
        self._pending.add(future)
        future.add_done_callback(self._pending.discard)
        self._readers.put(_Item(task, name, future))
        return future

    def close(self) -> None:
        """Cancel the movies that are not being written, and wait, but not for ever, for those that are."""
        for future in list(self._pending):
            future.cancel()
        now = time.monotonic()
        self._readers.finish(now + ABANDON_AFTER_S)
        self._lanes.finish(now + ABANDON_AFTER_S)
        self._writers.finish(now + ABANDON_WRITING_AFTER_S)
        self._cleanup.close()

    def _read(self, _: int, item: _Item) -> None:
        with _blaming_the_movie():
            item.order = self._prepare(item.task)
            item.payload = self._engine.load(item.order, self._timers.movie(item.name))
        self._lanes.put(item)

    @contextmanager
    def _watch(self, item: _Item, clock: Clock | None) -> Iterator[Timer]:
        timer = self._timers.movie(item.name, clock)
        yield _Interruptible(timer, item.future)
        timer.flush()

    def _compute(self, lane_index: int, item: _Item) -> None:
        with _blaming_the_movie():
            item.payload = self._engine.compute(lane_index, item.payload, partial(self._watch, item))
        _check_finite(item.payload)
        with self._timers.movie(item.name).waiting("wait for writers"):
            self._writers.put(item)

    def _write(self, _: int, item: _Item) -> None:
        if item.future.set_running_or_notify_cancel():
            correction, item.payload = item.payload, None
            done = self._finish(item.task, item.order, correction)
            del correction
            item.future.set_result(done)
