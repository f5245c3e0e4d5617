"""The program of a worker's (lane's) process. It ends with its input, so it never outlives its parent."""

import contextlib
import importlib
import os
import pickle
import signal
import sys
import threading
from typing import BinaryIO

from relion_mc.child import send, tune_process
from relion_mc.errors import RelionMcError
from relion_mc.runner.control.faults import describe_fault
from relion_mc.runner.control.signals import OTHER_SIGNALS
from relion_mc.runner.scheduling.lane_process import LaneSetup
from relion_mc.runner.scheduling.messages import Ready, Stopped


class _Rank:
    """Sends a worker's messages to its parent process, over the standard output. Any thread may use it."""

    def __init__(self) -> None:
        self._stream = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What a library prints must not enter the pickles.
        self._lock = threading.Lock()

    def post(self, message: object) -> None:
        if isinstance(message, BaseException):
            message = RelionMcError(describe_fault(message))
        with self._lock, contextlib.suppress(BrokenPipeError):
            send(self._stream, message)


def _serve(requests: BinaryIO, rank: _Rank, for_gpu: bool, modules: list[str]) -> None:
    from relion_mc.device.select import preload_cpu_lane, preload_gpu_lane

    if for_gpu:
        preload_gpu_lane()
    else:
        preload_cpu_lane()

    from relion_mc.runner.scheduling.worker import Worker
    from relion_mc.timing.timers import Timers

    for module in modules:
        importlib.import_module(module)
    setup: LaneSetup = pickle.load(requests)
    timers = Timers(setup.options.timing)
    worker = Worker(setup.options, setup.devices, timers, setup.start.step, rank.post)
    rank.post(Ready(setup.lane, worker.capacity, "", "", ""))
    while (assignment := pickle.load(requests)) is not None:
        worker.assign(assignment)
    worker.close()
    rank.post(Stopped(timers.export()))


def main() -> None:
    """Process the input files that the parent process sends, until it says to end or is gone."""
    # A scheduler signals every process of a job. The rank decides what follows.
    for number in (signal.SIGINT, signal.SIGTERM, *OTHER_SIGNALS):
        signal.signal(number, signal.SIG_IGN)
    tune_process()
    rank = _Rank()
    try:
        _serve(sys.stdin.buffer, rank, sys.argv[1] == "gpu", sys.argv[2:])
    except (EOFError, pickle.UnpicklingError):
        pass
    except Exception as error:
        rank.post(error)
    os._exit(0)


if __name__ == "__main__":
    main()
