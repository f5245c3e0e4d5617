"""Long jobs: python -m benchmarks.soak CASE [CASE ...]

flat     memory, threads and open files, summed over processes, early and late in a job (5,000 movies)
resume   the time to continue a finished job that has one new movie (20,000 movies)
watch    how late `run --watch` corrects a new movie, after many finished ones (20,000 movies)
epu      the same in EPU's folders: 100 grid squares, and four files for each exposure
tilts    the same in SerialEM's tilt series, of 40 tilts and one mdoc each
ranks    two single-thread CPU ranks against one, on two cores (1,500 movies)

On a GPU: python -m benchmarks.soak flat --workload tutorial --movies 500 --ranks 2
"""

import argparse
import contextlib
import functools
import os
import random
import shlex
import shutil
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from benchmarks import programs
from benchmarks.harness import Results, common_parser, separate_cores
from benchmarks.programs import RELION_MC, Command
from relion_mc.formats.movie_summary import MovieSummary
from relion_mc.report.details import DETAILS_FOLDER
from relion_mc.report.item_detail import detail_key
from relion_mc.runner.options import RunOptions
from relion_mc.runner.store.index import INDEX_NAME, Index
from relion_mc.simulate.project import Project

LINKS, OUTPUT = "Soak", "SoakOut"
TINY = ["--workload", "small", "--width", "128", "--height", "128", "--frames", "6"]
MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none"
SAMPLING_INTERVAL_S = 0.1
ARRIVALS = 5
MOVIES_PER_SQUARE = 200
EPU_NAME = "Images-Disc1/GridSquare_{}/Data/FoilHole_{}_Data_7_1234567_20240101_120000_fractions"
EPU_SIDECAR = """<MicroscopeImage>
<SpatialScale><pixelSize><x><numericValue>1.1E-10</numericValue></x></pixelSize></SpatialScale>
<microscopeData><gun><AccelerationVoltage>300000</AccelerationVoltage></gun>
<acquisition><acquisitionDateTime>2024-01-01T12:00:00+01:00</acquisitionDateTime></acquisition>
<optics><BeamShift><_x>0</_x><_y>0</_y></BeamShift></optics>
</microscopeData></MicroscopeImage>"""
TILTS_PER_SERIES = 40
MDOC_HEADING = "Voltage = 300\n\n[T = SerialEM]\n\n[T =     Tilt axis angle = 85.3, binning = 1]\n"
MDOC_SECTION = """
[ZValue = {tilt}]
TiltAngle = {angle}
ExposureDose = 3
PixelSpacing = 1.1
SubFramePath = X:\\frames\\{name}
NumSubFrames = 6
DateTime = 01-Jan-24  12:{tilt:02}:00
"""
# The parts of the job that are compared, as shares of its movies.
EARLY, LATE = (0.1, 0.4), (0.7, 1.0)


def main(words: list[str] | None = None) -> int:
    cases: dict[str, tuple[Callable[..., dict[str, Any]], int]] = {
        "flat": (_flat, 5000),
        "resume": (_resume, 20_000),
        "watch": (_watch, 20_000),
        "epu": (functools.partial(_watch, layout=_in_epu_folders), 20_000),
        "tilts": (functools.partial(_watch, layout=_in_tilt_series, distinct=TILTS_PER_SERIES), 20_000),
        "ranks": (_ranks, 1500),
    }
    parser = common_parser(__doc__, "soak.jsonl")
    parser.add_argument("cases", nargs="+", choices=cases)
    parser.add_argument("--movies", type=int, help="in place of each case's own number")
    parser.add_argument("--workload", help="default: movies of 128 x 128 x 6")
    parser.add_argument("--ranks", type=int, default=1, help="MPI ranks of flat and resume (1)")
    parser.add_argument("--mpirun", default=MPIRUN, help=f"the launcher, without -n ({MPIRUN})")
    options = parser.parse_args(words)
    results, project = Results(options.json), simulated_project(options)
    for name in options.cases:
        measure, movies = cases[name]
        movies = options.movies or movies
        with results.guard(name), linked_movies(project, movies + 1) as names:
            _correct(project, names[:1], options)  # Fills the caches of compiled code.
            results.add(
                name, {"movies": movies, **measure(project, names, options), "load": os.getloadavg()[0]}
            )
    return 1 if results.failures else 0


