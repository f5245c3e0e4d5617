"""The CPU back end and its Numba kernels."""
