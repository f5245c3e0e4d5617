"""Expands wildcards as a shell does."""

import glob
import os
from collections.abc import Container, Iterable


def expand_wildcards(patterns: Iterable[str], known_files: Container[str] = ()) -> list[str]:
    """The files that match any pattern, sorted, spelled as in the pattern, each once.

    A word that names a file stands for that file, since a shell may have expanded it already.
    The disk is not asked whether `known_files` are folders.
    """
    names: set[str] = set()
    for pattern in patterns:
        names.update([pattern] if os.path.lexists(pattern) else glob.glob(pattern))  # noqa: PTH207
    return sorted(name for name in names if name in known_files or not os.path.isdir(name))  # noqa: PTH112
