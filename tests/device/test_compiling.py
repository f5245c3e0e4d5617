"""The CPU's kernels, freshly compiled and from their cache."""

from pathlib import Path

from relion_mc.device.resources import cores
from relion_mc.simulate.project import Project
from tests.support import run_command


def test_the_job_that_compiles_writes_the_bytes_of_later_ones(tmp_path):
    size = ("--width", "640", "--height", "512", "--frames", "8")
    run_command("simulate", "--o", "Project", "--movies", "1", "--device", "cpu", *size, cwd=tmp_path)
    project, files, logs = Project.open(tmp_path / "Project"), [], []
    for output in "First/", "Second/":
        job = ("--i", "movies.star", "--o", output, "--device", "cpu", "--skip_logfile")
        cache = str(tmp_path / "cache")
        done = run_command(
            "motioncorr", *job, *project.motioncorr_flags(), cwd=project.folder, NUMBA_CACHE_DIR=cache
        )
        logs.append(done.stdout)
        written = (project.folder / output / "Movies").iterdir()
        files.append({path.name: path.read_bytes() for path in written if path.suffix in (".mrc", ".star")})
    assert any(Path(cache).rglob("*.nbc")) and len(files[0]) == 3
    assert "Compiling" in logs[0] and "Compiling" not in logs[1]
    if cores() > 1:
        assert "this kind of movie" not in logs[0], "device/cpu/precompile.py lacks a kernel"
    assert [name for name in files[0] if files[0][name] != files[1][name]] == []
