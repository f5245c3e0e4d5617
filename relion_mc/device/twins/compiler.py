"""The one set of options with which the twins are compiled."""

from collections.abc import Callable
from typing import Any

import numba

# Reordering lets sums vectorise. Infinities and NaNs keep their meaning.
_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy"}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
        return numba.njit(**_OPTIONS)(function)