def _flat(project: Project, names: list[str], options: argparse.Namespace) -> dict[str, Any]:
    shutil.rmtree(project.folder / OUTPUT)
    samples: list[tuple[float, ...]] = []
    done, movies = threading.Event(), names[1:]
    sampler = threading.Thread(target=_sample, args=(project.folder / OUTPUT, len(movies), samples, done))
    sampler.start()
    try:
        usage = _correct(project, movies, options, ranks=options.ranks)
    finally:
        done.set()
        sampler.join()
    figures: dict[str, Any] = {"ranks": options.ranks, "wall_s": usage.wall_s}
    for index, name in enumerate(("host_mb", "threads", "open_files"), 1):
        for part, (start, stop) in (("early", EARLY), ("late", LATE)):
            values = [sample[index] for sample in samples if start <= sample[0] < stop]
            figures[f"{name}_{part}"] = statistics.median(values) if values else None
    return figures


def _sample(output: Path, movies: int, samples: list[tuple[float, ...]], done: threading.Event) -> None:
    """Note the job's use of the machine, and delete the finished movies' sums, which would fill a disk."""
    while not done.wait(SAMPLING_INTERVAL_S):
        with contextlib.suppress(OSError, psutil.Error):
            finished = (output / INDEX_NAME).read_bytes().count(b"\n") - 1
            processes = psutil.Process().children(recursive=True)
            usage = [(p.memory_info().rss / 1e6, p.num_threads(), p.num_fds()) for p in processes]
            if usage:
                samples.append((finished / movies, *map(sum, zip(*usage, strict=True))))
            for image in output.glob(f"{LINKS}/*.mrc"):
                if image.with_name(f"{image.stem.removesuffix('_PS')}.star").exists():
                    image.unlink()


def _resume(project: Project, names: list[str], options: argparse.Namespace) -> dict[str, Any]:
    """The finished job is one movie's results under many names, so at first it has no index."""
    _copy_results(project.folder / OUTPUT, names[:-1])
    without_index = _correct(project, names[:-1], options, "--only_do_unfinished", ranks=options.ranks)
    _copy_pictures(project.folder / OUTPUT)
    usage = _correct(project, names, options, "--only_do_unfinished", ranks=options.ranks)
    if "1 movie corrected" not in usage.log:
        raise RuntimeError(usage.log)
    figures = {"one_new_movie_s": usage.wall_s, "cpu_s": usage.cpu_s, "host_gb": usage.host_gb}
    return figures | {"without_index_s": without_index.wall_s}


def _in_one_folder(folder: Path, number: int, suffix: str) -> str:
    """A layout: it writes what the microscope keeps beside a movie, and returns the movie's name."""
    folder.mkdir(exist_ok=True)
    return f"movie_{number:06}{suffix}"


