"""Every kernel source compiles with the compiler that production uses. This needs no GPU."""

import ctypes
import importlib.metadata

import pytest

from tests.emulator.runtime import KERNELS

OLDEST_ARCHITECTURE = "sm_75"


@pytest.fixture(scope="module")
def nvrtc():
    try:
        files = importlib.metadata.files("nvidia-cuda-nvrtc")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("needs nvidia-cuda-nvrtc")
    libraries = {file.name.split(".so")[0]: str(file.locate()) for file in files if ".so" in file.name}
    ctypes.CDLL(libraries["libnvrtc-builtins"])
    return ctypes.CDLL(libraries["libnvrtc"])


@pytest.mark.parametrize("path", sorted(KERNELS.glob("*.cu")), ids=lambda path: path.name)
def test_compiles_without_warnings(nvrtc, path):
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), path.read_bytes(), path.name.encode(), 0, None, None)
    options = [b"-std=c++17", f"-arch={OLDEST_ARCHITECTURE}".encode(), f"-I{KERNELS}".encode()]
    failed = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    assert not failed and not log.value, log.value.decode()
