"""A lane within this process: it takes items, and posts what comes of them."""

import errno
import functools
from concurrent.futures import Future

from relion_mc.device.select import Devices
from relion_mc.engine.pipeline import InlinePipeline, Pipeline
from relion_mc.errors import InputError
from relion_mc.job.outcome import Failed, Item, Staged
from relion_mc.job.scheduling.committer import Committer, commit
from relion_mc.job.scheduling.messages import Post, Written
from relion_mc.job.settings import JobSettings
from relion_mc.job.work import Processor
from relion_mc.timing.timers import Timers

# The file system refuses the name of one movie's output, and will take the others.
BAD_NAME_ERRORS = (errno.ENAMETOOLONG, errno.EILSEQ)
# How long a job that is stopped waits for the disk.
COMMIT_TIMEOUT_S = 20.0


def _failure(movie: str, error: BaseException) -> Failed | BaseException:
    """The failure of this movie alone, or else the fault of the job."""
    if isinstance(error, InputError):
        return Failed(movie, str(error).removeprefix(f"{movie}: "))
    if isinstance(error, OSError) and error.errno in BAD_NAME_ERRORS:
        return Failed(movie, f"cannot write {error.filename}: {error.strerror}")
    return error


class Worker:
    """Never blocks, unless the job is inline.

    Attributes:
        capacity: Items to keep in flight so that no stage idles.
    """

    def __init__(
        self, job: JobSettings, devices: Devices, timers: Timers, processor: Processor, post: Post
    ) -> None:
        kind = InlinePipeline if job.inline else Pipeline
        self._pipeline = kind(devices, timers, processor.prepare, processor.finish, job.max_io_threads)
        self._committer = None if job.inline else Committer(post)
        self._post = post
        self.capacity: int = self._pipeline.capacity

    def take(self, item: Item) -> None:
        self._pipeline.submit(item, item.movie).add_done_callback(functools.partial(self._ended, item.movie))

    def close(self) -> None:
        """Drop the items that are not being written yet, and post the outcomes of those that are."""
        self._pipeline.close()
        if self._committer:
            self._committer.close(COMMIT_TIMEOUT_S)

    def _ended(self, movie: str, future: Future[Staged]) -> None:
        if future.cancelled():
            return
        if error := future.exception():
            self._post(_failure(movie, error))
        elif not (future.result().files or future.result().record):
            self._post(future.result().outcome)
        elif self._committer:
            self._post(Written(movie))
            self._committer.add(future.result())
        else:
            try:
                commit([future.result()])
                self._post(future.result().outcome)
            except OSError as fault:
                self._post(fault)
