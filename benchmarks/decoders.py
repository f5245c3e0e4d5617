"""Times the GPU decoders on simulated full-size movies, beside the CPU, and checks their pixels.

    python -m benchmarks.decoders [--sweep] [--no-cpu] [case ...]

One frame of each case is written to a file. The GPU decodes a whole movie of copies of that file's bytes,
already on the device. The CPU reads the file once on each thread, and its time is scaled to the movie.
"""

import argparse
import collections
import dataclasses
import math
import os
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cupy
import numpy as np

from relion_mc.device.gpu.cuda import Cuda
from relion_mc.device.gpu.decode import Tuning, decode, scratch_bytes
from relion_mc.formats.movies.readers import open_movie
from relion_mc.jobs.compress.encoding import write_tiff
from relion_mc.simulate.writers import encode_eer_frame, write_eer_movie, write_mrc_movie, write_tiff_movie

THREADS = min(len(os.sched_getaffinity(0)), 16)
REPEATS = 3
EER_GROUPING = 28


@dataclasses.dataclass(frozen=True)
class Case:
    codec: str  # Or "compress", for what `relion_mc compress` chooses.
    shape: tuple[int, int, int]  # (frame, y, x) on the detector.
    mean_counts: float
    rows_per_strip: int | None = None
    dtype: str = "u1"
    predictor: bool = False
    upsampling: int = 1


CASES = {
    "tutorial": Case("deflate", (24, 3838, 3710), 1.0, 1, "u2"),
    "k3": Case("lzw", (50, 4092, 5760), 0.7, 3),
    "k3_super": Case("lzw", (50, 8184, 11520), 0.17, 2),
    "eer": Case("eer", (40, 4096, 4096), 0.5),
    "eer_upsampled": Case("eer", (40, 4096, 4096), 0.5, upsampling=2),
    "lzw_682_rows": Case("lzw", (50, 4092, 5760), 0.7, 682),
    "lzw_whole_frames": Case("lzw", (40, 4096, 4096), 0.44),
    "lzw_predictor": Case("lzw", (50, 3710, 3838), 1.0, 2, "u2", predictor=True),
    "deflate_8_rows": Case("deflate", (24, 3838, 3710), 1.0, 8, "u2"),
    "deflate_48_rows": Case("deflate", (24, 3838, 3710), 1.0, 48, "u2"),
    "deflate_2_rows": Case("deflate", (24, 3838, 3710), 1.0, 2, "u2"),
    "deflate_whole_frames": Case("deflate", (24, 3838, 3710), 1.0, None, "u2"),
    "deflate_whole_frames_sparse": Case("deflate", (40, 4096, 4096), 0.1, None, "u1"),
    "deflate_whole_frames_bright": Case("deflate", (24, 4096, 4096), 8.0, None, "u2"),
    "compressed_k3": Case("compress", (50, 4092, 5760), 0.7),
    "compressed_k3_tilt": Case("compress", (8, 4092, 5760), 0.7),
    "compressed_k3_super": Case("compress", (50, 8184, 11520), 0.17),
    "compressed_bright": Case("compress", (24, 4096, 4096), 8.0),
    "raw": Case("raw", (50, 4092, 5760), 0.7),
}

LZW_SWEEP = {"lzw_threads": (128, 512), "lzw_window_bytes": (4096, 16384)}
LITERAL_SWEEP = {"long_deflate_literal_span_bits": (64, 96, 160, 256)}
SWEEPS = {
    "tutorial": {
        "deflate_threads": (64,),
        "deflate_runs": (1, 4),
        "deflate_scratch_bytes": (200_000_000, 800_000_000),
    },
    "deflate_2_rows": {"short_deflate_bytes": (0,)},
    "deflate_8_rows": {"long_deflate_threads": (128, 512), "long_deflate_span_bits": (256,)},
    "deflate_48_rows": {"long_deflate_threads": (512, 1024)},
    "deflate_whole_frames": {
        "long_deflate_span_bits": (256, 1024),
        "split_deflate_threads": (256, 1024),
        "split_deflate_parts": (264, 1056),
        "deflate_tokens_per_byte": (0,),
    },
    "compressed_k3": LITERAL_SWEEP,
    "compressed_bright": LITERAL_SWEEP,
    "k3": LZW_SWEEP,
    "k3_super": LZW_SWEEP,
    "lzw_682_rows": {"lzw_few_strips": (1000,)},
    "lzw_whole_frames": {"lzw_few_strips": (0,)},
    "eer": {
        "eer_chunk_words": (8,),
        "eer_index_threads": (32, 128),
        "eer_render_threads": (128, 512),
        "eer_band_bytes": (16384,),
    },
}


def poisson(rng, mean, shape, dtype):
    """Counts from a table of the distribution's quantiles, which is much faster than sampling it."""
    cumulative = np.cumsum([math.exp(-mean) * mean**count / math.factorial(count) for count in range(20)])
    table = np.searchsorted(cumulative, (np.arange(1 << 16) + 0.5) / (1 << 16)).astype(dtype)
    return np.stack([table[rng.integers(1 << 16, size=shape[1], dtype=np.uint16)] for _ in range(shape[0])])


