"""The process that formats a GPU job's small files."""

import os
import signal

import psutil
import pytest

from relion_mc.job.scheduling.helper_process import HelperProcess


def test_calls_move_to_the_process_and_back_when_it_dies():
    helper = HelperProcess()
    assert helper.call(os.getpid) == os.getpid()
    helper.start("json").join()
    other = helper.call(os.getpid)
    assert other != os.getpid()
    with pytest.raises(ValueError, match="nonsense"):
        helper.call(int, "nonsense")
    assert helper.call(os.getpid) == other
    os.kill(other, signal.SIGKILL)
    assert helper.call(os.getpid) == os.getpid()
    assert not psutil.pid_exists(other)


def test_closing_ends_the_process_and_a_failed_start_is_harmless():
    helper = HelperProcess()
    helper.start("no_such_module").join()
    assert helper.call(os.getpid) == os.getpid()
    helper.start().join()
    other = helper.call(os.getpid)
    helper.close()
    assert not psutil.pid_exists(other)
