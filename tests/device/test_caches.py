"""Kernel caches that are stale, damaged, full or out of reach."""

import os
import runpy
import tempfile
from pathlib import Path

import pytest

from relion_mc import compiler
from relion_mc.caches import cache_folder

KERNEL = """
from relion_mc.compiler import compiled
from relion_mc.errors import InputError

@compiled
def double(value):
    return 2 * value
"""


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """Loads a kernel afresh, calls it, and tells whether it had to be compiled."""
    monkeypatch.setattr(compiler, "PACKAGE", tmp_path)
    monkeypatch.setattr(compiler, "kernel_folder", lambda: tmp_path)
    for name, text in {"kernel.py": KERNEL, "compiler.py": "", "errors.py": ""}.items():
        (tmp_path / name).write_text(text)

    def call():
        compiler._source_digest.cache_clear()
        double = runpy.run_path(str(tmp_path / "kernel.py"), run_name=__name__)["double"]
        assert double(21) == 42
        return bool(double.stats.cache_misses)

    yield call
    compiler._source_digest.cache_clear()


def test_a_change_in_an_imported_file_compiles_again(compiles, tmp_path):
    assert [compiles(), compiles()] == [True, False]
    (tmp_path / "errors.py").write_text("LIMIT = 1\n")
    assert [compiles(), compiles()] == [True, False]


@pytest.mark.parametrize("kept_bytes", [0, 1000])
def test_a_damaged_file_is_replaced(compiles, tmp_path, kept_bytes):
    compiles()
    (cached,) = tmp_path.glob("*.nbc")
    os.truncate(cached, kept_bytes)
    assert [compiles(), compiles()] == [True, False]


def test_a_full_disk_only_costs_the_compiling(compiles, tmp_path, monkeypatch):
    def write_to_full_disk(path, content):
        path.touch()
        Path("/dev/full").write_text("x")

    before = set(tmp_path.iterdir())
    monkeypatch.setattr(Path, "write_bytes", write_to_full_disk)
    assert [compiles(), compiles()] == [True, True]
    assert set(tmp_path.iterdir()) == before


def test_without_a_home_jobs_share_a_private_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("HOME", os.devnull)
    folder = cache_folder("~/.cache")
    assert folder.parent == tmp_path
    assert cache_folder("~/.cache") == folder
    folder.chmod(0o777)
    assert cache_folder("~/.cache") is None
