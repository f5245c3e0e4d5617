"""Lets one thread at a time run a stretch of many short NumPy or CUDA calls.

Each such call releases the GIL. With two threads at it, the GIL changes hands on every call, and waking a
thread takes longer than the call did: both run several times slower than they would in turn.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_baton = threading.Lock()
_thread = threading.local()


@contextmanager
def held() -> Iterator[None]:
    """Run with the baton. Anything inside that may wait for long must be `passed`."""
    with _baton:
        _thread.holds = True
        try:
            yield
        finally:
            _thread.holds = False


@contextmanager
def passed() -> Iterator[None]:
    """Let others have the baton, if this thread holds it."""
    if not getattr(_thread, "holds", False):
        yield
        return
    _thread.holds = False
    _baton.release()
    try:
        yield
    finally:
        _baton.acquire()
        _thread.holds = True
