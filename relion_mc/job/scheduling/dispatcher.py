"""The queue of movies, and the ranks that draw from it, as rank 0 sees them."""

import math
import time
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator

from relion_mc.job.outcome import Corrected, Entry, Failed, Outcome
from relion_mc.job.scheduling.communicator import Communicator
from relion_mc.job.scheduling.messages import Ready, Signalled, Start, Stop, Stopped, Stopping
from relion_mc.job.scheduling.worker import Worker
from relion_mc.timing.timers import Timings

News = Outcome | Ready | Signalled | BaseException


class Dispatcher:
    """Hands each movie to a rank that has room for it, rank 0 included.

    Attributes:
        timings: Those of the other ranks, once they have stopped.
    """

    def __init__(self, communicator: Communicator, at_most: int | None) -> None:
        self.timings: list[Timings] = []
        self._communicator = communicator
        self._worker: Worker | None = None
        self._allowance = math.inf if at_most is None else at_most
        self._queue: OrderedDict[str, Entry] = OrderedDict()
        self._rank_of: dict[str, int] = {}
        self._capacity: dict[int, int] = {}
        self._load: Counter[int] = Counter()
        self._answered: set[int] = set()
        self._stopped: set[int] = set()

    @property
    def is_working(self) -> bool:
        return bool(self._rank_of)

    @property
    def movies_in_work(self) -> list[str]:
        return list(self._rank_of)

    @property
    def silent_ranks(self) -> list[int]:
        """Those that have not answered the call to stop."""
        return sorted(self._communicator.peers - self._answered)

    @property
    def is_spent(self) -> bool:
        """The limit on movies is reached. Failures do not count, lest bad movies starve a limited job."""
        return self._allowance <= 0 and not self._rank_of

    @property
    def outstanding(self) -> int:
        """Movies in work, and those that are still to be handed out."""
        return len(self._rank_of) + int(min(len(self._queue), self._allowance))

    def start(self, message: Start, worker: Worker) -> None:
        self._worker, self._capacity[0] = worker, worker.capacity
        for rank in self._communicator.peers:
            self._communicator.send(rank, message)

    def add(self, entries: Iterable[Entry]) -> None:
        self._queue.update((entry.movie, entry) for entry in entries)

    def hand_out(self) -> None:
        """Fill the ranks, the least loaded first. None gets more than its share of a short queue."""
        while self._queue and self._allowance > 0:
            share = 1 + int(min(len(self._queue), self._allowance)) // self._communicator.size
            free = [rank for rank, most in self._capacity.items() if self._load[rank] < min(most, share)]
            # A watched movie that changed is queued again, perhaps before its first try has ended.
            movie = next((movie for movie in self._queue if movie not in self._rank_of), None)
            if not free or movie is None:
                return
            self._give(min(free, key=self._load.__getitem__), self._queue.pop(movie))

    def collect(self, timeout_s: float) -> Iterator[News]:
        """What has happened on all ranks, after waiting a while for rank 0's own next outcome."""
        if self._worker is None:
            time.sleep(timeout_s)
        else:
            yield from map(self._settle, self._worker.collect(timeout_s))
        for rank, message in self._communicator.poll():
            if isinstance(message, Stopping | Stopped):
                self._answered.add(rank)
                if isinstance(message, Stopped):
                    self._stopped.add(rank)
                    self.timings.append(message.timings)
                continue
            if isinstance(message, Ready):
                self._capacity[rank] = message.capacity
            yield self._settle(message)

    def call_off(self, timeout_s: float) -> Iterator[News]:
        """Tell the other ranks to stop, and wait a while for them to answer."""
        for rank in self._communicator.peers:
            self._communicator.send(rank, Stop())
        deadline = time.monotonic() + timeout_s
        while self.silent_ranks and time.monotonic() < deadline:
            yield from self.collect(self._communicator.poll_interval_s)

    def dismiss(self) -> Iterator[News]:
        """After `call_off`, wait for all ranks to stop, and give what they finished meanwhile."""
        if self._worker is not None:
            try:
                self._worker.close()
            except Exception as error:
                yield error
        yield from self.collect(0)
        while self._communicator.peers - self._stopped:
            yield from self.collect(self._communicator.poll_interval_s)

    def _give(self, rank: int, entry: Entry) -> None:
        self._rank_of[entry.movie] = rank
        self._load[rank] += 1
        self._allowance -= 1
        if rank == 0 and self._worker is not None:
            self._worker.take(entry)
        else:
            self._communicator.send(rank, entry)

    def _settle(self, news: News) -> News:
        if isinstance(news, Corrected | Failed):
            movie = news.movie if isinstance(news, Failed) else news.finished.movie
            self._load[self._rank_of.pop(movie)] -= 1
            self._allowance += isinstance(news, Failed)
        return news
