"""One rank's share of the computing: its devices and pipeline, driven from the main thread."""

import contextlib
import errno
import queue
from collections.abc import Iterator
from concurrent.futures import Future

from relion_mc.device.select import Devices, select_devices
from relion_mc.engine.pipeline import Pipeline
from relion_mc.errors import InputError, RelionMcError
from relion_mc.job.control.timeouts import WakingClock, limit_s
from relion_mc.job.movie_work import MovieWork
from relion_mc.job.outcome import Corrected, Entry, Failed, Outcome
from relion_mc.job.scheduling.communicator import Communicator
from relion_mc.job.scheduling.placement import place_rank
from relion_mc.job.settings import JobSettings
from relion_mc.timing.timers import Timers

STALL_VARIABLE = "RELION_MC_MOVIE_TIMEOUT"
DEFAULT_STALL_S = 3600.0
# The file system refuses the name of one movie's output, and will take the others.
BAD_NAME_ERRORS = (errno.ENAMETOOLONG, errno.EILSEQ)


def open_devices(job: JobSettings, communicator: Communicator) -> Devices:
    gpu_ids, ranks_per_gpu = place_rank(
        job.gpus, communicator.rank, communicator.size, communicator.node_ranks
    )
    return select_devices(
        job.device,
        gpu_ids,
        threads=job.threads,
        local_rank=communicator.node_ranks.index(communicator.rank),
        local_ranks=len(communicator.node_ranks),
        ranks_per_gpu=ranks_per_gpu,
        memory_cap_gb=job.gpu_memory_gb,
    )


def _outcome(movie: str, future: Future[Corrected]) -> Outcome | BaseException:
    error = future.exception()
    if isinstance(error, InputError):
        return Failed(movie, str(error).removeprefix(f"{movie}: "))
    if isinstance(error, OSError) and error.errno in BAD_NAME_ERRORS:
        return Failed(movie, f"cannot write {error.filename}: {error.strerror}")
    return future.result() if error is None else error


class Worker:
    """Takes movies and gives back outcomes, never blocking for longer than it is told to.

    Attributes:
        capacity: Movies to keep in flight so that no stage idles.
    """

    def __init__(self, job: JobSettings, devices: Devices, timers: Timers, work: MovieWork) -> None:
        self._stall_s = limit_s(STALL_VARIABLE, DEFAULT_STALL_S)
        self._clock, self._progress_s = WakingClock(), 0.0
        self._in_work: list[str] = []
        self._pipeline = Pipeline(devices, timers, work.prepare, work.finish, job.max_io_threads)
        self._helper = work.helper
        if devices.is_gpu:
            work.helper.start(MovieWork.__module__, "imagecodecs")
        self._ended: queue.SimpleQueue[tuple[str, Future[Corrected]]] = queue.SimpleQueue()
        self.capacity: int = self._pipeline.capacity

    def take(self, entry: Entry) -> None:
        if not self._in_work:
            self._progress_s = self._clock.now_s()
        self._in_work.append(entry.movie)
        future = self._pipeline.submit(entry, entry.movie)
        future.add_done_callback(lambda ended: self._ended.put((entry.movie, ended)))

    def collect(self, timeout_s: float) -> Iterator[Outcome | BaseException]:
        """The outcomes so far, after waiting a while for the first. An exception is a fault of the job."""
        with contextlib.suppress(queue.Empty):
            while True:
                movie, future = self._ended.get(timeout=timeout_s)
                timeout_s, self._progress_s = 0, self._clock.now_s()
                self._in_work.remove(movie)
                if not future.cancelled():
                    yield _outcome(movie, future)
        if self._in_work and self._clock.now_s() - self._progress_s > self._stall_s:
            self._progress_s = self._clock.now_s()
            yield RelionMcError(
                f"no movie has ended for {self._stall_s:g} s ({STALL_VARIABLE}): the disk or the device "
                f"hangs on {self._in_work[0]}"
            )

    def close(self) -> None:
        """Drop the movies that are not being written yet. Those that are can still be collected."""
        self._pipeline.close()
        self._helper.close()
