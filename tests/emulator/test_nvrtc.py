"""Every kernel source compiles for every generation of GPU, with the compiler that production uses.

This needs no GPU. The assembler holds each kernel to the generation's shared memory and launch bounds.
"""

import ctypes
import functools
import importlib.metadata

import pytest

from tests.emulator.runtime import KERNELS

CUDA_12, CUDA_13 = "nvidia-cuda-nvrtc-cu12", "nvidia-cuda-nvrtc"
GENERATIONS = {
    "Pascal": ("sm_60", CUDA_12),
    "Volta": ("sm_70", CUDA_12),
    "Turing": ("sm_75", CUDA_13),
    "Ampere and Ada": ("sm_86", CUDA_13),
    "Hopper": ("sm_90", CUDA_12),
    "Blackwell": ("sm_120", CUDA_13),
}


@functools.cache
def load_nvrtc(package):
    try:
        files = importlib.metadata.files(package)
    except importlib.metadata.PackageNotFoundError:
        pytest.skip(f"needs {package}")
    libraries = {file.name.split(".so")[0]: str(file.locate()) for file in files if ".so" in file.name}
    ctypes.CDLL(libraries["libnvrtc-builtins"])
    return ctypes.CDLL(libraries["libnvrtc"])


@pytest.mark.parametrize("generation", GENERATIONS)
@pytest.mark.parametrize("path", sorted(KERNELS.glob("*.cu")), ids=lambda path: path.name)
def test_compiles_without_warnings(path, generation):
    architecture, package = GENERATIONS[generation]
    nvrtc, program, size = load_nvrtc(package), ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), path.read_bytes(), path.name.encode(), 0, None, None)
    options = [b"-std=c++17", f"-arch={architecture}".encode(), f"-I{KERNELS}".encode()]
    failed = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    warnings = [line for line in log.value.decode().splitlines() if line and "are deprecated" not in line]
    assert not failed and not warnings, log.value.decode()
