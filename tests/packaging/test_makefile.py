import os
import re
import shutil
import subprocess

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


@pytest.mark.parametrize(
    ("cuda", "capabilities", "for_demo", "for_tests"),
    [
        (None, "", ".", "nvrtc"),
        ("11.4", "7.0", ".", "nvrtc"),
        ("12.8", "9.0", ".[cuda12]", "cuda12"),
        ("13.0", "12.0 8.6", ".[cuda13]", "cuda13"),
        ("13.0", "12.0 7.0", ".[cuda12]", "cuda12"),
    ],
)
def test_the_gpu_extra_follows_the_driver_and_the_oldest_gpu(
    cuda, capabilities, for_demo, for_tests, tmp_path
):
    banner = f"| NVIDIA-SMI 580.65.06   Driver Version: 580.65.06   CUDA Version: {cuda}   |"
    script = f'if [ $# = 0 ]; then echo "{banner}"; else printf "%s\\n" {capabilities}; fi'
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script if cuda else 'exit 9'}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    plan = subprocess.check_output(
        ["make", "--dry-run", "demo", "test", f"VENV={tmp_path}/venv", "PYTHON=python3"],
        cwd=ROOT,
        env={"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        text=True,
    )
    assert re.findall(r"--editable '(.*)'", plan) == [for_demo, f".[test,lint,mpi,{for_tests}]"]
