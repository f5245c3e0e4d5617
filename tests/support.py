"""Helpers shared by all tests."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
REAL = Path(os.environ.get("RELION_MC_REAL_DATA", ROOT.parent / "shared" / "real"))
COMMAND = [sys.executable, "-m", "relion_mc"]


def environment(**extra):
    """The environment in which COMMAND runs this checkout."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return {**os.environ, "PYTHONPATH": path, **extra}


def run_command(*words, cwd, expect=0, **env):
    """Run the real command, and check its exit code and that it printed no traceback."""
    done = subprocess.run(
        [*COMMAND, *map(str, words)], cwd=cwd, env=environment(**env), capture_output=True, text=True
    )
    assert done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def bytes_written_by_this_thread():
    """The process's own count jumps whenever a child of an earlier test is waited for."""
    return int(re.search(r"wchar: (\d+)", Path("/proc/thread-self/io").read_text())[1])


def correlation(a, b):
    return np.corrcoef(np.ravel(a).astype(float), np.ravel(b).astype(float))[0, 1]
