"""The process that formats a GPU job's small files."""

import os
import signal

import psutil
import pytest

from relion_mc.job.scribe import Scribe


def test_calls_move_to_the_process_and_back_when_it_dies():
    scribe = Scribe()
    assert scribe.call(os.getpid) == os.getpid()
    scribe.start("json").join()
    other = scribe.call(os.getpid)
    assert other != os.getpid()
    with pytest.raises(ValueError, match="nonsense"):
        scribe.call(int, "nonsense")
    assert scribe.call(os.getpid) == other
    os.kill(other, signal.SIGKILL)
    assert scribe.call(os.getpid) == os.getpid()
    assert not psutil.pid_exists(other)


def test_closing_ends_the_process_and_a_failed_start_is_harmless():
    scribe = Scribe()
    scribe.start("no_such_module").join()
    assert scribe.call(os.getpid) == os.getpid()
    scribe.start().join()
    other = scribe.call(os.getpid)
    scribe.close()
    assert not psutil.pid_exists(other)
