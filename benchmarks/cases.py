"""The jobs that `benchmarks.speed` can time."""

from dataclasses import dataclass, replace
from typing import Literal

from relion_mc.simulate.workloads import WORKLOADS

Program = Literal["relion_mc", "baseline", "relion", "motioncor3"]
Storage = Literal["", "mrc", "deflate_frames"]


@dataclass(frozen=True)
class Case:
    """One job.

    Attributes:
        workload: The simulated workload.
        movies: Movies in the whole job and, if a second number follows, in the long job for the steady time.
        program: The corrector. The baseline is another checkout of relion_mc.
        processes: Processes that share out the movies and the cores.
        cores: Cores that the job may use; 0 is all.
        bin_factor: Binning of the sums.
        eer_upsampling: 2 renders EER on a grid twice as fine as the detector's.
        flags: More flags for relion_mc.
        changes: Flags of `relion_mc simulate` that change the workload.
        stored_as: The simulated movies are rewritten as 16-bit MRC, or as Deflate TIFF with a frame a strip.
        patches: (x, y) patches, if not the workload's.
        distinct: Movies that are simulated; the others are links to them.
        cold: The movies are copies, dropped from the page cache.
        latency_ms: The movies come through `slow_storage`, where each request waits this long.
        synced: Outputs are forced onto the disk, as by default. No peer does that.
        through_run: The command is `relion_mc run` at its defaults, and not `motioncorr`.
        against: Flags for a second run of the whole job, whose time and output bytes are compared.
    """

    workload: str
    movies: tuple[int, ...]
    program: Program = "relion_mc"
    processes: int = 1
    cores: int = 0
    bin_factor: int = 1
    eer_upsampling: int = 1
    flags: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()
    stored_as: Storage = ""
    patches: tuple[int, int] | None = None
    distinct: int = 8
    cold: bool = False
    latency_ms: float = 0.0
    synced: bool = True
    through_run: bool = False
    against: tuple[str, ...] = ()


_TUTORIAL = Case("tutorial", (24, 120), distinct=24)

# The kinds of movie that facilities store.
COMMON = {
    "tutorial": _TUTORIAL,
    "k3": Case("k3", (16, 64)),
    "eer": Case("eer", (16, 64)),
    "tilt": Case(
        "tutorial",
        (24, 96),
        flags=("--even_odd_split",),
        changes=("--encoding", "lzw8", "--frames", "8"),
        patches=(1, 1),
        distinct=24,
    ),
    "mrc": Case("tutorial", (16, 64), stored_as="mrc"),
    "epu": Case("tutorial", (12, 36), stored_as="deflate_frames"),
}
_MAIN = COMMON | {
    "k3_super": Case("k3_super", (8, 24), bin_factor=2, distinct=1),
    "eer_upsampled": replace(COMMON["eer"], bin_factor=2, eer_upsampling=2),
    "small": Case("small", (24, 96)),
}
# Movies in the long job. One of 240 has all the lanes that a job can get.
_LONG = {"tutorial": 240, "k3": 96, "eer": 240, "eer_upsampled": 96, "epu": 96, "mrc": 96, "k3_super": 48}
_FLOAT16 = {
    f"{name}_float16": replace(
        _MAIN[name], flags=(*_MAIN[name].flags, "--float16"), movies=(_MAIN[name].movies[0], long)
    )
    for name, long in _LONG.items()
}


def _peers(name: str, case: Case) -> dict[str, Case]:
    cases = {
        f"{name}_baseline": replace(case, program="baseline"),
        f"{name}_relion": replace(case, program="relion", processes=8, movies=case.movies[:1]),
    }
    if "--float16" in case.flags:  # Neither RELION 3.1 nor MotionCor3 writes such sums.
        return {f"{name}_baseline": cases[f"{name}_baseline"]}
    movies = (case.movies[0], 2 * case.movies[0])
    for processes in (1, 4, 8):
        peer = replace(case, program="motioncor3", processes=processes, movies=movies)
        cases[f"{name}_motioncor3_x{processes}"] = peer
    return cases


def _scaled(pixels: int = 1, frames: int = 1) -> Case:
    """The tutorial's movies with more pixels, or more frames at the same dose each, stored as LZW."""
    usual = WORKLOADS["tutorial"]
    height, width = (2 * round(side * pixels**0.5 / 2) for side in usual.frame_shape)
    changes = ("--encoding", "lzw8", "--width", width, "--height", height, "--frames", usual.frames * frames)
    short = max(12, 24 // (pixels * frames))  # By then every buffer has been pinned.
    return Case("tutorial", (short, 3 * short), changes=tuple(map(str, changes)), distinct=1)


CASES: dict[str, Case] = {
    **_MAIN,
    **_FLOAT16,
    "tutorial_ctf": replace(_TUTORIAL, flags=("--ctf",)),
    "tutorial_float16_ctf": replace(_TUTORIAL, flags=("--float16", "--ctf")),
    "tutorial_run": replace(_TUTORIAL, through_run=True, movies=(24, 240)),
    "tutorial_one_movie": replace(_TUTORIAL, movies=(1,)),
    "tutorial_unsynced": replace(_TUTORIAL, synced=False),
    "tutorial_4_cores": replace(_TUTORIAL, cores=4, flags=("--float16",)),
    "tutorial_j1": replace(_TUTORIAL, flags=("--j", "1")),
    "tutorial_cold": replace(_TUTORIAL, cold=True, movies=(24,)),
    "tutorial_latency": replace(_TUTORIAL, latency_ms=5.0, movies=(8, 24)),
    "tutorial_timers": replace(_TUTORIAL, movies=(96,), against=("--timing",)),
    "tutorial_cpu": replace(_TUTORIAL, flags=("--device", "cpu"), movies=(8, 24)),
    "k3_super_capped": replace(_MAIN["k3_super"], movies=(2,), against=("--gpu_memory", "8")),
    **{peer: case for name, main in (_MAIN | _FLOAT16).items() for peer, case in _peers(name, main).items()},
    "scale_1": _scaled(),
    **{f"scale_pixels_{factor}": _scaled(pixels=factor) for factor in (3, 10)},
    **{f"scale_frames_{factor}": _scaled(frames=factor) for factor in (3, 10)},
    "scale_movies_10": replace(_TUTORIAL, movies=(24, 240)),
}

# Names that stand for several cases.
GROUPS = {
    "common": list(COMMON),
    "common_baseline": [f"{name}_baseline" for name in COMMON],
    "float16": list(_FLOAT16),
    "float16_baseline": [f"{name}_baseline" for name in _FLOAT16],
}
