"""A rank other than 0: corrects the movies it is sent, and prints nothing."""

import math
import os
import time

from relion_mc.errors import RelionMcError
from relion_mc.job.control.faults import describe_fault
from relion_mc.job.control.markers import Status, write_early_marker
from relion_mc.job.control.signals import StopRequests
from relion_mc.job.movie_work import MovieWork, open_calibration
from relion_mc.job.outcome import Entry
from relion_mc.job.scheduling.communicator import Communicator, RankLost
from relion_mc.job.scheduling.messages import End, Ready, Signalled, Start, Stop, Stopped, Stopping
from relion_mc.job.scheduling.worker import Worker, open_devices
from relion_mc.job.settings import JobSettings, JobSummary
from relion_mc.timing.timers import Timers

# A launcher that has lost rank 0 signals the other ranks, and may kill them a second later.
LEADER_ANSWER_S = 0.6


class LeaderFailed(RelionMcError):
    """The job failed, and rank 0 reports why."""


class Follower:
    def __init__(self, job: JobSettings, communicator: Communicator, stop: StopRequests) -> None:
        self._job, self._communicator, self._stop = job, communicator, stop
        self._timers = Timers(job.timing, communicator.rank)
        self._worker: Worker | None = None
        self._orders: list[Start | Entry] = []
        self._is_stopping = self._is_signalled = False
        self._answer_due_s = math.inf
        self._last_word: End | RankLost | None = None

    def run(self) -> JobSummary:
        for step in (self._correct_movies, self._close_worker):
            try:
                step()
            except Exception as error:
                self._send_fault(error)
        self._communicator.send(0, Stopped(self._timers.export()))
        while self._last_word is None:
            time.sleep(self._communicator.poll_interval_s)
            self._listen()
        if isinstance(self._last_word, RankLost):
            raise self._last_word
        if self._last_word.summary is None:
            raise LeaderFailed("the job failed; rank 0 gives the cause")
        return self._last_word.summary

    def _correct_movies(self) -> None:
        devices = open_devices(self._job, self._communicator)
        while not self._is_stopping:
            for order in self._orders:
                if isinstance(order, Start):
                    calibration = open_calibration(self._job)
                    calibration.orientation = order.orientation
                    work = MovieWork(self._job, calibration, self._timers)
                    self._worker = Worker(self._job, devices, self._timers, work)
                    host = os.uname().nodename
                    self._communicator.send(
                        0, Ready(self._worker.capacity, host, devices.description, devices.notice)
                    )
                elif self._worker:
                    self._worker.take(order)
            self._orders.clear()
            self._pass_on_signal()
            self._send_outcomes(self._communicator.poll_interval_s)
            self._listen()

    def _pass_on_signal(self) -> None:
        """Rank 0 answers with Stop. If it does not, it may be dead, and the marker is left to this rank."""
        if self._stop.signal_name and not self._is_signalled:
            self._is_signalled, self._answer_due_s = True, time.monotonic() + LEADER_ANSWER_S
            self._communicator.send(0, Signalled(self._stop.signal_name))
        elif time.monotonic() > self._answer_due_s:
            self._answer_due_s = math.inf
            write_early_marker(self._job.pipeline_control, Status.FAILURE)

    def _close_worker(self) -> None:
        if self._worker:
            try:
                self._worker.close()
            finally:
                self._send_outcomes(0)

    def _listen(self) -> None:
        for _, message in self._communicator.poll():
            if isinstance(message, End | RankLost):
                self._last_word = message
            if isinstance(message, Stop):
                self._communicator.send(0, Stopping())
            if isinstance(message, Stop | End | RankLost):
                self._is_stopping = True
            else:
                self._orders.append(message)

    def _send_outcomes(self, timeout_s: float) -> None:
        if self._worker is None:
            time.sleep(timeout_s)
            return
        for outcome in self._worker.collect(timeout_s):
            if isinstance(outcome, BaseException):
                self._send_fault(outcome)
            else:
                self._communicator.send(0, outcome)

    def _send_fault(self, error: BaseException) -> None:
        where = f"rank {self._communicator.rank} on {os.uname().nodename}"
        self._communicator.send(0, RelionMcError(f"{where}: {describe_fault(error)}"))
