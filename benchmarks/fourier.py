"""The CPU's transform of whole images, ours beside scipy.fft: python -m benchmarks.fourier"""

import timeit
from functools import partial

import numpy as np
import scipy.fft

from benchmarks.harness import CORES, Results, common_parser
from relion_mc.device.cpu.backend import CpuBackend

# A K2's frame, whose sides have large prime factors, and the padded sums of a K2 and a K3.
SHAPES = ((3838, 3710), (3888, 3840), (4320, 5832))
REPEATS = 7


def main() -> None:
    results = Results(common_parser(__doc__, "fourier.jsonl").parse_args().json)
    for threads in sorted({1, min(4, len(CORES)), len(CORES)}):
        backend = CpuBackend(threads)
        for shape in SHAPES:
            image = np.random.default_rng(0).random(shape, np.float32)
            backend.reserve(4 * image.nbytes)
            calls = {
                "ours_ms": partial(backend.rfft2, image),
                "scipy_ms": partial(scipy.fft.rfft2, image, workers=threads),
            }
            times_ms = {
                name: 1e3 * min(timeit.repeat(call, number=1, repeat=REPEATS)) for name, call in calls.items()
            }
            results.add(f"{shape[1]} x {shape[0]} on {threads} threads", times_ms)
        backend.close()


if __name__ == "__main__":
    main()
