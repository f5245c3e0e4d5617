"""`relion_mc estimate-gain`: a gain reference made or refined from the movies themselves."""

import sys
import tempfile
from contextlib import closing
from pathlib import PurePath

from relion_mc.cli.jobs import exit_status, start_devices
from relion_mc.cli.parser import parse, warn
from relion_mc.errors import InputError
from relion_mc.flags import Flag, under
from relion_mc.job.flags import MACHINE_FLAGS, make_settings
from relion_mc.job.motioncorr.flags import DETECTOR_FLAGS, MOVIE_FLAGS
from relion_mc.report.events import Event, JobWarning
from relion_mc.report.progress import Progress

SUMMARY = "Make a gain reference by averaging raw movies, or refine a stale one (--gainref) with them."
EXAMPLE = "--i Import/job001/movies.star --gainref Movies/gain.mrc --o Movies/new_gain.mrc"
MOVIES_FOR_A_NEW_GAIN = 1000
ADVISED_COUNTS_PER_PIXEL = 1000
# fmt: off
FLAGS = (
    *under(
        "Input and output",
        Flag("--i", list, help="a movie or tilt-series STAR file, or movies or a wildcard", required=True),
        Flag("--o", str, help="the gain to write, a name that ends in .mrc", value="FILE", required=True),
        Flag("--max_movies", int, None, "use no more movies than this, evenly spaced through the list "
             f"(default: all with --gainref, else {MOVIES_FOR_A_NEW_GAIN})"),
    ),
    *(flag for flag in MOVIE_FLAGS if flag.name.startswith("--eer_")),
    *(flag for flag in DETECTOR_FLAGS if flag.name.startswith(("--gain", "--dark"))),
    *(flag for flag in MACHINE_FLAGS if flag.name != "--timing"),
)
# fmt: on


class _Console:
    """Shows the progress of the sums and the job's warnings, and nothing of its scratch folder."""

    def __init__(self) -> None:
        self._progress: Progress | None = None

    def advance(self, total: int) -> None:
        self._progress = self._progress or Progress(total, sys.stdout)
        self._progress.advance()

    def notify(self, event: Event) -> None:
        if isinstance(event, JobWarning):
            warn(event.text)

    def close(self) -> None:
        if self._progress:
            self._progress.close()


def main(words: list[str]) -> int:
    args = parse("estimate-gain", SUMMARY, FLAGS, words, EXAMPLE)
    if args.max_movies is not None and args.max_movies < 1:
        raise InputError(f"--max_movies: expected 1 or more, found {args.max_movies}")
    if (suffix := PurePath(args.o).suffix) != ".mrc":
        raise InputError(f"{args.o}: expected a name that ends in .mrc for the gain, found {suffix!r}")
    most_movies = args.max_movies or (sys.maxsize if args.gainref else MOVIES_FOR_A_NEW_GAIN)
    with tempfile.TemporaryDirectory(prefix="relion_mc_gain_") as scratch, closing(_Console()) as console:
        # A listing needs optics, but they play no part in a gain.
        optics = {"pixel_size_angstrom": 1.0, "voltage_kv": 300.0}
        job = make_settings(FLAGS, vars(args), inputs=tuple(args.i), output_dir=scratch, **optics)
        start_devices(job)

        from relion_mc.job.gain.work import GainEstimation
        from relion_mc.job.run import run_work

        work = GainEstimation(job, args.o, most_movies, console.advance)
        status = exit_status(lambda: run_work(work, quiet=True, listeners=[console]))
    if gain := work.estimate:
        if not args.gainref and gain.counts_per_pixel < ADVISED_COUNTS_PER_PIXEL:
            noise = gain.counts_per_pixel**-0.5
            warn(f"with so few counts the gain has about {noise:.0%} noise; use more movies")
        change = f"It differs from {args.gainref} by {100 * gain.change:.2f} % RMS. " if args.gainref else ""
        print(
            f"Written {args.o} from {work.movies} movies: {gain.counts_per_pixel:.0f} counts a pixel, "
            f"{(gain.multiplier == 0).sum()} defects. {change}Use it as --gainref, with no rotation or flip."
        )
    return status
