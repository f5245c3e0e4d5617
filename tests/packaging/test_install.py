"""Installs the package away from the checkout. Its dependencies are borrowed from this environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def pip(*words):
    flags = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", *words, *flags], check=True)


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder): path.read_bytes() for path in paths}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, less what git ignores, committed to a repository of its own."""
    folder = tmp_path_factory.mktemp("repository")
    git = [
        "git",
        f"--git-dir={folder}/.git",
        f"--work-tree={ROOT}",
        "-c",
        "user.name=t",
        "-c",
        "user.email=t",
    ]
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    for words in (["add", "--all"], ["commit", "--quiet", "--no-gpg-sign", "--message", "Snapshot"]):
        subprocess.run([*git, *words], cwd=ROOT, check=True)
    return folder


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", ROOT, "--wheel-dir", folder)
    pip("install", *folder.glob("*.whl"), "--no-compile", "--target", folder / "site")
    return folder / "site"


def test_the_wheel_holds_the_kernels_and_no_program_of_relions_name(from_wheel):
    assert files(ROOT / "relion_mc").items() <= files(from_wheel / "relion_mc").items()
    assert list(from_wheel.glob("relion_mc/device/gpu/kernels/*.cu"))
    assert list(from_wheel.glob("*.dist-info/licenses/LICENSE"))
    assert [path.name for path in (from_wheel / "bin").iterdir()] == ["relion_mc"]


def test_a_git_url_installs_the_same_files(repository, from_wheel, tmp_path):
    pip("install", f"git+{repository.as_uri()}", "--no-compile", "--target", tmp_path)
    assert files(tmp_path / "relion_mc") == files(from_wheel / "relion_mc")


def test_the_demo_runs_outside_the_checkout(from_wheel, tmp_path):
    def run(*words):
        env = {**os.environ, "PYTHONPATH": str(from_wheel)}
        return subprocess.check_output(words, cwd=tmp_path, env=env, text=True)

    location = run(sys.executable, "-c", "import relion_mc; print(relion_mc.__file__)")
    assert Path(location.strip()).is_relative_to(from_wheel)
    assert "RMS distance from the true motion" in run(from_wheel / "bin/relion_mc", "demo")
    assert list(tmp_path.rglob("corrected_micrographs.star")) and list(tmp_path.rglob("logfile.pdf"))
