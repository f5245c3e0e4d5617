"""Runs pure functions in a second process, so that they do not take the GIL from a GPU's lanes.

The process only computes. It writes no file, and ends when its pipe closes, even after kill -9.
"""

import contextlib
import importlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")


class HelperProcess:
    """Until `start` has succeeded, and after any fault of the process, calls run on the caller's thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False

    def start(self, *modules: str) -> threading.Thread:
        """Start the process in the background. It takes calls once it has imported these modules."""
        thread = threading.Thread(target=self._start, args=modules, name="helper process", daemon=True)
        thread.start()
        return thread

    def _start(self, *modules: str) -> None:
        command = [sys.executable, "-P", "-m", __name__, *modules]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        pipes: dict[str, Any] = {
            "stdin": subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.DEVNULL,
        }
        with contextlib.suppress(OSError):
            process = subprocess.Popen(command, env=environment, start_new_session=True, **pipes)
            assert process.stdout
            is_ready = process.stdout.read(1) == b"\0"
            with self._lock:
                self._process = process
                if self._closed or not is_ready:
                    self._stop()

    def call(self, function: Callable[..., Result], *arguments: object) -> Result:
        with self._lock:
            if (process := self._process) is not None:
                assert process.stdin and process.stdout
                try:
                    pickle.dump((function, arguments), process.stdin, pickle.HIGHEST_PROTOCOL)
                    process.stdin.flush()
                    if answer := pickle.load(process.stdout):
                        return answer[0]
                except (OSError, EOFError, pickle.PickleError):
                    self._stop()
        return function(*arguments)  # If it raised there, it does so again here, with its traceback.

    def _stop(self) -> None:
        if self._process is not None:
            with contextlib.suppress(OSError), self._process:
                self._process.kill()
        self._process = None

    def close(self) -> None:
        self._closed = True
        if (process := self._process) is not None:
            process.kill()  # First, so that no call can keep the lock.
        with self._lock:
            self._stop()


def _serve() -> None:
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr
    for module in sys.argv[1:]:
        importlib.import_module(module)
    answers.write(b"\0")
    while True:
        answers.flush()
        function, arguments = pickle.load(requests)
        answer = []
        with contextlib.suppress(Exception):
            answer.append(function(*arguments))
        pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)


if __name__ == "__main__":
    _serve()
