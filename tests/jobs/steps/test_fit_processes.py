"""The processes in which fits run."""

import functools
import gc
import math
import os
import resource
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from relion_mc.ctf.settings import check_pixel_size
from relion_mc.errors import InputError, RelionMcError
from relion_mc.jobs.steps.ctf.processes import FitProcesses


def test_results_and_errors_come_back_and_the_process_ends_with_its_owner():
    processes = FitProcesses(1)
    pid = processes.call(os.getpid)
    assert pid != os.getpid()
    assert processes.call(math.hypot, 3, 4) == 5
    with pytest.raises(InputError, match="found 1000"):
        processes.call(check_pixel_size, 1000)
    assert processes.call(os.getpid) == pid
    del processes
    gc.collect()
    assert not psutil.pid_exists(pid)


def test_a_process_that_dies_is_a_fault_of_the_job():
    with pytest.raises(RelionMcError, match="status 3"):
        FitProcesses(1).call(os._exit, 3)


def test_a_call_takes_a_process_that_becomes_free_rather_than_wait_for_a_new_one(monkeypatch):
    processes = FitProcesses(1)
    pid = processes.call(os.getpid)
    never_ready = functools.partial(subprocess.Popen, ["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    monkeypatch.setattr("relion_mc.jobs.steps.ctf.processes.start_child", lambda _: never_ready())
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: processes.call(time.sleep, 0.05), range(3), timeout=60))
        assert set(pool.map(lambda _: processes.call(os.getpid), range(6), timeout=60)) == {pid}


def test_no_process_starts_while_another_is_loading(monkeypatch):
    processes, started = FitProcesses(1), []
    processes.call(os.getpid)

    def never_ready(_):
        started.append(subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        return started[-1]

    monkeypatch.setattr("relion_mc.jobs.steps.ctf.processes.start_child", never_ready)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: processes.call(time.sleep, 0.2), range(4), timeout=60))
    assert len(started) == 1


def faults_of_passing_arrays():
    """The pages that the system supplies for ten rounds of 40 arrays, each of 256 pages."""
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(10):
        arrays = [np.ones(1 << 20, np.uint8) for _ in range(40)]
        arrays.clear()
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before


def test_a_fitter_reuses_the_memory_of_freed_arrays():
    assert FitProcesses(1).call(faults_of_passing_arrays) < 2 * 40 * 256
