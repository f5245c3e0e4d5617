"""Rank 0's queue of input files, from which it feeds the workers (lanes) of all MPI ranks."""

import math
import time
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from relion_mc.runner.items import Answer, Failed, Finished, Item, Outcome
from relion_mc.runner.scheduling.communicator import Communicator
from relion_mc.runner.scheduling.lanes import Lanes
from relion_mc.runner.scheduling.messages import (
    Assignment,
    Collect,
    Ready,
    Signalled,
    Start,
    Stop,
    Stopped,
    Stopping,
    Written,
)
from relion_mc.runner.step import Step
from relion_mc.timing.timers import Timings

# What the dispatcher passes on to the leader.
ForLeader = Finished | Failed | Ready | Signalled | BaseException


class LaneAddress(NamedTuple):
    """Names one worker (lane) of the job by its MPI rank, and its number within that rank."""

    rank: int
    lane: int


class _Request(NamedTuple):
    """A queued input file with the step to run on it. For `Context.ask`, `answer` takes the result."""

    step: Step[Any]
    item: Item
    answer: Future[Outcome] | None = None


class Dispatcher:
    """Hands each queued input file to a worker (lane) that has room, on any MPI rank.

    Files that `Context.ask` waits for go before those of `Context.submit`.

    Attributes:
        timings: Those of the other ranks, once they have stopped.
    """

    def __init__(self, communicator: Communicator, at_most: int | None) -> None:
        self.timings: list[Timings] = []
        self._communicator = communicator
        self._own_lanes: Lanes | None = None
        self._allowance = math.inf if at_most is None else at_most
        self._submitted: OrderedDict[str, _Request] = OrderedDict()
        self._asked: OrderedDict[str, _Request] = OrderedDict()
        self._in_work: dict[str, _Request] = {}
        self._lane_of: dict[str, LaneAddress] = {}  # Of the items that still take room in their lane.
        self._lanes_of_step: WeakKeyDictionary[Step[Any], set[LaneAddress]] = WeakKeyDictionary()
        self._capacity: dict[LaneAddress, int] = {}
        self._load: Counter[LaneAddress] = Counter()
        self._answered: set[int] = set()
        self._stopped: set[int] = set()

    @property
    def silent_ranks(self) -> list[int]:
        """The MPI ranks that have not yet answered the request to stop, which `call_off` sends."""
        return sorted(self._communicator.peers - self._answered)

    @property
    def is_spent(self) -> bool:
        """Whether as many input files are done as --do_at_most allows. Failed ones do not count."""
        return self._allowance <= 0 and not self._in_work

    @property
    def outstanding(self) -> int:
        """The number of submitted input files that are being processed, or are still to be handed out."""
        in_work = sum(request.answer is None for request in self._in_work.values())
        return in_work + int(min(len(self._submitted), self._allowance))

    def start_ranks(self, message: Start) -> None:
        """Tell the other MPI ranks to start their workers."""
        for rank in self._communicator.peers:
            self._communicator.send(rank, message)

    def use_lanes(self, lanes: Lanes) -> None:
        """Register rank 0's own workers, which get their input files directly and not through MPI."""
        self._own_lanes = lanes

    def add(self, step: Step[Any], items: Iterable[Item]) -> None:
        """Queue input files whose results go to the tables. A file that is queued already is replaced."""
        self._submitted.update((item.key, _Request(step, item)) for item in items)

    def ask(self, step: Step[Any], item: Item, answer: Future[Outcome]) -> None:
        """Queue an input file whose result goes into `answer`. Only one such request may wait for a file."""
        self._asked[item.key] = _Request(step, item, answer)

    def collect(self, step: Step[Any]) -> list[Future[Outcome]]:
        """Ask each worker that has run a step for its `Step.collect`, and return the awaited answers."""
        answers: list[Future[Outcome]] = []
        for address in sorted(self._lanes_of_step.get(step, ())):
            answers.append(Future())
            self._give(address, _Request(step, Collect(str(address)), answers[-1]))
        return answers

    def hand_out(self) -> None:
        """Give queued input files to the workers that have room, the least loaded first. Call it often.

        When few files are left, no worker gets more than an even share of them.
        """
        awaited = self._own_lanes.worth_awaiting if self._own_lanes else 0
        while waiting := len(self._asked) + int(min(len(self._submitted), self._allowance)):
            share = 1 + waiting // max(self._communicator.size, len(self._capacity), awaited)
            free = [lane for lane, most in self._capacity.items() if self._load[lane] < min(most, share)]
            if not free or (request := self._next_request()) is None:
                return
            self._give(min(free, key=self._load.__getitem__), request)

    def receive(self, rank: int, message: object) -> Iterator[ForLeader]:
        """Update the queue from a worker's message, and yield that message if rank 0 must act on it."""
        match message:
            case Stopping():
                self._answered.add(rank)
            case Stopped(timings):
                self._answered.add(rank)
                self._stopped.add(rank)
                self.timings.append(timings)
            case Written(key):
                self._make_room(key)
            case Finished() | Failed() | Answer():
                self._make_room(message.key)
                if answer := self._in_work.pop(message.key).answer:
                    answer.set_result(message)
                elif not isinstance(message, Answer):
                    self._allowance += isinstance(message, Failed)
                    yield message
            case Ready(lane, capacity):
                self._capacity[LaneAddress(rank, lane)] = capacity
                yield message
            case Signalled() | BaseException():
                yield message

    def poll(self) -> Iterator[ForLeader]:
        """Receive the other MPI ranks' messages, and yield those that rank 0 must act on. Call it often.

        It also checks whether one of this rank's workers hangs.
        """
        if self._own_lanes is not None:
            self._own_lanes.check_progress()
        for rank, message in self._communicator.poll():
            yield from self.receive(rank, message)

    def call_off(self, timeout_s: float) -> Iterator[ForLeader]:
        """Tell the other MPI ranks to stop, and yield their messages until all answer or time is up."""
        for rank in self._communicator.peers:
            self._communicator.send(rank, Stop())
        deadline = time.monotonic() + timeout_s
        while self.silent_ranks and time.monotonic() < deadline:
            time.sleep(self._communicator.poll_interval_s)
            yield from self.poll()

    def dismiss(self) -> Iterator[ForLeader]:
        """After `call_off`, wait for all ranks to stop, and yield what they finished meanwhile."""
        lanes, self._own_lanes = self._own_lanes, None
        if lanes is not None:
            try:
                lanes.close()
            except Exception as error:
                yield error
        while self._communicator.peers - self._stopped:
            time.sleep(self._communicator.poll_interval_s)
            yield from self.poll()

    def _next_request(self) -> _Request | None:
        """Take the next queued input file, passing over any that is still being processed.

        That can happen under --watch, when a file changes after it was handed out.
        """
        for queue in (self._asked, self._submitted) if self._allowance > 0 else (self._asked,):
            if (key := next((key for key in queue if key not in self._in_work), None)) is not None:
                return queue.pop(key)
        return None

    def _give(self, address: LaneAddress, request: _Request) -> None:
        step, item, answer = request
        self._in_work[item.key], self._lane_of[item.key] = request, address
        self._lanes_of_step.setdefault(step, set()).add(address)
        self._load[address] += 1
        self._allowance -= answer is None
        if address.rank == 0 and self._own_lanes is not None:
            self._own_lanes.assign(Assignment(address.lane, step, item))
        else:
            self._communicator.send(address.rank, Assignment(address.lane, step, item))

    def _make_room(self, key: str) -> None:
        if (address := self._lane_of.pop(key, None)) is not None:
            self._load[address] -= 1