def write_frame(case, folder):
    rng, side = np.random.default_rng(0), case.shape[1]
    path = folder / ("frame.eer" if case.codec == "eer" else "frame.tif")
    if case.codec == "eer":
        events = round(case.mean_counts / EER_GROUPING * side * side)
        streams = [encode_eer_frame(*rng.integers(4 * side, size=(2, events)), side) for _ in range(7)]
        write_eer_movie(path, streams * (EER_GROUPING // 7), side)
        return path
    frame = poisson(rng, case.mean_counts, case.shape[1:], case.dtype)
    if case.codec == "compress":
        write_mrc_movie(folder / "frame.mrc", [frame])
        with path.open("wb") as file:
            write_tiff(file, open_movie(str(folder / "frame.mrc")), frame.dtype, "", threads=THREADS)
    else:
        write_tiff_movie(
            path, [frame], case.codec, case.rows_per_strip, predictor=case.predictor, threads=THREADS
        )
    return path


def repeat_on_device(path, layout, frames):
    """The layout and bytes of a movie of `frames` copies of a one-frame file."""
    stored = np.frombuffer(path.read_bytes() + bytes(64), np.uint8)
    offsets = layout.offsets + stored.size * np.arange(frames)[:, None]
    layout = dataclasses.replace(layout, offsets=offsets, lengths=layout.lengths.repeat(frames, axis=0))
    return layout, cupy.tile(cupy.asarray(stored), frames)


class TimedCuda(Cuda):
    """Records a pair of events around each kernel."""

    def __init__(self):
        super().__init__(0)
        self.kernel_events = []

    def launch(self, source, kernel, *arguments, **options):
        start = self.stream.record()
        super().launch(source, kernel, *arguments, **options)
        self.kernel_events.append((kernel, start, self.stream.record()))


def time_gpu(runtime, layout, data, out, expected, tuning):
    """One line on the fastest of several runs, and whether the pixels are right."""
    runs = []
    for _ in range(1 + REPEATS):
        runtime.clear(out)
        runtime.stream.synchronize()
        runtime.kernel_events.clear()
        start = runtime.stream.record()
        status = decode(runtime, layout, data, out, tuning)
        end = runtime.stream.record()
        faults = np.count_nonzero(status)
        end.synchronize()
        kernels_ms = collections.Counter()
        for kernel, *events in runtime.kernel_events:
            kernels_ms[kernel] += cupy.cuda.get_elapsed_time(*events)
        kernels = ", ".join(f"{kernel} {ms:.2f}" for kernel, ms in kernels_ms.items())
        runs.append((cupy.cuda.get_elapsed_time(start, end), kernels))
    wrong = sum(not (frame == expected).all() for frame in out)
    verdict = f"  WRONG: {wrong} frames differ, {faults} faults" if wrong or faults else ""
    return "{:7.2f} ms ({}){}".format(*min(runs), verdict), not verdict


def time_cpu_ms(movie, frames):
    outs = np.ones((THREADS, *movie.shape), movie.dtype)
    with ThreadPoolExecutor(THREADS) as pool:
        began_s = time.perf_counter()
        list(pool.map(lambda out: movie.read(range(1), out), outs))
        return 1e3 * (time.perf_counter() - began_s) * frames / THREADS


def measure(runtime, name, folder, options):
    case = CASES[name]
    path, frames = write_frame(case, folder), case.shape[0]
    movie = open_movie(str(path), EER_GROUPING, case.upsampling)
    expected = cupy.asarray(movie.read(range(1))[0])
    layout, data = repeat_on_device(path, movie.layout(range(1)), frames)
    out = cupy.empty((frames, *expected.shape), expected.dtype)
    print(
        f"{name}: {layout.offsets.size:,} strips, {data.nbytes / 1e6:.0f} MB to {out.nbytes / 1e6:.0f} MB, "
        f"scratch {scratch_bytes(layout) / 1e6:.0f} MB"
    )
    sweep = SWEEPS.get(name, {}) if options.sweep else {}
    all_right = True
    for change in [{}] + [{field: value} for field, values in sweep.items() for value in values]:
        line, right = time_gpu(runtime, layout, data, out, expected, Tuning(**change))
        print(f"  GPU {line} {change or ''}", flush=True)
        all_right &= right
    if not options.no_cpu:
        print(f"  CPU {time_cpu_ms(movie, frames):7.0f} ms ({THREADS} threads)", flush=True)
    return all_right


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--sweep", action="store_true", help="also vary each tunable size")
    parser.add_argument("--no-cpu", action="store_true", help="do not time the CPU")
    options = parser.parse_args()
    runtime, failed = TimedCuda(), []
    for name in options.cases:
        try:
            with tempfile.TemporaryDirectory() as folder:
                if not measure(runtime, name, Path(folder), options):
                    failed.append(name)
        except Exception:
            traceback.print_exc()
            failed.append(name)
    return f"failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
