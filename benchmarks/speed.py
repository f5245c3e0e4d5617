"""Time whole jobs, ours and the peers': python -m benchmarks.speed CASE [CASE ...]

A case is a name from --list or a wildcard, and may end in its own numbers of movies: tutorial_relion:8
`common` stands for the six common kinds of movie, and `float16` for the cases with such sums. With
`_baseline` after either, they run the checkout that --baseline names.
"""

import argparse
import contextlib
import fnmatch
import hashlib
import os
import shlex
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from benchmarks import programs
from benchmarks.cases import CASES, GROUPS, Case
from benchmarks.harness import CORES, Results, common_parser
from benchmarks.monitor import Monitor
from benchmarks.movies import add_movie_flags, movies_of
from benchmarks.programs import RELION_MC, Command, Usage
from benchmarks.slow_storage import mounted, plain_read
from relion_mc.runner.control.durable import SYNC_VARIABLE
from relion_mc.simulate.project import Project

LINKS, SERVED, OUTPUT = "Job", "Served", "Out"
WARM_UP_MOVIES = 1
DISK_THREADS = 8
OURS = ("relion_mc", "baseline")


@dataclass(frozen=True)
class Measurement:
    usage: Usage
    monitor: Monitor
    finished_s: list[float]
    digest: str


def main(words: list[str] | None = None) -> int:
    parser = common_parser(__doc__, "speed.jsonl")
    parser.add_argument("cases", nargs="*", default=["tutorial"])
    parser.add_argument("--list", action="store_true", help="list the cases")
    parser.add_argument("--repeats", type=int, default=1, help="take the median of this many runs (1)")
    parser.add_argument("--no_warm_up", action="store_true", help="the kernel cache is warm already")
    parser.add_argument("--show", action="store_true", help="print the output of each case's last run")
    parser.add_argument("--baseline", type=Path, help="another checkout of relion_mc, for the baseline cases")
    parser.add_argument("--mb_per_s", type=float, default=300.0, help="of storage with latency (300)")
    add_movie_flags(parser)
    options = parser.parse_args(words)
    if options.list:
        print(*(f"{name}:{','.join(map(str, case.movies))}" for name, case in CASES.items()), sep="\n")
        return 0
    chosen = _select(options.cases, parser)
    results = Results(options.json)
    for name, case in chosen:
        if case.program != "relion_mc" and not getattr(options, case.program):
            results.add(name, {"skipped": f"no --{case.program} given"})
            continue
        with results.guard(name):
            results.add(name, _time_case(case, options))
    _add_ratios(dict(chosen), results)
    return 1 if results.failures else 0


def _select(patterns: list[str], parser: argparse.ArgumentParser) -> list[tuple[str, Case]]:
    chosen = []
    for pattern, _, numbers in (word.partition(":") for word in patterns):
        names = GROUPS.get(pattern) or fnmatch.filter(CASES, pattern)
        if not names:
            parser.error(f"no case matches {pattern}; see --list")
        movies = tuple(map(int, numbers.split(","))) if numbers else ()
        chosen += [(name, replace(CASES[name], movies=movies or CASES[name].movies)) for name in names]
    return chosen


