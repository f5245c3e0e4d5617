"""Rank 0, or the only process: follows the plan, hands out the work, and tells its listeners what happens."""

import contextlib
import functools
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from typing import Any

from relion_mc.device.select import Devices
from relion_mc.engine.fitting import lane_bytes
from relion_mc.job.account import Account
from relion_mc.job.control.markers import Status, write_early_marker
from relion_mc.job.control.signals import StopRequests
from relion_mc.job.intake import Update
from relion_mc.job.outcome import Answer, Failed, Finished, Query
from relion_mc.job.planner import Begin, Planner, Release, Step
from relion_mc.job.scheduling.communicator import Communicator
from relion_mc.job.scheduling.dispatcher import Dispatcher, News
from relion_mc.job.scheduling.lanes import Lanes, open_devices
from relion_mc.job.scheduling.messages import Ready, Signalled, Start
from relion_mc.job.settings import JobSummary
from relion_mc.job.work import Work
from relion_mc.report.events import Listener, Note
from relion_mc.timing.timers import Timers

# How long a job that is cut short waits for a silent rank.
STOPPING_TIMEOUT_S = 10.0
# Open MPI's mpirun follows its SIGTERM with SIGKILL a second later.
ROLL_CALL_S = 0.4
PLAN_HALT_TIMEOUT_S = 0.5


