"""Small simulated collections from one detector."""

import functools
from dataclasses import replace

import numpy as np

from relion_mc.detector.pattern import Sample
from relion_mc.detector.sums import SumTask
from relion_mc.device.cpu.backend import CpuBackend
from relion_mc.motion.frames import whole_frames
from relion_mc.simulate.effects import Effects
from relion_mc.simulate.movie import simulate_movie
from relion_mc.simulate.project import Project
from relion_mc.simulate.scenes import SCENES
from relion_mc.timing.interface import NoTimer

SMALL = replace(
    SCENES["clean"], width=256, height=192, frames=6, dose_per_frame_e_per_a2=4, signal=12, patches=(1, 1)
)
STALE = "smooth_gain_error=0.05"


def workload(effects, **changes):
    return replace(SMALL, effects=Effects().adding(effects.split()), local_motion=0, **changes)


@functools.cache
def movies(effects, count=8, **changes):
    return [simulate_movie(workload(effects, **changes), seed) for seed in range(1, count + 1)]


def sums_of(movie, backend=None):
    backend = backend or CpuBackend()
    frames = whole_frames(backend.upload(movie.frames.copy(), movie.frames.dtype), backend.upload(movie.gain))
    task = SumTask(None, range(len(movie.frames)), movie.workload.settings(), wants_whole=True)
    return task.compute(backend, frames, None, None, NoTimer())


def sample_of(collection, threads=1):
    sample = Sample(threads)
    for index, movie in enumerate(collection):
        sample.add(2 * index // len(collection), sums_of(movie))
    return sample


def gain_error(movie, gain):
    """RMS of what a gain leaves of the detector's unevenness."""
    left = (movie.detector.sensitivity * gain)[gain > 0]
    return float(np.std(left) / np.mean(left))


def write_project(folder, collection):
    project = Project.create(folder, collection[0].workload)
    for movie in collection:
        project.add(movie)
    project.write_list([project.movie_name(movie.seed) for movie in collection])
    return project
