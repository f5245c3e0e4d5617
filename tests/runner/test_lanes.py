"""The ways in which a rank does its work: on threads, in processes, and inline."""

import json
import shutil
import signal
import threading
from pathlib import Path

import psutil
import pytest

from relion_mc.device import resources
from relion_mc.device.gpu import driver
from relion_mc.device.select import Devices
from relion_mc.jobs.motioncorr.settings import JobSettings
from relion_mc.jobs.motioncorr.step import CorrectMovie
from relion_mc.runner.scheduling.placement import place_lanes
from relion_mc.runner.store.index import INDEX_NAME
from tests.jobs.tiny_project import (
    OUT,
    correct,
    ended,
    listed,
    make_movies,
    markers,
    results,
    started,
    wait_until,
)


def lane_processes(process):
    return [child for child in psutil.Process(process.pid).children() if "lane_main" in str(child.cmdline())]


def test_lanes_in_processes_write_the_bytes_of_one_lane():
    make_movies(6)
    correct()
    expected = results()
    shutil.rmtree(OUT)
    with started("--lanes", 2, "--timing", FAULT="hold rank0") as process:
        wait_until(Path(OUT, "Movies/m05.star").exists, process)
        Path("release").touch()
        ended(process)
    assert results() == expected
    assert len(json.loads(Path(OUT, "timing.json").read_text())["movies"]) == 6
    assert "process 1" in Path(OUT, "timing_trace.json").read_text()


def test_a_lane_that_is_killed_fails_the_job():
    make_movies(6)
    with started("--lanes", 2, FAULT="hold rank0") as process:
        # The record gets its name a moment before the leader hears of it, and the index a moment after.
        wait_until(Path(OUT, "Movies/m05.star").exists, process)
        wait_until(lambda: "Movies/m05.tif" in Path(OUT, INDEX_NAME).read_text(), process)
        lane_processes(process)[0].kill()
        wait_until(Path(OUT, "corrected_micrographs.star").exists, process)
        Path("release").touch()
        assert "the process of lane 1 has ended (it was killed" in ended(process, expect=1).err
    assert markers() == ["FAILURE"] and "m05" in listed()


def test_a_lane_outlasts_a_schedulers_signal_and_never_its_rank():
    make_movies(6)
    with started("--lanes", 2, FAULT="hold rank0") as process:
        wait_until(Path(OUT, "Movies/m05.star").exists, process)
        (lane,) = lane_processes(process)
        lane.send_signal(signal.SIGTERM)
        with pytest.raises(psutil.TimeoutExpired):
            lane.wait(0.2)
        process.kill()
        wait_until(lambda: not lane.is_running() or lane.status() == psutil.STATUS_ZOMBIE)


def test_an_inline_job_starts_no_thread_and_writes_the_same_bytes(monkeypatch):
    make_movies(3)
    correct()
    expected, finish, threads = results(), CorrectMovie.write, set()
    before = set(threading.enumerate())

    def noting(*arguments):
        threads.update(set(threading.enumerate()) - before, [threading.current_thread()])
        return finish(*arguments)

    monkeypatch.setattr(CorrectMovie, "write", noting)
    correct("--inline")
    assert results() == expected and threads == {threading.main_thread()}


@pytest.mark.parametrize(
    ("gpu_ids", "ranks", "cores", "free_gb", "expected"),
    [
        ((0,), 1, 16, 80, [(0, 2, 8)] * 4),
        ((0, 1), 1, 16, 80, [(0, 2, 8), (1, 2, 8)] * 4),
        ((0,), 1, 4, 80, [(0, 2, 8)] * 4),
        ((0,), 1, 16, 16, [(0, 1, 4)] * 4),
        ((0,), 1, 16, 5, [(0, 1, 2)] * 2),
        ((0,), 1, 16, 1.6, [(0, 1, 1)]),
        ((0,), 4, 16, 80, [(0, 2, 8)]),
        ((0, 1), 1, 2, 80, [(0, 2, 2), (1, 2, 2)]),
    ],
)
def test_each_gpu_gets_the_lanes_that_its_memory_and_the_cores_allow(
    gpu_ids, ranks, cores, free_gb, expected, monkeypatch
):
    monkeypatch.setattr(resources, "cores", lambda: cores)
    monkeypatch.setattr(resources, "memory_bytes", lambda: 256 * 10**9)
    monkeypatch.setattr(driver, "free_bytes", lambda _: free_gb * 1e9)
    lanes = place_lanes(JobSettings(inputs=("a.star",)), Devices("", 1, gpu_ids, ranks), int(2e9), 24)
    assert [(*lane.gpu_ids, lane.streams, lane.ranks_per_gpu) for lane in lanes] == expected


@pytest.mark.parametrize(
    ("movies", "cores", "host_gb", "asked", "streams"),
    [
        (5000, 16, 256, None, [2] * 8),
        (180, 16, 256, None, [2] * 6),
        (0, 16, 256, None, [2] * 4),
        (5000, 8, 256, None, [2] * 4),
        (5000, 16, 32, None, [1] * 8),
        (5000, 16, 16, None, [1] * 4),
        (5000, 16, 4, None, [1] * 2),
        (5000, 16, 4, 3, [1] * 3),
    ],
)
def test_a_long_job_gets_more_lanes_if_the_host_has_the_cores_and_the_memory(
    movies, cores, host_gb, asked, streams, monkeypatch
):
    monkeypatch.setattr(resources, "cores", lambda: cores)
    monkeypatch.setattr(resources, "memory_bytes", lambda: host_gb * 10**9)
    monkeypatch.setattr(driver, "free_bytes", lambda _: 80e9)
    lanes = place_lanes(JobSettings(inputs=("a.star",), lanes=asked), Devices("", 1, (0,)), int(2e9), movies)
    assert [lane.streams for lane in lanes] == streams


@pytest.mark.parametrize(
    ("movies", "ranks", "host_gb", "lane_gb", "streams"),
    [(5000, 4, 64, 2, [1] * 4), (240, 4, 512, 2, [2] * 4), (5000, 1, 512, 0, [1] * 4)],
    ids=["ranks share the memory", "ranks share the movies", "the memory of a movie is not known"],
)
def test_more_lanes_need_the_ranks_own_memory_and_movies(
    movies, ranks, host_gb, lane_gb, streams, monkeypatch
):
    monkeypatch.setattr(resources, "cores", lambda: 16)
    monkeypatch.setattr(resources, "memory_bytes", lambda: host_gb * 10**9)
    monkeypatch.setattr(driver, "free_bytes", lambda _: 80e9)
    devices = Devices("", 1, (0,), ranks_on_host=ranks)
    lanes = place_lanes(JobSettings(inputs=("a.star",)), devices, lane_gb * 10**9, movies)
    assert [lane.streams for lane in lanes] == streams


@pytest.mark.parametrize(
    ("movies", "asked", "expected"), [(1, None, 1), (3, None, 3), (0, None, 4), (1, 2, 2)]
)
def test_a_gpu_gets_no_more_lanes_than_movies_if_their_number_is_known(movies, asked, expected, monkeypatch):
    monkeypatch.setattr(resources, "cores", lambda: 16)
    job = JobSettings(inputs=("a.star",), lanes=asked)
    assert len(place_lanes(job, Devices("", 1, (0,)), 0, movies)) == expected