class Leader:
    """Runs on the main thread. Other threads reach it through its inbox, as functions to call."""

    def __init__(
        self, work: Work, communicator: Communicator, stop: StopRequests, listeners: Sequence[Listener]
    ) -> None:
        self._work, self._job, self._communicator, self._stop = work, work.job, communicator, stop
        self._timers = Timers(work.job.timing)
        self._account = Account(work, self._timers, listeners)
        self._dispatcher = Dispatcher(communicator, work.job.at_most)
        self._planner = Planner(work, self._account.index, self._timers, self._submit, self._wait_for)
        # Not SimpleQueue: in CPython 3.11 its get(timeout) never returns after a signal near the deadline.
        self._inbox: queue.Queue[Callable[[], None]] = queue.Queue()
        self._devices = Devices("")
        self._has_plan_ended = self._is_ending = False
        self._fault: BaseException | None = None
        self._signal_name = self._abort_file = ""

    def run(self) -> JobSummary:
        planning = threading.Thread(target=self._plan_ahead, name="plan", daemon=True)
        if not self._job.inline:
            planning.start()
        self._guard(self._serve)
        self._is_ending = True
        self._planner.halted.set()
        if self._is_cut_short:
            self._communicator.timeout_s = min(self._communicator.timeout_s, STOPPING_TIMEOUT_S)
            with contextlib.suppress(OSError):  # At once, since a scheduler's kill may be close behind.
                self._account.hurry_tables()
        self._guard(self._call_off)
        self._guard(lambda: self._take_all(self._dispatcher.dismiss()))
        self._empty_inbox(0)
        if planning.is_alive():
            planning.join(PLAN_HALT_TIMEOUT_S)
        if not (self._fault or self._stopped_by):
            self._guard(lambda: self._account.revise(self._is_stopped))
        self._guard(lambda: self._account.settle("an error" if self._fault else self._stopped_by))
        if self._fault is not None:
            raise self._fault
        return self._account.conclude(self._stopped_by, bool(self._abort_file), self._dispatcher.timings)

    @property
    def _is_cut_short(self) -> bool:
        return bool(self._fault or self._signal_name or self._abort_file)

    @property
    def _stopped_by(self) -> str:
        """A signal is the usual end of a watch."""
        return self._abort_file or ("" if self._job.watch else self._signal_name)

    def _guard(self, step: Callable[[], None]) -> None:
        """Keep the first fault for later, so that the job still ends in good order."""
        try:
            step()
        except BaseException as error:
            self._fault = self._fault or error

    def _later(self, function: Callable[..., None], *arguments: Any) -> None:
        self._inbox.put(functools.partial(function, *arguments))

    def _plan_ahead(self) -> None:
        try:
            for step in self._planner.steps():
                self._later(self._follow, step)
        except BaseException as error:
            self._later(self._fail_plan, error)
        self._later(self._follow, None)

    def _fail_plan(self, error: BaseException) -> None:
        if not self._is_ending:
            raise error

    def _serve(self) -> None:
        self._devices = open_devices(self._job, self._communicator)
        self._account.announce(self._devices, self._communicator.size)
        inline_steps: Iterator[Step] = self._planner.steps() if self._job.inline else iter(())
        while not self._is_over():
            if self._job.inline and not self._dispatcher.outstanding:
                with contextlib.suppress(CancelledError):
                    self._follow(next(inline_steps, None))
            self._take_turn()

    def _is_stopped(self) -> bool:
        self._signal_name = self._signal_name or self._stop.signal_name
        self._abort_file = self._abort_file or self._stop.abort_file()
        return bool(self._stopped_by)

    def _is_over(self) -> bool:
        if self._is_stopped() or self._is_cut_short or (self._job.watch and self._dispatcher.is_spent):
            return True
        return self._has_plan_ended and not self._dispatcher.outstanding

    def _take_turn(self) -> None:
        self._dispatcher.hand_out()
        is_alone_inline = self._job.inline and self._communicator.size == 1
        self._empty_inbox(0 if is_alone_inline else self._communicator.poll_interval_s)
        self._take_all(self._dispatcher.poll())
        self._account.pass_time()

    def _empty_inbox(self, timeout_s: float) -> None:
        with contextlib.suppress(queue.Empty):
            while True:
                self._guard(self._inbox.get(timeout=timeout_s))
                timeout_s = 0

    def _submit(self, query: Query) -> Future[Answer | Failed]:
        answer: Future[Answer | Failed] = Future()
        self._later(self._dispatcher.ask, query, answer)
        return answer

    def _wait_for(self, answer: Future[Answer | Failed]) -> Answer | Failed:
        """On the planning thread; in an inline job that is the leader's own, which must go on serving."""
        while not (self._is_ending or (self._job.inline and self._is_over())):
            if self._job.inline:
                self._take_turn()
            with contextlib.suppress(TimeoutError):
                return answer.result(0 if self._job.inline else PLAN_HALT_TIMEOUT_S / 4)
        raise CancelledError

    def _follow(self, step: Step | None) -> None:
        if self._is_ending or self._fault:
            return
        match step:
            case None:
                self._has_plan_ended = True
            case Update():
                self._account.update(step)
            case Begin(processor, task, pending):
                own = pending if self._communicator.size == 1 else 0
                start = Start(processor.recipe(), lane_bytes(task) if task else 0, own)
                self._dispatcher.start_ranks(start)
                post = functools.partial(self._later, self._receive)
                self._dispatcher.use_lanes(
                    Lanes(self._job, self._devices, self._timers, start, processor, post)
                )
            case Release(entries):
                self._dispatcher.add(entries)
                self._account.expect(self._dispatcher.outstanding)
            case _:
                self._account.emit(step)

    def _receive(self, message: object) -> None:
        self._take_all(self._dispatcher.receive(0, message))

    def _take_all(self, all_news: Iterable[News]) -> None:
        for news in all_news:
            self._guard(functools.partial(self._take, news))

    def _take(self, news: News) -> None:
        match news:
            case Finished() | Failed():
                self._account.enter(news, self._dispatcher.outstanding)
            case Ready():
                self._account.greet(news)
            case Signalled(name):
                self._signal_name = self._signal_name or name
            case BaseException():
                self._account.check_folder()  # Its loss would be the cause.
                raise news

    def _call_off(self) -> None:
        """Several ranks that are cut short leave a marker now, as their launcher may not let them end.

        A launcher that has lost a rank signals the others, so only its silence tells that from an abort.
        """
        is_urgent = self._is_cut_short and self._communicator.size > 1
        self._take_all(self._dispatcher.call_off(ROLL_CALL_S if is_urgent else 0))
        if not is_urgent:
            return
        if silent := self._dispatcher.silent_ranks:
            ranks = ", ".join(map(str, silent))
            self._account.emit(
                Note(f"no answer from rank {ranks}, which may have been killed", is_warning=True)
            )
        stopped = Status.ABORTED if self._stopped_by else Status.SUCCESS
        write_early_marker(self._job.pipeline_control, Status.FAILURE if silent or self._fault else stopped)
