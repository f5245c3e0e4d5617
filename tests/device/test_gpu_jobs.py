"""Whole jobs and the Python interface on a real GPU."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import relion_mc
from relion_mc.formats.mrc import write_image
from relion_mc.simulate.movie import simulate_movie
from relion_mc.simulate.workloads import WORKLOADS
from relion_mc.simulate.writers import write_tiff_movie
from tests.support import COMMAND, environment, run_command

pytestmark = pytest.mark.gpu

WORKLOAD = replace(WORKLOADS["small"], width=512, height=448, frames=9, signal=20)
FLAGS = "--i Movies/*.tif --angpix 1.1 --voltage 300 --patch_x 4 --patch_y 4 --dose_weighting --device gpu"
FLAGS += " --dose_per_frame 1 --gainref gain.mrc"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "Movies").mkdir()
    for seed in range(4):
        movie = simulate_movie(WORKLOAD, seed)
        write_tiff_movie(folder / f"Movies/{seed}.tif", movie.frames)
    # Without it, each job would make a gain in its own folder, and name that in its records.
    write_image(folder / "gain.mrc", movie.gain, 1.1)
    return folder


def outputs(project, name, *flags):
    done = run_command("motioncorr", *FLAGS.split(), "--o", name, *flags, cwd=project)
    assert "GPU 0" in done.stdout.splitlines()[0]
    files = [path for path in (project / name / "Movies").iterdir() if path.suffix in (".mrc", ".star")]
    assert len(files) == 8
    return {path.name: path.read_bytes() for path in files}


def test_bytes_ignore_lanes_memory_and_timers(project):
    expected = outputs(project, "plain")
    assert outputs(project, "twice", "--gpu", "0,0", "--timing") == expected
    assert outputs(project, "capped", "--gpu_memory", "0.1") == expected
    assert "decode movie" in json.dumps(json.loads((project / "twice/timing.json").read_text()))


def test_a_lane_with_several_streams_writes_the_bytes_of_one(project):
    expected = outputs(project, "one_stream", "--lanes", "1")
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:1])  # The job inherits them, and so has a single lane.
    try:
        assert outputs(project, "streams", "--timing") == expected
    finally:
        os.sched_setaffinity(0, cores)
    assert "GPU 0, stream" in (project / "streams/timing_trace.json").read_text()


def test_a_stage_that_only_queues_work_is_given_the_gpus_time():
    import cupy

    from relion_mc.device.gpu.cuda import Cuda
    from relion_mc.timing.timers import Timers

    def time_stages():
        timers, cuda = Timers(True), Cuda(0)
        array, timer = cuda.empty(1 << 30, np.uint8), timers.movie("a.tif", cuda)
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        with timer.stage("queues"):
            start.record(cuda.stream)
            for _ in range(50):
                cuda.clear(array)
            end.record(cuda.stream)
        with timer.stage("waits"):
            cuda.download(array[:1])
            cuda.download(array[:1])  # The events so far are read during this wait.
        timer.flush()
        return timers.export().spans["seconds"], cupy.cuda.get_elapsed_time(start, end) / 1000

    with ThreadPoolExecutor(1) as pool:  # A lane makes its stream the thread's current one.
        (queues_s, waits_s), gpu_s = pool.submit(time_stages).result()
    assert queues_s > 0.99 * gpu_s
    assert waits_s > 0


def test_running_out_of_memory_retries_in_chunks(monkeypatch):
    from relion_mc.device.gpu.cuda import Cuda

    frames, reserve, asked = simulate_movie(WORKLOAD, 0).frames, Cuda.reserve, []
    expected = relion_mc.correct(frames, WORKLOAD.settings(), device="gpu")

    def fail_once(self, nbytes):
        asked.append(nbytes)
        reserve(self, nbytes if len(asked) > 1 else 1 << 42)

    monkeypatch.setattr(Cuda, "reserve", fail_once)
    found = relion_mc.correct(frames, WORKLOAD.settings(), device="gpu")
    assert 0 < [nbytes for nbytes in asked if nbytes][1] < asked[0]
    np.testing.assert_array_equal(found.micrograph.data, expected.micrograph.data)


@pytest.mark.parametrize("brightest", [255, 256])
def test_16_bit_files_give_the_bytes_of_their_arrays(brightest, tmp_path):
    frames = simulate_movie(WORKLOAD, 0).frames.astype(np.uint16).clip(0, 255)
    frames[7, 100, 200] = brightest
    write_tiff_movie(tmp_path / "a.tif", frames, "deflate", 1)
    with relion_mc.Corrector(replace(WORKLOAD.settings(), repair_defects=False), device="gpu") as corrector:
        found, expected = (
            corrector.correct(movie) for movie in (tmp_path / "a.tif", frames.astype(np.float32))
        )
    np.testing.assert_array_equal(found.micrograph.data, expected.micrograph.data)


def test_cupy_frames_are_corrected_and_left_alone():
    import cupy

    frames = simulate_movie(replace(WORKLOAD, hot_pixels_per_million=100), 0).frames
    on_gpu, stream = cupy.asarray(frames), cupy.cuda.get_current_stream()
    found = relion_mc.correct(on_gpu, WORKLOAD.settings())
    assert len(found.hot_pixels) > 0
    assert cupy.cuda.get_current_stream().ptr == stream.ptr
    np.testing.assert_array_equal(on_gpu.get(), frames)
    expected = relion_mc.correct(frames, WORKLOAD.settings(), device="gpu")
    np.testing.assert_array_equal(found.micrograph.data, expected.micrograph.data)


def test_ranks_with_too_small_a_share_take_turns(monkeypatch):
    from relion_mc.device.gpu import budget, stream

    frames, turn, turns = simulate_movie(WORKLOAD, 0).frames, stream.Stream._turn, []
    expected = relion_mc.correct(frames, WORKLOAD.settings(), device="gpu")
    monkeypatch.setattr(budget, "CONTEXT_BYTES", 0)
    monkeypatch.setattr(stream.Stream, "_turn", lambda *given: turns.append(1) or turn(*given))
    monkeypatch.setattr(stream, "Budget", lambda free, total, _, cap: budget.Budget(free, total, 10**5, cap))
    found = relion_mc.correct(frames, WORKLOAD.settings(), device="gpu")
    assert turns
    np.testing.assert_array_equal(found.micrograph.data, expected.micrograph.data)


@pytest.mark.mpi
def test_ranks_that_share_the_gpu_write_the_same_bytes(project):
    launcher = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    command = ["mpirun", "--oversubscribe", "-n", "3", *COMMAND, "motioncorr", *FLAGS.split(), "--o", "ranks"]
    subprocess.run(command, cwd=project, env=environment(**launcher), check=True)
    for name, content in outputs(project, "alone").items():
        assert (project / "ranks/Movies" / name).read_bytes() == content
