"""Decides which GPUs each MPI rank drives, and with how many workers (lanes)."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from relion_mc.device import resources
from relion_mc.device.gpu.driver import has_driver
from relion_mc.device.select import Devices
from relion_mc.errors import InputError
from relion_mc.runner.options import RunOptions

GpuLists = tuple[tuple[int, ...], ...]
# While one lane's Python runs, the others keep the GPU busy. Each takes its own share of the GPU's memory.
LANES_PER_GPU = 4
# A long job gets more, if each has this many files to repay its start, and this many cores.
MOST_LANES_PER_GPU, ITEMS_PER_EXTRA_LANE, CORES_PER_EXTRA_LANE = 8, 30, 2
# A GPU takes 0.14 ms to switch between processes, but runs the streams of one side by side. So each lane
# computes on several movies, as far as its interpreter lock allows.
STREAMS_PER_LANE = 2
# On the CPU, an item's serial steps leave more threads than this idle.
THREADS_PER_CPU_LANE = 4


def parse_gpus(text: str) -> GpuLists:
    """Read --gpu into a tuple of GPU numbers for each MPI rank: `0,1:2` gives ((0, 1), (2,))."""
    if not text.strip():
        return ()
    lists = [part.replace(",", " ").split() for part in text.split(":")]
    if not all(words and all(word.isdecimal() for word in words) for words in lists):
        raise ValueError("GPU numbers such as 0, 0,1 or 0:1")
    return tuple(tuple(map(int, words)) for words in lists)


def place_rank(
    gpus: GpuLists, rank: int, ranks: int, node_ranks: Sequence[int]
) -> tuple[tuple[int, ...], int | None]:
    """Deal the GPUs of --gpu out to the ranks on this host.

    Returns this rank's GPUs, and how many ranks share the busiest of them; ((), None) if none was named.
    """
    if not gpus:
        return (), None
    local_ranks = len(node_ranks)
    if len(gpus) == 1:
        shares = [gpus[0][local % len(gpus[0]) :: local_ranks] for local in range(local_ranks)]
    elif ranks == 1:
        shares = [tuple(gpu for entry in gpus for gpu in entry)]
    elif len(gpus) >= ranks:
        shares = [gpus[other] for other in node_ranks]
    elif len(gpus) >= local_ranks:
        shares = list(gpus[:local_ranks])
    else:
        raise InputError(
            f"--gpu: expected an entry for each of this node's {local_ranks} ranks, found {len(gpus)}; "
            "to let the ranks share the GPUs out, part them with commas instead of colons"
        )
    own = shares[node_ranks.index(rank)]
    users = Counter(gpu for share in shares for gpu in set(share))
    return own, max(users[gpu] for gpu in own)


def _lanes_wanted(options: RunOptions, gpus: int, ranks_per_gpu: int, items: int = 0) -> int:
    """The number of workers to start on each of a rank's GPUs, for its `items` files and its CPU cores."""
    if options.inline:
        return 1
    cores = resources.cores() // gpus
    usual = min(LANES_PER_GPU // ranks_per_gpu, cores)
    if_long = min(
        MOST_LANES_PER_GPU // ranks_per_gpu,
        cores // CORES_PER_EXTRA_LANE,
        items // (gpus * ITEMS_PER_EXTRA_LANE),
    )
    return options.fixed_lanes or max(1, usual, if_long)


def _streams_wanted(options: RunOptions, items_each: int) -> int:
    """The number of movies on which each GPU lane computes at once. `items_each` is 0 if unknown."""
    if options.inline or options.fixed_lanes:
        return 1
    return min(STREAMS_PER_LANE, items_each or STREAMS_PER_LANE)


def _streams_in_host_memory(lane_bytes: int, devices: Devices) -> int:
    """The streams, of all a rank's lanes on one GPU, whose waiting movies fit in the host's memory.

    Each is given twice what it takes on the GPU. Two are always allowed, since one leaves the GPU idle.
    """
    share_bytes = resources.memory_bytes() // (devices.ranks_on_host * len(devices.gpu_ids))
    return max(2, share_bytes // (2 * lane_bytes))


def likely_uses_gpu(options: RunOptions) -> bool:
    """Whether the job will use a GPU, as far as can be told before CUDA has started."""
    return options.device != "cpu" and has_driver()


def likely_lane_processes(options: RunOptions) -> int:
    """Guess how many worker processes a job will need, so that they can start before its input is read."""
    if options.inline:
        return 0
    if not likely_uses_gpu(options):
        return (options.fixed_lanes or _cpu_lanes_by_cores(options.threads)) - 1
    gpus = max(1, sum(map(len, options.gpus)))
    return gpus * _lanes_wanted(options, gpus, 1) - 1


def _cpu_lanes_by_cores(threads: int) -> int:
    return max(1, min(threads, resources.cores()) // THREADS_PER_CPU_LANE)


def _cpu_lanes_wanted(threads: int, lane_bytes: int, items: int) -> int:
    """The number of workers on the CPU: several only if each gets a few files, and all fit in memory."""
    by_memory = resources.memory_bytes() // (2 * lane_bytes) if lane_bytes else 1
    return max(1, min(_cpu_lanes_by_cores(threads), items // 2, by_memory))


def place_lanes(options: RunOptions, devices: Devices, lane_bytes: int, items: int) -> list[Devices]:
    """Choose the number of this MPI rank's workers, and return each one's share of the rank's devices.

    `lane_bytes` is the memory that one needs, and `items` the number of input files; 0 means unknown. The
    first worker of every GPU comes before any second one.
    """
    from relion_mc.engine.fitting import lanes_that_fit

    if not devices.is_gpu:
        count = (
            1
            if options.inline
            else options.fixed_lanes or _cpu_lanes_wanted(devices.threads, lane_bytes, items)
        )
        return [replace(devices, threads=max(1, (devices.threads + i) // count)) for i in range(count)]
    cap_gb, ranks, shares = devices.memory_cap_gb, devices.ranks_per_gpu, []
    own_items = items // devices.ranks_on_host if lane_bytes else 0  # No more lanes unless they surely fit.
    for gpu, mentions in Counter(devices.gpu_ids[:1] if options.inline else devices.gpu_ids).items():
        count = mentions * _lanes_wanted(options, len(devices.gpu_ids), ranks, own_items)
        if items and not options.lanes:  # A lane with nothing to do would only slow the others' start.
            count = min(count, mentions * items)
        if gpu in devices.exclusive_ids:  # Each lane is a process.
            count = 1
        streams = _streams_wanted(options, math.ceil(items / count)) if lane_bytes else 1
        if count * streams > 1 and lane_bytes:
            fitting = lanes_that_fit(gpu, lane_bytes, ranks, cap_gb)
            if not options.lanes:
                fitting = min(fitting, mentions * _streams_in_host_memory(lane_bytes, devices))
            count = min(count, fitting)
            streams = min(streams, fitting // count)
        parts = count * streams
        share = replace(
            devices,
            gpu_ids=(gpu,),
            ranks_per_gpu=ranks * parts,
            memory_cap_gb=cap_gb and cap_gb / parts,
            streams=streams,
        )
        shares += [(position, share) for position in range(count)]
    return [share for _, share in sorted(shares, key=lambda pair: pair[0])]
