"""Expands wildcards as a shell does."""

import glob
import os
from collections.abc import Iterable


def expand_wildcards(patterns: Iterable[str]) -> list[str]:
    """The files that match any pattern, sorted, spelled as in the pattern, each once.

    A word that names a file stands for that file, since a shell may have expanded it already.
    """
    names: set[str] = set()
    for pattern in patterns:
        names.update([pattern] if os.path.lexists(pattern) else glob.glob(pattern))  # noqa: PTH207
    return sorted(name for name in names if not os.path.isdir(name))  # noqa: PTH112
