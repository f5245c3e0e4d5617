"""`relion_mc run` under a watch, and under MPI."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from relion_mc.runner.watching import Watcher
from tests.acquisition.folders import (
    command,
    epu_stem,
    epu_xml,
    rows,
    write_exposure,
    write_movie,
    write_tilt_series,
)
from tests.jobs.project.runs import (
    DATA,
    JOB,
    JOINT,
    PLAIN,
    QUICK,
    RAW,
    records,
    watch,
)
from tests.support import COMMAND, environment


def test_a_watch_waits_for_a_late_sidecar():
    def late_sidecar():
        write_movie(f"{DATA}/{epu_stem(2)}_fractions.tiff")
        Path(f"{DATA}/{epu_stem(2)}.xml").write_text(epu_xml(2)[:300])
        time.sleep(0.8)
        Path(f"{DATA}/{epu_stem(2)}.xml").write_text(epu_xml(2, pixel=0.9))

    first_two = (lambda: [write_exposure(index, folder=DATA) for index in range(2)], 2)
    errors = watch(f"{JOB}Movies/**/*.star", first_two, (late_sidecar, 3))
    assert [record.pixel_size_angstrom for record in records()] == [1.2, 1.2, 0.9]
    assert "cut or damaged" not in errors and len(rows(JOINT, "micrographs")) == 3
    assert (
        rows("default_pipeline.star", "pipeline_processes")[-1]["rlnPipeLineProcessStatusLabel"]
        == "Succeeded"
    )


def test_a_new_movie_begins_to_settle_before_it_is_imported(monkeypatch):
    announced = []

    def announce(_, paths):
        announced.extend(
            (Path(path).name, len(rows("Import/job001/movies.star", "movies"))) for path in paths
        )
        if not announced:
            write_exposure(2, folder=DATA)

    monkeypatch.setattr(Watcher, "announce", announce)
    for index in range(2):
        write_exposure(index, folder=DATA)
    command(f"run {RAW} {QUICK} --watch --watch_settle 0.1 --watch_timeout 1")
    assert announced == [(f"{epu_stem(2)}_fractions.tiff", 2)]


def test_a_watch_follows_tilt_series():
    def grow(*series):
        def write():
            for name, angles in series:
                write_tilt_series(name, angles, folder="../staging")
            shutil.copytree("../staging", RAW, dirs_exist_ok=True, copy_function=_copy_if_changed)

        return write

    def lagging_mdoc():
        grow(("A", (0,)))()
        write_movie(f"{RAW}/frames/A_001_3.0.tif", 1)
        time.sleep(0.6)

    steps = [(lagging_mdoc, 0), (grow(("A", (0, 3))), 2), (grow(("A", (0, 3, -3)), ("B", (0,))), 4)]
    watch(f"{JOB}Movies/frames/*.star", *steps)
    assert [len(rows(f"{JOB}tilt_series/{name}.star", name)) for name in "AB"] == [3, 1]


def _copy_if_changed(source, target):
    if not Path(target).exists() or not target.endswith(".tif"):
        shutil.copy(source, target)


@pytest.mark.mpi
def test_ranks_share_the_work_of_two_folders_as_typed():
    for index in range(4):
        write_exposure(index, folder=f"../day{index % 2}")
    line = f"run ../day0 ../day1 {QUICK.removesuffix('--inline')} --j 1 --o"
    command(f"{line} alone")
    launcher = ["mpirun", "--oversubscribe", "-n", "2"]
    subprocess.run([*launcher, *COMMAND, *line.split(), "ranks"], env=environment(), check=True, timeout=200)
    made = [path.relative_to("alone") for path in Path("alone").glob("MotionCorr/*/Movies*/*.mrc")]
    assert len(made) == 8
    for path in (*made, JOINT, "default_pipeline.star"):
        assert Path("ranks", path).read_bytes() == Path("alone", path).read_bytes()


def test_a_watch_takes_the_tiff_of_a_movie_that_was_compressed_before_its_turn():
    def compress_all():
        write_movie(f"{RAW}/c.mrc", 2)
        os.truncate(f"{RAW}/c.mrc", 1100)  # So that the watch waits for it.
        while "c.mrc" not in Path("Import/job001/movies.star").read_text():
            time.sleep(0.05)
        for index, name in enumerate("abc"):
            write_movie("../draft.tif", index)
            Path("../draft.tif").rename(f"{RAW}/{name}.tif")
            Path(f"{RAW}/{name}.mrc").unlink()

    first_two = (lambda: [write_movie(f"{RAW}/{name}.mrc", index) for index, name in enumerate("ab")], 2)
    errors = watch(f"{JOB}Movies/*.star", first_two, (compress_all, 3), flags=PLAIN)
    assert len(rows(JOINT, "micrographs")) == 3 and "skipped" not in errors
    assert records()[2].movie_name == "Movies/c.tif"
