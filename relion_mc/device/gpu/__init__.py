"""The GPU back end, its CUDA kernels and the GPU decoders."""
