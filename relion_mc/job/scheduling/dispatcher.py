"""The queue of items, and the lanes of all ranks that draw from it, as rank 0 sees them."""

import math
import time
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from typing import NamedTuple

from relion_mc.job.outcome import Answer, Entry, Failed, Finished, Item, Query
from relion_mc.job.scheduling.communicator import Communicator
from relion_mc.job.scheduling.lanes import Lanes
from relion_mc.job.scheduling.messages import (
    Assignment,
    Ready,
    Signalled,
    Start,
    Stop,
    Stopped,
    Stopping,
    Written,
)
from relion_mc.timing.timers import Timings

News = Finished | Failed | Ready | Signalled | BaseException


class Place(NamedTuple):
    rank: int
    lane: int


class Dispatcher:
    """Hands each item to a lane that has room for it. Queries go before entries.

    Attributes:
        timings: Those of the other ranks, once they have stopped.
    """

    def __init__(self, communicator: Communicator, at_most: int | None) -> None:
        self.timings: list[Timings] = []
        self._communicator = communicator
        self._own_lanes: Lanes | None = None
        self._allowance = math.inf if at_most is None else at_most
        self._entries: OrderedDict[str, Entry] = OrderedDict()
        self._queries: OrderedDict[str, Query] = OrderedDict()
        self._queries_for_one_lane: dict[str, Query] = {}
        self._answers: dict[str, Future[Answer | Failed]] = {}
        self._in_work: dict[str, tuple[Item, Place]] = {}
        self._place_of: dict[str, Place] = {}  # Of the items that still take room in their lane.
        self._capacity: dict[Place, int] = {}
        self._load: Counter[Place] = Counter()
        self._answered: set[int] = set()
        self._stopped: set[int] = set()

    @property
    def silent_ranks(self) -> list[int]:
        """Those that have not answered the call to stop."""
        return sorted(self._communicator.peers - self._answered)

    @property
    def is_spent(self) -> bool:
        """The limit on movies is reached. Failures do not count, lest bad movies starve a limited job."""
        return self._allowance <= 0 and not self._in_work

    @property
    def outstanding(self) -> int:
        """Entries in work, and those that are still to be handed out."""
        in_work = sum(isinstance(item, Entry) for item, _ in self._in_work.values())
        return in_work + int(min(len(self._entries), self._allowance))

    def start_ranks(self, message: Start) -> None:
        for rank in self._communicator.peers:
            self._communicator.send(rank, message)

    def use_lanes(self, lanes: Lanes) -> None:
        self._own_lanes = lanes

    def add(self, entries: Iterable[Entry]) -> None:
        self._entries.update((entry.movie, entry) for entry in entries)

    def ask(self, query: Query, answer: Future[Answer | Failed]) -> None:
        """A movie may be the subject of one query at a time."""
        self._answers[query.movie] = answer
        (self._queries if query.lane is None else self._queries_for_one_lane)[query.movie] = query

    def hand_out(self) -> None:
        """Fill the lanes, the least loaded first. None gets more than its share of a short queue."""
        for movie, query in list(self._queries_for_one_lane.items()):
            if query.lane is not None and movie not in self._in_work:
                self._give(Place(*query.lane), self._queries_for_one_lane.pop(movie))
        while waiting := len(self._queries) + int(min(len(self._entries), self._allowance)):
            share = 1 + waiting // max(self._communicator.size, len(self._capacity))
            free = [place for place, most in self._capacity.items() if self._load[place] < min(most, share)]
            if not free or (item := self._next_item()) is None:
                return
            self._give(min(free, key=self._load.__getitem__), item)

    def receive(self, rank: int, message: object) -> Iterator[News]:
        """Take account of a message from a lane or a rank, and pass on what the leader must know."""
        match message:
            case Stopping():
                self._answered.add(rank)
            case Stopped(timings):
                self._answered.add(rank)
                self._stopped.add(rank)
                self.timings.append(timings)
            case Written(movie):
                self._make_room(movie)
            case Finished() | Failed() | Answer():
                self._make_room(message.movie)
                item, place = self._in_work.pop(message.movie)
                if isinstance(item, Query):
                    assert not isinstance(message, Finished)
                    outcome = message._replace(lane=place) if isinstance(message, Answer) else message
                    self._answers.pop(message.movie).set_result(outcome)
                elif not isinstance(message, Answer):
                    self._allowance += isinstance(message, Failed)
                    yield message
            case Ready(lane, capacity):
                self._capacity[Place(rank, lane)] = capacity
                yield message
            case Signalled() | BaseException():
                yield message

    def poll(self) -> Iterator[News]:
        """What the other ranks have said."""
        if self._own_lanes is not None:
            self._own_lanes.check_progress()
        for rank, message in self._communicator.poll():
            yield from self.receive(rank, message)

    def call_off(self, timeout_s: float) -> Iterator[News]:
        """Tell the other ranks to stop, and wait a while for them to answer."""
        for rank in self._communicator.peers:
            self._communicator.send(rank, Stop())
        deadline = time.monotonic() + timeout_s
        while self.silent_ranks and time.monotonic() < deadline:
            time.sleep(self._communicator.poll_interval_s)
            yield from self.poll()

    def dismiss(self) -> Iterator[News]:
        """After `call_off`, wait for all ranks to stop, and give what the others finished meanwhile."""
        lanes, self._own_lanes = self._own_lanes, None
        if lanes is not None:
            try:
                lanes.close()
            except Exception as error:
                yield error
        while self._communicator.peers - self._stopped:
            time.sleep(self._communicator.poll_interval_s)
            yield from self.poll()

    def _next_item(self) -> Item | None:
        """A watched movie that changed is queued again, perhaps before its first try has ended."""
        for queue in (self._queries, self._entries) if self._allowance > 0 else (self._queries,):
            if (movie := next((movie for movie in queue if movie not in self._in_work), None)) is not None:
                return queue.pop(movie)
        return None

    def _give(self, place: Place, item: Item) -> None:
        self._in_work[item.movie], self._place_of[item.movie] = (item, place), place
        self._load[place] += 1
        self._allowance -= isinstance(item, Entry)
        if place.rank == 0 and self._own_lanes is not None:
            self._own_lanes.take(Assignment(place.lane, item))
        else:
            self._communicator.send(place.rank, Assignment(place.lane, item))

    def _make_room(self, movie: str) -> None:
        if (place := self._place_of.pop(movie, None)) is not None:
            self._load[place] -= 1
