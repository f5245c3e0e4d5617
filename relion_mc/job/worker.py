"""One rank's share of the computing: its devices and pipeline, driven from the main thread."""

import contextlib
import queue
from collections.abc import Iterator
from concurrent.futures import Future

from relion_mc.device.select import Devices, select_devices
from relion_mc.errors import InputError
from relion_mc.job.movie_work import MovieWork
from relion_mc.job.mpi import Team
from relion_mc.job.outcome import Corrected, Entry, Failed, Outcome
from relion_mc.job.pipeline import Pipeline
from relion_mc.job.placement import place_rank
from relion_mc.job.settings import JobSettings
from relion_mc.report.timers import Timers


def open_devices(job: JobSettings, team: Team) -> Devices:
    gpu_ids, ranks_per_gpu = place_rank(job.gpus, team.rank, team.size, team.node_ranks)
    return select_devices(
        job.device,
        gpu_ids,
        threads=job.threads,
        local_rank=team.node_ranks.index(team.rank),
        local_ranks=len(team.node_ranks),
        ranks_per_gpu=ranks_per_gpu,
        memory_cap_gb=job.gpu_memory_gb,
    )


class Worker:
    """Takes movies and gives back outcomes, never blocking for longer than it is told to.

    Attributes:
        capacity: Movies to keep in flight so that no stage idles.
    """

    def __init__(self, job: JobSettings, devices: Devices, timers: Timers, work: MovieWork) -> None:
        self._pipeline = Pipeline(devices, timers, work.prepare, work.finish, job.max_io_threads)
        self._ended: queue.SimpleQueue[tuple[str, Future[Corrected]]] = queue.SimpleQueue()
        self.capacity: int = self._pipeline.capacity

    def take(self, entry: Entry) -> None:
        future = self._pipeline.submit(entry, entry.movie)
        future.add_done_callback(lambda ended: self._ended.put((entry.movie, ended)))

    def collect(self, timeout_s: float) -> Iterator[Outcome | BaseException]:
        """The outcomes so far, after waiting a while for the first. An exception is a fault of the job."""
        with contextlib.suppress(queue.Empty):
            while True:
                movie, future = self._ended.get(timeout=timeout_s)
                timeout_s = 0
                if future.cancelled():
                    continue
                error = future.exception()
                if isinstance(error, InputError):
                    yield Failed(movie, str(error).removeprefix(f"{movie}: "))
                else:
                    yield future.result() if error is None else error

    def close(self) -> None:
        """Drop the movies that are not being written yet. Those that are can still be collected."""
        self._pipeline.close(cancel=True)
