"""Make the movies of some cases ahead of timing them: python -m benchmarks.movies CASE [CASE ...]"""

import argparse
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

from benchmarks import programs
from benchmarks.cases import CASES, GROUPS, Case, Storage
from benchmarks.harness import CORES, common_parser
from benchmarks.programs import RELION_MC, Command
from relion_mc.formats.atomic import replacing
from relion_mc.formats.movies.readers import open_movie
from relion_mc.simulate.project import DESCRIPTION, Project
from relion_mc.simulate.writers import write_mrc_movie

SUFFIXES = {"mrc": ".mrc", "deflate_frames": ".tif"}
THREADS_PER_SIMULATION = 2


def add_movie_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--simulate", default="", help="changes every workload: --simulate='--frames 8'")
    parser.add_argument("--distinct", type=int, default=sys.maxsize, help="simulate at most this many a case")


def movies_of(case: Case, options: argparse.Namespace) -> tuple[Project, list[Path]]:
    """A case's project and its distinct movies. Those that `--work` lacks are made."""
    distinct = min(case.distinct, options.distinct, max(case.movies))
    changes = [*case.changes, *shlex.split(options.simulate)]
    folder = options.work.resolve() / "_".join([case.workload, *(word.lstrip("-") for word in changes)])
    present = set(Project.open(folder).seeds()) if (folder / "Truth").exists() else set()
    if missing := set(range(1, distinct + 1)) - present:
        flags = ["--workload", case.workload, "--device", options.device, *changes]
        _simulate(folder, flags, np.arange(min(missing), distinct + 1))
    project = Project.open(folder)
    if case.patches:
        project = replace(project, workload=replace(project.workload, patches=case.patches))
    paths = [folder / project.movie_name(seed) for seed in project.seeds()[:distinct]]
    if case.stored_as:
        paths = [_rewritten(path, case.stored_as) for path in paths]
    return project, paths


def _simulate(folder: Path, flags: list[str], seeds: np.ndarray) -> None:
    """In several processes, since the strips of a TIFF file are written under the GIL."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / DESCRIPTION).touch()  # Else one process may refuse the folder for the files of another.
    processes = min(len(seeds), max(1, len(CORES) // THREADS_PER_SIMULATION))
    words = [*RELION_MC, "simulate", "--o", str(folder), *flags, "--j", str(len(CORES) // processes)]
    programs.run(
        [
            Command([*words, "--seed", str(share[0]), "--movies", str(len(share))], folder, [])
            for share in np.array_split(seeds, processes)
        ]
    )


def _rewritten(source: Path, storage: Storage) -> Path:
    target = source.parent.with_name(storage) / source.with_suffix(SUFFIXES[storage]).name
    if not target.exists():
        target.parent.mkdir(exist_ok=True)
        movie = open_movie(str(source))
        frames = movie.read(range(movie.shape[0]), threads=len(CORES))
        if storage == "mrc":
            write_mrc_movie(target, frames.astype(np.uint16, copy=False))
        else:
            _write_deflate_frames(target, frames)
    return target


def _write_deflate_frames(path: Path, frames: np.ndarray) -> None:
    """Signed 16-bit pixels with one zlib stream a frame, as EPU stores fractions."""
    with ThreadPoolExecutor(len(CORES)) as pool, replacing(path) as file:
        stored = frames[:, ::-1].astype(np.int16)
        strips = pool.map(lambda frame: imagecodecs.deflate_encode(frame, level=6), stored)
        layout = {"shape": frames.shape, "dtype": np.int16, "rowsperstrip": frames.shape[1]}
        tifffile.imwrite(file, strips, compression="zlib", photometric="minisblack", metadata=None, **layout)


def main(words: list[str] | None = None) -> None:
    parser = common_parser(__doc__, "movies.jsonl")
    parser.add_argument("cases", nargs="*", default=["common"])
    add_movie_flags(parser)
    options = parser.parse_args(words)
    for word in options.cases:
        for name in GROUPS.get(word, [word]):
            _, paths = movies_of(CASES[name], options)
            print(f"{name}: {len(paths)} movies in {paths[0].parent}", flush=True)


if __name__ == "__main__":
    main()
