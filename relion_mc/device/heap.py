"""Keeps freed host memory in the process."""

import ctypes

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
MAPPED_BYTES = 8 << 20


def keep_small_blocks() -> None:
    """Have glibc reuse blocks of up to a few megabytes, rather than return them to the system at once.

    Each one returned interrupts every core that the process runs on, and is faulted in anew when needed.
    """
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt:
        mallopt(M_MMAP_THRESHOLD, MAPPED_BYTES)
        mallopt(M_TRIM_THRESHOLD, 2 * MAPPED_BYTES)