def _time_case(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    project, sources = movies_of(case, options)
    if case.program in OURS and not options.no_warm_up:
        _measure(replace(case, cold=False, latency_ms=0.0), project, sources, WARM_UP_MOVIES, options)
    jobs = [(case, movies) for movies in case.movies]
    if case.against:
        jobs.append((replace(case, flags=case.flags + case.against), case.movies[0]))
    # The jobs take turns, so that a machine whose speed drifts treats them alike.
    rounds = [
        [_measure(job, project, sources, n, options) for job, n in jobs] for _ in range(options.repeats)
    ]
    medians = [_median(repeats) for repeats in zip(*rounds, strict=True)]
    runs = medians[: len(case.movies)]
    whole, last = runs[0], runs[-1]
    figures: dict[str, Any] = {"movies": case.movies[0], "whole_s": whole.usage.wall_s}
    if len(runs) > 1:
        short, long = case.movies[0], case.movies[-1]
        start_s, stop_s = last.finished_s[short - 1], last.finished_s[-1]
        figures |= {"long_movies": long, "long_s": last.usage.wall_s}
        figures["steady_ms"] = 1e3 * (stop_s - start_s) / (long - short)
        figures["difference_ms"] = 1e3 * (last.usage.wall_s - whole.usage.wall_s) / (long - short)
        figures["gpu_busy"] = last.monitor.gpu_busy(start_s, stop_s)
    figures["disk_gb_per_s"] = _synced_write_speed(project.folder, 1) / 1e9
    figures["parallel_disk_gb_per_s"] = _synced_write_speed(project.folder, DISK_THREADS) / 1e9
    if case.cold or case.latency_ms:
        with _placed_movies(case, project, sources, case.movies[0], options) as names:
            read_start_s = time.perf_counter()
            plain_read([project.folder / name for name in names])
            figures["storage_ms"] = 1e3 * (time.perf_counter() - read_start_s) / len(names)
    figures["cpu_s"] = whole.usage.cpu_s
    figures["host_gb"] = max(run.monitor.host_gb for run in runs)
    figures["gpu_gb"] = max(run.monitor.gpu_gb for run in runs)
    if case.against:
        last = medians[-1]
        figures |= {"against": " ".join(case.against), "against_s": last.usage.wall_s}
        figures |= {"against_gpu_gb": last.monitor.gpu_gb, "same_bytes": last.digest == whole.digest}
    if options.show:
        print(last.usage.log)
    return figures


def _median(runs: Sequence[Measurement]) -> Measurement:
    middle = statistics.median_low(run.usage.wall_s for run in runs)
    return next(run for run in runs if run.usage.wall_s == middle)


def _measure(
    case: Case, project: Project, sources: list[Path], movies: int, options: argparse.Namespace
) -> Measurement:
    with _placed_movies(case, project, sources, movies, options) as names:
        shares = [names[first :: case.processes] for first in range(min(case.processes, movies))]
        commands = [
            _command(case, project, share, f"{OUTPUT}/{i}", options) for i, share in enumerate(shares)
        ]
        os.sync()  # Else the job's syncs would also wait for what was written before it.
        with Monitor() as monitor:
            usage = programs.run(commands, CORES[: case.cores])
        return Measurement(
            usage, monitor, _finishing_times(commands), _digest(project, len(sources)) if case.against else ""
        )


def _finishing_times(commands: Sequence[Command]) -> list[float]:
    """When each movie's motion record got its name, or for MotionCor3 its micrograph; in order."""
    micrographs = [path for command in commands for path in command.micrographs]
    lasts = [record if (record := path.with_suffix(".star")).exists() else path for path in micrographs]
    return sorted(path.stat().st_ctime for path in lasts)


def _synced_write_speed(folder: Path, threads: int) -> float:
    """Bytes a second, when each thread writes a file and syncs it."""
    content = os.urandom(1 << 20) * (128 if threads > 1 else 512)

    def write(file: IO[bytes]) -> None:
        file.write(content)
        os.fsync(file.fileno())

    with contextlib.ExitStack() as stack, ThreadPoolExecutor(threads) as pool:
        files = [stack.enter_context(tempfile.TemporaryFile(dir=folder, buffering=0)) for _ in range(threads)]
        start = time.perf_counter()
        list(pool.map(write, files))
        return threads * len(content) / (time.perf_counter() - start)


def _clear(project: Project) -> None:
    for name in (LINKS, SERVED, OUTPUT):
        shutil.rmtree(project.folder / name, ignore_errors=True)


@contextlib.contextmanager
def _placed_movies(
    case: Case, project: Project, sources: list[Path], movies: int, options: argparse.Namespace
) -> Iterator[list[str]]:
    """The names of a job's movies. Afterwards they are deleted, with its output."""
    names = [f"movie_{number:04}{sources[0].suffix}" for number in range(movies)]
    folder = project.folder / (SERVED if case.latency_ms else LINKS)
    _clear(project)
    with contextlib.ExitStack() as stack:
        stack.callback(_clear, project)
        folder.mkdir()
        for number, name in enumerate(names):
            (_copy_uncached if case.cold else os.link)(sources[number % len(sources)], folder / name)
        if case.latency_ms:
            stack.enter_context(mounted(folder, project.folder / LINKS, case.latency_ms, options.mb_per_s))
        yield [f"{LINKS}/{name}" for name in names]


def _copy_uncached(source: Path, target: Path) -> None:
    shutil.copyfile(source, target)
    with target.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _command(
    case: Case, project: Project, movies: list[str], output: str, options: argparse.Namespace
) -> Command:
    if case.program == "motioncor3":
        return programs.motioncor3(
            options.motioncor3, project, movies, output, case.bin_factor, case.eer_upsampling
        )
    rendered_angstrom = project.workload.pixel_size_angstrom / case.eer_upsampling  # A list states that.
    project = replace(project, workload=replace(project.workload, pixel_size_angstrom=rendered_angstrom))
    threads = max(1, (case.cores or len(CORES)) // case.processes)
    flags = ["--j", str(threads), "--bin_factor", str(case.bin_factor)]
    if case.eer_upsampling != 1:
        flags += ["--eer_upsampling", str(case.eer_upsampling)]
    if case.program == "relion":
        return programs.relion_style([options.relion], project, movies, output, flags)
    flags += ["--device", options.device, *shlex.split(options.flags), *case.flags]
    if case.through_run:
        command = programs.project_run(project, movies, output, flags)
    else:
        command = programs.relion_style([*RELION_MC, "motioncorr"], project, movies, output, flags)
    command = replace(command, variables={SYNC_VARIABLE: f"{case.synced:d}"})
    return replace(command, checkout=options.baseline.resolve()) if case.program == "baseline" else command


def _digest(project: Project, distinct: int) -> str:
    """A hash of the images and motion records of the job's distinct movies."""
    folder = project.folder / OUTPUT / "0" / LINKS
    files = [path for number in range(distinct) for path in sorted(folder.glob(f"movie_{number:04}*"))]
    digest = hashlib.sha1()
    for path in files:
        if path.suffix in (".mrc", ".star"):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _add_ratios(cases: dict[str, Case], results: Results) -> None:
    """Each peer's time over ours, like for like: steady against steady, and whole jobs of one length."""
    rows = {row["case"]: row for row in results.rows if "whole_s" in row}
    for name, peer in rows.items():
        stem = name.partition(f"_{cases[name].program}")[0]
        for own_name in (stem, f"{stem}_cpu"):
            if cases[name].program == "relion_mc" or not (own := rows.get(own_name)):
                continue
            ratios = {"whole": peer["whole_s"] / own["whole_s"]} if peer["movies"] == own["movies"] else {}
            if "steady_ms" in peer and "steady_ms" in own:
                ratios["steady"] = peer["steady_ms"] / own["steady_ms"]
            if ratios:
                results.add(f"{name} / {own_name}", ratios)


if __name__ == "__main__":
    sys.exit(main())
