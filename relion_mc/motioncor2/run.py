"""Runs a MotionCor command line: one movie, a folder of them, or a folder as it fills."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path

from relion_mc.device.select import Devices
from relion_mc.engine.pipeline import Pipeline
from relion_mc.errors import InputError
from relion_mc.motioncor2.movie_work import MovieWork, Written
from relion_mc.motioncor2.names import Names, serial_movies, single_movie
from relion_mc.motioncor2.options import Options
from relion_mc.timing.timers import Timers

# A watched movie counts as written once it has not changed from one look to the next.
POLL_S = 2.0

Warn = Callable[[str], None]


def run(options: Options, devices: Devices, warn: Warn) -> None:
    """Correct the movies, printing as MotionCor does."""
    work = MovieWork(options, warn)
    with closing(Pipeline(devices, Timers(False), work.prepare, work.finish)) as pipeline:
        if options.serial > 0:
            _run_serial(options, pipeline, warn)
        else:
            names = single_movie(options)
            _show(pipeline.submit(names, names.movie).result(), warn)


def _run_serial(options: Options, pipeline: Pipeline, warn: Warn) -> None:
    """Bad movies are skipped, and raise InputError at the end."""
    movie_of_image: dict[str, str] = {}
    failed: set[Names] = set()
    for batch in [serial_movies(options)] if options.serial == 1 else _arrivals(options):
        for names in batch:
            for image in names.images:
                if (other := movie_of_image.setdefault(image, names.movie)) != names.movie:
                    raise InputError(f"{other} and {names.movie} would both give {image}")
        for names, future in _corrected(pipeline, batch):
            try:
                _show(future.result(), warn)
                failed.discard(names)
            except InputError as error:
                failed.add(names)
                warn(f"skipped {names.movie}: {str(error).removeprefix(names.movie + ': ')}")
    if failed:
        raise InputError(f"{len(failed)} of {len(set(movie_of_image.values()))} movies failed")
    if not movie_of_image:
        kinds = " or ".join(options.input_suffixes)
        raise InputError(
            f"expected {kinds} movies named {options.input_path}*{options.name_ending}, found none"
        )


def _corrected(pipeline: Pipeline, batch: list[Names]) -> Iterator[tuple[Names, Future[Written]]]:
    """The movies in order, with no more of them submitted at a time than keep the pipeline busy."""
    in_flight: deque[tuple[Names, Future[Written]]] = deque()
    for names in batch:
        in_flight.append((names, pipeline.submit(names, names.movie)))
        if len(in_flight) >= pipeline.capacity:
            yield in_flight.popleft()
    yield from in_flight


def _show(written: Written, warn: Warn) -> None:
    print("\n".join(written.lines), flush=True)
    for warning in written.warnings:
        warn(warning)


def _arrivals(options: Options) -> Iterator[list[Names]]:
    """Movies as they settle, and again if they change later, until -Serial seconds bring no change."""
    before: dict[Names, object] = {}
    taken: dict[Names, object] = {}
    last_change = time.monotonic()
    while True:
        now = {names: _stamp(names.movie) for names in serial_movies(options)}
        new = {names: stamp for names, stamp in now.items() if taken.get(names) != stamp}
        settled = {names: stamp for names, stamp in new.items() if before.get(names) == stamp}
        yield list(settled)
        before, taken = now, taken | settled
        if new:
            last_change = time.monotonic()
        elif time.monotonic() - last_change >= options.serial:
            return
        time.sleep(POLL_S)


def _stamp(path: str) -> object:
    try:
        status = Path(path).stat()
    except OSError as error:  # Reading the movie will report it.
        return error.errno
    return status.st_size, status.st_mtime_ns
