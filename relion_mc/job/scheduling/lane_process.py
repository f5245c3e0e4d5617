"""A lane in a process of its own, so that it shares no interpreter lock with another. This is the rank's end.

The two exchange pickles through the lane's standard streams. `lane_main` is the other end.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from typing import TYPE_CHECKING, NamedTuple

from relion_mc.device.select import Devices
from relion_mc.errors import RelionMcError
from relion_mc.job.outcome import Item
from relion_mc.job.scheduling.messages import Post, Ready, Start, Stopped
from relion_mc.job.settings import JobSettings

if TYPE_CHECKING:
    from relion_mc.timing.timers import Timings

CLOSE_TIMEOUT_S = 30.0
_started_early: list[subprocess.Popen[bytes]] = []


class LaneSetup(NamedTuple):
    """The first message to a lane. Items follow, and None asks it to end."""

    lane: int
    job: JobSettings
    devices: Devices
    start: Start


def start_early(count: int, for_gpu: bool) -> None:
    """Start processes that import the device's libraries while the rank does, and then wait for a setup."""
    with contextlib.suppress(OSError):
        for _ in range(count):
            _started_early.append(_start_process(for_gpu))


def end_unused() -> None:
    while _started_early:
        _kill(_started_early.pop())


def _start_process(for_gpu: bool) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-m", f"{__package__}.lane_main", "gpu" if for_gpu else "cpu"]
    # "" in the path stands for the working folder, which PYTHONPATH spells ".".
    path = os.pathsep.join(folder or "." for folder in sys.path)
    environment = os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}
    # In a session of its own, so that Ctrl-C reaches only the rank, which ends the lane in good order.
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, start_new_session=True
    )


def _kill(process: subprocess.Popen[bytes]) -> None:
    """The system takes a while to free a CUDA context, which nobody need wait for."""
    process.kill()
    threading.Thread(target=process.wait, name="lane's end", daemon=True).start()


class LaneProcess:
    """Posts Ready once it takes items.

    Attributes:
        timings: Those of the lane, once it has ended.
    """

    def __init__(self, setup: LaneSetup, is_optional: bool, post: Post) -> None:
        """An optional lane shares its device with another, so the job goes on if it cannot start."""
        self.timings: Timings | None = None
        self._setup, self._is_optional, self._post = setup, is_optional, post
        self._has_worked = self._is_closing = False
        self._process = _started_early.pop(0) if _started_early else _start_process(setup.devices.is_gpu)
        self._thread = threading.Thread(target=self._listen, name=f"lane {setup.lane}", daemon=True)
        self._thread.start()

    def take(self, item: Item) -> None:
        self._has_worked = True
        self._send(item)

    def begin_closing(self) -> None:
        self._is_closing = True
        if self._has_worked:
            self._send(None)
        else:
            _kill(self._process)

    def close(self) -> None:
        """After `begin_closing`, wait for the lane's last outcomes."""
        if self._has_worked:
            self._thread.join(CLOSE_TIMEOUT_S)
            _kill(self._process)

    def _send(self, message: object) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError, ValueError):  # The listening thread reports a lane that has died.
            pickle.dump(message, self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()

    def _listen(self) -> None:
        assert self._process.stdin and self._process.stdout
        self._send(self._setup)
        matters = not self._is_optional
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError), self._process.stdout as news:
            while not isinstance(message := pickle.load(news), Stopped):
                matters = matters or isinstance(message, Ready)
                if matters:
                    self._post(message)
            self.timings = message.timings
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        if matters and self.timings is None and (self._has_worked or not self._is_closing):
            status = self._process.wait()
            cause = "it was killed, perhaps for want of memory" if status == -9 else f"status {status}"
            self._post(RelionMcError(f"the process of lane {self._setup.lane} has ended ({cause})"))
