// Helpers of the kernels that estimate and apply motion.

#pragma once

#ifndef PIXEL
#define PIXEL unsigned char
#endif

typedef long long Index;
constexpr float TAU = 6.283185307179586f;

// Neighbours in memory that are loaded or stored as one.
template <typename T, int N> struct alignas(N * sizeof(T)) Run {
    T value[N];
};

// The longest Run of pixels into which rows of this width divide.
__device__ constexpr int run_of(int width) { return width % 4 == 0 ? 4 : width % 2 == 0 ? 2 : 1; }

struct Add {
    template <typename T> __device__ T operator()(T a, T b) const { return a + b; }
};
struct Least {
    template <typename T> __device__ T operator()(T a, T b) const { return a < b ? a : b; }
};
struct Most {
    template <typename T> __device__ T operator()(T a, T b) const { return a > b ? a : b; }
};

template <typename T, typename Combine> __device__ T warp_reduce(T value, Combine combine) {
    for (int step = 16; step > 0; step /= 2) value = combine(value, __shfl_xor_sync(0xffffffffu, value, step));
    return value;
}

// Combines one value from each thread of a one-dimensional block of whole warps, in a fixed order.
// Every thread gets the result.
template <typename T, typename Combine>
__device__ T block_reduce(T value, Combine combine) {
    __shared__ T partial[32];
    value = warp_reduce(value, combine);
    __syncthreads();
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
    __syncthreads();
    value = partial[0];
#pragma unroll 1
    for (int warp = 1; warp < blockDim.x / 32; warp++) value = combine(value, partial[warp]);
    return value;
}

__device__ inline Index thread_index() { return (Index)blockIdx.x * blockDim.x + threadIdx.x; }

__device__ inline float2 multiply(float2 a, float2 b) {
    return make_float2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

// Scaled first, since the square of a large sum would overflow.
__device__ inline float amplitude(float2 value, float scale) {
    value = make_float2(scale * value.x, scale * value.y);
    return sqrtf(value.x * value.x + value.y * value.y);
}

// exp(-2 pi i cycles)
__device__ inline float2 turn(float cycles) {
    float2 result;
    __sincosf(-TAU * (cycles - rintf(cycles)), &result.y, &result.x);
    return result;
}

// The signed frequency or offset at an index of a periodic axis, and back.
__device__ inline int signed_index(int index, int size) { return index < (size + 1) / 2 ? index : index - size; }
__device__ inline int wrapped(int index, int size) { return (index % size + size) % size; }
