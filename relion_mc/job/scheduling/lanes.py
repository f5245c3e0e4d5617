"""One rank's lanes: the first in the rank's own process, and each other in a process of its own."""

import os
from dataclasses import replace

from relion_mc.device.select import Devices, select_devices
from relion_mc.errors import RelionMcError
from relion_mc.job.control.timeouts import WakingClock, limit_s
from relion_mc.job.outcome import Answer, Failed, Finished
from relion_mc.job.scheduling import lane_process
from relion_mc.job.scheduling.communicator import Communicator
from relion_mc.job.scheduling.messages import Assignment, LaneNews, Post, Ready, Start
from relion_mc.job.scheduling.placement import place_lanes, place_rank
from relion_mc.job.scheduling.worker import Worker
from relion_mc.job.settings import JobSettings
from relion_mc.job.work import Processor
from relion_mc.timing.timers import Timers

STALL_VARIABLE = "RELION_MC_MOVIE_TIMEOUT"
DEFAULT_STALL_S = 3600.0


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


class Lanes:
    """Each lane posts Ready when it has started. `post` is called from several threads."""

    def __init__(
        self,
        job: JobSettings,
        devices: Devices,
        timers: Timers,
        start: Start,
        processor: Processor,
        post: Post,
    ) -> None:
        self._devices, self._timers, self._post = devices, timers, post
        self._stall_s, self._clock = limit_s(STALL_VARIABLE, DEFAULT_STALL_S), WakingClock()
        self._in_work: dict[str, int] = {}
        self._progress_s: dict[int, float] = {}
        self._active: set[int] = set()
        shares = place_lanes(job, devices, start.lane_bytes, start.own_items)
        self._processes: list[lane_process.LaneProcess] = []
        try:
            for lane, share in enumerate(shares[1:], 1):
                is_optional = share.gpu_ids in [earlier.gpu_ids for earlier in shares[:lane]]
                setup = lane_process.LaneSetup(lane, job, share, start)
                self._processes.append(lane_process.LaneProcess(setup, is_optional, self._pass_on))
            lane_process.end_unused()
            self._worker = Worker(job, shares[0], timers, processor, self._pass_on)
        except BaseException:
            for process in self._processes:
                process.begin_closing()
            raise
        self._pass_on(Ready(0, self._worker.capacity, "", "", ""))

    def take(self, assignment: Assignment) -> None:
        lane, item = assignment
        if lane not in self._in_work.copy().values():
            self._progress_s[lane] = self._clock.now_s()
        self._in_work[item.movie] = lane
        (self._processes[lane - 1] if lane else self._worker).take(item)

    def check_progress(self) -> None:
        """Post a fault if a lane has ended none of its items for too long. Call it several times a second."""
        now_s = self._clock.now_s()
        while self._active:
            self._progress_s[self._active.pop()] = now_s
        for movie, lane in self._in_work.copy().items():
            if now_s - self._progress_s[lane] > self._stall_s:
                self._progress_s[lane] = now_s
                self._post(
                    RelionMcError(
                        f"no movie has ended for {self._stall_s:g} s ({STALL_VARIABLE}): the disk or the "
                        f"device hangs on {movie}"
                    )
                )

    def close(self) -> None:
        """Drop the items that are not being written yet. The outcomes of those that are get posted."""
        for process in self._processes:
            process.begin_closing()
        try:
            self._worker.close()
        finally:
            for lane, process in enumerate(self._processes, 1):
                process.close()
                if process.timings:
                    self._timers.absorb(process.timings, f"process {lane}")

    def _pass_on(self, news: LaneNews) -> None:
        if isinstance(news, Ready):
            devices, host = self._devices, os.uname().nodename
            news = replace(news, host=host, devices=devices.description, notice=devices.notice)
        elif isinstance(news, Finished | Answer | Failed):
            self._active.add(self._in_work.pop(news.movie))
        self._post(news)
