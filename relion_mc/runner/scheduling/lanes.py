"""One MPI rank's workers (lanes): the first in the rank's own process, and each other in a child."""

import os
from dataclasses import replace

from relion_mc.device.select import Devices, select_devices
from relion_mc.errors import RelionMcError
from relion_mc.runner.control.timeouts import WakingClock, limit_s
from relion_mc.runner.items import Answer, Failed, Finished
from relion_mc.runner.options import RunOptions
from relion_mc.runner.scheduling import lane_process
from relion_mc.runner.scheduling.communicator import Communicator
from relion_mc.runner.scheduling.messages import Assignment, LaneMessage, Post, Ready, Start
from relion_mc.runner.scheduling.placement import place_lanes, place_rank
from relion_mc.runner.scheduling.worker import Worker
from relion_mc.timing.timers import Timers

STALL_VARIABLE = "RELION_MC_MOVIE_TIMEOUT"
DEFAULT_STALL_S = 3600.0


def open_devices(options: RunOptions, communicator: Communicator) -> Devices:
    """Choose this rank's GPUs or CPU threads, by the options and by the other ranks on its host."""
    gpu_ids, ranks_per_gpu = place_rank(
        options.gpus, communicator.rank, communicator.size, communicator.node_ranks
    )
    return select_devices(
        options.device,
        gpu_ids,
        threads=options.threads,
        local_rank=communicator.node_ranks.index(communicator.rank),
        local_ranks=len(communicator.node_ranks),
        ranks_per_gpu=ranks_per_gpu,
        memory_cap_gb=options.gpu_memory_gb,
    )


class Lanes:
    """Starts and stops this MPI rank's workers, each of which computes on a GPU or some CPU threads.

    Their results and errors go to the `post` callback, from several threads.

    Attributes:
        worth_awaiting: The workers for which files are held back while they start. On the CPU that takes less
            time than a file does, and on a GPU more.
    """

    def __init__(
        self,
        options: RunOptions,
        devices: Devices,
        timers: Timers,
        start: Start,
        post: Post,
    ) -> None:
        self._devices, self._timers, self._post = devices, timers, post
        self._stall_s, self._clock = limit_s(STALL_VARIABLE, DEFAULT_STALL_S), WakingClock()
        self._in_work: dict[str, int] = {}
        self._progress_s: dict[int, float] = {}
        self._active: set[int] = set()
        shares = place_lanes(options, devices, start.lane_bytes, start.own_items)
        self.worth_awaiting = 0 if devices.is_gpu else len(shares)
        self._processes: list[lane_process.LaneProcess] = []
        try:
            for lane, share in enumerate(shares[1:], 1):
                is_optional = share.gpu_ids in [earlier.gpu_ids for earlier in shares[:lane]]
                setup = lane_process.LaneSetup(lane, options, share, start)
                self._processes.append(lane_process.LaneProcess(setup, is_optional, self._pass_on))
            lane_process.end_unused()
            self._worker = Worker(options, shares[0], timers, start.step, self._pass_on)
        except BaseException:
            for process in self._processes:
                process.begin_closing()
            raise
        self._pass_on(Ready(0, self._worker.capacity, "", "", ""))

    def assign(self, assignment: Assignment) -> None:
        """Give an input file to the worker that the assignment names."""
        lane, _, item = assignment
        if lane not in self._in_work.copy().values():
            self._progress_s[lane] = self._clock.now_s()
        self._in_work[item.key] = lane
        (self._processes[lane - 1] if lane else self._worker).assign(assignment)

    def check_progress(self) -> None:
        """Report an error if a busy worker has finished nothing for too long. Call it often."""
        now_s = self._clock.now_s()
        while self._active:
            self._progress_s[self._active.pop()] = now_s
        for key, lane in self._in_work.copy().items():
            if now_s - self._progress_s[lane] > self._stall_s:
                self._progress_s[lane] = now_s
                self._post(
                    RelionMcError(
                        f"no file has been done for {self._stall_s:g} s ({STALL_VARIABLE}): the disk or the "
                        f"device hangs on {key}"
                    )
                )

    def close(self) -> None:
        """Stop the workers. Results that are being written are completed; other work is dropped."""
        for process in self._processes:
            process.begin_closing()
        try:
            self._worker.close()
        finally:
            for lane, process in enumerate(self._processes, 1):
                process.close()
                if process.timings:
                    self._timers.absorb(process.timings, f"process {lane}")

    def _pass_on(self, message: LaneMessage) -> None:
        if isinstance(message, Ready):
            devices, host = self._devices, os.uname().nodename
            message = replace(message, host=host, devices=devices.description, notice=devices.notice)
        elif isinstance(message, Finished | Answer | Failed):
            self._active.add(self._in_work.pop(message.key))
        self._post(message)
