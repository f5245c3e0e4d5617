"""Time the Python interface on one movie, as an array and as a file: python -m benchmarks.corrector"""

import statistics
import time
from collections.abc import Callable
from dataclasses import replace

import relion_mc
from benchmarks.cases import CASES
from benchmarks.harness import Results, common_parser
from benchmarks.movies import add_movie_flags, movies_of

WARM_UP_CALLS = 2


def timed(call: Callable[[], object], repeats: int) -> dict[str, float]:
    """Wall time of a call, which returns with its results on the host."""
    for _ in range(WARM_UP_CALLS):
        call()
    times_ms = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times_ms.append(1000 * (time.perf_counter() - start))
    return {"median_ms": statistics.median(times_ms), "least_ms": min(times_ms), "most_ms": max(times_ms)}


def main(words: list[str] | None = None) -> None:
    parser = common_parser(__doc__, "corrector.jsonl")
    parser.add_argument("case", nargs="?", default="tutorial")
    parser.add_argument("--repeats", type=int, default=20, help="timed calls of each kind (20)")
    add_movie_flags(parser)
    parser.set_defaults(distinct=1)
    options = parser.parse_args(words)
    project, (path, *_) = movies_of(CASES[options.case], options)
    workload, results = project.workload, Results(options.json)
    settings = relion_mc.Settings(
        pixel_size_angstrom=workload.pixel_size_angstrom,
        voltage_kv=workload.voltage_kv,
        dose_per_frame_e_per_a2=workload.dose_per_frame_e_per_a2,
        patches=workload.patches,
        dose_weighting=True,
    )
    gain = relion_mc.read_gain(project.folder / project.gain_name, path)
    on_host = on_device = relion_mc.read_movie(path)
    if options.device == "gpu":
        import cupy

        on_device = cupy.asarray(on_host)
    with_spectrum = replace(
        settings, spectrum_group_frames=3, spectrum_size=min(512, min(gain.shape) // 8 * 2)
    )
    with relion_mc.Corrector(settings, gain=gain, device=options.device) as corrector:
        calls = {
            "array on the device": lambda: corrector.correct(on_device),
            "the same, with a spectrum": lambda: corrector.correct(on_device, with_spectrum),
            "NumPy array": lambda: corrector.correct(on_host),
            "file": lambda: corrector.correct(path),
            "correct()": lambda: relion_mc.correct(on_device, settings, gain=gain, device=options.device),
        }
        for name, call in calls.items():
            results.add(f"{options.case}: {name}", timed(call, options.repeats))


if __name__ == "__main__":
    main()
