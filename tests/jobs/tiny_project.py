"""A project of tiny simulated movies, and ways to run the command in it."""

import contextlib
import io
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from relion_mc.cli.main import main
from relion_mc.formats.relion.star import Table, read_star, write_star
from relion_mc.simulate.writers import write_mrc_movie, write_tiff_movie
from tests.support import environment

OUT = "MotionCorr/job002/"
JOINT = OUT + "corrected_micrographs.star"
SHAPE = (4, 64, 80)
OPTICS = {
    "rlnOpticsGroupName": "opticsGroup1",
    "rlnOpticsGroup": 1,
    "rlnMicrographOriginalPixelSize": 1.5,
    "rlnVoltage": 300.0,
    "rlnSphericalAberration": 2.7,
    "rlnAmplitudeContrast": 0.1,
}
WILDCARD = ("--i", "Movies/*.tif", "--angpix", "1.5", "--voltage", "300")
SPECTRA = ("--grouping_for_ps", "2", "--ps_size", "32")
PATCHED_COMMAND = [sys.executable, "-m", "tests.runner.patched"]
PATIENCE_S = 120


def frames(seed=0, shape=SHAPE, contrast=1.0):
    """Counts of a blocky specimen that moves by (1, -1) pixels a frame."""
    count, height, width = shape
    rng = np.random.default_rng(seed)
    specimen = np.kron(rng.uniform(-1, 1, (height // 3 + 1, width // 3 + 1)), np.ones((3, 3)))[
        :height, :width
    ]
    moved = [np.roll(specimen, (-t, t), (0, 1)) for t in range(count)]
    return rng.poisson(10 + 8 * contrast * np.array(moved)).astype(np.uint8)


def write_movie(name, seed=0, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    (write_mrc_movie if name.endswith(".mrc") else write_tiff_movie)(name, frames(seed, **options))
    return name


def write_list(names, path="movies.star"):
    rows = [{"rlnMicrographMovieName": name, "rlnOpticsGroup": 1} for name in names]
    write_star(path, {"optics": Table.from_rows([OPTICS]), "movies": Table.from_rows(rows)})


def make_movies(count):
    names = [write_movie(f"Movies/m{index:02}.tif", index) for index in range(count)]
    write_list(names)
    return names


def words(*flags):
    """The command line: movies.star on the CPU into OUT, unless the flags say otherwise."""
    flags = list(map(str, flags))
    out = flags[flags.index("--o") + 1] if "--o" in flags else OUT
    defaults = {"--i": "movies.star", "--o": OUT, "--device": "cpu", "--pipeline_control": out}
    given = {*flags, *(["--i"] if "--in_movies" in flags else [])}
    return ["motioncorr", *(w for pair in defaults.items() if pair[0] not in given for w in pair), *flags]


@dataclass
class Output:
    out: str
    err: str

    @property
    def last_line(self):
        return self.out.splitlines()[-1]


def correct(*flags, expect=0):
    """Run the command in this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(words(*flags))
    assert status == expect, out.getvalue() + err.getvalue()
    return Output(out.getvalue(), err.getvalue())


def started(*flags, **options):
    return started_command(words(*flags), **options)


@contextlib.contextmanager
def started_command(line, launcher=(), **env):
    """Start any command in a process of its own; see patched.py for the faults that `env` can ask for."""
    process = subprocess.Popen(
        [*launcher, *PATCHED_COMMAND, *line],
        env=environment(**env),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        yield process
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(10)
        process.kill()


def ended(process, expect=0):
    """Wait for the process. With `expect=None` any status but 0 will do."""
    out, err = process.communicate(timeout=PATIENCE_S)
    assert process.returncode != 0 if expect is None else process.returncode == expect, out + err
    return Output(out, err)


def run(*flags, expect=0, **options):
    with started(*flags, **options) as process:
        return ended(process, expect)


def wait_until(condition, process=None):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.02)


def column(path, label):
    """A column of a file's last table; empty if the file or the column is absent."""
    tables = [*read_star(path).values()] if Path(path).exists() else []
    return tables[-1][label] if tables and label in tables[-1] else []


def listed(path=JOINT):
    """The stems of the micrographs in a table."""
    return [Path(name).stem for name in column(path, "rlnMicrographName")]


def details(folder):
    scripts = Path(folder).glob("report_files/movies/*.js")
    return [json.loads(path.read_text().partition("(")[2].removesuffix(");\n")) for path in scripts]


def markers(folder=OUT):
    return [path.name.removeprefix("RELION_JOB_EXIT_") for path in Path(folder).glob("RELION_JOB_EXIT_*")]


def results(folder=OUT):
    """The bytes of every MRC and STAR file."""
    files = [path for path in Path(folder).rglob("*") if path.suffix in (".mrc", ".star")]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def need(what, is_present):
    """Skip, or fail if RELION_MC_REQUIRE names what is absent."""
    if not is_present:
        is_required = what in os.environ.get("RELION_MC_REQUIRE", "").split(",")
        (pytest.fail if is_required else pytest.skip)(f"needs {what}")


def can_run(*command):
    try:
        return subprocess.run(command, capture_output=True).returncode == 0
    except OSError:
        return False
