"""The order in which one movie's files are replaced, so that a record is never untrue of them."""

import os
from pathlib import Path

import numpy as np

from relion_mc.errors import InputError
from relion_mc.formats import mrc
from relion_mc.formats.atomic import temporary_name
from relion_mc.formats.source import open_source
from relion_mc.job.control.durable import sync
from relion_mc.job.outputs.naming import IMAGE_SUFFIXES


def check_not_raw(path: str) -> None:
    """Refuse to replace an MRC file that no correction wrote: one of several frames, or of counts."""
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a name that is too long)
        return
    try:
        with open_source(path) as source:
            header = mrc.read_header(source)
    except InputError:
        return
    if path.endswith(IMAGE_SUFFIXES["stack"]) and mrc.titles_of(header.fields)[:1] == ["relion_mc"]:
        return  # Aligned frames, from an earlier run.
    if header.shape[0] > 1 or not np.issubdtype(header.dtype, np.floating):
        found = (
            f"a stack of {header.shape[0]} frames" if header.shape[0] > 1 else f"an image of {header.dtype}"
        )
        raise InputError(f"its result would overwrite {path}, which is {found}; choose another --o")


def withdraw_record(path: Path) -> None:
    """Remove an earlier record for good, before any file that it vouches for is replaced."""
    try:
        path.unlink()
    except FileNotFoundError:
        return
    sync(path.parent)


def stage_record(path: Path, text: str) -> str:
    """Write a record under a temporary name, which is returned. The committer gives it its true one."""
    temporary = temporary_name(path)
    try:
        temporary.write_bytes(os.fsencode(text))
    except OSError as error:
        temporary.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None
    return str(temporary)
