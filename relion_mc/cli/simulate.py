"""`relion_mc simulate`: a project of movies with known motion."""

import importlib
import textwrap
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import get_args

from relion_mc.cli.parser import parse, warn
from relion_mc.device.resources import cores
from relion_mc.device.select import select_devices
from relion_mc.errors import InputError
from relion_mc.flags import Flag, under
from relion_mc.job.settings import DEVICES
from relion_mc.simulate.effects import describe_effects
from relion_mc.simulate.movie import simulate_movie
from relion_mc.simulate.parts.detector import build_detector
from relion_mc.simulate.project import MOVIE_LIST, Project
from relion_mc.simulate.scenes import SCENES
from relion_mc.simulate.workloads import WORKLOADS, Encoding, Workload

SUMMARY = "Write a RELION project of simulated movies, with their gain and their true motion."
EXAMPLE = "--o sim --workload small --movies 4 --drift 2"
# fmt: off
# Each flag replaces the workload's field of that name.
OVERRIDES = {
    "width": Flag("--width", int, None, "pixels along x"),
    "height": Flag("--height", int, None, "pixels along y"),
    "frames": Flag("--frames", int, None, "frames, or EER fractions"),
    "pixel_size_angstrom": Flag("--angpix", float, None, "pixel size", value="A"),
    "dose_per_frame_e_per_a2": Flag("--dose_per_frame", float, None, "dose of a frame", value="E/A^2"),
    "encoding": Flag("--encoding", str, None, "how the movies are stored", choices=get_args(Encoding)),
    "signal": Flag("--signal", float, None, "power of the specimen over the tutorial's", value="FACTOR"),
    "drift": Flag("--drift", float, None, "whole-frame motion over the tutorial's", value="FACTOR"),
    "local_motion": Flag("--local_motion", float, None, "local motion over the tutorial's", value="FACTOR"),
}
FLAGS = (
    *under(
        "The movies",
        Flag("--o", str, None, "the project's folder", required=True, value="DIR"),
        Flag("--workload", str, "small", f"the kind of movie: {', '.join(WORKLOADS)}",
             choices=tuple(WORKLOADS), value="NAME"),
        Flag("--scene", str, None, "a small movie with the faults of real ones, in place of --workload",
             value="NAME"),
        Flag("--effects", list, [], "faults to add, each as NAME or NAME=STRENGTH", value="NAMES"),
        Flag("--list", bool, False, "list the scenes and the effects, and write nothing"),
        Flag("--movies", int, 2, "number of movies"),
        Flag("--seed", int, 1, "seed of the first movie; the others count on from it"),
    ),
    *under("In place of the workload's values", *OVERRIDES.values()),
    *under(
        "The machine",
        Flag("--device", str, "auto", "auto takes a GPU if there is one", choices=DEVICES),
        Flag("--j", int, None, "threads (default: all cores)"),
    ),
)
# fmt: on


def main(words: list[str]) -> int:
    if "--list" in words:
        print(f"Scenes:\n{textwrap.fill(' '.join(SCENES), 110, initial_indent='  ', subsequent_indent='  ')}")
        print(f"Effects, at their usual strengths:\n{describe_effects()}")
        return 0
    args = parse("simulate", SUMMARY, FLAGS, words, EXAMPLE)
    workload = _workload(args)
    threads = cores() if args.j is None else args.j
    for flag, value, least in (("--movies", args.movies, 1), ("--seed", args.seed, 0), ("--j", threads, 1)):
        if value < least:
            raise InputError(f"{flag}: expected {least} or more, found {value}")
    devices = select_devices(args.device, threads=threads)
    if devices.notice:
        warn(devices.notice)
    xp = importlib.import_module("cupy" if devices.is_gpu else "numpy")
    size = f"{workload.width} x {workload.height} x {workload.frames}"
    kind = args.scene or args.workload
    print(f"Simulating {kind} movies of {size} on the {'GPU' if devices.is_gpu else 'CPU'}")

    project = Project.create(Path(args.o), workload)
    seeds = range(args.seed, args.seed + args.movies)
    detector = build_detector(workload, xp)
    for seed in seeds:
        movie = simulate_movie(workload, seed, xp, threads, detector=detector)
        project.add(movie, threads, with_gain=seed == args.seed)
        del movie  # The next movie needs its memory.
        print(f"  {project.folder / project.movie_name(seed)}", flush=True)
    project.write_list([project.movie_name(seed) for seed in seeds])
    print(f"To correct them, run this in {project.folder}:")
    print(f"  relion_mc motioncorr --i {MOVIE_LIST} --o MotionCorr/", *project.motioncorr_flags())
    return 0


def _workload(args: SimpleNamespace) -> Workload:
    if args.scene is not None and args.scene not in SCENES:
        raise InputError(f"--scene: expected one of {', '.join(SCENES)}; found {args.scene!r}")
    base = WORKLOADS[args.workload] if args.scene is None else SCENES[args.scene]
    values = {field: getattr(args, flag.key) for field, flag in OVERRIDES.items()}
    given = {field: value for field, value in values.items() if value is not None}
    return replace(base, effects=base.effects.adding(args.effects), **given)
