"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from relion_mc.formats.source import PathName

TEMPORARY_SUFFIX = ".relion_mc.tmp"


def temporary_name(path: PathName) -> Path:
    """A new hidden name beside a file."""
    return Path(path).with_name(f".{os.urandom(8).hex()}{TEMPORARY_SUFFIX}")


@contextmanager
def replacing(path: PathName) -> Iterator[BinaryIO]:
    """A binary file that is renamed to `path` on success, and removed otherwise. Its folder must exist."""
    temporary = temporary_name(path)
    try:
        with temporary.open("xb") as file:
            yield file
        temporary.replace(path)
    except BaseException as error:
        with suppress(OSError):
            temporary.unlink()
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(temporary)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise


def write_text(path: PathName, text: str) -> None:
    """Replace a file by text. File names in it keep their bytes, in any locale."""
    with replacing(path) as file:
        file.write(os.fsencode(text))


def is_temporary(name: PathName) -> bool:
    """Whether a name is one that `replacing` leaves behind when its process is killed."""
    return os.fspath(name).endswith(TEMPORARY_SUFFIX)
