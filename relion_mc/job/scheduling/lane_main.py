"""The program of a lane's process. It ends when its input closes, so it never outlives its rank."""

import contextlib
import os
import pickle
import signal
import sys
import threading
from typing import BinaryIO

from relion_mc.errors import RelionMcError
from relion_mc.job.control.faults import describe_fault
from relion_mc.job.control.signals import OTHER_SIGNALS
from relion_mc.job.scheduling.lane_process import LaneSetup
from relion_mc.job.scheduling.messages import Ready, Stopped


class _Rank:
    """The way back to the rank, for any thread."""

    def __init__(self) -> None:
        self._stream = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What a library prints must not enter the pickles.
        self._lock = threading.Lock()

    def post(self, message: object) -> None:
        if isinstance(message, BaseException):
            message = RelionMcError(describe_fault(message))
        with self._lock, contextlib.suppress(BrokenPipeError):
            pickle.dump(message, self._stream, pickle.HIGHEST_PROTOCOL)
            self._stream.flush()


def _serve(requests: BinaryIO, rank: _Rank, for_gpu: bool) -> None:
    from relion_mc.device.select import preload_cpu_lane, preload_gpu_lane

    if for_gpu:
        preload_gpu_lane()
    else:
        preload_cpu_lane()

    from relion_mc.job.scheduling.worker import Worker
    from relion_mc.timing.timers import Timers

    setup: LaneSetup = pickle.load(requests)
    timers = Timers(setup.job.timing)
    worker = Worker(setup.job, setup.devices, timers, setup.start.recipe(timers), rank.post)
    rank.post(Ready(setup.lane, worker.capacity, "", "", ""))
    while (item := pickle.load(requests)) is not None:
        worker.take(item)
    worker.close()
    rank.post(Stopped(timers.export()))


def main() -> None:
    # A scheduler signals every process of a job. The rank decides what follows.
    for number in (signal.SIGINT, signal.SIGTERM, *OTHER_SIGNALS):
        signal.signal(number, signal.SIG_IGN)
    rank = _Rank()
    try:
        _serve(sys.stdin.buffer, rank, sys.argv[1] == "gpu")
    except (EOFError, pickle.UnpicklingError):
        pass
    except Exception as error:
        rank.post(error)
    os._exit(0)


if __name__ == "__main__":
    main()
