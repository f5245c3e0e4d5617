"""Which GPUs each rank drives."""

from collections import Counter
from collections.abc import Sequence

from relion_mc.errors import InputError

GpuLists = tuple[tuple[int, ...], ...]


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
