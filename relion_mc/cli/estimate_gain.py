"""`relion_mc estimate-gain`: a gain reference from the movies themselves."""

import sys

from relion_mc.cli.parser import Flag, parse, warn
from relion_mc.detector.estimate_gain import estimate_gain
from relion_mc.errors import InputError
from relion_mc.job.inputs.movie_list import read_listing
from relion_mc.job.outputs.naming import NameCheck
from relion_mc.job.settings import JobSettings
from relion_mc.report.progress import Progress

SUMMARY = "Make a gain reference by averaging raw movies, for a collection whose own is lost."
FLAGS = [
    Flag("--i", list, help="a movie or tilt-series STAR file, or movies or their wildcard", required=True),
    Flag("--o", str, help="the gain to write, a name that ends in .mrc", required=True),
    Flag("--max_movies", int, 1000, "use no more movies than this, evenly spaced through the list"),
    Flag("--eer_upsampling", int, 1, "the EER grid on which the gain will be used"),
    Flag("--eer_grouping", int, 40, "raw EER frames in a fraction"),
    Flag("--j", int, 1, "threads that decode"),
]
ADVISED_COUNTS_PER_PIXEL = 1000


def main(words: list[str]) -> int:
    args = parse("estimate-gain", SUMMARY, FLAGS, words)
    for flag, value in (("--max_movies", args.max_movies), ("--j", args.j)):
        if value < 1:
            raise InputError(f"{flag}: expected 1 or more, found {value}")
    # A listing needs optics, but they play no part in a gain.
    listing = read_listing(JobSettings(inputs=tuple(args.i), pixel_size_angstrom=1.0, voltage_kv=300.0))
    listed = [entry.movie for entry in listing.entries]
    names = NameCheck()
    names.protect(listed)
    names.claim(args.o, "the gain")
    count = min(len(listed), args.max_movies)
    movies = [listed[index * len(listed) // count] for index in range(count)]
    progress = Progress(count, sys.stdout)
    try:
        gain = estimate_gain(
            movies,
            args.o,
            eer_grouping=args.eer_grouping,
            eer_upsampling=args.eer_upsampling,
            threads=args.j,
            advance=progress.advance,
        )
    finally:
        progress.close()
    for cause in gain.skipped:
        warn(f"skipped {cause}")
    if gain.counts_per_pixel < ADVISED_COUNTS_PER_PIXEL:
        warn(
            f"with so few counts the gain has about {gain.counts_per_pixel**-0.5:.0%} noise; use more movies"
        )
    print(
        f"Written {gain.path} from {gain.movies} movies: {gain.counts_per_pixel:.0f} counts a pixel, "
        f"{gain.defects} defects. Use it as --gainref, with no rotation or flip."
    )
    return 0
