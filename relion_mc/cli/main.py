"""The `relion_mc` command: picks a subcommand, and turns its outcome into a message, marker and status.

Nothing here imports NumPy, so that thread limits are set and CUDA is starting before it loads.
"""

import atexit
import contextlib
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from relion_mc.child import tune_process
from relion_mc.cli.parser import PIPELINE_CONTROL, UsageShown
from relion_mc.errors import InputError
from relion_mc.flags import nearest
from relion_mc.runner.control.faults import describe_fault
from relion_mc.runner.control.launcher import detect_launch, finalize_mpi
from relion_mc.runner.control.lock import FolderInUse
from relion_mc.runner.control.markers import Status, clear_markers, write_marker
from relion_mc.runner.scheduling.messages import LeaderFailed
from relion_mc.version import __version__

# Each module has `main(words) -> int`.
COMMANDS = {
    "run": ("run", "find the movies in a folder and correct them into a RELION project"),
    "import": ("importer", "list movies or micrographs in a STAR file"),
    "import-tilts": ("import_tilts", "list tilt series from their mdocs, as RELION 5 does"),
    "motioncorr": ("motioncorr", "correct the motion in movies"),
    "report": ("report", "draw the page and the PDF of a job, also of one of RELION's"),
    "view": ("view", "serve a job's page, to keep and reject micrographs by eye"),
    "select": ("select", "write a table of the micrographs that are worth keeping"),
    "ctffind": ("ctffind", "fit the CTF of micrographs or of their spectra"),
    "assign-defocus": ("assign_defocus", "give each particle the defocus at its place"),
    "polish": ("polish", "find each particle's own motion, and cut the particles from the movies anew"),
    "stack": ("stack", "write corrected tilt series as stacks for IMOD and AreTomo"),
    "cryosparc": ("cryosparc", "write micrographs with their CTF fits as a dataset for cryoSPARC"),
    "estimate-gain": ("estimate_gain", "make a gain reference from the movies themselves"),
    "summary": ("summary", "write what a paper and an EMPIAR entry ask for, and list the raw files"),
    "compress": ("compress", "write MRC movies as TIFF, with every pixel verified"),
    "motioncor2": ("motioncor2", "correct movies from the command line of MotionCor2 or MotionCor3"),
    "shims": ("shims", "write scripts that make RELION's GUI run relion_mc"),
    "simulate": ("simulate", "write a project of simulated movies with known motion"),
    "demo": ("demo", "import and correct a small simulated project"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command line, given without the program's name, and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    # Our own threads share out the cores; a pool of BLAS threads would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    prefix = _marker_prefix(words)
    # Rank 0 writes a job's marker. Another rank does so only for a fault that it could not pass on.
    owns_markers = detect_launch().rank == 0
    try:
        if prefix and owns_markers and not {"--help", "-h", "--version"} & set(words):
            clear_markers(prefix)
        status = Status(_dispatch(words))
    except UsageShown:
        return Status.SUCCESS
    except LeaderFailed:  # Rank 0 reports the cause, and writes the marker.
        return Status.FAILURE
    except FolderInUse as error:
        _report(str(error))
        return Status.FAILURE  # With no marker: it would be taken for that of the job that is running.
    except KeyboardInterrupt:
        _report("stopped by a signal")
        status, owns_markers = Status.ABORTED, True
    except Exception as error:
        _report(describe_fault(error))
        status, owns_markers = Status.FAILURE, True
    if prefix and owns_markers:
        try:
            write_marker(prefix, status)
        except OSError as error:
            _report(f"cannot write the exit marker: {error}")
            return status or Status.FAILURE
    return status


def console() -> NoReturn:
    """Run the process's own command line, then leave without taking the interpreter apart."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace", line_buffering=True)
    tune_process()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = main()
    except KeyboardInterrupt:  # A second signal, while the first one's marker was being written.
        status = Status.ABORTED
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if not hasattr(atexit, "_run_exitfuncs"):  # That name is private. Without it, the exit is only slower.
        sys.exit(status)
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, AttributeError):
            stream.flush()
    finalize_mpi()
    os._exit(status)


def _dispatch(words: list[str]) -> int:
    if not words or words[0] in ("help", "--help", "-h", "--version"):
        print(f"relion_mc {__version__}" if words[:1] == ["--version"] else _usage())
        raise UsageShown
    if words[0].startswith("--") and "--in_movies" in words:  # RELION's External job, given only the program.
        words = ["motioncorr", *words]
    name = words[0]
    if name not in COMMANDS:
        meant = nearest(name, list(COMMANDS))
        hint = f"did you mean {meant}?" if meant else f"expected one of {', '.join(COMMANDS)}"
        raise InputError(f"unknown command {words[0]!r}; {hint}")
    return importlib.import_module(f"relion_mc.cli.{COMMANDS[name][0]}").main(words[1:])


def _usage() -> str:
    lines = [f"  {name:<15}{summary}" for name, (_, summary) in COMMANDS.items()]
    ending = "`relion_mc COMMAND --help` lists a command's flags."
    return "\n".join(["usage: relion_mc COMMAND [flags]", "", *lines, "", ending])


def _marker_prefix(words: list[str]) -> str:
    """The value of --pipeline_control, found even where the rest of the line is wrong."""
    values = [words[i + 1] for i, word in enumerate(words[:-1]) if word == PIPELINE_CONTROL.name]
    return values[-1] if values else ""


def _report(text: str) -> None:
    with contextlib.suppress(OSError):  # A full disk may hold the log too; the marker must still follow.
        print(f"ERROR: {text}", file=sys.stderr, flush=True)
