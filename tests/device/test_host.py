"""The CPU's workspace."""

import numpy as np

from relion_mc.device.cpu.workspace import SMALL_BYTES, Workspace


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
