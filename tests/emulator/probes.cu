// Small kernels that test the emulator itself.

extern "C" __global__ void number_threads(int* out) {
    int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    int index = block * blockDim.x * blockDim.y * blockDim.z + thread;
    out[index] = index;
}

__device__ __forceinline__ double sum_block(double value) {
    __shared__ double sums[4];
    for (int step = 16; step; step /= 2) value += __shfl_down_sync(~0u, value, step);
    if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = value;
    __syncthreads();
    return sums[0] + sums[1] + sums[2];
}

// The fourth warp leaves before the barrier.
extern "C" __global__ void __launch_bounds__(4 * 32)
    sum_rows(const float* __restrict__ in, float scale, double* out) {
    if (threadIdx.x >= 96) return;
    double sum = sum_block(in[96 * blockIdx.x + threadIdx.x] * scale);
    if (threadIdx.x == 5) out[blockIdx.x] = sum;
}

extern "C" __global__ void vote_in_halves(unsigned* out) {
    unsigned half = threadIdx.x < 16 ? 0xffffu : 0xffff0000u;
    out[threadIdx.x] = __ballot_sync(half, threadIdx.x % 2) + __shfl_up_sync(~0u, threadIdx.x, 1, 8);
}

extern "C" __global__ void read_unwritten(float* out) {
    __shared__ float values[2];
    out[blockIdx.x] = values[threadIdx.x];
    values[blockIdx.x] = 1;
}

extern "C" __global__ void deadlock() {
    if (threadIdx.x) __syncthreads();
    else __syncwarp();
}
