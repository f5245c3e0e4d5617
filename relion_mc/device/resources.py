"""What this process may use of its machine."""

import contextlib
import functools
import os
import resource
from pathlib import Path

# The controllers that a line of /proc/self/cgroup names, in versions 2 and 1, and where their limit is.
MEMORY_LIMITS = {
    "": ("/sys/fs/cgroup", "memory.max"),
    "memory": ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
}


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _address_limits() -> list[int]:
    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return [limit for limit in limits if limit != resource.RLIM_INFINITY]


def limits_address_space() -> bool:
    """Whether `ulimit -v` or `ulimit -d` is set, under which even untouched memory counts."""
    return bool(_address_limits())


@functools.cache
def memory_bytes() -> int:
    """The machine's memory, or the smaller limit that a scheduler, a container or ulimit has set."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += _address_limits()
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers in MEMORY_LIMITS:
                root, name = MEMORY_LIMITS[controllers]
                for folder in (Path(group), *Path(group).parents):
                    with contextlib.suppress(OSError, ValueError):
                        limits.append(int(Path(f"{root}{folder}", name).read_text()))
    return min(limits)


def gpu_view() -> tuple[str, ...]:
    """The same for the processes of a host that see the same GPUs. A scheduler hides GPUs in two ways."""
    allowed = sorted(path.name for path in Path("/dev").glob("nvidia[0-9]*") if os.access(path, os.R_OK))
    return os.environ.get("CUDA_VISIBLE_DEVICES", "all"), *allowed
