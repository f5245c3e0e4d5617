"""Runs the CUDA kernels on the CPU, unchanged, so that they can be tested without a GPU."""

from tests.emulator.runtime import EmulatedRuntime

__all__ = ["EmulatedRuntime"]
