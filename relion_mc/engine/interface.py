"""The two sides of a lane: the task that is to be done, and the engine that drives the device."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from relion_mc.timing.interface import Timer
from relion_mc.timing.timers import Clock

# Gives the timer of a task's computing, on a GPU lane's clock or (None) on the host's.
Watch = Callable[[Clock | None], AbstractContextManager[Timer]]


class Engine(Protocol):
    """Brings a `FramesTask`'s frames onto one device, and computes on them, one task at a time."""

    def load(self, task: Any, timer: Timer) -> Any:
        """Read what can be read ahead of computing. Any thread may call it."""

    def compute(self, loaded: Any, watch: Watch) -> Any:
        """Decode the frames that `load` returned, and return the result of the task's `compute`."""

    def close(self) -> None:
        """Free the device's memory."""


class Task(Protocol):
    """The computing that one item needs. `FramesTask` and `HostTask` are the two kinds."""

    def load(self, engine: Engine, timer: Timer) -> Any:
        """Read the task's input. The reader thread calls it while the device works on an earlier task."""

    def run(self, engine: Engine, loaded: Any, watch: Watch) -> Any:
        """Compute the result from what `load` returned. Two threads may call it, for two tasks."""

    def lane_bytes(self) -> int:
        """The memory that a lane takes for such a task, which limits the number of lanes; 0 if negligible."""
