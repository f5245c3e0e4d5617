"""How much of a GPU's memory one stream of a lane may take. It needs no CuPy."""

import math
import time

# What a process takes for its context, its kernels and cuFFT's.
CONTEXT_BYTES = 700_000_000
USABLE_FRACTION = 0.92
# A budget that was cut for want of memory is tried in full again after this long.
RECOVERY_S = 120.0
RETREAT = 0.6


class Budget:
    """The memory of one of the streams that share a GPU, besides a context.

    Each stream counts as a process with a context of its own. The streams of a lane share one, and so have
    memory to spare.

    Attributes:
        total_bytes: The GPU's memory.
        share_bytes: What this stream may allocate at any time.
        turn_bytes: What it may allocate while the others hold no more than their shares; 0 if it is alone.
    """

    def __init__(self, free_bytes: int, total_bytes: int, processes: int, cap_gb: float | None) -> None:
        cap = math.inf if cap_gb is None else cap_gb * 1e9 - CONTEXT_BYTES
        usable = USABLE_FRACTION * total_bytes - processes * CONTEXT_BYTES
        self.total_bytes = total_bytes
        self.share_bytes = int(min(USABLE_FRACTION * free_bytes, usable / processes, cap))
        self.turn_bytes = int(max(min(usable / 2, cap), 1)) if processes > 1 else 0
        self._cut_bytes, self._cut_until = 0, -math.inf

    @property
    def room_bytes(self) -> int:
        """The most that a movie may take now, which is less for a while after running out of memory."""
        most = max(self.share_bytes, self.turn_bytes)
        return min(most, self._cut_bytes) if time.monotonic() < self._cut_until else most

    def needs_turn(self, nbytes: int) -> bool:
        return self.turn_bytes > 0 and nbytes > self.share_bytes

    def ran_out(self, nbytes: int) -> None:
        """Cut the budget after failing to get this much."""
        self._cut_bytes, self._cut_until = int(RETREAT * nbytes), time.monotonic() + RECOVERY_S
