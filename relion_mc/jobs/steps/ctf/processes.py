"""Runs CTF fits in child processes, since their many small NumPy calls would hold up a GPU's lane.

Each reads pickled calls from its standard input and answers on its standard output, until its input ends.
"""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from relion_mc.child import send, start_child, tune_process
from relion_mc.errors import RelionMcError

Result = TypeVar("Result")


def _end(processes: list[subprocess.Popen[bytes]]) -> None:
    while processes:
        with contextlib.suppress(OSError), processes.pop() as process:
            process.kill()


class FitProcesses:
    """Runs functions in child processes, one for each thread that calls at a time. They end with this object.

    `ready` of them start at once. If that is 0, every call runs on the caller's own thread.
    """

    def __init__(self, ready: int) -> None:
        self._is_used, self._callers, self._lock = ready > 0, 0, threading.Lock()
        self._processes: list[subprocess.Popen[bytes]] = []
        self._idle: queue.SimpleQueue[subprocess.Popen[bytes]] = queue.SimpleQueue()
        weakref.finalize(self, _end, self._processes)
        for _ in range(ready):
            self._start()

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Return `function(*arguments)`, or raise its error. Both must be picklable."""
        if not self._is_used:
            return function(*arguments)
        with self._lock:
            # Several that load their libraries at once would take the cores from the job's first movies.
            if self._callers >= len(self._processes) and not self._starting.is_alive():
                self._start()
            self._callers += 1
        process = self._idle.get()  # A busy one is mostly free long before a new one has started.
        assert process.stdin and process.stdout
        try:
            send(process.stdin, (function, arguments))
            result, error = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            process.kill()
            raise RelionMcError(f"a process that fits CTFs has ended (status {process.wait()})") from None
        finally:
            with self._lock:
                self._callers -= 1
            self._idle.put(process)  # One that has ended fails its next call too, and so ends the job.
        if error:
            raise error
        return result

    def _start(self) -> None:
        self._processes.append(process := start_child(__name__))
        self._starting = threading.Thread(
            target=_offer, args=(process, self._idle), name="fitter's start", daemon=True
        )
        self._starting.start()


def _offer(process: subprocess.Popen[bytes], idle: queue.SimpleQueue[subprocess.Popen[bytes]]) -> None:
    """Add a process to the idle ones once it has loaded its libraries, or has ended."""
    assert process.stdout
    with contextlib.suppress(OSError, ValueError, EOFError, pickle.UnpicklingError):
        pickle.load(process.stdout)
    idle.put(process)


def _serve() -> None:
    import scipy.ndimage  # noqa: F401 (these load while the first movie is corrected)

    import relion_mc.ctf.fit  # noqa: F401

    tune_process()
    with contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        send(sys.stdout.buffer, None)
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            try:
                answer: tuple[Any, Exception | None] = function(*arguments), None
            except Exception as error:
                answer = None, error
            send(sys.stdout.buffer, answer)
    os._exit(0)  # The job has gone, so there is nobody to flush anything to.


if __name__ == "__main__":
    _serve()
