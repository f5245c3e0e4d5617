"""What the pipeline needs of a device."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from relion_mc.engine.task import MovieTask
from relion_mc.timing.interface import Timer
from relion_mc.timing.timers import Clock

# Gives the timer of a movie's computing, on a GPU lane's clock or (None) on the host's.
Watch = Callable[[Clock | None], AbstractContextManager[Timer]]


class Engine(Protocol):
    """One lane: it computes one movie at a time, on one device."""

    def load(self, task: MovieTask, timer: Timer) -> Any:
        """Do what can be done ahead of computing, on any thread."""

    def compute(self, loaded: Any, watch: Watch) -> Any:
        """Run a loaded task's `compute`."""

    def close(self) -> None: ...
