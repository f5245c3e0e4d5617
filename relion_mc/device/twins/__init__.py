"""Numba twins of the CUDA kernels. Each does the slice [start, stop) of its work, without the GIL."""
