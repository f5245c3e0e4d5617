from pathlib import Path

import numpy as np
import pytest

from tests.emulator.runtime import EmulatedRuntime, LaunchError

runtime = EmulatedRuntime(Path(__file__).parent)
ROWS, SUMS = np.zeros((2, 96), np.float32), np.zeros(2)


def test_every_thread_of_a_3d_grid_runs():
    out = runtime.empty(24 * 30, np.int32)
    runtime.launch("probes", "number_threads", (2, 3, 4), (5, 3, 2), out)
    assert out.tolist() == list(range(out.size))


def test_shuffles_and_barriers_with_threads_that_left():
    rows = np.arange(3 * 96, dtype=np.float32).reshape(3, 96)
    out = runtime.empty(3, np.float64)
    runtime.launch("probes", "sum_rows", 3, 128, runtime.upload(rows), 0.5, out)
    assert out.tolist() == (rows.sum(axis=1) / 2).tolist()


def test_masks_and_widths():
    out = runtime.empty(32, np.uint32)
    runtime.launch("probes", "vote_in_halves", 1, 32, out)
    assert out.tolist() == [(0xAAAA if i < 16 else 0xAAAA0000) + i - (i % 8 > 0) for i in range(32)]


def test_fresh_memory_is_poisoned():
    assert np.isnan(runtime.empty((3, 5), np.float32)).all()
    out = runtime.zeros(2, np.float32)
    runtime.launch("probes", "read_unwritten", 2, 1, out)
    assert np.isnan(out).all()


@pytest.mark.parametrize(
    ("grid", "block", "arguments", "message"),
    [
        (2, 128, (ROWS, 1.0), "expected 3 arguments"),
        (2, 128, (ROWS, 1, SUMS), "argument 1"),
        (2, 128, (ROWS, np.float64(1), SUMS), "argument 1"),
        (2, 128, (ROWS, SUMS, SUMS), "argument 1"),
        (2, 128, (0, 1.0, SUMS), "argument 0"),
        (2, 128, (ROWS.astype(float), 1.0, SUMS), "argument 0"),
        (2, 128, (ROWS.T, 1.0, SUMS), "not contiguous"),
        (0, 128, (ROWS, 1.0, SUMS), "dimensions"),
        (2, 256, (ROWS, 1.0, SUMS), "more threads"),
        (2, 128, (ROWS, 1.0, runtime.empty(1, float)), "wrote outside argument 2"),
    ],
)
def test_wrong_launches_are_refused(grid, block, arguments, message):
    with pytest.raises(LaunchError, match=message):
        runtime.launch("probes", "sum_rows", grid, block, *arguments)


def test_deadlock_is_reported():
    with pytest.raises(LaunchError, match="different barriers"):
        runtime.launch("probes", "deadlock", 1, 32)
