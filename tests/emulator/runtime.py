"""A device.runtime.Runtime on NumPy arrays. It refuses the mistakes that a GPU lets pass in silence."""

import ctypes
import math
import threading
from pathlib import Path

import numpy as np

import relion_mc.device
from tests.emulator.build import build

KERNELS = Path(relion_mc.device.__file__).parent / "gpu" / "kernels"
POISON = 0x7FFF  # Repeated, it is NaN in every float type and a huge integer.
MARGIN_BYTES = 256
_ONE_LAUNCH = threading.Lock()


class LaunchError(Exception):
    """The launch does not fit the kernel, or the kernel broke a rule of CUDA."""


class _Allocation(np.ndarray):
    """Bytes with a poisoned margin at each end."""

    def margins(self):
        return self[:MARGIN_BYTES].tobytes() + self[-MARGIN_BYTES:].tobytes()


class EmulatedRuntime:
    """With `sanitize`, kernels run under AddressSanitizer and UBSan; libasan must then be preloaded."""

    def __init__(self, kernels=KERNELS, sanitize=False):
        self._kernels = kernels
        self._sanitize = sanitize

    def empty(self, shape, dtype):
        nbytes = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
        margin = 0 if self._sanitize else MARGIN_BYTES
        memory = (_Allocation if margin else np.ndarray)(nbytes + 2 * margin, np.uint8)
        memory[: memory.size & ~1].view(np.uint16).fill(POISON)
        return np.ndarray(shape, dtype, memory, margin)

    def zeros(self, shape, dtype):
        array = self.empty(shape, dtype)
        self.clear(array)
        return array

    def clear(self, array):
        _check_contiguous(array)
        array[...] = 0

    def upload(self, host):
        array = self.empty(host.shape, host.dtype)
        array[...] = host
        return array

    def download(self, array):
        _check_contiguous(array)
        return array.copy()

    def launch(self, source, kernel, grid, block, *arguments, defines=()):
        library = build(self._kernels / f"{source}.cu", tuple(defines), self._sanitize)
        describe, launch = library[f"signature_of_{kernel}"], library[f"launch_of_{kernel}"]
        describe.restype = launch.restype = ctypes.c_char_p
        try:
            values = _marshal(describe().decode(), arguments)
            pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
            shapes = _dimensions(grid, (2**31 - 1, 65535, 65535)), _dimensions(block, (1024, 1024, 64))
            before = _margins(arguments)
            with _ONE_LAUNCH:
                fault = launch(*shapes, pointers)
            if fault:
                raise LaunchError(fault.decode())
            for index, margins in _margins(arguments).items():
                if margins != before[index]:
                    raise LaunchError(f"wrote outside argument {index}")
        except LaunchError as error:
            raise LaunchError(f"{source}.{kernel}: {error}") from None


def _check_contiguous(array):
    if not array.flags.c_contiguous:
        raise LaunchError(f"an array of shape {array.shape} is not contiguous")


def _dimensions(size, limits):
    sizes = (*np.atleast_1d(size).tolist(), 1, 1)[:3]
    if not all(isinstance(n, int) and 1 <= n <= limit for n, limit in zip(sizes, limits, strict=True)):
        raise LaunchError(f"expected dimensions from 1 to {limits}, found {size}")
    return (ctypes.c_uint * 3)(*sizes)


def _margins(arguments):
    found = {}
    for index, array in enumerate(arguments):
        while isinstance(array, np.ndarray) and array.base is not None:
            array = array.base
        if isinstance(array, _Allocation):
            found[index] = array.margins()
    return found


def _marshal(signature, arguments):
    """Each argument's bytes, in an array of its own."""
    parameters = [signature[i : i + 3] for i in range(0, len(signature), 3)]
    if len(parameters) != len(arguments):
        raise LaunchError(f"expected {len(parameters)} arguments, found {len(arguments)}")
    values = []
    for index, (parameter, argument) in enumerate(zip(parameters, arguments, strict=True)):
        value = (_pointer if parameter[0] == "*" else _scalar)(parameter[1:], argument)
        if value is None:
            found = f"{type(argument).__name__} {getattr(argument, 'dtype', argument)}"
            raise LaunchError(f"argument {index}: expected {parameter.strip()}, found {found}")
        values.append(value)
    return values


def _pointer(target, argument):
    """Integer and opaque pointers may view any array; floating-point ones need their own precision."""
    if argument is None:
        return np.array(0, np.uintp)
    if not isinstance(argument, np.ndarray):
        return None
    _check_contiguous(argument)
    if target[0] == "f" and argument.real.dtype != np.dtype(target):
        return None
    return np.array(argument.ctypes.data, np.uintp)


def _scalar(target, argument):
    if isinstance(argument, np.generic):
        value = np.array(argument)
    elif isinstance(argument, int) and -(2**31) <= argument < 2**31:
        value = np.array(argument, np.int32)
    elif isinstance(argument, float):
        value = np.array(argument, np.float32)
    else:
        return None
    same_kind = (value.dtype.kind == "f") == (target[0] == "f")
    return value if same_kind and str(value.itemsize) == target[1] else None
