"""What kernel launchers need of CUDA. Tests provide the same on the CPU."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt


class Array(Protocol):
    """A C-contiguous array in a device's memory: CuPy's on a GPU, NumPy's on the CPU.

    It lists all that code which serves both devices may use. The type checker keeps it apart from
    `np.ndarray`, so values cross only by `upload` and `download`.
    """

    _on_device: None
    shape: tuple[Any, ...]
    dtype: np.dtype
    ndim: int
    size: int
    nbytes: int

    def __len__(self) -> int: ...

    def __getitem__(self, first_axis: int | slice) -> "Array": ...

    def reshape(self, *shape: int | tuple[int, ...]) -> "Array": ...

    def view(self, dtype: npt.DTypeLike) -> "Array": ...


class Runtime(Protocol):
    """One CUDA stream with its memory. Everything is queued in order; only `download` waits."""

    def empty(self, shape: int | Sequence[int], dtype: npt.DTypeLike) -> Array:
        """Take an array from the workspace. It returns there when the last reference is dropped."""

    def zeros(self, shape: int | Sequence[int], dtype: npt.DTypeLike) -> Array: ...

    def clear(self, array: Array) -> None:
        """Set every byte of the array to zero."""

    def upload(self, host: np.ndarray) -> Array: ...

    def download(self, array: Array) -> np.ndarray: ...

    def launch(
        self,
        source: str,
        kernel: str,
        grid: int | tuple[int, ...],
        block: int | tuple[int, ...],
        *arguments: object,
        defines: tuple[str, ...] = (),
    ) -> None:
        """Run an `extern "C"` kernel of `kernels/<source>.cu`, compiled with `-D<define>` for each define.

        An array is passed as its pointer, None as a null pointer, a bool or int as `int`, a float as
        `float`, and a NumPy scalar as its own type. Shared memory is static. A source may include
        `kernels/*.cuh`, and nothing else.
        """


class FourierRuntime(Runtime, Protocol):
    """A runtime that also transforms, unscaled, over the last two axes."""

    def keep(self, host: np.ndarray) -> Array:
        """Upload an array that outlives a movie, and so lies outside the workspace."""

    def copy_in(self, host: np.ndarray, array: Array) -> None:
        """Queue a copy to the start of a device array. Pinned memory must stay as it is until a download."""

    def rfft2(self, images: Array) -> Array: ...

    def irfft2(self, spectra: Array, shape: tuple[int, int]) -> Array: ...
