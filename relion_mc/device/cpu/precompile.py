"""Compiles the CPU kernels of a usual movie ahead of its job, in several processes: Numba uses one core.

A kernel or a pixel type that is not listed here is compiled when it is first called.
"""

import fcntl
import functools
import importlib
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numba
import numpy as np

from relion_mc.child import start_child
from relion_mc.compiler import is_cached, kernel_folder
from relion_mc.device import resources
from relion_mc.device.cpu.kernels import fourier

# For each module of kernels/, its kernels and their arguments: NumPy's type codes, with [dimensions] for an
# array. The modules are dealt to the processes in this order. It gives two about equal shares, and one of
# them both modules that transform lines.
SIGNATURES = {
    "resampling": ["warp i8 i8 u1[3] f4[2] f4[2] f4[4] f4[2] f4[2] pair b1 f4[3]"],
    "cutting": [
        "tile_spectra i8 i8 u1[3] f4[2] i8 f4[3] pair f8 plan plan i8 i4[1] c8[1] f4[4]",
        "tile_spectra i8 i8 f4[3] f4[2] i8 f4[3] pair f8 plan plan i8 i4[1] c8[1] f4[4]",
    ],
    "tiles": [
        "unaligned_powers i8 i8 f4[4] f4[3]",
        "outlier_weights i8 i8 f4[3] i4[1] f4[3] f4[2]",
        "ring_sums i8 i8 f4[2] i4[1] f8[2]",
        "aligned_sums i8 i8 f4[4] i4[1] f4[3] f4[2] f4[3] f4[3]",
        "shift_derivatives i8 i8 f4[4] i4[1] f4[2] i4[1] f4[3] f4[2] f4[3] f4[2] f4[3] f8[3]",
        "shift_groups i8 i8 f4[4] u4[1] i4[1] f4[3] i8[1] f4[2] f4[2] f4[4]",
    ],
    "fourier": [
        "forward_rows i8 i8 f4[2] plan c8[2]",
        "inverse_rows i8 i8 c8[2] plan f4[2]",
        "transform_columns i8 i8 c8[2] plan b1",
        "inverse_maps i8 i8 c8[3] plan plan f4[3]",
    ],
    "pixels": [
        "sum_frames i8 i8 u1[2] f4[1] b1 f4[1]",
        "sum_frames i8 i8 f4[2] f4[1] b1 f4[1]",
        "sum_moments i8 i8 f4[3] f8 f4[2] u1[2] f8[2]",
        "find_hot i8 i8 f4[3] f4[2] f4[1] u1[2]",
        "sample_windows i8 i8 u1[3] i4[2] i8 i8 f8[3]",
        "repaired_gain i8 i8 f4[2] u1[2] i8 f4[2]",
        "repair i8 i8 u1[3] i8 u1[2]",
        "repair i8 i8 f4[3] i8 u1[2]",
    ],
    "images": [
        "crop_spectrum i8 i8 c8[2] i8 i8 i8[1] f4[1] b1 c8[2]",
        "add_amplitudes i8 i8 c8[2] i8[1] f4 f4[2]",
        "measure_rows f4[2] f8[2]",
    ],
    "search": [
        "cross_spectra i8 i8 f4[4] f4[3] pair i4[1] i4[1] f4[1] i8[2] c8[3]",
        "lag_spectra i8 i8 f4[4] i4[1] i4[1] f4[1] c8[3]",
        "drift_map i8 i8 f4[3] f4[3]",
        "find_peaks i8 i8 f4[3] f8 f8 f8 f8 f8[2]",
    ],
}


@functools.cache
def _argument_type(word: str) -> Any:
    if word in ("pair", "plan"):
        return numba.typeof((0, 0) if word == "pair" else fourier.plan(2))
    code, _, dimensions = word.rstrip("]").partition("[")
    scalar = numba.from_dtype(np.dtype(code))
    return numba.types.Array(scalar, int(dimensions), "C") if dimensions else scalar


def missing_kernels(module: str) -> list[tuple[Any, tuple]]:
    """The listed kernels of a module that are not in the cache, each with its argument types."""
    kernels = importlib.import_module(f"relion_mc.device.cpu.kernels.{module}")
    listed = [line.split() for line in SIGNATURES[module]]
    typed = [(getattr(kernels, name), tuple(map(_argument_type, words))) for name, *words in listed]
    return [(kernel, types) for kernel, types in typed if not is_cached(kernel, types)]


def precompile(progress: Callable[[int, int], None] = lambda done, total: None) -> None:
    """Compile the listed kernels that the cache lacks. If several jobs ask at once, all but one wait."""
    folder = kernel_folder()
    if folder is None or resources.cores() == 1 or not any(map(missing_kernels, SIGNATURES)):
        return
    with suppress(OSError), (folder / "compiling.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        counts = {module: count for module in SIGNATURES if (count := len(missing_kernels(module)))}
        if counts:
            _compile_in_processes(list(counts), sum(counts.values()), progress)


def _compile_in_processes(modules: list[str], total: int, progress: Callable[[int, int], None]) -> None:
    """Deal the modules out to child processes. A kernel that fails there fails again at its first call."""
    processes, done = min(resources.cores(), len(modules)), iter(range(1, total + 1))

    def compile_share(first: int) -> None:
        with start_child(__name__, *modules[first::processes], is_quiet=True) as process:
            for _ in process.stdout or ():
                progress(next(done, total), total)

    progress(0, total)
    with ThreadPoolExecutor(processes) as pool:
        list(pool.map(compile_share, range(processes)))


if __name__ == "__main__":
    for kernel, types in [pair for module in sys.argv[1:] for pair in missing_kernels(module)]:
        kernel.compile(types)
        print(kernel.__name__, flush=True)
