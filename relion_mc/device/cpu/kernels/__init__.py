"""The CUDA kernels again, for Numba. Each does the slice [start, stop) of its work, without the GIL."""
