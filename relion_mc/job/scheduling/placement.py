"""Which GPUs each rank drives, and with how many lanes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from relion_mc.device import resources
from relion_mc.device.gpu.driver import has_driver
from relion_mc.device.select import Devices
from relion_mc.errors import InputError
from relion_mc.job.settings import JobSettings

GpuLists = tuple[tuple[int, ...], ...]
# While one lane's Python runs, the others keep the GPU busy. Each takes its own share of the GPU's memory.
LANES_PER_GPU = 4
CORES_PER_LANE = 2
# On the CPU, a movie's serial steps leave more threads than this idle.
THREADS_PER_CPU_LANE = 4


def parse_gpus(text: str) -> GpuLists:
    """Read --gpu: `:` parts ranks, and `,` or blanks part the devices of one rank."""
    if not text.strip():
        return ()
    lists = [part.replace(",", " ").split() for part in text.split(":")]
    if not all(words and all(word.isdecimal() for word in words) for words in lists):
        raise ValueError("GPU numbers such as 0, 0,1 or 0:1")
    return tuple(tuple(map(int, words)) for words in lists)


def place_rank(
    gpus: GpuLists, rank: int, ranks: int, node_ranks: Sequence[int]
) -> tuple[tuple[int, ...], int | None]:
    """This rank's GPUs, and how many ranks share the busiest of them; ((), None) if none was named."""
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


def _fixed_lanes(job: JobSettings) -> int | None:
    """Aligned stacks wait for the disk, and those of further lanes would only fill the memory."""
    return job.lanes or (1 if job.correction.stack_group_frames else None)


def _lanes_wanted(job: JobSettings, gpus: int, ranks_per_gpu: int) -> int:
    """For each GPU of a rank."""
    if job.inline:
        return 1
    by_cores = resources.cores() // (CORES_PER_LANE * gpus)
    return _fixed_lanes(job) or max(1, min(LANES_PER_GPU // ranks_per_gpu, by_cores))


def likely_uses_gpu(job: JobSettings) -> bool:
    """As far as is known before CUDA has started."""
    return job.device != "cpu" and has_driver()


def likely_lane_processes(job: JobSettings) -> int:
    """How many processes a job with no other ranks will want besides its own, before it has seen a movie."""
    if job.inline:
        return 0
    if not likely_uses_gpu(job):
        return (_fixed_lanes(job) or _cpu_lanes_by_cores(job.threads)) - 1
    gpus = max(1, sum(map(len, job.gpus)))
    return gpus * _lanes_wanted(job, gpus, 1) - 1


def _cpu_lanes_by_cores(threads: int) -> int:
    return max(1, min(threads, resources.cores()) // THREADS_PER_CPU_LANE)


def _cpu_lanes_wanted(threads: int, lane_bytes: int, items: int) -> int:
    """Several only if each gets a few items, and all fit into half of the memory."""
    by_memory = resources.memory_bytes() // (2 * lane_bytes) if lane_bytes else 1
    return max(1, min(_cpu_lanes_by_cores(threads), items // 2, by_memory))


def place_lanes(job: JobSettings, devices: Devices, lane_bytes: int, items: int) -> list[Devices]:
    """Each lane's share of the rank's devices. The first lane of every GPU comes before any second one."""
    from relion_mc.engine.fitting import lanes_that_fit

    if not devices.is_gpu:
        count = (
            1 if job.inline else _fixed_lanes(job) or _cpu_lanes_wanted(devices.threads, lane_bytes, items)
        )
        return [replace(devices, threads=max(1, (devices.threads + i) // count)) for i in range(count)]
    cap_gb, ranks, shares = devices.memory_cap_gb, devices.ranks_per_gpu, []
    for gpu, mentions in Counter(devices.gpu_ids[:1] if job.inline else devices.gpu_ids).items():
        count = mentions * _lanes_wanted(job, len(devices.gpu_ids), ranks)
        if items and not job.lanes:  # A lane with nothing to do would only slow the others' start.
            count = min(count, mentions * items)
        if count > 1 and lane_bytes:
            count = min(count, lanes_that_fit(gpu, lane_bytes, ranks, cap_gb))
        share = replace(
            devices, gpu_ids=(gpu,), ranks_per_gpu=ranks * count, memory_cap_gb=cap_gb and cap_gb / count
        )
        shares += [(position, share) for position in range(count)]
    return [share for _, share in sorted(shares, key=lambda pair: pair[0])]
