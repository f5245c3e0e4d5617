"""Forces files onto the disk, so that what names them stays true through a power cut."""

import contextlib
import errno
import os
from pathlib import Path

SYNC_VARIABLE = "RELION_MC_SYNC"
# Some network and FUSE file systems cannot sync a folder, or a file that is open only for reading.
UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.EBADF, errno.EROFS, errno.ENOSYS)


def sync(path: str | Path, always: bool = False) -> None:
    """Wait until the disk holds a file's content, or a folder's names.

    RELION_MC_SYNC=0 skips this, except with `always`, which is for data that could not be made again.
    """
    if os.environ.get(SYNC_VARIABLE) == "0" and not always:
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in UNSUPPORTED:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        os.close(descriptor)


def sync_files_in(folder: str | Path) -> None:
    """Sync the files that lie directly in a folder, and the folder."""
    with os.scandir(folder) as files:
        for file in files:
            with contextlib.suppress(FileNotFoundError, PermissionError):
                if file.is_file(follow_symlinks=False):
                    sync(file.path)
    sync(folder)
