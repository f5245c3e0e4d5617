"""What the motion code needs of a timer."""

from contextlib import AbstractContextManager, nullcontext
from typing import Protocol


class Timer(Protocol):
    def stage(self, label: str, nbytes: int = 0) -> AbstractContextManager[object]:
        """Time the enclosed work, which moves `nbytes` bytes. Stages may nest."""


class NoTimer:
    """A timer that records nothing."""

    def stage(self, label: str, nbytes: int = 0) -> AbstractContextManager[object]:
        return nullcontext()
