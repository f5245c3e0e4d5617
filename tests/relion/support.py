"""Runs RELION's programs and ours on one project."""

import contextlib
import subprocess
from dataclasses import replace

import mrcfile
import numpy as np

from relion_mc.cli.main import main
from relion_mc.simulate.project import Project
from relion_mc.simulate.workloads import WORKLOADS
from tests.support import correlation

TINY = replace(WORKLOADS["small"], width=256, height=192, frames=6, signal=30)
UNALIGNED = ("--max_iter", 0, "--skip_defect")


def run_relion(program, folder, *words):
    done = subprocess.run([program, *map(str, words)], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def theirs(folder, *flags, output="Theirs/", movies="movies.star"):
    run_relion("relion_run_motioncorr", folder, "--i", movies, "--o", output, "--use_own", *flags)
    return folder / output


def ours(folder, *flags, output="Ours/", movies="movies.star"):
    with contextlib.chdir(folder):
        assert main(["motioncorr", "--i", movies, "--o", output, "--strict", *map(str, flags)]) == 0
    return folder / output


def list_movies(folder, workload, names, name="movies.star"):
    Project(folder, workload).write_list(names, name)


def read(path):
    """An image as float32, and its pixel size."""
    with mrcfile.open(path, permissive=True) as file:
        return file.data.astype(np.float32).squeeze(), float(file.voxel_size.x)


def assert_same_image(our_path, their_path, least_correlation):
    (mine, my_pixel), (other, other_pixel) = read(our_path), read(their_path)
    assert mine.shape == other.shape
    assert abs(my_pixel / other_pixel - 1) < 1e-4
    assert correlation(mine, other) >= least_correlation
    assert abs(mine.mean(dtype=float) / other.mean(dtype=float) - 1) < 0.01
    assert abs(mine.std(dtype=float) / other.std(dtype=float) - 1) < 0.01
