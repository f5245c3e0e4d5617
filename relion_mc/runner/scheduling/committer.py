"""Marks input files finished once their results are on the disk, without making the workers wait."""

import queue
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from relion_mc.runner.control.durable import sync
from relion_mc.runner.items import Staged
from relion_mc.runner.scheduling.messages import Post

# Syncs that wait side by side share the file system's journal commits.
SYNC_THREADS = 8

Map = Callable[[Callable[[str], None], Iterable[str]], Iterable[None]]


def commit(batch: Sequence[Staged], each: Map = map) -> None:
    """Force the results of some input files onto the disk, and then mark those files finished.

    The mark is each file's record, which is renamed from its temporary name.
    """
    records = [staged.record for staged in batch if staged.record]
    files = {path for staged in batch for path in staged.files} | {temporary for temporary, _ in records}
    folders = {str(Path(path).parent) for path in files}
    list(each(sync, [*files, *folders]))
    for temporary, name in records:
        Path(temporary).replace(name)
    list(each(sync, {str(Path(name).parent) for _, name in records}))


class Committer:
    """A thread that forces written results onto the disk in batches, and then reports them finished."""

    def __init__(self, post: Post) -> None:
        self._post = post
        self._waiting: queue.SimpleQueue[Staged | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="committer", daemon=True)
        self._thread.start()

    def add(self, staged: Staged) -> None:
        """Queue an input file's written results to be forced onto the disk, and return at once."""
        self._waiting.put(staged)

    def close(self, timeout_s: float) -> None:
        """Force the results that are still queued onto the disk, waiting no longer than the timeout."""
        self._waiting.put(None)
        self._thread.join(timeout_s)

    def _run(self) -> None:
        with ThreadPoolExecutor(SYNC_THREADS, "sync") as pool:
            while True:
                taken = [self._waiting.get()]
                taken += [self._waiting.get() for _ in range(self._waiting.qsize())]
                batch = [staged for staged in taken if staged is not None]
                try:
                    commit(batch, pool.map)
                except Exception as error:
                    self._post(error)
                else:
                    for staged in batch:
                        self._post(staged.outcome)
                if len(batch) < len(taken):
                    return
