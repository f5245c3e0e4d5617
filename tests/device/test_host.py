"""The CPU's workspace, and limits on its memory."""

import re
import subprocess

import numpy as np

from relion_mc.device.cpu.workspace import SMALL_BYTES, Workspace
from relion_mc.simulate.writers import write_tiff_movie
from tests.support import COMMAND, environment


def test_workspace_arrays_never_overlap_and_return_with_their_last_view():
    workspace = Workspace(2 * SMALL_BYTES)
    first, second, outside = (workspace.empty((SMALL_BYTES // 4,), np.float32) for _ in range(3))
    assert not np.shares_memory(first, second)
    assert outside.flags.owndata
    address, view = first.ctypes.data, first[5:].reshape(1, -1)
    del first
    assert workspace.empty((SMALL_BYTES,), np.uint8).flags.owndata
    del view
    assert workspace.empty((SMALL_BYTES,), np.uint8).ctypes.data == address


def test_under_ulimit_v_an_oversized_movie_fails_alone_and_by_name(tmp_path):
    write_tiff_movie(tmp_path / "large.tif", [np.ones((8000, 8000), np.uint8)] * 2, "deflate", 64)
    write_tiff_movie(
        tmp_path / "small.tif", np.random.default_rng(0).poisson(2, (4, 64, 64)).astype(np.uint8)
    )
    flags = "--i *.tif --angpix 1 --voltage 300 --o Job --device cpu --j 1 --skip_logfile"
    limited = ["bash", "-c", 'ulimit -v 1800000; exec "$@"', "bash", *COMMAND, "motioncorr", *flags.split()]
    done = subprocess.run(limited, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert re.search(r"large\.tif: .*memory", done.stdout + done.stderr), done.stderr
    assert (tmp_path / "Job/small.mrc").exists()
