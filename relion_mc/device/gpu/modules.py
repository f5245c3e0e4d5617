"""Compiles kernels on first use. CuPy keeps the binaries on disk, for all ranks and for later jobs."""

import os
import re
from functools import cache
from pathlib import Path
from typing import Any

import cupy

from relion_mc.errors import DeviceError

KERNELS = Path(__file__).parent / "kernels"


def _with_includes(name: str, seen: set[str]) -> str:
    """A source with its headers pasted in, so that the cache notices a change to any of them."""
    if name in seen:
        return ""
    seen.add(name)
    text = (KERNELS / name).read_text().replace("#pragma once", "")
    return re.sub(r'^#include "(.+)"$', lambda match: _with_includes(match[1], seen), text, flags=re.M)


@cache
def _module(gpu_id: int, source: str, defines: tuple[str, ...]) -> Any:
    # Defines go in the text: CuPy starts the compiler once for every new set of options, cached or not.
    header = "".join(f"#define {define.replace('=', ' ', 1)}\n" for define in defines)
    return cupy.RawModule(code=header + _with_includes(f"{source}.cu", set()), options=("-std=c++17",))


def _function(gpu_id: int, source: str, kernel: str, defines: tuple[str, ...]) -> Any:
    try:
        return _module(gpu_id, source, defines).get_function(kernel)
    except OSError:  # The cache's disk is full, or one of its files cannot be read.
        os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
        return _module(gpu_id, source, defines).get_function(kernel)


@cache
def load_kernel(gpu_id: int, source: str, kernel: str, defines: tuple[str, ...]) -> Any:
    """A launchable function. The GPU must be the thread's current one."""
    try:
        return _function(gpu_id, source, kernel, defines).kernel
    except cupy.cuda.compiler.CompileException as error:
        raise DeviceError(
            f"the kernels do not compile for GPU {gpu_id} ({' '.join(str(error).split())[:300]}). "
            'GPUs older than Turing need CUDA 12: "cupy-cuda12x[ctk]" in place of "cupy-cuda13x"'
        ) from error
