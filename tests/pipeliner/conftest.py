import os
import subprocess

import pytest

from relion_mc.cli.main import main
from tests.support import environment


@pytest.fixture
def shims(tmp_path):
    folder = tmp_path / "shim's"
    assert main(["shims", str(folder)]) == 0
    return folder


@pytest.fixture
def shell(tmp_path, shims):
    """Runs a line as RELION's GUI does, with the shims first on PATH."""

    def run(line, expect=0, path=os.environ["PATH"], **variables):
        env = environment(PATH=f"{shims}:{path}", **variables)
        done = subprocess.run(line, shell=True, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == expect, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run