def _in_epu_folders(folder: Path, number: int, suffix: str) -> str:
    name = EPU_NAME.format(number // MOVIES_PER_SQUARE, number) + suffix
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    for ending, text in {".xml": EPU_SIDECAR, ".mrc": "", ".jpg": ""}.items():  # Only the first is opened.
        (folder / (name.rpartition("_")[0] + ending)).write_text(text)
    return name


def _in_tilt_series(folder: Path, number: int, suffix: str) -> str:
    series, tilt = divmod(number, TILTS_PER_SERIES)
    angle = 3 * ((tilt + 1) // 2) * (1 if tilt % 2 else -1)
    name = f"TS_{series:04}_{tilt:03}{suffix}"
    folder.mkdir(exist_ok=True)
    with (folder / f"TS_{series:04}.mrc.mdoc").open("a") as mdoc:
        mdoc.write(("" if tilt else MDOC_HEADING) + MDOC_SECTION.format(tilt=tilt, angle=angle, name=name))
    return name


def _watch(
    project: Project,
    names: list[str],
    options: argparse.Namespace,
    layout: Callable[[Path, int, str], str] = _in_one_folder,
    distinct: int = 1,
) -> dict[str, Any]:
    """Lateness runs from a movie's last byte to its micrograph, less the settling. It includes correcting.

    The first `distinct` movies are corrected, and the others get their results in turn.
    """
    links, job = project.folder / LINKS, project.folder / OUTPUT / "MotionCorr/job002"
    flags = ["--device", options.device, "--ctf", "false", *shlex.split(options.flags)]
    command = replace(programs.project_run(project, names, OUTPUT, flags), micrographs=[])
    if layout is _in_tilt_series:
        command.words[command.words.index("--dose_per_frame")] = "--dose-per-movie-frame"
    shutil.rmtree(project.folder / OUTPUT)
    source = (project.folder / names[0]).resolve()
    shutil.rmtree(links)

    def expose(number: int, write: Callable[[Path, Path], object]) -> str:
        """Add a movie to the folder, and return its name in the project."""
        name = layout(links, number, source.suffix)
        write(source, links / name)
        return f"Movies/{name}"

    movies = [expose(number, shutil.copy) for number in range(distinct)]
    programs.run([command])
    first = links / movies[0].removeprefix("Movies/")
    movies += [expose(n, lambda _, path: os.link(first, path)) for n in range(distinct, len(names) - 1)]
    for number in range(distinct):
        _copy_results(job, movies[number::distinct])
    programs.run([command])
    _copy_pictures(job)
    late_s = []
    with subprocess.Popen(
        [*command.words, "--watch"], cwd=command.folder, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT
    ) as watch:
        try:
            for number in range(ARRIVALS + 1):
                micrograph = (job / expose(len(movies) + number, shutil.copy)).with_suffix(".mrc")
                settled_s = time.monotonic() + RunOptions().watch_settle_s
                while not micrograph.exists():
                    if watch.poll() is not None:
                        raise RuntimeError(f"the watch ended with status {watch.returncode}")
                    time.sleep(0.02)
                late_s.append(time.monotonic() - settled_s)
                time.sleep(random.random())
        finally:
            watch.terminate()
    # The first movie also waits for the job's start.
    return {"median_late_s": statistics.median(late_s[1:]), "longest_late_s": max(late_s[1:])}


def _copy_results(job: Path, names: list[str]) -> None:
    """Give every movie the results of the first."""
    folder, first = job / Path(names[0]).parent, Path(names[0]).stem
    record = (folder / f"{first}.star").read_text()
    others = [path for path in folder.glob(f"{first}*") if path.suffix != ".star"]
    for name in names[1:]:
        movie = job / name
        movie.parent.mkdir(parents=True, exist_ok=True)
        movie.with_suffix(".star").write_text(record.replace(names[0], name).replace(first, movie.stem))
        for path in others:
            os.link(path, movie.with_name(path.name.replace(first, movie.stem)))


def _copy_pictures(job: Path) -> None:
    """A job that really corrected its movies has drawn the page's pictures as it went."""
    drawn = next((job / DETAILS_FOLDER).glob("*.js"))
    for summary in Index(str(job)).read(MovieSummary, lambda *_: ()).values():
        with contextlib.suppress(FileExistsError):
            os.link(drawn, drawn.with_stem(detail_key(summary)))


def _ranks(project: Project, names: list[str], options: argparse.Namespace) -> dict[str, Any]:
    flags = ("--device", "cpu", "--j", "1", "--skip_logfile")
    _correct(project, names[:1], options, *flags)
    one, two = (
        _correct(project, names[1:], options, *flags, ranks=n, cores=separate_cores()[:2]).wall_s
        for n in (1, 2)
    )
    return {"one_rank_s": one, "two_ranks_s": two, "speed_up": one / two}


def _correct(
    project: Project,
    movies: list[str],
    options: argparse.Namespace,
    *flags: str,
    ranks: int = 1,
    cores: list[int] | None = None,
) -> programs.Usage:
    launcher = [*shlex.split(options.mpirun), "-n", str(ranks)] if ranks > 1 else []
    device = [] if "--device" in flags else ["--device", options.device]
    all_flags = [*device, "--strict", *flags, *shlex.split(options.flags)]
    command = programs.relion_style([*launcher, *RELION_MC, "motioncorr"], project, movies, OUTPUT, all_flags)
    return programs.run([replace(command, micrographs=[])], cores or ())


def simulated_project(options: argparse.Namespace) -> Project:
    folder = options.work.resolve() / (options.workload or "tiny")
    if not any(folder.glob("Truth/*.json")):
        options.work.mkdir(parents=True, exist_ok=True)
        kind = ["--workload", options.workload] if options.workload else TINY
        words = ["simulate", "--o", str(folder), "--movies", "1", "--device", options.device, *kind]
        programs.run([Command([*RELION_MC, *words], options.work, [])])
    return Project.open(folder)


@contextlib.contextmanager
def linked_movies(project: Project, count: int) -> Iterator[list[str]]:
    source = project.folder / project.movie_name(project.seeds()[0])
    names = [f"{LINKS}/movie_{number:06}{source.suffix}" for number in range(count)]
    _clear(project)
    try:
        (project.folder / LINKS).mkdir()
        for name in names:
            (project.folder / name).symlink_to(source)
        yield names
    finally:
        _clear(project)


def _clear(project: Project) -> None:
    for name in (LINKS, OUTPUT):
        shutil.rmtree(project.folder / name, ignore_errors=True)


if __name__ == "__main__":
    sys.exit(main())
