"""Compiles the CPU kernels with one set of options, and keeps them between jobs."""

import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, event, registry, serialize
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from relion_mc.caches import cache_folder

PACKAGE = Path(__file__).parent
DIGEST_BYTES = 32

# Reordering lets sums vectorise. Comparisons still see infinities and NaNs, but `np.isfinite` does not.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "no_cfunc_wrapper": True,
    # A function that is called would exist in several copies that round differently, and a process that
    # compiles would pick another than one that loads the cache.
    "forceinline": True,
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
}


@cache
def kernel_folder() -> Path | None:
    """The folder in which compiled CPU kernels are kept; None if there is no writable one."""
    usual = os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "relion_mc")  # noqa: PTH118
    return cache_folder(os.environ.get("NUMBA_CACHE_DIR") or usual)


@cache
def _source_digest(path: Path) -> bytes:
    """A digest of a source file and of all that it imports from this package, which its kernels inline."""
    text = path.read_text(encoding="utf-8")
    digest = hashlib.sha256(text.encode())
    for module, names in re.findall(r"^from relion_mc\.([\w.]+) import (.*)", text, re.MULTILINE):
        source = PACKAGE.joinpath(*module.split("."))
        for imported in [source / name for name in names.split(", ")] if source.is_dir() else [source]:
            digest.update(_source_digest(imported.with_suffix(".py")))
    return digest.digest()


class _KernelCache(caching.NullCache):
    """Stores a kernel in one checksummed file for each signature, processor and state of its sources.

    Numba's own cache misses changes in other files, and fails the job if it is damaged or its disk is full.
    This one uses Numba's private names, so pyproject.toml bounds Numba's version.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def path(self, argument_types: tuple, codegen: Any) -> Path | None:
        name, folder = self._function.__qualname__, kernel_folder()
        source = _source_digest(Path(self._function.__code__.co_filename))
        key = name, source, tuple(argument_types), codegen.magic_tuple(), numba.__version__, sys.version
        return folder and folder / f"{name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.nbc"

    def load_overload(self, argument_types: tuple, context: Any) -> Any:
        # Numba's own cache loads all that compiling needs here, which takes longer than all our kernels.
        rtsys.initialize(context)
        path = self.path(argument_types, context.codegen())
        try:
            content = path.read_bytes() if path else b""
        except OSError:
            return None
        digest, payload = content[:DIGEST_BYTES], content[DIGEST_BYTES:]
        if digest != hashlib.sha256(payload).digest():
            return None
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, argument_types: tuple, result: Any) -> None:
        if path := self.path(argument_types, result.codegen):
            payload, temporary = serialize.dumps(result._reduce()), path.with_name(os.urandom(8).hex())
            with suppress(OSError):
                try:
                    temporary.write_bytes(hashlib.sha256(payload).digest() + payload)
                    temporary.replace(path)
                finally:
                    temporary.unlink(missing_ok=True)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a function as a CPU kernel. It is compiled at its first call, unless the cache has it."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = _KernelCache(function)
    return dispatcher


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a function that only CPU kernels call. With no entry from Python, it compiles sooner."""
    return register_jitable(**_OPTIONS)(function)


def load_numba_library() -> None:
    """Set up Numba's run time now, while a lane is idle, and not at its first call of a kernel."""
    rtsys.initialize(registry.cpu_target.target_context)


def is_cached(kernel: Any, argument_types: tuple) -> bool:
    """Whether the cache holds a kernel for these Numba types of its arguments."""
    path = kernel._cache.path(argument_types, kernel.targetctx.codegen())
    return path is not None and path.exists()


class _Announcer(event.Listener):
    announced = False

    def on_start(self, _: event.Event) -> None:
        if not self.announced:
            self.announced = True
            print("Compiling CPU kernels for this kind of movie. Later jobs reuse them.", flush=True)

    def on_end(self, _: event.Event) -> None:
        pass


def announce_compiling() -> AbstractContextManager[object]:
    """A context in which the first kernel to be compiled prints a line, lest the job seem stuck."""
    return event.install_listener("numba:compile", _Announcer())
