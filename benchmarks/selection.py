"""What `select --auto` rejects of a simulated collection: python -m benchmarks.selection --movies 200

The good movies differ in defocus, ice, signal and motion, as those of a real collection do. A tenth of the
movies each have thick ice, a grid bar, wild drift, or too little signal for a good fit. The project is laid
out as EPU would, and is kept in the work folder.
"""

import argparse
import os
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from relion_mc.formats.relion import labels
from relion_mc.formats.relion.star import read_tables
from relion_mc.simulate.files import write_gain, write_movie
from relion_mc.simulate.movie import simulate_movie
from relion_mc.simulate.project import Project
from relion_mc.simulate.scenes import SCENES
from relion_mc.simulate.workloads import Workload

BAD_KINDS = ("thick ice", "grid bar", "wild drift", "poor fit")
MOVIES_PER_SQUARE = 20
FIRST_MOVIE_S, SECONDS_PER_MOVIE, SECONDS_PER_SQUARE = 1_767_258_000, 12, 90
JOB = "MotionCorr/job002/"


def draw_workload(base: Workload, kind: str, rng: np.random.Generator) -> Workload:
    """The good ones scatter as RELION's tutorial movies do: by 20 % in motion, and by 5 % in counts."""
    effects = replace(base.effects, thick_ice=rng.uniform(0.0, 0.17))
    signal = base.signal * rng.lognormal(0, 0.2)
    if kind == "thick ice":
        effects = replace(effects, thick_ice=rng.uniform(0.4, 0.8))
    elif kind == "grid bar":
        effects = replace(effects, shadow=rng.uniform(0.25, 0.7))
    elif kind == "wild drift":
        effects = replace(effects, stage_drift=rng.uniform(50, 150))
    elif kind == "poor fit":
        signal *= rng.uniform(0.01, 0.1)
    drift, defocus_um = base.drift * rng.lognormal(0, 0.2), rng.uniform(0.8, 2.2)
    return replace(base, effects=effects, signal=signal, drift=drift, defocus_um=defocus_um)


def write_one(project: Project, number: int, seed: int, kind: str) -> str:
    square = number // MOVIES_PER_SQUARE
    acquired_s = FIRST_MOVIE_S + SECONDS_PER_MOVIE * number + SECONDS_PER_SQUARE * square
    stamp = time.strftime("%Y%m%d_%H%M%S", time.gmtime(acquired_s))
    folder = f"Movies/GridSquare_{7100 + 13 * square}/Data"
    name = f"{folder}/FoilHole_{8200 + number}_Data_11_12_{stamp}_fractions.tiff"
    path = project.folder / name
    if not path.exists():
        workload = draw_workload(project.workload, kind, np.random.default_rng((seed, number)))
        movie = simulate_movie(workload, 10_000 * seed + number)
        path.parent.mkdir(parents=True, exist_ok=True)
        if number == 0:
            write_gain(project.folder / project.gain_name, movie)
        write_movie(path, movie, 1)
        os.utime(path, (acquired_s, acquired_s))
    return name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--movies", type=int, default=200)
    parser.add_argument("--size", type=int, default=1024, help="side of a frame, in pixels")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--j", type=int, default=1)
    parser.add_argument("--work", type=Path, default=Path("/tmp/relion_mc_benchmarks"))
    parser.add_argument("--no_ctf", action="store_true", help="select without a CTF fit")
    args = parser.parse_args()
    workload = replace(SCENES["clean"], width=args.size, height=args.size)
    project = Project.create(args.work / f"collection_{args.movies}_{args.size}_{args.seed}", workload)
    kinds = list(BAD_KINDS) * (args.movies // 10)
    kinds = (
        np.random.default_rng(args.seed).permutation(kinds + ["good"] * (args.movies - len(kinds))).tolist()
    )
    with ProcessPoolExecutor(args.j) as pool:
        futures = [pool.submit(write_one, project, n, args.seed, kind) for n, kind in enumerate(kinds)]
        names = [future.result() for future in futures]
    project.write_list(names)

    correct = [
        "motioncorr",
        "--i",
        "movies.star",
        "--o",
        JOB,
        "--j",
        str(args.j),
        *project.motioncorr_flags(),
    ]
    if not args.no_ctf:
        correct.append("--ctf")
    for words in (correct, ["select", "--i", JOB, "--o", "Select/", "--auto"]):
        command = [sys.executable, "-m", "relion_mc", *words]
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).resolve().parent.parent)}
        subprocess.run(command, cwd=project.folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    kind_of = dict(zip(names, kinds, strict=True))
    rejected = read_tables(project.folder / "Select/rejected.star")["rejected"][labels.MOVIE]
    counts = Counter(kind_of[name] for name in rejected)
    for kind in ("good", *BAD_KINDS):
        print(f"{kind:12} {counts[kind]:4} of {kinds.count(kind):4} rejected")


if __name__ == "__main__":
    main()
