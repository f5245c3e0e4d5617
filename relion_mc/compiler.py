"""The one set of options with which the CPU kernels are compiled."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numba
from numba.core import event

# Reordering lets sums vectorise. Comparisons still see infinities and NaNs, but `np.isfinite` does not.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "no_cfunc_wrapper": True,
    # A function that is called would exist in several copies that round differently, and a process that
    # compiles would pick another than one that loads the cache.
    "forceinline": True,
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
        return numba.njit(**_OPTIONS)(function)


class _Announcer(event.Listener):
    announced = False

    def on_start(self, _: event.Event) -> None:
        if not self.announced:
            self.announced = True
            print("Compiling the CPU kernels, which takes up to a minute. Later jobs reuse them.", flush=True)

    def on_end(self, _: event.Event) -> None:
        pass


def announce_compiling() -> AbstractContextManager[object]:
    """Inside, the first kernel that is not in the cache prints a line: the job would seem stuck."""
    return event.install_listener("numba:compile", _Announcer())
