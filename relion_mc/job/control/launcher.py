"""What mpirun, mpiexec or srun say about this process, read without loading MPI, and how MPI ends."""

import contextlib
import faulthandler
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass

FINALIZE_TIMEOUT_S = 120.0
STDERR_DESCRIPTOR = 2

# The variables that hold the job's size and this process's rank. Slurm comes last, as mpirun may run
# inside one of its steps, and its step variable is used because a batch script has SLURM_NTASKS too.
LAUNCHERS = (
    ("Open MPI's mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("MVAPICH's mpirun_rsh", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK"),
    ("an MPICH-family mpiexec or srun", "PMI_SIZE", "PMI_RANK"),
    ("Slurm's srun", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)


@dataclass(frozen=True)
class Launch:
    """This process's place among those that a launcher started."""

    launcher: str = ""
    ranks: int = 1
    rank: int = 0


def detect_launch() -> Launch:
    for launcher, size_variable, rank_variable in LAUNCHERS:
        size, rank = os.environ.get(size_variable, ""), os.environ.get(rank_variable, "")
        if size.isdecimal() and rank.isdecimal():
            return Launch(launcher, int(size), int(rank))
    return Launch()


def finalize_mpi() -> None:
    """End MPI if it was started, for a process that leaves without the interpreter's own teardown."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized():
        with time_limit(FINALIZE_TIMEOUT_S):
            mpi.Finalize()


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """End the process, showing where it stood, if a blocking MPI call outlasts the limit."""
    faulthandler.dump_traceback_later(seconds, exit=True, file=STDERR_DESCRIPTOR)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
