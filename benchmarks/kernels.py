"""The GPU's time in each kernel, copy and transform of a movie: python -m benchmarks.kernels CASE [CASE ...]

One lane corrects the case's first movie several times, and the fastest run of each step counts. The GPU is
held back while a step is queued, so that its time holds no wait for the host.
"""

import collections
import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from unittest import mock

import cupy
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.cases import CASES, GROUPS
from benchmarks.harness import CORES, common_parser
from benchmarks.movies import add_movie_flags, movies_of
from relion_mc.device.gpu.cuda import Cuda
from relion_mc.device.select import select_devices
from relion_mc.engine.gpu import GpuEngine
from relion_mc.engine.task import FramesTask, MovieTask
from relion_mc.formats.movies.readers import open_movie
from relion_mc.timing.interface import NoTimer

REPEATS = 3
HOLD_CYCLES = 200_000
LEAST_SHOWN_MS = 0.05
LARGE_COPY_BYTES = 1 << 20

_hold = cupy.RawKernel(
    'extern "C" __global__ void hold(int cycles) { for (auto end = clock64() + cycles; clock64() < end;); }',
    "hold",
)


class RecordingCuda(Cuda):
    """While `events` is a list, each step adds its name and a pair of events to it."""

    events: list[tuple] | None = None

    @contextlib.contextmanager
    def _step(self, name: str) -> Iterator[None]:
        if self.events is None:
            yield
            return
        _hold((1,), (1,), (np.int32(HOLD_CYCLES),), stream=self.stream)
        start = self.stream.record()
        yield
        self.events.append((name, start, self.stream.record()))

    def launch(self, source, kernel, *arguments, **options):
        with self._step(f"{source}.{kernel}"):
            super().launch(source, kernel, *arguments, **options)

    def clear(self, array):
        with self._step("clear"):
            super().clear(array)

    def _transform(self, kind, shape, source, target):
        with self._step(f"cuFFT {source.shape} to {target.shape}"):
            return super()._transform(kind, shape, source, target)

    def _copy(self, target, source, nbytes, kind):
        direction = "in" if kind == cupy.cuda.runtime.memcpyHostToDevice else "out"
        with self._step(f"copy {direction}, {'large' if nbytes > LARGE_COPY_BYTES else 'small'}"):
            super()._copy(target, source, nbytes, kind)


def open_recording_engine() -> GpuEngine:
    with mock.patch("relion_mc.device.gpu.stream.Cuda", RecordingCuda):
        return GpuEngine(select_devices("gpu", threads=1), len(CORES))


def profile(work: Callable[[], object]) -> dict[str, tuple[float, int]]:
    """Milliseconds and calls of each step of the work."""
    runs = []
    for _ in range(REPEATS):
        with mock.patch.object(RecordingCuda, "events", []) as events:
            work()
        cupy.cuda.runtime.deviceSynchronize()
        runs.append([cupy.cuda.get_elapsed_time(start, end) for _, start, end in events])
    totals_ms, calls = collections.Counter(), collections.Counter()
    for (name, *_), times_ms in zip(events, zip(*runs, strict=True), strict=True):
        totals_ms[name] += min(times_ms)
        calls[name] += 1
    return {name: (total_ms, calls[name]) for name, total_ms in totals_ms.most_common()}


def wall_ms(work: Callable[[], object]) -> float:
    times_s = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        work()
        times_s.append(time.perf_counter() - start)
    return 1e3 * min(times_s)


def task_of(name: str, options) -> MovieTask:
    case = replace(CASES[name], distinct=1)
    project, (path,) = movies_of(case, options)
    movie = open_movie(str(path), project.workload.eer_grouping, case.eer_upsampling)
    settings = replace(
        project.workload.settings(),
        pixel_size_angstrom=project.workload.pixel_size_angstrom / case.eer_upsampling,
        bin_factor=case.bin_factor,
        spectrum_group_frames=3,
        even_odd="--even_odd_split" in case.flags,
    )
    return MovieTask(movie, range(movie.shape[0]), settings)


def report(name: str, task: FramesTask) -> None:
    with contextlib.closing(open_recording_engine()) as engine:
        loaded = engine.load(task, NoTimer())

        def compute() -> None:
            engine.compute(loaded, lambda clock: contextlib.nullcontext(NoTimer()))

        compute()
        load_ms, compute_ms = wall_ms(lambda: engine.load(task, NoTimer())), wall_ms(compute)
        steps = profile(compute)
    kernels_ms = sum(total_ms for step, (total_ms, _) in steps.items() if not step.startswith("copy"))
    print(f"{name}: reading {load_ms:.1f} ms, correcting {compute_ms:.1f} ms, in kernels {kernels_ms:.2f} ms")
    for step, (total_ms, calls) in steps.items():
        if total_ms >= LEAST_SHOWN_MS:
            print(f"  {total_ms:6.2f} ms {calls:4} x {step}", flush=True)


def main() -> None:
    parser = common_parser(__doc__, "kernels.jsonl")
    parser.add_argument("cases", nargs="*", default=["common"])
    add_movie_flags(parser)
    options = parser.parse_args()
    with threadpool_limits(1, "blas"):
        for word in options.cases:
            for name in GROUPS.get(word, [word]):
                report(name, task_of(name, options))


if __name__ == "__main__":
    main()
