"""Time whole polishing jobs, ours and RELION's: python -m benchmarks.polish_speed [CASE ...]

gpu     default settings, on a short and a long job; and the long one again with the GUI's --float16
cpu     the short job with --device cpu, and one four times as long
relion  the short job with RELION's default prior, as MPI ranks that share all cores; no training
box512  boxes of 512 px under --gpu_memory 8
kernels one movie's time in each kernel, copy and transform, with boxes of 256 and of 512 px
prepare only simulate the project

The CPU's kernels must have been compiled by an earlier job.
"""

import argparse
import contextlib
import importlib
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

from threadpoolctl import threadpool_limits

from benchmarks.harness import CORES, Results, common_parser
from benchmarks.monitor import Monitor
from benchmarks.polishing import runs
from benchmarks.programs import RELION_MC
from relion_mc.api.polishing import polish
from relion_mc.engine.polishing import PolishTask
from relion_mc.formats.relion import labels
from relion_mc.formats.relion.star import Table, read_star, write_star
from relion_mc.jobs.polish.source import Micrograph
from relion_mc.jobs.polish.step import PolishMovie
from relion_mc.simulate.polishing.project import MICROGRAPHS, PARTICLES, POSTPROCESS, PolishingProject
from relion_mc.simulate.polishing.workloads import PARTICLE_WORKLOADS, ParticleWorkload

CASES = ("gpu", "box512", "cpu", "relion", "kernels")
OURS = ("gpu", "gpu short", "cpu", "cpu short")
OUTPUT = "Out"


class Timer:
    """Times jobs of any length on one simulated project, whose movies they use again and again."""

    def __init__(
        self, name: str, workload: ParticleWorkload, distinct: int, options: argparse.Namespace
    ) -> None:
        self._options, folder = options, (options.work / f"polish_speed_{name}").resolve()
        xp = importlib.import_module("cupy" if options.device == "gpu" else "numpy")
        self._project = project = PolishingProject(folder, workload, xp)
        if not (folder / "Truth/micrographs.star").exists():
            project.write(range(1, distinct + 1), len(CORES))
            runs.run(
                folder, *RELION_MC, "motioncorr", *project.motioncorr_flags(), "--device", options.device
            )
            shutil.copy(folder / MICROGRAPHS, folder / "Truth/micrographs.star")
        if options.device == "gpu":
            xp.get_default_memory_pool().free_all_blocks()

    def _list(self, movies: int) -> None:
        """Write the tables of a job with so many micrographs, which share the simulated ones' records."""
        folder = self._project.folder
        micrographs, particles = (
            read_star(folder / f"Truth/{name}.star") for name in ("micrographs", "particles")
        )
        sources, all_rows = micrographs["micrographs"].rows(), particles["particles"].rows()
        listed, rows = [], []
        for number in range(movies):
            source = sources[number % len(sources)]
            name = {labels.MICROGRAPH: str(Path(source[labels.MICROGRAPH]).with_stem(f"copy_{number:04}"))}
            listed.append(source | name)
            rows += [row | name for row in all_rows if row[labels.MICROGRAPH] == source[labels.MICROGRAPH]]
        write_star(folder / MICROGRAPHS, micrographs | {"micrographs": Table.from_rows(listed)})
        write_star(folder / PARTICLES, particles | {"particles": Table.from_rows(rows)})
        shutil.rmtree(folder / OUTPUT, ignore_errors=True)

    def ours(self, movies: int, device: str, *flags: object) -> dict[str, Any]:
        self._list(movies)
        project, flags = self._project, ("--device", device, *flags, *shlex.split(self._options.flags))
        with Monitor() as monitor:
            usage = runs.ours(project.folder, project, OUTPUT, *flags)
        if self._options.show:
            print(usage.log)
        figures = {"movies": movies, "whole_s": usage.wall_s, "ms_a_movie": 1e3 * usage.wall_s / movies}
        return figures | {"cpu_s": usage.cpu_s, "host_gb": monitor.host_gb, "gpu_gb": monitor.gpu_gb}

    def report_kernels(self, name: str) -> None:
        """Print the kernels' times for the task that a job makes of one movie."""
        from benchmarks import kernels

        self._list(1)
        tasks, prepare = [], PolishMovie.prepare

        def keeping(step: PolishMovie, item: Micrograph) -> PolishTask:
            tasks.append(prepare(step, item))
            return tasks[-1]

        with contextlib.chdir(self._project.folder), threadpool_limits(1, "blas"):
            with mock.patch.object(PolishMovie, "prepare", keeping):
                polish(PARTICLES, POSTPROCESS, MICROGRAPHS, OUTPUT, quiet=True)
            kernels.report(name, tasks[-1])

    def relion(self, movies: int) -> dict[str, Any]:
        self._list(movies)
        ranks = min(movies, self._options.ranks)
        launcher = ("mpirun", "--oversubscribe", "--bind-to", "none", "-n", ranks) if ranks > 1 else ()
        flags = (*runs.prior_flags(), "--combine_frames", "--j", max(1, len(CORES) // ranks))
        usage = runs.relion(self._project.folder, self._project, OUTPUT, *flags, launcher=launcher)
        figures = {"movies": movies, "whole_s": usage.wall_s, "ms_a_movie": 1e3 * usage.wall_s / movies}
        return figures | {"cpu_s": usage.cpu_s, "ranks": ranks}


def main(words: list[str] | None = None) -> int:
    parser = common_parser(__doc__, "polish_speed.jsonl")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)} and prepare")
    parser.add_argument("--workload", default="tutorial", choices=tuple(PARTICLE_WORKLOADS))
    parser.add_argument(
        "--movies", type=int, nargs=2, default=(8, 200), help="in the short and long job (8 200)"
    )
    parser.add_argument("--distinct", type=int, default=8, help="movies that are simulated (8)")
    parser.add_argument("--ranks", type=int, default=8, help="RELION's MPI ranks (8)")
    parser.add_argument("--show", action="store_true", help="print the output of our jobs")
    options = parser.parse_args(words)
    results, workload, (short, long) = (
        Results(options.json),
        PARTICLE_WORKLOADS[options.workload],
        options.movies,
    )
    large = replace(workload, box_px=512, diameter_angstrom=300.0, particles=80)
    for case in options.cases or CASES:
        with results.guard(case):
            if case == "box512":
                timer = Timer(case, large, 1, options)
                results.add(case, timer.ours(short, options.device, "--gpu_memory", 8))
                continue
            timer = Timer(options.workload, workload, options.distinct, options)
            if case == "gpu":
                timer.ours(1, options.device)  # Compiles the kernels.
                results.add("gpu short", first := timer.ours(short, options.device))
                whole = timer.ours(long, options.device)
                steady_ms = 1e3 * (whole["whole_s"] - first["whole_s"]) / (long - short)
                results.add(case, whole | {"difference_ms": steady_ms})
                results.add("gpu float16", timer.ours(long, options.device, "--float16"))
            elif case == "cpu":
                results.add("cpu short", timer.ours(short, "cpu", "--j", len(CORES)))
                results.add(case, timer.ours(4 * short, "cpu", "--j", len(CORES)))
            elif case == "relion":
                results.add(case, timer.relion(short))
            elif case == "kernels":
                timer.report_kernels(options.workload)
                Timer("box512", large, 1, options).report_kernels("box512")
    times = {row["case"]: row["ms_a_movie"] for row in results.rows if "ms_a_movie" in row}
    if "relion" in times:
        results.add("relion over", {case: times["relion"] / times[case] for case in OURS if case in times})
    return 1 if results.failures else 0


if __name__ == "__main__":
    sys.exit(main())
