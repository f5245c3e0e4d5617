"""Writes large arrays from memory straight to the disk, past the system's cache (O_DIRECT).

For a file that is synced anyway, that spares a copy of every byte, and so most of the processor's time.
"""

import fcntl
import os
from contextlib import suppress
from typing import BinaryIO

import numpy as np

# Such a write must start and end at multiples of this, both in memory and in the file.
BLOCK_BYTES = 4096


def write_uncached(file: BinaryIO, data: np.ndarray) -> None:
    """Append an array of bytes. What is not aligned, or what the file system refuses, is written as usual."""
    head = -file.tell() % BLOCK_BYTES
    body = data[head:][: max(len(data) - head, 0) // BLOCK_BYTES * BLOCK_BYTES]
    if not os.environ.get("X_CACHED") and len(body) and body.ctypes.data % BLOCK_BYTES == 0 and hasattr(os, "O_DIRECT"):
        file.write(data[:head].data)
        file.flush()
        flags, written = fcntl.fcntl(file, fcntl.F_GETFL), 0
        with suppress(OSError):  # A fault of the disk comes again below.
            fcntl.fcntl(file, fcntl.F_SETFL, flags | os.O_DIRECT)
            written = os.pwrite(file.fileno(), body.data, file.tell())
        fcntl.fcntl(file, fcntl.F_SETFL, flags)
        file.seek(written, os.SEEK_CUR)
        data = data[head + written :]
    file.write(data.data)
