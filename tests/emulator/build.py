"""Compiles a kernel source with g++ into a shared library, cached by content."""

import ctypes
import functools
import hashlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
CACHE = Path(tempfile.gettempdir()) / f"relion_mc_emulator_{os.getuid()}"
FLAGS = ("-std=c++17", "-shared", "-fPIC", "-fno-strict-aliasing", "-fno-exceptions", "-fcf-protection=none")
FAST = ("-O2",)
SANITIZED = ("-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")

_BOUNDS = r"(?:__launch_bounds__\s*\(([^{;]*?)\)\s*)?"
_KERNEL = re.compile(rf'extern\s+"C"\s+{_BOUNDS}__global__\s+{_BOUNDS}void\s+{_BOUNDS}(\w+)\s*\(')


def gxx(*words):
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    done = subprocess.run(["g++", *map(str, words)], capture_output=True, text=True, env=environment)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


@functools.cache
def build(path: Path, defines: tuple[str, ...], sanitize: bool) -> ctypes.CDLL:
    options = [f"-D{define}" for define in defines]
    expanded = gxx("-E", "-P", "-nostdinc", "-std=c++17", "-xc++", *options, path)
    flags = FLAGS + (SANITIZED if sanitize else FAST)
    headers = [header.read_text() for header in sorted(HERE.glob("*.h"))]
    digest = hashlib.sha256(repr((expanded, flags, headers)).encode()).hexdigest()
    library = CACHE / f"{path.stem}-{digest[:20]}.so"
    if not library.exists():
        CACHE.mkdir(mode=0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            unit, built = Path(folder) / "unit.cpp", Path(folder) / "unit.so"
            unit.write_text(_translation_unit(path, defines, expanded))
            gxx(*flags, f"-I{HERE}", unit, "-o", built)
            built.replace(library)
    return ctypes.CDLL(str(library))


def _translation_unit(path, defines, expanded):
    """The defines follow the system headers, whose names they could clash with."""
    lines = ['#include "entry.h"']
    lines += [
        "#define " + (define.replace("=", " ", 1) if "=" in define else f"{define} 1") for define in defines
    ]
    lines += ["namespace {", f'#include "{path}"', "}"]
    lines += [f"EXPORT_KERNEL({name}, {''.join(bounds)})" for *bounds, name in _KERNEL.findall(expanded)]
    return "\n".join(lines) + "\n"
